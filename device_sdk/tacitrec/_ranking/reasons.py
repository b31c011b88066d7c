"""A page's reasons and uncertainties, worked out when an app first reads them."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TypeAlias

import numpy as np

from tacitrec._page import Prediction, Reason
from tacitrec._ranking.taste import Taste
from tacitrec_shared.arrays import Floats
from tacitrec_shared.format.groups import Group

Explain: TypeAlias = Callable[[int], Reason]  # from a catalog row
WELL_RATED = 0.5  # standard deviations of quality
_VERBS = {"click": "opened", "view": "viewed", "purchase": "bought", "like": "liked"}

EXPLORE = Reason("explore", "Something different, to learn more about your taste")
QUESTION = Reason("question", "Your answer says a lot about your taste")
UNKNOWN = Reason("unknown", "Not in the catalog")


class PageDetails:
    def __init__(self, taste: Taste, item_ids: Sequence[str], rows: list[int], explain: Explain) -> None:
        self._taste, self._item_ids, self._rows, self._explain = taste, item_ids, rows, explain

    @cached_property
    def _predictions(self) -> list[Prediction]:
        return self._taste.predict(self._item_ids, np.array(self._rows, np.intp))

    def uncertainty(self, position: int) -> float:
        return self._predictions[position].uncertainty

    def reason(self, position: int) -> Reason:
        row = self._rows[position]
        return self._explain(row) if row >= 0 else UNKNOWN


def by_standing(taste: Taste, row: int) -> Reason:
    """For an item that is there for what others think of it, or for want of anything better."""
    model = taste.model
    rated = model.contents.feedback.kind == "stars"
    if model.quality[row] >= WELL_RATED and rated:
        if row >= model.tail_start:
            return Reason("little_known", "Well rated and little known")
        return Reason("quality", "Well rated by reliable raters")
    return by_popularity(taste, row)


def by_popularity(taste: Taste, row: int) -> Reason:
    model = taste.model
    if row < model.tail_start and model.popularity[row] > 0:
        return Reason("popular", "Popular with many people")
    if model.popularity[row] > 0:
        return Reason("popular", "Liked by others")
    return Reason(
        "unknown", "New in the catalog" if row >= model.trained_size else "Few people have rated it"
    )


def by_history(taste: Taste, row: int) -> Reason:
    event, model = taste.cause(row), taste.model
    if event is None:
        return by_standing(taste, row)
    cited = model.bundle.item(event.item_id)
    title = cited.title if cited else "an item that has left the catalog"
    verb = _VERBS.get(event.action.lower(), "chose") if event.rating is None else "liked"
    if row < model.scored:
        return Reason("history", f"Because you {verb} {title}", event.item_id)
    shared = [tag for tag in model.catalog.tags[row] if tag in (cited.tags if cited else event.tags)]
    return Reason("tags", f"Tagged {', '.join(shared[:3])}, like {title}", event.item_id)


def by_balance(taste: Taste, row: int) -> Reason:
    """As `by_history`, unless the item is one that the reranker makes room for."""
    standing = by_standing(taste, row)
    return standing if standing.kind == "little_known" else by_history(taste, row)


def by_account(account: Group) -> Reason:
    return Reason("account", f"Liked by the group “{account.name}”", account=account.name)


def by_blend(taste: Taste, weights: Floats, row: int) -> Reason:
    """The account that adds the most to this item's place in the blend."""
    accounts = taste.model.contents.accounts
    shares = [
        weight * (found.sum() + 1e-9) / (account.values.sum() + 1e-9) if len(found) else 0.0
        for account, weight in zip(accounts, weights.tolist(), strict=True)
        for found in [account.values[account.items == row]]
    ]
    return by_account(accounts[int(np.argmax(shares))]) if max(shares) > 0 else by_standing(taste, row)


def by_panel(personalized: bool) -> Reason:
    return Reason("panel", "Liked by objective raters" + " with a taste like yours" * personalized)
