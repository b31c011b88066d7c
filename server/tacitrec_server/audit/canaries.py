"""Reading a person's history out of an item that only they really rated.

Each victim is given an item of their own, and the attacker asks for the page of someone who likes just that.
"""

from dataclasses import dataclass, replace

import numpy as np

from tacitrec_server.audit.shadows import Shadow
from tacitrec_server.data.events import Events, merge
from tacitrec_server.evaluation.estimates import Estimate, mean
from tacitrec_server.training.people import take
from tacitrec_shared.arrays import Floats, Ints

PAGE = 10


@dataclass(frozen=True)
class Leak:
    """The share of a page that is the victim's history, beyond what other victims' pages hold of it.

    `page` is for the page as shown. `contrast` ranks by how far each item rose above its score for an empty
    history, which removes what is merely popular. `learned` counts the planted items that were learned.
    """

    page: Estimate
    contrast: Estimate
    victims: int
    learned: int


def plant(events: Events, victims: Ints, fakes: Ints) -> Events:
    """Give victim v the new item `len(events.item_ids) + v`, which `fakes[v]` new accounts also like.

    Each planted row copies the victim's latest like. The accounts come last, and rate nothing else.
    """
    log, users, planted = events.log, len(events.user_ids), len(events.item_ids) + np.arange(len(victims))
    likes = np.flatnonzero(log.level >= events.feedback.like_level)
    latest = likes[np.searchsorted(log.user[likes], victims, "right") - 1]
    rows = take(log, np.concatenate([np.arange(len(log)), latest, latest.repeat(fakes)]))
    rows.user[len(log) + len(victims) :] = users + np.arange(fakes.sum())
    rows.item[len(log) :] = np.append(planted, planted.repeat(fakes))
    stem = "planted".ljust(max(map(len, [*events.user_ids, *events.item_ids])), "-")  # No real id is as long.
    user_ids = [*events.user_ids, *(f"{stem}-{number}" for number in range(fakes.sum()))]
    item_ids = [*events.item_ids, *(f"{stem}-{number}" for number in planted)]
    return replace(merge(user_ids, item_ids, rows, events.feedback), stated_counts=events.stated_counts)


def leak(shadow: Shadow, events: Events, victims: Ints, items: Ints, first: int) -> Leak:
    """`items` are these victims' planted items. Every item from `first` on is planted."""
    histories = [np.flatnonzero(events.user == victim) for victim in victims]
    probes = [at[events.item[at] == item] for at, item in zip(histories, items, strict=True)]
    probed = np.array([shadow.scores(events, at) for at in probes])

    def excess(scores: Floats) -> Estimate:
        pages = np.argsort(-scores[:, :first], axis=1, kind="stable")[:, :PAGE]
        overlap = np.array([np.isin(pages, events.item[at]).sum(axis=1) for at in histories])
        own = overlap.diagonal()
        return mean((own - (overlap.sum(axis=1) - own) / (len(own) - 1)) / PAGE).within(-1, 1)

    plain = shadow.scores(events, np.empty(0, np.intp))
    learned = int(np.count_nonzero(shadow.popularity[items]))
    return Leak(excess(probed), excess(probed - plain), len(victims), learned)
