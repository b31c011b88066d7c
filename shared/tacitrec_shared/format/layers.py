"""A site's items as a stack of layers, each holding only what changed. docs/spec/site.md has the layout.

An item keeps the *slot* at which a layer first added it, whatever rows later models give it. An `Order`
turns slots into one model's rows.
"""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tacitrec_shared.arrays import Ints
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog import CELL_FIELDS, MAX_ITEMS, Catalog, check_kinds
from tacitrec_shared.format.columns import SIGNED, ColumnReader, ColumnWriter, take
from tacitrec_shared.format.views import with_cells


@dataclass(frozen=True, eq=False)
class Layer:
    """`added` takes the slots from `start` on, and names every column.

    `changes` has earlier slots and their new cells, by the column's place in `Catalog.cell_columns`.
    `toggled` has the slots that become hidden, or are shown again.
    """

    start: int
    added: Catalog
    changes: Mapping[int, tuple[Ints, Sequence[Any]]]
    toggled: Ints

    def to_bytes(self) -> bytes:
        """The layer's file."""
        described, added = self.added.to_columns()
        writer = ColumnWriter()
        changes = [
            {"column": column, "slots": _write_steps(writer, slots), **writer.column(cells)}
            for column, (slots, cells) in self.changes.items()
        ]
        toggled = _write_steps(writer, self.toggled)
        manifest = {"start": self.start, "catalog": described, "changes": changes, "toggled": toggled}
        return archive.pack(manifest, {"catalog.bin": added, "changes.bin": bytes(writer.data)})

    @classmethod
    def parse(cls, manifest: Mapping[str, Any], members: Mapping[str, bytes]) -> "Layer":
        """From an archive's `manifest` and `members`. Raises one of `archive.DAMAGE` if it is unsound."""
        added = Catalog.from_columns(manifest["catalog"], members["catalog.bin"], decode=False)
        start, reader, changes = manifest["start"], ColumnReader(members["changes.bin"]), {}
        for form in manifest["changes"]:
            number, slots = form["column"], _read_steps(reader, form["slots"], start)
            if number not in range(len(CELL_FIELDS) + len(added.columns)) or number in changes:
                raise ValueError("a layer changes a column that it lacks, or one column twice")
            cells = reader.column(form, len(slots))
            if number < len(CELL_FIELDS):
                check_kinds(CELL_FIELDS[number], cells)
            changes[number] = slots, cells
        return cls(start, added, changes, _read_steps(reader, manifest["toggled"], start + len(added)))


@dataclass(frozen=True, eq=False)
class Stack:
    """What some layers add up to: the `items` by slot, and the slots that are `hidden`, rising."""

    items: Catalog = field(default_factory=lambda: Catalog.of_ids([]))
    hidden: Ints = field(default_factory=lambda: np.zeros(0, np.int32))

    @classmethod
    def of(cls, layers: Sequence[Layer]) -> "Stack":
        """Raises BundleError unless each of the `layers`, oldest first, fits those below it."""
        stack = cls()
        for layer in layers:
            stack = stack.with_layer(layer)
        return stack

    def check_fits(self, layer: Layer) -> None:
        """Raises BundleError unless `layer` fits on top."""
        if layer.start != len(self.items):
            raise BundleError("a layer of the catalog does not fit those below it")
        if (count := layer.start + len(layer.added)) > MAX_ITEMS:
            raise BundleError(f"the catalog would have {count:,} items, and the limit is {MAX_ITEMS:,}")

    def with_layer(self, layer: Layer) -> "Stack":
        """Raises BundleError unless `layer` fits on top."""
        self.check_fits(layer)
        columns = self.items.cell_columns(list(layer.added.columns))
        for number, (slots, cells) in layer.changes.items():
            columns[number] = with_cells(columns[number], slots, cells)
        items = self.items.with_columns(columns, list(layer.added.columns)).extended(layer.added)
        return Stack(items, np.setxor1d(self.hidden, layer.toggled, assume_unique=True))

    def layer_to(self, wanted: Catalog, slots: Ints, hidden: Ints) -> Layer:
        """The smallest layer that gives some slots these cells, and leaves the others as they are.

        Args:
            wanted: The items.
            slots: Each one's slot. Those past this stack's end must follow on from it, in any order.
            hidden: Those of `slots` that are to be hidden.
        """
        start, by_slot = len(self.items), np.argsort(slots, kind="stable")
        old, new = np.split(by_slot, [np.count_nonzero(slots < start)])
        changes = {
            number: (slots[old[rows]], cells)
            for number, (rows, cells) in self.items.view(slots[old]).changes_to(wanted.view(old)).items()
        }
        toggled = np.setxor1d(self.hidden[np.isin(self.hidden, slots)], hidden)
        return Layer(start, wanted.take(new), changes, toggled)

    @property
    def hidden_ids(self) -> Set[str]:
        """The ids in the hidden slots."""
        return frozenset(take(self.items.ids, self.hidden))


@dataclass(frozen=True, eq=False)
class Order:
    """A release's rows are the items in `slots`, and then those in every slot from `rest` on."""

    slots: Ints
    rest: int

    @classmethod
    def of_slots(cls, slots: Ints, count: int) -> "Order":
        """The shortest order that gives these `slots` of `count`. It stays the same as items are appended."""
        out_of_line = np.flatnonzero(slots != np.arange(count - len(slots), count))
        listed = int(out_of_line.max(initial=-1)) + 1
        return cls(slots[:listed], count - len(slots) + listed)

    def of(self, count: int) -> Ints:
        """Each row's slot, in a stack of `count` items. Raises BundleError if it has too few."""
        if self.rest > count:
            raise BundleError("the order of the rows does not fit the catalog's layers")
        return np.concatenate([self.slots, np.arange(self.rest, count)], dtype=np.int32)

    def to_bytes(self) -> bytes:
        """The order's file."""
        writer = ColumnWriter()
        manifest = {"slots": _write_steps(writer, self.slots), "rest": self.rest}
        return archive.pack(manifest, {"order.bin": bytes(writer.data)})

    @classmethod
    def parse(cls, manifest: Mapping[str, Any], members: Mapping[str, bytes]) -> "Order":
        """From an archive's `manifest` and `members`. Raises one of `archive.DAMAGE` if it is unsound."""
        rest = manifest["rest"]
        return cls(_read_steps(ColumnReader(members["order.bin"]), manifest["slots"], rest), rest)


def _write_steps(writer: ColumnWriter, slots: Ints) -> list[Any]:
    """As differences, which are small where the slots rise, and so compress well."""
    return writer.array(np.diff(slots, prepend=0), SIGNED)


def _read_steps(reader: ColumnReader, form: Any, limit: int) -> Ints:
    if type(limit) is not int or not 0 <= limit <= 2 * MAX_ITEMS:
        raise ValueError("a count of slots is not one")
    slots = reader.array(form, SIGNED).cumsum(dtype=np.int64)
    if len(slots) and not (0 <= slots.min() <= slots.max() < limit and np.bincount(slots).max() == 1):
        raise ValueError("a list of slots repeats one, or has one that is not there")
    return slots.astype(np.int32)
