"""How to divide the events, and what to measure."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime

from tacitrec import MODES
from tacitrec_server.evaluation.results import BASELINE_SUMMARIES, HISTORIES, WHOLE, short_name
from tacitrec_server.evaluation.splits import MIN_TEST_USERS

SPLITS = ("auto", "user", "time", "last")
MOST_K = 100


@dataclass(frozen=True)
class Protocol:
    """How to split the events, and what to measure. Raises ValueError for a field that is out of range.

    Args:
        split: "user", "time", "last" for leave-last-out, or "auto", which is by time where the events allow.
        test_share: The share of the users to test on, or in a split by time the future's share of the rows.
        since: Where a split by time cuts, in place of `test_share`.
        max_users: The most test users.
        k: The size of a page.
        seed: It draws the split. Training's own seed leaves the test as it was.
        quick: Whether to measure whole histories only.
        omit: The modes and baselines to leave out. "off" skips the second training, with privacy off.
    """

    split: str = "auto"
    test_share: float = 0.2
    since: datetime | None = None
    max_users: int = 1000
    k: int = 10
    seed: int = 0
    quick: bool = False
    omit: Collection[str] = ()

    def __post_init__(self) -> None:
        if self.split not in SPLITS:
            raise ValueError(f"the split is one of {', '.join(SPLITS)}, not {self.split!r}")
        if self.since and self.split not in ("auto", "time"):
            raise ValueError("--since needs --split time")
        if not 0 < self.test_share < 1:
            raise ValueError(f"--test-share must lie between 0 and 1, not {self.test_share}")
        if self.max_users < MIN_TEST_USERS:
            raise ValueError(f"--max-users must be at least {MIN_TEST_USERS}, not {self.max_users}")
        if not 1 <= self.k <= MOST_K:
            raise ValueError(f"-k must be from 1 to {MOST_K}, not {self.k}")
        if self.seed < 0:
            raise ValueError(f"--split-seed must not be negative, and is {self.seed}")
        rows = dict.fromkeys([*MODES, "off", *map(short_name, BASELINE_SUMMARIES)])
        if unknown := sorted(set(self.omit) - set(rows)):
            raise ValueError(f"there is no row {unknown[0]!r} to --omit. The rows are {', '.join(rows)}")

    @property
    def histories(self) -> list[str]:
        """The lengths of history that are measured, the shortest first."""
        return [WHOLE] if self.quick else list(HISTORIES)
