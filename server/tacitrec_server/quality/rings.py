"""Rings: accounts that act together."""

from dataclasses import dataclass

from tacitrec_shared.arrays import Ints


@dataclass(frozen=True, eq=False)
class Ring:
    """Accounts that share one vote, and the items that gave them away. Copies have no `targets`."""

    members: Ints
    targets: Ints
