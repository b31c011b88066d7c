"""Leave-one-out splits in DeepCF's files, and the validation split cut from them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array

from tacitrec_server.errors import InputError

Ids: TypeAlias = NDArray[np.int64]
Scores: TypeAlias = NDArray[np.float32]
Clicks: TypeAlias = "csr_array[np.bool_]"


@dataclass(frozen=True)
class Split:
    """What a model may learn from, and the lists that it must then rank."""

    clicks: Clicks  # (users, items)
    users: Ids  # (cases,)
    candidates: Ids  # (cases, 1 + negatives), the held-out item first

    @property
    def user_counts(self) -> Ids:
        return np.diff(self.clicks.indptr).astype(np.int64)

    @property
    def item_counts(self) -> Ids:
        return np.bincount(self.clicks.indices, minlength=self.clicks.shape[1])


def click_matrix(users: Ids, items: Ids, shape: tuple[int, int]) -> Clicks:
    return csr_array((np.ones(len(users), np.bool_), (users, items)), shape=shape)


def click_pairs(clicks: Clicks) -> tuple[Ids, Ids]:
    """The user and the item of every click, in the order of the rows."""
    return np.repeat(np.arange(clicks.shape[0]), np.diff(clicks.indptr)), clicks.indices.astype(np.int64)


def read_split(folder: Path, name: str) -> Split:
    """Stars and play counts are ignored: every row is a click, as in both papers."""
    train = _read_ids(folder / f"{name}.train.rating", columns=(0, 1))
    test = _read_ids(folder / f"{name}.test.negative")  # a line is "(user,item)", then the negatives
    users, candidates = test[:, 0], test[:, 1:]
    shape = int(max(train[:, 0].max(), users.max())) + 1, int(max(train[:, 1].max(), candidates.max())) + 1
    return Split(click_matrix(train[:, 0], train[:, 1], shape), users, candidates)


def _read_ids(path: Path, columns: tuple[int, ...] | None = None) -> Ids:
    try:
        lines = path.read_text(encoding="ascii").translate(str.maketrans("(,)", "   ")).splitlines()
        if not lines:
            raise InputError(f"{path}: the file is empty")
        return np.loadtxt(lines, dtype=np.int64, usecols=columns, ndmin=2)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def draw_unclicked(clicks: Clicks, users: Ids, count: int, rng: np.random.Generator) -> Ids:
    """`(len(users), count)` items, each uniform over those that its user has not clicked."""
    catalog = clicks.shape[1]
    if np.diff(clicks.indptr).max() == catalog:
        raise InputError("a user has clicked every item, so no negative can be drawn")
    owners = np.repeat(users, count)
    items = np.empty_like(owners)
    pending = np.arange(len(owners))
    while len(pending):
        items[pending] = rng.integers(catalog, size=len(pending))
        pending = pending[clicks[owners[pending], items[pending]]]
    return items.reshape(-1, count)


def validation_split(test: Split, rng: np.random.Generator) -> Split:
    """Hold out one training click of each user who has another, as the thesis does to choose the epoch.

    It reads only the shape of the test lists, never their items.
    """
    counts = test.user_counts
    users = np.flatnonzero(counts > 1)
    held = test.clicks.indptr[users] + rng.integers(counts[users])
    owners, items = click_pairs(test.clicks)
    rest = click_matrix(np.delete(owners, held), np.delete(items, held), test.clicks.shape)
    negatives = draw_unclicked(test.clicks, users, test.candidates.shape[1] - 1, rng)
    return Split(rest, users, np.column_stack([items[held], negatives]))
