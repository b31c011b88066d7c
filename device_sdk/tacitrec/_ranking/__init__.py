"""From a history to a page: filters, modes and reasons."""
