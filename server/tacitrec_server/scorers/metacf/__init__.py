"""Training the "metacf" scorer, for logs with no order."""
