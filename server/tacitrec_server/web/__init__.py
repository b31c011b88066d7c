"""The reference server: a site's files, read-only."""
