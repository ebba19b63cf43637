"""Each kind of release: how it moves traffic, and what stops it."""
