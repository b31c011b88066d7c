"""Reading a person's history out of an item that only they really rated.

Each victim is given an item of their own, and the attacker asks for the page of someone who likes just that.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tacitrec_server.audit.shadows import Scores
from tacitrec_server.data.events import Events, Log, merge
from tacitrec_server.evaluation.estimates import Estimate, mean
from tacitrec_server.evaluation.metrics import top
from tacitrec_shared.arrays import Array, Floats, Ints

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

    The accounts come after the real users, and rate nothing else.
    """
    users, items, feedback = len(events.user_ids), len(events.item_ids), events.feedback
    planted = items + np.arange(len(victims))
    user = np.append(victims, users + np.arange(fakes.sum()))
    log = events.log
    rating = {"stars": feedback.high, "counts": feedback.typical_count, "clicks": np.nan}[feedback.kind]
    level, weight = feedback.of_ratings(np.array([rating]))
    meaning = feedback.of_action("click") if feedback.kind == "clicks" else (level[0], weight[0])

    def joined(column: Array, added: "Array | float") -> Array:
        return np.append(column, np.broadcast_to(added, len(user)).astype(column.dtype))

    time = None
    if log.time is not None:  # at the victim's latest, so that the new event makes none of theirs look old
        latest = np.full(users, np.nan)
        np.fmax.at(latest, log.user, log.time)
        time = joined(log.time, latest[np.append(victims, np.repeat(victims, fakes))])
    rows = Log(
        joined(log.user, user),
        joined(log.item, np.append(planted, np.repeat(planted, fakes))),
        joined(log.level, meaning[0]),
        joined(log.weight, meaning[1]),
        joined(log.rating, rating),
        time,
    )
    user_ids = [*events.user_ids, *_new_ids(events.user_ids, int(fakes.sum()))]
    return merge(user_ids, [*events.item_ids, *_new_ids(events.item_ids, len(victims))], rows, feedback)


def _new_ids(taken: Sequence[str], count: int) -> list[str]:
    stem = "planted".ljust(max(map(len, taken)), "-")  # longer than any real id, once numbered
    return [f"{stem}-{number}" for number in range(count)]


def leak(scorer: Scores, popularity: Floats, events: Events, victims: Ints, items: Ints, first: int) -> Leak:
    """`items` are these victims' planted items. Every item from `first` on is planted."""
    planted, plain = np.arange(first, len(events.item_ids)), scorer(events, np.empty(0, np.intp))
    histories = [np.flatnonzero(events.user == victim) for victim in victims]
    probed = [scorer(events, at[events.item[at] == item]) for at, item in zip(histories, items, strict=True)]

    def excess(pages: list[Ints]) -> Estimate:
        overlap = np.array([np.isin(pages, events.item[at]).sum(axis=1) for at in histories])
        own = overlap.diagonal()
        return mean((own - (overlap.sum(axis=1) - own) / (len(own) - 1)) / PAGE).within(-1, 1)

    return Leak(
        excess([top(scores, planted, PAGE) for scores in probed]),
        excess([top(scores - plain, planted, PAGE) for scores in probed]),
        len(victims),
        int(np.count_nonzero(popularity[items])),
    )
