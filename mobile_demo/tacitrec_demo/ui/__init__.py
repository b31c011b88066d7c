"""The widgets. They know nothing of the SDK."""
