"""Break the examples' templates one element at a time, and see whether the review or the drill notices."""
