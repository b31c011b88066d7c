"""Attacks on contributors, run against shadow bundles that are trained with the operator's settings."""
