"""What a person on call sees: the pager, SLOs, alarms and the dashboard."""
