"""Each kind of workload: what it publishes about the calls of an incident."""
