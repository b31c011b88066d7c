"""A trainer for each kind of scorer."""
