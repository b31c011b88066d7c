"""Scorers that no trainer writes any more. They stay so that stored bundles rank, on any backend."""
