"""Keeping the batches of a large log on disk, so that training holds no second copy of it."""

import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tacitrec_server.training.people import People

IN_MEMORY = 320  # With more batches than this, which is about 20 million events, all are written.


class Spool:
    """Batches over one list of items. Those of a large log go to a temporary file with no name."""

    def __init__(self, batches: Iterable[People]) -> None:
        self._held: list[People] = []
        self._written, self._file = 0, tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for batch in batches:
            if self._written or len(self._held) == IN_MEMORY:
                for each in [*self._held, batch]:
                    bare = replace(each.events, item_ids=()), each.keys, each.hidden
                    pickle.dump(bare, self._file, pickle.HIGHEST_PROTOCOL)
                self._written += len(self._held) + 1
                self._held, self._items = [], (batch.events.item_ids, batch.item_keys)
            else:
                self._held.append(batch)

    def __iter__(self) -> Iterator[People]:
        yield from self._held
        place = 0
        for _ in range(self._written):
            self._file.seek(place)
            (events, keys, hidden), place = pickle.load(self._file), self._file.tell()
            yield People(replace(events, item_ids=self._items[0]), keys, self._items[1], hidden)
