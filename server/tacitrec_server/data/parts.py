"""Reading a log in parts of a bounded size, each of which has all the rows of its users.

Each worker takes a share of the file's rows, and writes them out by a hash of their user. The parts are then
dealt among the workers, and each is read as a file of its own would be. That gives the events of the whole,
because one person's rows never change how another's are read.
"""

import pickle
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import replace
from itertools import chain, compress, pairwise
from pathlib import Path

import numpy as np
import pyarrow

from tacitrec_server.console.progress import tracked
from tacitrec_server.data.event_rows import codes
from tacitrec_server.data.events import Events
from tacitrec_server.data.table import Frame
from tacitrec_server.errors import InputError, Option
from tacitrec_server.workers import Workers
from tacitrec_shared.arrays import Mask

ROWS = 1 << 20  # A part has about this many.
_CONVENTIONS = {"decimal": ("point", "comma"), "date_order": ("dmy", "mdy")}
_DETAILS = re.compile(r"\d[\d,.]*|'[^']*'(?= (is|and|look))")  # Parts differ in their counts and examples.


class SplitFrame(Frame):
    """A frame of events that holds one part at a time. `rows` counts those of all parts, once it is split."""

    def _check(self, conditions: Sequence[tuple[str, str, str]]) -> None:
        """Each part is checked as it is loaded."""
        self._conditions = conditions

    def split(self, read: Callable[[Frame], Events], workers: Workers) -> Iterator[Events]:
        """What `read` makes of each of this worker's parts. Raises `InputError` at any worker's bad row."""
        self.rows = sum(workers.gather(len(self._db.table("cells"))))
        count = 1 if self.rows <= ROWS else -(-self.rows // (ROWS * workers.size)) * workers.size
        with tempfile.TemporaryDirectory(prefix="tacitrec-") as own:
            folder, name = Path(workers.gather(own)[0]), self.path
            with workers.together():
                self._write(folder / str(workers.rank), count)
            with workers.together():
                for part in tracked("Checking the rows", range(workers.rank, count, workers.size)):
                    self.path = f"{name}, in part {part + 1} of {count}" if count > 1 else name
                    self._load(folder, part, count)
                    super()._check(self._conditions)
                    yield read(self)
            self.path = name

    def conclude(self, workers: Workers) -> list[str]:
        """The first doubt of each kind. Raises `InputError` if parts could have read one cell in two ways."""
        clues, doubts = (chain(*workers.gather([*each])) for each in (self._clues, self.doubts))
        found, kinds = set(clues), dict[str, str]()
        for name, key, _ in sorted(found) if self.rows > ROWS else ():
            one, other = _CONVENTIONS[key]
            if {(name, key, clue) for clue in (one, other, "either")} <= found:
                cause = f"the column {self.header(name)!r} is written in two ways"
                raise InputError(f"{self.path}: {cause}. {Option(key, one):Pass} or {Option(key, other)}")
        for doubt in doubts:
            kinds.setdefault(_DETAILS.sub("", doubt) if self.rows > ROWS else doubt, doubt)
        return [*kinds.values()]

    def _write(self, path: Path, count: int) -> None:
        """As Arrow batches, of which every `count`th belongs to one part."""
        # Ids that are one, or that look alike, stay together. Rows with no user are skipped or refused later.
        user = self._columns["user"]
        key = f"""CASE WHEN {user} = '' THEN hash(line)
            ELSE hash(lower(CASE WHEN ends_with({user}, '.0') THEN {user}[:-3] ELSE {user} END)) END"""
        cells = self._db.sql(f"SELECT *, ({key} % {count})::USMALLINT AS part FROM cells")
        batches, rows = -(-len(self._db.table("cells")) // ROWS), cells.to_arrow_reader(ROWS)
        with pyarrow.ipc.new_file(path, rows.schema) as out:
            for batch in tracked("Sorting the rows by user", rows, batches):
                grouped = batch.take(np.argsort(batch["part"].to_numpy(), kind="stable"))
                for start, stop in pairwise(np.searchsorted(grouped["part"], np.arange(count + 1))):
                    out.write(grouped[start:stop])
        self._db.execute("DROP TABLE cells")

    def _load(self, folder: Path, part: int, count: int) -> None:
        batches: list[pyarrow.RecordBatch] = []
        for path in folder.iterdir():
            with pyarrow.OSFile(str(path)) as file, pyarrow.ipc.open_file(file) as stored:
                batches += map(stored.get_batch, range(part, stored.num_record_batches, count))
        rows = pyarrow.Table.from_batches(batches, stored.schema)
        order = np.argsort(np.array(rows["file"], np.int64) << 32 | np.array(rows["line"]), kind="stable")
        self._db.register("given", rows.drop_columns("part").take(order))
        self._db.execute("CREATE OR REPLACE TABLE cells AS FROM given")
        self._db.unregister("given")


class Parts:
    """This worker's parts of a log, which wait in a temporary file with no name.

    The attributes are as in `Events`, for the whole log, though the users' ids are not sorted. The length and
    `votes` stay as they were read. The `feedback` is that of the largest part. The others' may differ, so the
    parts serve only private training, which reads the ratings anew.
    """

    def __init__(self, parts: Iterable[Events], workers: Workers) -> None:
        self._file, self._count = tempfile.TemporaryFile(), 0  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._change: Callable[[Events], Events] = lambda part: part
        users, sizes, votes = list[str](), [], dict[str, float]()
        for part in parts:
            pickle.dump(part, self._file, pickle.HIGHEST_PROTOCOL)
            self._count += 1
            users += part.user_ids
            sizes.append((len(part), part.feedback, part.stated_counts))
            for item, vote in zip(part.item_ids, part.votes.tolist(), strict=True):
                votes[item] = votes.get(item, 0) + vote
        self.user_ids, sizes = [*chain(*workers.gather(users))], [*chain(*workers.gather(sizes))]
        self._size = sum(size for size, _, _ in sizes)
        _, self.feedback, self.stated_counts = max(sizes, key=lambda each: each[0])
        self.item_ids = sorted({*chain(*(tallies := workers.gather(votes)))})
        self.votes = np.sum([[tally.get(item, 0) for item in self.item_ids] for tally in tallies], axis=0)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Events]:
        """Each part, with its own users and the whole log's items."""
        place = 0
        for _ in range(self._count):
            self._file.seek(place)
            part, place = pickle.load(self._file), self._file.tell()
            item = codes(part.item_ids, self.item_ids).astype(np.int32)[part.item]
            yield self._change(replace(part, item_ids=self.item_ids, item=item))

    def changed(self, change: Callable[[Events], Events]) -> "Parts":
        """A view in which each part has this `change`, which keeps its users and its list of items."""
        view = copy(self)
        view._change = lambda part: change(self._change(part))
        return view

    def of_users(self, keep: Mask) -> "Parts":
        """As `Events.of_users`."""
        gone = set(compress(self.user_ids, (~keep).tolist()))
        view = self.changed(
            lambda part: part.of_users(np.array([user not in gone for user in part.user_ids], bool))
        )
        view.user_ids = [*compress(self.user_ids, keep.tolist())]
        return view if gone else self


def each_part(events: Events | Parts) -> Iterator[tuple[Events, slice]]:
    """Each part of a lone worker's `events`, and where its users are among the whole log's."""
    start = 0
    for part in events if isinstance(events, Parts) else [events]:
        yield part, slice(start, start := start + len(part.user_ids))
