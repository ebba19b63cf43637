"""Runs incidents through the alarms of a synthesized template. It reads the template and nothing else."""
