"""The table of modes, which the SDK, the command, the operator's page and the app all read."""

from collections.abc import Sequence
from functools import partial

from tacitrec._modes import MODES, mode
from tacitrec._page import Page, Reason, reason
from tacitrec._ranking import reasons
from tacitrec._ranking.explore import Explorer
from tacitrec._ranking.history import Again
from tacitrec._ranking.query import Query, page_size
from tacitrec._ranking.rerank import rerank
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.scorers.interface import SCORERS


def page(query: Query, name: str, k: int) -> Page:
    """Raises ValueError for a mode that the bundle lacks."""
    offered = query.model.bundle.modes
    if name not in offered:
        why = "only a Recommender has" if name == "adaptive" else "this bundle lacks"
        known = isinstance(name, str) and name in MODES
        problem = f"{why} the mode {name!r}" if known else f"there is no mode {name!r}"
        hint = ", which needs stars and enough raters" * (name == "panel")
        raise ValueError(f"{problem}{hint}. The bundle has {', '.join(offered)}")
    return MODES[name]._page(query, page_size(k))


def default(offered: Sequence[str], again: Again) -> str:
    """The first mode offered. What is due again needs no variety or exploring, so it is ranked plainly."""
    return "accurate" if isinstance(again, str) and "accurate" in offered else offered[0]


def _has_model(contents: Contents) -> bool:
    return SCORERS[contents.scorer].personal


@mode("adaptive", "For you", "Several ways of ranking share the page, and your clicks pick.", lambda _: False)
def _adaptive(query: Query, k: int) -> Page:
    """With no clicks to learn from. `_multileave` makes the page otherwise."""
    return page(query, query.model.bundle.modes[0], k)


@mode(
    "balanced",
    "Balanced",
    "Your best matches, with some variety and a little-known item.",
    _has_model,
    distinct=False,
)
def _balanced(query: Query, k: int, exploring: bool = False) -> Page:
    model, settings = query.model, query.reranking
    relevance = query.profile.calibrated(query.blocked) if settings.long_tail else query.profile.relevance
    utility = settings.quality * model.contents.quality
    utility += relevance
    query.allowed(utility, out=utility)
    explorer = Explorer(query.profile, utility) if exploring else None
    scores, explored = rerank(
        utility, k, settings, model.contents.tail_start, model.scorer.likeness, query.caps(), explorer
    )

    def explain(row: int) -> Reason:
        return reasons.EXPLORE if row in explored else query.reasons.by_history(row)

    return query.assemble(
        list(scores), list(scores.values()), "discover" if exploring else "balanced", explain
    )


@mode("accurate", "Best match", "What you are most likely to want next.", _has_model, distinct=False)
def _accurate(query: Query, k: int) -> Page:
    return query.top(query.profile.relevance, k, "accurate", query.reasons.by_history)


mode("discover", "Discover", "Good matches, mixed with kinds that you have not tried.", _has_model)(
    partial(_balanced, exploring=True)
)


@mode("accounts", "People like you", "The favourites of groups who share your taste.", lambda c: c.accounts)
def _accounts(query: Query, k: int) -> Page:
    return query.accounts_page(query.account_weights(), k)


@mode("panel", "Critics", "What the most even-handed raters like.", lambda contents: contents.panel)
def _panel(query: Query, k: int) -> Page:
    panel = query.model.panel
    weights = panel.weights_for(query.profile.history, query.model.contents)
    why = reason("panel.like_you" if panel.moved(weights) else "panel")
    return query.listed(*panel.scores(weights), k, "panel", lambda _: why, panel.moved(weights))


@mode("trending", "Trending", "What people are choosing now. The same for everyone.", lambda c: c.trends)
def _trending(query: Query, k: int) -> Page:
    counts = query.model.contents.recent
    rows = counts.nonzero()[0]
    return query.listed(rows, counts[rows], k, "trending", query.reasons.by_trend, False)


@mode("quality", "Top quality", "The best thought of, however few know them. The same for everyone.")
def _quality(query: Query, k: int) -> Page:
    return query.top(query.model.contents.quality, k, "quality", query.reasons.by_quality, False)


@mode("popular", "Popular", "What the most people like. The same for everyone.")
def _popular(query: Query, k: int) -> Page:
    popularity = query.model.contents.popularity
    rows = popularity.nonzero()[0]
    return query.listed(rows, popularity[rows], k, "popular", query.reasons.by_popularity, False)
