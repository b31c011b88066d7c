"""The scorer interface, and a module for each kind. Importing a kind's module registers it."""

from tacitrec_shared.scorers import lists, metacf, tags

__all__ = ["lists", "metacf", "tags"]
