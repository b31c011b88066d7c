"""The scorer interface, and a module for each kind. Importing a kind's module registers it."""

from tacitrec_shared.scorers import channels, lists, tags
from tacitrec_shared.scorers.legacy import metacf, sequence

__all__ = ["channels", "lists", "metacf", "sequence", "tags"]
