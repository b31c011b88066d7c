"""The site's public record of the noise that it has published. It is part of the signed ledger.

It names nobody, and holds for each draw only the most that anyone could have paid. So its totals are upper
bounds, which depend on no one's events. What each person really paid is in the scheduled run's private tally.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

from tacitrec_server.errors import InputError, Option
from tacitrec_server.privacy.guarantee import DELTA, EPSILONS, Guarantee, epsilon_of, in_words
from tacitrec_shared.format.contents import Contents

CEILING = 8.0  # This is the most ε that anyone pays in a year, unless the operator sets another.
YEAR = 365 * 86_400
BY_HAND = "refresh-"  # This starts the id of a draw for `tacitrec catalog --events`.
_CEILING = Option("ceiling", table="")


def is_unprotected(contents: Contents) -> bool:
    """Whether these `contents` have learned from people with no guarantee."""
    return not (contents.card.get("from_catalog_alone") or Guarantee.of_card(contents.card))


class Draw(NamedTuple):
    """One draw of noise.

    Attributes:
        cost: The most μ² that it cost any one person.
        time: In seconds since 1970.
        metered: Whether a private tally knows who paid what.
    """

    cost: float
    time: float
    metered: bool = False


@dataclass(frozen=True)
class Spending:
    """What a site has spent.

    Attributes:
        draws: By their ids.
        peak: The most μ² that anyone can have paid in any 365 days.
        delta: The smallest δ of any draw.
        ceiling: The ε that the operator has set, which may be infinite, or None for `CEILING`.
        unprotected: Whether the site has published without privacy, and if so, whether that was its latest.
    """

    draws: Mapping[str, Draw] = field(default_factory=dict)
    peak: float = 0.0
    delta: float = DELTA
    ceiling: float | None = None
    unprotected: Literal["never", "earlier", "latest"] = "never"

    @classmethod
    def from_json(cls, saved: Mapping[str, Any], signed: float) -> "Spending":
        """Raises KeyError, TypeError or ValueError if the ledger is damaged.

        Args:
            saved: Its part of the ledger.
            signed: When the ledger was signed. Version 0.2 dated no draw, so its draws are given this time.
        """
        if "peak" in saved:
            draws = {name: Draw(*draw) for name, draw in saved["draws"].items()}
            ceiling = saved["ceiling"] and float(saved["ceiling"])
            return cls(draws, saved["peak"], saved["delta"], ceiling, saved["unprotected"])
        stated = {name: Guarantee(*pair) for name, pair in saved["draws"].items()}
        return cls(
            {name: Draw(each.mu**2, signed) for name, each in stated.items()},
            sum(each.mu**2 for each in stated.values()),
            min((each.delta for each in stated.values()), default=DELTA),
            saved["ceiling"],
            "never" if not saved["void"] else "earlier" if stated else "latest",
        )

    def to_json(self) -> dict[str, Any]:
        """For the ledger."""
        return vars(self) | {"ceiling": "inf" if self.ceiling == math.inf else self.ceiling}

    @property
    def epsilon(self) -> float | None:
        """The most that anyone can have paid in any 365 days, or None if the latest model protects nobody."""
        if self.unprotected == "latest":
            return None
        return math.ceil(epsilon_of(math.sqrt(self.peak), self.delta) * 1e4 - 0.01) / 1e4

    @property
    def yearly_epsilon(self) -> float:
        """The ceiling that scheduled runs keep to. They need one even where it has been lifted."""
        return min(self.ceiling or CEILING, EPSILONS[1])

    @property
    def yearly_cost(self) -> float:
        """The same in μ²."""
        return Guarantee(self.yearly_epsilon, self.delta).mu ** 2

    def with_ceiling(self, ceiling: float | None) -> "Spending":
        """None changes nothing, and infinity lifts the `ceiling`. Raises InputError if it is out of range."""
        if ceiling is not None and not ceiling >= EPSILONS[0]:
            raise InputError(f"{_CEILING} must be an ε of 0.1 or more, or inf for none, not {ceiling:g}")
        return replace(self, ceiling=ceiling or self.ceiling)

    def with_draw(self, name: str, guarantee: Guarantee | None, now: float) -> "Spending":
        """After a draw that everyone may have paid for in full. Raises InputError if the ceiling forbids it.

        Args:
            name: Its id. The same draw is free the second time.
            guarantee: None if it has no noise.
            now: In seconds since 1970.
        """
        if guarantee is None:
            if self.ceiling not in (None, math.inf):
                raise InputError(
                    f"the site has a ceiling of ε = {self.ceiling:g}, and this was made with privacy off. "
                    f"To publish it anyway, {Option('ceiling', math.inf, ''):pass}"
                )
            return replace(self, unprotected="latest")
        draws = {name: Draw(guarantee.mu**2, now), **self.draws}
        after = replace(self._protected(), draws=draws, delta=min(self.delta, guarantee.delta))
        if name in self.draws:
            return after
        cost, ceiling = after._cost_of_year(now), self.ceiling or CEILING
        if (total := epsilon_of(math.sqrt(cost), after.delta)) > ceiling + 1e-6:
            raise InputError(
                f"this could bring someone's ε in 365 days to {total:.2f}, past the site's ceiling of "
                f"{ceiling:g}. `tacitrec release` meters each person, and so keeps a site fresh within the "
                f"ceiling. By hand, train with a smaller ε, wait until the earlier releases are a year old, "
                f"or raise {_CEILING}"
            )
        return replace(after, peak=max(self.peak, cost))

    def with_bundle(self, bundle_id: str, contents: Contents, now: float) -> "Spending":
        """As `with_draw`, for a bundle's id and `contents`. One made from a catalog alone costs nothing."""
        if contents.card.get("from_catalog_alone"):
            return self
        return self.with_draw(
            str(contents.card.get("draw", bundle_id)), Guarantee.of_card(contents.card), now
        )

    def with_metered(self, draws: Mapping[str, Draw], now: float) -> "Spending":
        """After `draws` in which a tally held each person to the ceiling, up to `now`.

        One that costs 0 has been replaced by a later one, and is removed.
        """
        after = replace(self._protected(), draws={k: v for k, v in {**self.draws, **draws}.items() if v.cost})
        return replace(after, peak=max(self.peak, min(after._cost_of_year(now), after.yearly_cost)))

    def lost(self, now: float) -> "Spending":
        """For a site whose record is lost at the time `now`. Its whole budget counts as just spent."""
        return replace(self, draws={f"lost-{now:.0f}": Draw(self.yearly_cost, now)}, peak=self.yearly_cost)

    def in_words(self) -> list[str]:
        """Sentences for the operator. There are none before anything has been learned."""
        if self.epsilon is None:
            return ["The latest model was made with privacy off, so it protects nobody."]
        if not self.draws:
            return []
        ceiling = f"The ceiling is ε = {self.ceiling or CEILING:g}."
        most = math.ceil(round(self.epsilon * 100, 6)) / 100
        lines = [
            f"By the site's public ledger, nobody can have paid more than ε = {most:g} in any 365 days, at "
            f"δ = {self.delta:g}. " + ("There is no ceiling." if self.ceiling == math.inf else ceiling),
            in_words(math.sqrt(self.peak), "what this site adds in a year"),
        ]
        if self.unprotected == "earlier":
            lines += ["That counts its private releases alone. Earlier ones had no guarantee."]
        return lines

    def _protected(self) -> "Spending":
        return replace(self, unprotected="earlier") if self.unprotected == "latest" else self

    def _cost_of_year(self, now: float) -> float:
        return math.fsum(draw.cost for draw in self.draws.values() if draw.time > now - YEAR)
