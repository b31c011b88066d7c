"""Events as the rest of the server sees them: one row for each user and item."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from tacitrec_shared.arrays import Array, Floats, Ints, Mask
from tacitrec_shared.format.feedback import Feedback


@dataclass(frozen=True, eq=False)
class Events:
    """Each array is `(events,)`, sorted by user and then item.

    `user` and `item` (int32) index the ids. `level` and `weight` (float32) are as `Feedback` defines them.
    `rating` (float32) is the stars or count as read, NaN for an action. `time` (float64) is in seconds since
    1970, NaN where a row has none, and is None when no row has one.
    """

    user_ids: Sequence[str]
    item_ids: Sequence[str]
    user: Ints
    item: Ints
    level: Floats
    weight: Floats
    rating: Floats
    time: "Floats | None"
    feedback: Feedback

    def __len__(self) -> int:
        return len(self.user)

    @property
    def stars(self) -> bool:
        """Whether the ratings are on a scale, and not counts or clicks."""
        return self.feedback.kind == "stars"

    @property
    def liked(self) -> Mask:
        """Which events are likes."""
        return self.level >= self.feedback.like_level

    def per_user(self, values: "Array | None" = None) -> Array:
        """Each user's count of events, or their sum of `values`."""
        return np.bincount(self.user, values, len(self.user_ids))

    def per_item(self, values: "Array | None" = None) -> Array:
        """Each item's count of events, or its sum of `values`."""
        return np.bincount(self.item, values, len(self.item_ids))

    def matrix(self, values: Array) -> "csr_array[np.float32]":
        """Sparse `(users, items)` with `values` at the events. Zeros stay stored, so `data` is aligned."""
        starts = np.concatenate([[0], np.cumsum(self.per_user())]).astype(np.int32)
        shape = len(self.user_ids), len(self.item_ids)
        return csr_array((values.astype(np.float32), self.item.copy(), starts), shape=shape)

    def take(self, which: "Mask | Ints") -> "Events":
        """Some of the events, under the same ids."""
        return replace(
            self,
            user=self.user[which],
            item=self.item[which],
            level=self.level[which],
            weight=self.weight[which],
            rating=self.rating[which],
            time=None if self.time is None else self.time[which],
        )

    def of_users(self, keep: Mask) -> "Events":
        """The events of the users in `keep`, `(users,)`, who are numbered anew."""
        kept = self.take(keep[self.user])
        user_ids = [self.user_ids[user] for user in np.flatnonzero(keep).tolist()]
        return replace(kept, user_ids=user_ids, user=(np.cumsum(keep, dtype=np.int32) - 1)[kept.user])

    def of_items(self, items: Ints) -> "Events":
        """The events of these items, which are numbered anew in this order. Every user stays."""
        number = np.full(len(self.item_ids), -1, np.int32)
        number[items] = np.arange(len(items))
        renamed = replace(self, item_ids=[self.item_ids[item] for item in items], item=number[self.item])
        kept = np.flatnonzero(renamed.item >= 0)
        keys = renamed.user[kept].astype(np.int64) * len(items) + renamed.item[kept]
        return renamed.take(kept[np.argsort(keys, kind="stable")])
