"""A format 1 bundle for apps built on the first release, made from a newer bundle and nothing else."""

from tacitrec_server.privacy import gate
from tacitrec_shared.format.contents import Contents


def format_1(contents: Contents) -> Contents:
    """The same catalog, in the same order, with the nearest scorer that format 1 has."""
    return gate.admit(contents, format=1, trends=None)
