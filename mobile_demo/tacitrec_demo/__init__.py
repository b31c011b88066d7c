"""The demo app, built on the SDK's public names alone."""
