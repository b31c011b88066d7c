"""Training the "sequence" scorer, for timed logs."""
