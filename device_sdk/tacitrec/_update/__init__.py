"""Fetching, verifying and installing releases."""
