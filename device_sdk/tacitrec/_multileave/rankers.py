"""The built-in rankers of an adaptive page. Each is `balanced`, leaning toward one kind of evidence.

A ranker that went by its evidence alone would spoil the pages that it shares: the accounts' lists reach half
of the model's accuracy in a shop, and trends a third. Leaning changes two or three items in ten instead.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tacitrec._ranking.query import Query
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.format.trends import FRESH
from tacitrec_shared.scorers.interface import History

SESSION_SECONDS = 1800.0  # the half hour at which web analytics ends a visit
SESSION_ITEMS = 5
TASTE_LEAN, SESSION_LEAN = 1 / 2, 1 / 3  # of the way from the usual relevance. A few items say less than all
TRENDING_LEAN, ACCOUNTS_LEAN = 0.75, 0.5  # powers of a count or a share, which multiply the odds


@dataclass(frozen=True)
class Leaning:
    """`applies` says whether it has anything to go by now, and `lean`, `(items,)`, is added to log-odds."""

    start: float
    offered: Callable[[Contents], object]
    applies: Callable[[Query], object]
    lean: Callable[[Query], Floats]


def _toward(query: Query, history: History, share: float) -> Floats:
    lean: Floats = query.model.scorer.profile(history).relevance - query.profile.relevance
    lean *= share
    return lean


def _has_a_past(query: Query) -> bool:
    times = query.profile.history.event_times
    return len(times) > 1 and bool(np.fmax.reduce(times) - np.fmin.reduce(times) > SESSION_SECONDS)


def _taste(query: Query) -> Floats:
    """The history without its times, in which the oldest like counts as much as the latest."""
    history = query.profile.history
    untimed = history._replace(times=history.times + np.nan, event_times=history.event_times + np.nan)
    return _toward(query, untimed, TASTE_LEAN)


def _session_entries(history: History) -> Ints:
    recent = (history.times > history.now - SESSION_SECONDS).nonzero()[0]
    return np.sort(recent[history.times[recent].argsort(kind="stable")[-SESSION_ITEMS:]])


def _in_a_session(query: Query) -> bool:
    return 0 < len(_session_entries(query.profile.history)) < len(query.profile.history.rows)


def _session(query: Query) -> Floats:
    """The last few items alone."""
    return _toward(query, query.profile.history.of(_session_entries(query.profile.history)), SESSION_LEAN)


def _has_fresh_trends(query: Query) -> bool:
    trends = query.model.contents.trends
    lag = trends.lag(query.profile.history.now) if trends else None
    return lag is not None and lag <= FRESH


def _trending(query: Query) -> Floats:
    lean: Floats = np.float32(TRENDING_LEAN) * np.log1p(query.model.contents.recent)
    return lean


def _again(query: Query) -> Floats:
    """What the user has had n times gets 1 + n times its odds."""
    history, lean = query.profile.history, np.zeros(len(query.blocked), np.float32)
    times_had = np.bincount(history.event_entries, history.event_weights >= 1, len(history.rows))
    known = history.rows >= 0
    lean[history.rows[known]] = np.log1p(times_had[known])
    return lean


def toward_accounts(query: Query, weights: Floats) -> Floats:
    """By the blend of the accounts with these weights. What none lists counts as the least that one does."""
    rows, values = query.lately(*query.model.accounts.scores(weights))
    lean = np.zeros(len(query.blocked), np.float32)
    lean[rows] = np.float32(ACCOUNTS_LEAN) * np.log(values / values.min(initial=np.inf))
    return lean


LEANINGS = {
    "taste": Leaning(0.1, lambda _: True, _has_a_past, _taste),
    "session": Leaning(0.1, lambda _: True, _in_a_session, _session),
    "trending": Leaning(0.05, lambda contents: contents.trends, _has_fresh_trends, _trending),
    "again": Leaning(
        0.05,
        lambda contents: contents.settings.repeat_after_days is not None,
        lambda query: len(query.again_rows),
        _again,
    ),
}
