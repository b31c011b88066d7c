"""One request: a history, its filters and a seed. Each mode turns it into a page."""

from collections.abc import Iterable, Sequence
from functools import cached_property, partial
from numbers import Integral

import numpy as np

from tacitrec._page import Page, Reason, Recommendation
from tacitrec._ranking import reasons as reasons
from tacitrec._ranking.explore import Explorer
from tacitrec._ranking.order import OUT, best
from tacitrec._ranking.rerank import Caps, rerank
from tacitrec._ranking.taste import Taste
from tacitrec_shared.arrays import Floats, Ints, Mask
from tacitrec_shared.format.settings import Reranking
from tacitrec_shared.scorers.mixture import Blend
from tacitrec_shared.splitmix import Random

MODES = ("balanced", "accurate", "discover", "accounts", "panel", "quality", "popular")
EXPLORING = 0.3  # the share of a `discover` page that explores


def page_size(k: int) -> int:
    if (type(k) is not int and (isinstance(k, bool) or not isinstance(k, Integral))) or k < 0:
        raise ValueError(f"k must be a whole number that is not negative, not {k!r}")
    return int(k)


class Query:
    def __init__(self, taste: Taste, blocked: Mask, seed: int | None, reranking: Reranking) -> None:
        self.taste, self._model = taste, taste.model
        self._blocked, self._reranking = blocked, reranking
        self.random = Random(seed)

    def page(self, mode: str, k: int) -> Page:
        k, model, taste = page_size(k), self._model, self.taste
        if mode not in model.bundle.modes:
            raise ValueError(self._refusal(mode))
        if mode == "accurate":
            return self._accurate(k)
        if mode in ("balanced", "discover"):
            return self._reranked(mode, k)
        if mode == "accounts":
            return self.blend_page(self.account_weights(), k)
        if mode == "panel":
            weights, personalized = self._group_weights(model.panel)
            reason = reasons.by_panel(personalized)
            return self._listed(*model.panel.scores(weights), k, mode, lambda _: reason, personalized)
        if mode == "quality":
            return self.top(model.quality, k, mode, partial(reasons.by_standing, taste), False)
        liked = model.popularity.nonzero()[0]
        return self._listed(
            liked, model.popularity[liked], k, mode, partial(reasons.by_popularity, taste), False
        )

    def _refusal(self, mode: str) -> str:
        modes = self._model.bundle.modes
        if mode in MODES:
            lacking = ", ".join(name for name in MODES if name not in modes)
            why = ", which needs stars and enough raters" if mode == "panel" else ""
            return f"this bundle lacks the mode {mode!r}{why}. It has {', '.join(modes)}, and lacks {lacking}"
        hint = "only a Recommender has the mode" if mode == "adaptive" else "there is no mode"
        return f"{hint} {mode!r}. This bundle has {', '.join(modes)}"

    def _allowed(self, scores: Floats) -> Floats:
        allowed = scores.copy()
        allowed[self._blocked] = OUT
        return allowed

    def top(self, scores: Floats, k: int, mode: str, explain: reasons.Explain, personalized: bool) -> Page:
        """The page of the highest `scores`, `(items,)`."""
        rows = best(self._allowed(scores), k)
        return self.assemble(rows.tolist(), scores[rows].tolist(), mode, explain, personalized)

    def _accurate(self, k: int) -> Page:
        """The items that only have tags are not matched unless one could reach the page."""
        taste, explain = self.taste, partial(reasons.by_history, self.taste)
        if self._model.backend and k:
            scores = taste.learned[0].copy()
            scores[self._blocked[: len(scores)]] = OUT
            rows = best(scores, k)
            values = scores[rows].tolist()
            if len(values) == k and values[-1] > taste.ceiling:
                return self.assemble(rows.tolist(), values, "accurate", explain, taste.personalized)
        return self.top(taste.relevance, k, "accurate", explain, taste.personalized)

    def _listed(
        self, rows: Ints, scores: Floats, k: int, mode: str, explain: reasons.Explain, personalized: bool
    ) -> Page:
        """The page of a mode that has an opinion on `rows` alone. The rest follow in quality order."""
        chosen = best(np.where(self._blocked[rows], OUT, scores), k)
        listed, values = rows[chosen].tolist(), scores[chosen].tolist()
        rest: list[int] = []
        if len(listed) < k:
            quality = self._allowed(self._model.quality)
            quality[listed] = OUT
            rest = best(quality, k - len(listed)).tolist()

        def explain_either(row: int) -> Reason:
            return reasons.by_standing(self.taste, row) if row in rest else explain(row)

        return self.assemble(listed + rest, values + [0.0] * len(rest), mode, explain_either, personalized)

    @cached_property
    def _utility(self) -> Floats:
        return self.taste.relevance + np.float32(self._reranking.quality) * self._model.quality

    def _reranked(self, mode: str, k: int) -> Page:
        model, taste, settings = self._model, self.taste, self._reranking
        utility = self._allowed(self._utility)
        caps = Caps(settings.caps, model.filters.column) if settings.caps else None
        explorer = Explorer(taste, utility) if mode == "discover" else None
        rows, explored = rerank(
            utility, k, settings, model.tail_start, model.likeness, caps, explorer, EXPLORING
        )

        def explain(row: int) -> Reason:
            return reasons.EXPLORE if row in explored else reasons.by_balance(taste, row)

        return self.assemble(rows, self._utility[rows].tolist(), mode, explain, taste.personalized)

    def _group_weights(self, blend: Blend) -> tuple[Floats, bool]:
        """The weights that the history gives some groups, and whether it moved them."""
        signals, like_level = self.taste.signals, self._model.like_level
        known = (signals.rows >= 0) & (signals.weights > 0)
        weights = blend.weights(
            signals.rows[known], signals.levels[known], signals.weights[known], like_level
        )
        return weights, self._moved(blend, weights)

    def _moved(self, blend: Blend, weights: Floats) -> bool:
        nothing = np.empty(0, np.float32)
        usual = blend.weights(np.empty(0, np.intp), nothing, nothing, self._model.like_level)
        return bool(np.abs(weights - usual).max() > 1e-6)

    def account_weights(self) -> Floats:
        """The starting weights that the history sets, which sum to 1."""
        return self._group_weights(self._model.accounts)[0] if self._model.contents.accounts else np.empty(0)

    def blend_page(self, weights: Floats, k: int) -> Page:
        blend, explain = self._model.accounts, partial(reasons.by_blend, self.taste, weights)
        return self._listed(*blend.scores(weights), k, "accounts", explain, self._moved(blend, weights))

    def account_page(self, index: int, k: int) -> Page:
        account = self._model.contents.accounts[index]
        reason = reasons.by_account(account)
        return self._listed(account.items, account.values, k, "accounts", lambda _: reason, False)

    def page_of(self, item_ids: Iterable[str], name: str, k: int) -> Page:
        """An app's own ranking, less what the bundle does not know and what the filters block."""
        found = map(self._model.bundle._row_of.get, dict.fromkeys(item_ids))
        rows = [row for row in found if row is not None and not self._blocked[row]][:k]
        reason = Reason("app", f"Picked by {name}", account=name)
        return self.assemble(
            rows, [1 / place for place in range(1, len(rows) + 1)], name, lambda _: reason, False
        )

    def assemble(
        self,
        rows: list[int],
        scores: list[float],
        mode: str,
        explain: reasons.Explain,
        personalized: bool,
        item_ids: Sequence[str] | None = None,
    ) -> Page:
        """With `item_ids`, a row may be -1, for an id that the bundle does not know."""
        catalog = self._model.catalog
        ids = [catalog.ids[row] for row in rows] if item_ids is None else item_ids
        details = reasons.PageDetails(self.taste, ids, rows, explain)
        titles, tags = catalog.titles, catalog.tags
        items = [
            Recommendation(ids[place], titles[row], tags[row], scores[place], details, place)
            if row >= 0
            else Recommendation(ids[place], "", (), scores[place], details, place)
            for place, row in enumerate(rows)
        ]
        return Page(items, bundle_id=self._model.bundle.id, personalized=personalized, mode=mode)
