"""Objectives, burn tiers and decision rules, written as CloudWatch metric math. Nothing here imports the CDK."""
