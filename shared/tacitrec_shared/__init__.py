"""What the server and the device agree on: the bundle format, the feedback scale and the errors."""
