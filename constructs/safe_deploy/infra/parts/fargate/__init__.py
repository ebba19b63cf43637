"""Containers behind a load balancer."""
