"""Work queues, and the queues that failed work ends up in."""
