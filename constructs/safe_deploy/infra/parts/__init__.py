"""The parts that a service is made of."""
