"""The reference server: a site's files and the operator's page, read-only."""
