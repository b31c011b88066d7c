"""One request: a history, its filters and a seed, and the ways of turning scores into a page."""

from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import replace
from functools import cached_property, partial
from numbers import Integral

import numpy as np

from tacitrec._page import Page, Reason, Recommendation, reason
from tacitrec._ranking.caps import Caps
from tacitrec._ranking.details import Explain, PageDetails
from tacitrec._ranking.history import Again, HistoryBuilder
from tacitrec._ranking.model import Model
from tacitrec._ranking.order import OUT, best
from tacitrec._ranking.promotions import Boosts, Pins
from tacitrec._ranking.reasons import Reasons
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.settings import Reranking
from tacitrec_shared.format.trends import FRESH
from tacitrec_shared.splitmix import Random

PROMOTED = reason("promoted")


def page_size(k: int) -> int:
    if (type(k) is not int and (isinstance(k, bool) or not isinstance(k, Integral))) or k < 0:
        raise ValueError(f"k must be a whole number that is not negative, not {k!r}")
    return int(k)


class Query:
    """`blocked`, `(items,)`, is what may not be shown. What the history rules out is added to it.

    A page is personalized if the profile is, unless its maker says otherwise.
    """

    def __init__(
        self,
        model: Model,
        builder: HistoryBuilder,
        now: float,
        blocked: Mask,
        seed: int | None,
        reranking: Reranking,
        again: Again = None,
    ) -> None:
        blocked[builder.spent(now, again)] = True
        self._builder, self._only_again = builder, again == "only"
        if self._only_again:
            new = np.ones_like(blocked)
            new[builder.had()] = False
            blocked |= new
        history, events = builder.build(now)
        self.model, self.blocked, self.reranking = model, blocked, reranking
        self.profile = model.scorer.profile(history)
        self.reasons = Reasons(model, self.profile, events)
        self.random = Random(seed)
        self.lift: Floats | None = None
        self._boosts: Floats | None = None  # the part of `lift` that a reason must own up to

    def promote(
        self, k: int, pins: Pins | None, boosts: Boosts | None, signed: bool = False
    ) -> dict[int, int]:
        """Call it before ranking a page of `k`. With `signed`, the operator's promotions hold too.

        The boosts then count in every score. It returns the row at each pinned position, for `with_pins`, and
        keeps those rows from the rankers. Raises ValueError.
        """
        if not isinstance(signed, bool):
            raise ValueError(f"promotions must be True or False, not {signed!r}")
        now = self.profile.history.now if signed and self.model.contents.promotions else None
        if pins is None and boosts is None and now is None:
            return {}
        self.lift = self._boosts = self.model.promotions.lift(boosts, now)
        places = self.model.promotions.places(pins, now, self.blocked, k)
        self.blocked[list(places.values())] = True
        return places

    def tilted(self, tilt: "Floats | None") -> "Query":
        """The same request with `tilt`, `(items,)`, added to the log-odds, as a boost is but unannounced."""
        if tilt is None:
            return self
        other = copy(self)
        other.lift = self.boosted(tilt)
        return other

    def boosted(self, scores: Floats) -> Floats:
        """`scores`, `(items,)`, which are log-odds, with the boosts. Not to be written to."""
        return scores if self.lift is None else scores + self.lift

    @cached_property
    def again_rows(self) -> Ints:
        """What the user has had before and may be shown again, in the catalog's order."""
        had = self._builder.had()
        return np.sort(had[~self.blocked[had]])

    def allowed(self, scores: Floats, out: "Floats | None" = None) -> Floats:
        """`scores`, `(items,)`, with the boosts, in which what is blocked is OUT. It is new, or is `out`."""
        allowed: Floats = np.add(scores, 0 if self.lift is None else self.lift, out=out)
        allowed[self.blocked] = OUT
        return allowed

    def caps(self) -> Caps | None:
        return Caps(self.reranking.caps, self.model.filters.column) if self.reranking.caps else None

    def top(
        self, scores: Floats, k: int, mode: str, explain: Explain, personalized: bool | None = None
    ) -> Page:
        """The page of the highest `scores`, `(items,)`."""
        scores, caps = self.allowed(scores), self.caps()
        rows = caps.best(scores, k) if caps else best(scores, k)
        return self.assemble(rows.tolist(), scores[rows].tolist(), mode, explain, personalized)

    def listed(
        self, rows: Ints, scores: Floats, k: int, mode: str, explain: Explain, personalized: bool
    ) -> Page:
        """The page of a mode that has an opinion on `rows` alone. The rest follow in quality order."""
        if self.lift is not None:  # these scores are shares and counts, not their logarithms
            scores = scores * np.exp(self.lift[rows])
        scores, caps = np.where(self.blocked[rows], OUT, scores), self.caps()
        chosen = caps.best(scores, k, rows) if caps else best(scores, k)
        listed, values = rows[chosen].tolist(), scores[chosen].tolist()
        rest: list[int] = []
        if len(listed) < k:
            quality = self.allowed(self.model.contents.quality)
            quality[listed] = OUT
            rest = (caps.best if caps else best)(quality, k - len(listed)).tolist()

        def explain_either(row: int) -> Reason:
            return self.reasons.by_quality(row) if row in rest else explain(row)

        return self.assemble(listed + rest, values + [0.0] * len(rest), mode, explain_either, personalized)

    def account_weights(self) -> Floats:
        """The accounts' shares of the history, which sum to 1."""
        contents = self.model.contents
        return (
            self.model.accounts.weights_for(self.profile.history, contents)
            if contents.accounts
            else np.empty(0)
        )

    def accounts_page(self, weights: Floats, k: int) -> Page:
        mixture, explain = self.model.accounts, partial(self.reasons.by_mixture, self.model.accounts, weights)
        return self.listed(
            *self.lately(*mixture.scores(weights)), k, "accounts", explain, mixture.moved(weights)
        )

    def account_page(self, index: int, k: int) -> Page:
        account = self.model.contents.accounts[index]
        rows, values = self.lately(account.items, account.values)
        return self.listed(rows, values, k, "accounts", lambda _: self.reasons.by_account(account), False)

    def lately(self, rows: Ints, values: Floats) -> tuple[Ints, Floats]:
        """The lists count all of the log, so each item is scaled by its rise, less as the trends grow old.

        Imported lists keep the order that their recommender gave them.
        """
        contents = self.model.contents
        trends = None if contents.scorer == "none" else contents.trends
        lag = trends.lag(self.profile.history.now) if trends else None
        return rows, values if lag is None else values * contents.rise(rows) ** (1 / (1 + lag / FRESH))

    def app_page(self, item_ids: Iterable[str], name: str, k: int) -> Page:
        """An app's own ranking, less what the bundle does not know and what the filters block."""
        found = map(self.model.bundle._row_of.get, dict.fromkeys(item_ids))
        rows = [row for row in found if row is not None and not self.blocked[row]]
        scores = 1 / np.arange(1, len(rows) + 1) * (1 if self.lift is None else np.exp(self.lift[rows]))
        caps, why = self.caps(), reason("app", account=name)
        order = (caps.best(scores, k, np.array(rows, np.intp)) if caps else best(scores, k)).tolist()
        return self.assemble([rows[n] for n in order], scores[order].tolist(), name, lambda _: why, False)

    def assemble(
        self,
        rows: list[int],
        scores: list[float],
        mode: str,
        explain: Explain,
        personalized: bool | None = None,
        item_ids: Sequence[str] | None = None,
    ) -> Page:
        """With `item_ids`, a row may be -1, for an id that the bundle does not know."""
        if self._only_again:
            explain = self.reasons.by_history
        if self._boosts is not None:
            explain = partial(_disclosed, self._boosts, explain)
        items = self.items(rows, scores, explain, item_ids)
        personalized = self.profile.personalized if personalized is None else personalized
        return Page(items, bundle_id=self.model.bundle.id, personalized=personalized, mode=mode)

    def items(
        self, rows: list[int], scores: list[float], explain: Explain, item_ids: Sequence[str] | None = None
    ) -> list[Recommendation]:
        catalog = self.model.contents.catalog
        ids = [catalog.ids[row] for row in rows] if item_ids is None else item_ids
        details = PageDetails(self.profile, rows, explain)
        title, tags = self.model.title, catalog.tags
        return [
            Recommendation(ids[place], title(row), tags[row], scores[place], details, place)
            if row >= 0
            else Recommendation(ids[place], "", (), scores[place], details, place)
            for place, row in enumerate(rows)
        ]


def _disclosed(lift: Floats, explain: Explain, row: int) -> Reason:
    own = explain(row)
    return replace(own, kind=PROMOTED.kind, text=f"{PROMOTED}. {own}") if lift[row] > 0 else own
