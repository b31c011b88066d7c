"""The collector, which takes what devices have opted to send, and its inbox."""
