"""The scorer interface, and a module for each kind."""
