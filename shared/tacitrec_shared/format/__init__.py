"""The files that the server writes and a device reads."""
