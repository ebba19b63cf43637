"""The example's handlers: take an order, report on it, fulfil it."""
