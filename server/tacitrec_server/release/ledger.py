"""What a site records for its operator, beside the releases. It is signed, and devices never fetch it."""

import json
from collections.abc import Sequence

from tacitrec_server.release.spending import Spending
from tacitrec_shared.format.archive import to_json
from tacitrec_shared.format.experiments import Experiment
from tacitrec_shared.format.promotions import parse_promotions
from tacitrec_shared.format.site import ReleaseEntry

_SETS = ("withdrawn", "bundles", "retired", "candidates", "rolled_back", "from_source")


class Ledger:
    """The part of a `ReleaseIndex` that lies in the file `ledger.json`.

    Attributes:
        ledger: The text of the file that holds the attributes below. If it is lost, this is None and they
            are empty, since reading and re-signing a site can do without them.
        withdrawn: The item ids that no release may show.
        promotions: Those of every release.
        rolled_back: The numbers of the releases that a rollback undid.
        bundles: The id of every bundle published since the last retirement, with or without its audit.
        candidates: The same for the experiments' candidates.
        retired: The ids of those from before it.
        from_source: The ids of the bundles that were given the last whole catalog.
        edited: When `update_catalog` last changed an item, in seconds since 1970.
        spending: The privacy budget that the releases have used.
        experiments: Every one that the site has started.
    """

    ledger: str | None

    def _load(self, text: str, entries: Sequence[ReleaseEntry], signed: float) -> None:
        saved, self.ledger = json.loads(text), text
        self.withdrawn: set[str] = set(saved.get("withdrawn", ()))
        self.promotions = parse_promotions(saved.get("promotions", ()))
        self.experiments = [Experiment.from_json(each) for each in saved.get("experiments", ())]
        self.bundles: set[str] = set(saved.get("bundles", ()))
        self.retired: set[str] = set(saved.get("retired", ()))
        self.candidates: set[str] = set(saved.get("candidates", ()))
        self.rolled_back: set[int] = set(saved.get("rolled_back", ()))
        self.from_source: set[str] = set(saved.get("from_source", ()))
        self.edited: int = saved.get("edited", 0)
        self.catalog_version: int = saved.get("catalog_version", 0)
        self.last_number: int = max([saved.get("last_number", 0), *(entry.number for entry in entries)])
        self.spending = Spending(unprotected="latest" if self.last_number else "never")
        if "spending" in saved:  # a ledger from before private training has none
            self.spending = Spending.from_json(saved["spending"], signed)
        # By bundle id, the withdrawn items that its catalog hides anyway, and that a restore must not show.
        self._hidden_twice: dict[str, list[str]] = saved.get("hidden_twice", {})

    def _text(self, entries: Sequence[ReleaseEntry]) -> str:
        listed = {entry.bundle_id for entry in entries}
        fields = {
            **{name: sorted(getattr(self, name)) for name in _SETS},
            "hidden_twice": {key: ids for key, ids in self._hidden_twice.items() if ids and key in listed},
            "edited": self.edited,
            "catalog_version": self.catalog_version,
            "last_number": max([self.last_number, *(entry.number for entry in entries)]),
            "promotions": [each.to_json() for each in self.promotions],
            "experiments": [each.to_json() for each in self.experiments],
            "spending": self.spending.to_json(),
        }
        return to_json(fields).decode()
