"""Measurements of speed and of how well the rules decide."""
