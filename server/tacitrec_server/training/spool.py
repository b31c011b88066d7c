"""Keeping the batches of a large log on disk, so that memory does not grow with it."""

import mmap
import pickle
import tempfile
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import replace

from tacitrec_server.training.people import People

IN_MEMORY = 32  # So many batches are held, which is about two million events. The others are written.
_ALIGNMENT = 64  # An array starts at a multiple of this many bytes.


class Spool:
    """Batches over one list of items. Those of a large log go to a temporary file with no name.

    Their arrays are mapped and not read, so a sum pays only for the columns that it uses.
    """

    def __init__(self, batches: Iterable[People]) -> None:
        self._held: list[People] = []
        self._written: list[tuple[bytes, int, list[slice]]] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for batch in batches:
            if len(self._held) < IN_MEMORY:
                self._held.append(batch)
            else:
                self._write(batch)
        self._file.flush()

    def _write(self, batch: People) -> None:
        """With what most sums work out from a batch, and without the list of items, which they all share."""
        self._items = batch.events.item_ids, batch.item_keys
        bare = replace(batch, events=replace(batch.events, item_ids=()), item_keys=batch.item_keys[:0])
        _ = bare.events.log, bare.last_seen
        arrays, places = list[pickle.PickleBuffer](), []
        packed = pickle.dumps(bare, pickle.HIGHEST_PROTOCOL, buffer_callback=arrays.append)
        start = self._pad(mmap.ALLOCATIONGRANULARITY)
        for array in arrays:
            place = self._pad(_ALIGNMENT) - start
            places.append(slice(place, place + self._file.write(array)))
        self._written.append((packed, start, places))

    def _pad(self, multiple: int) -> int:
        self._file.write(bytes(-self._file.tell() % multiple))
        return self._file.tell()

    def __iter__(self) -> Iterator[People]:
        yield from self._held
        for packed, start, places in self._written:
            mapped = mmap.mmap(self._file.fileno(), places[-1].stop, access=mmap.ACCESS_COPY, offset=start)
            batch = pickle.loads(packed, buffers=[memoryview(mapped)[place] for place in places])
            vars(batch.events)["item_ids"], vars(batch)["item_keys"] = self._items
            yield batch
