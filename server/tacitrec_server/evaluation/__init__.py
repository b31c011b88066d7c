"""Measuring a bundle on events that it has not seen, through the SDK that devices run."""
