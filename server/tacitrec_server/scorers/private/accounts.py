"""Accounts drawn from the noised model. No events are read here, so they cost no budget."""

import numpy as np

from tacitrec_server.accounts.build import list_length
from tacitrec_server.accounts.names import name_groups
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.groups import VALUE_STEPS, Group

MOST_ACCOUNTS = 30  # by default
ROUNDS = 10
LEANING = 1.0  # how far an account's list leaves the most liked items for its own


def model_accounts(
    liked: Floats, vectors: Floats, people: float, catalog: Catalog, count: int, seed: int
) -> list[Group]:
    """Each is the model's list for someone who likes one cluster of items, found by spherical k-means.

    An account's size is the people times its cluster's share of the likes: an estimate, and no head count.
    """
    shares, lengths = liked / liked.sum(), np.linalg.norm(vectors, axis=1)
    pull = shares * lengths + 1e-12
    count = min(count, len(liked))
    centres = vectors[
        np.random.default_rng(seed).choice(len(liked), count, replace=False, p=pull / pull.sum())
    ]
    for _ in range(ROUNDS):
        nearest = (vectors @ centres.T / (np.linalg.norm(centres, axis=1) + 1e-12)).argmax(axis=1)
        members = (nearest == np.unique(nearest)[:, None]) * shares
        centres = members @ vectors / members.sum(axis=1, keepdims=True)
    sizes = members.sum(axis=1)
    values = shares + LEANING * centres[np.argsort(-sizes, kind="stable")] @ vectors.T
    values /= values.max()
    best = np.argsort(-values, axis=1, kind="stable")[:, : list_length(len(values))]
    lists = [
        (rows, np.maximum(each[rows], 1 / VALUE_STEPS).astype(np.float32))
        for rows, each in zip(best, values, strict=True)
    ]
    return [
        Group(name, max(round(people * size), 1), *each)
        for name, size, each in zip(name_groups(lists, catalog), -np.sort(-sizes), lists, strict=True)
    ]
