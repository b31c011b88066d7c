"""The privacy budget that a site has spent. It is part of the signed ledger, and nothing lowers it."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from tacitrec_server.errors import InputError
from tacitrec_server.privacy.guarantee import Guarantee, epsilon_of, in_words, total_mu
from tacitrec_shared.format.contents import Contents

NOT_PRIVATE = "the site has published without --epsilon"
LEDGER_LOST = "the site's ledger was lost"
TOLERANCE = 1e-6  # of ε, so that a release may spend exactly the ceiling


@dataclass(frozen=True)
class Spending:
    """`draws` has each draw of noise that was published, by its id: a training, or a refresh of the trends.

    `void` says why their total is no guarantee for the site, or is empty. `ceiling` bounds the total ε.
    """

    draws: Mapping[str, Guarantee] = field(default_factory=dict)
    void: str = ""
    ceiling: float | None = None

    @classmethod
    def from_json(cls, saved: Mapping[str, Any]) -> "Spending":
        """From the ledger. Raises KeyError, TypeError or ValueError if it is damaged."""
        draws = {draw: Guarantee(*pair) for draw, pair in saved["draws"].items()}
        return cls(draws, saved["void"], saved["ceiling"])

    def to_json(self) -> dict[str, Any]:
        """For the ledger."""
        draws = {draw: [each.epsilon, each.delta] for draw, each in self.draws.items()}
        return {"draws": draws, "void": self.void, "ceiling": self.ceiling}

    @property
    def delta(self) -> float:
        """That of the total: the smallest that any draw states, or 0 before the first."""
        return min((each.delta for each in self.draws.values()), default=0.0)

    @property
    def epsilon(self) -> float:
        """Of all the draws together, for someone whose events were in every one."""
        return epsilon_of(total_mu(self.draws.values()), self.delta) if self.draws else 0.0

    def with_ceiling(self, ceiling: float | None) -> "Spending":
        """None changes nothing, and infinity removes it. Raises InputError unless it is positive."""
        if ceiling is None:
            return self
        if not ceiling > 0:
            raise InputError(f"--ceiling must be a positive ε, or inf for none, not {ceiling:g}")
        return replace(self, ceiling=ceiling if math.isfinite(ceiling) else None)

    def with_draw(self, draw: str, guarantee: Guarantee | None) -> "Spending":
        """After publishing it, which is free the second time. Raises InputError if the ceiling forbids it."""
        if guarantee is None:
            if self.ceiling is not None:
                raise InputError(
                    f"the site has a ceiling of ε = {self.ceiling:g}, and this was made without --epsilon, "
                    "so it has no bound. To publish it anyway, lift the ceiling with `publish --ceiling inf`"
                )
            return replace(self, void=self.void or NOT_PRIVATE)
        if draw in self.draws:
            return self
        after = replace(self, draws={**self.draws, draw: guarantee})
        if self.ceiling is not None and after.epsilon > self.ceiling + TOLERANCE:
            raise InputError(
                f"this would take the site's total from ε = {_up(self.epsilon)} to {_up(after.epsilon)}, "
                f"past its ceiling of {self.ceiling:g}. Use a smaller --epsilon, or raise the ceiling with "
                "`publish --ceiling`"
            )
        return after

    def with_bundle(self, bundle_id: str, contents: Contents) -> "Spending":
        """As `with_draw`. A bundle that was made from a catalog alone costs nothing."""
        if contents.card.get("from_catalog_alone"):
            return self
        return self.with_draw(str(contents.card.get("draw", bundle_id)), Guarantee.of_card(contents.card))

    def in_words(self) -> list[str]:
        """Sentences for the operator. There are none for a site that has no use for a budget."""
        lines = []
        if count := len(self.draws):
            total = f"ε = {_up(self.epsilon)} at δ = {self.delta:g}"
            draws = f"{count} private releases and refreshes" if count > 1 else "1 private release"
            if self.void:
                lines += [f"No privacy guarantee holds for the site as a whole, as {self.void}."]
                lines += [f"Taken alone, its {draws} spent {total}."]
            else:
                lines += [f"Privacy spent in all: {total}, by {draws}."]
                lines += [in_words(total_mu(self.draws.values()), "all that this site has published")]
        return [*lines, f"The ceiling is ε = {self.ceiling:g}."] if self.ceiling else lines


def _up(epsilon: float) -> str:
    """To two places, and never less than it is."""
    return f"{math.ceil((epsilon - TOLERANCE) * 100) / 100:g}"
