"""A Lambda function, and the plan that gathers what the constructs need of it."""
