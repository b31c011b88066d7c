"""A release's parts on the site: reading them, and writing only those that a change needs."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tacitrec_server.release.repository import Repository
from tacitrec_shared.format import parts
from tacitrec_shared.format.layers import Layer, Order, Stack
from tacitrec_shared.format.parts import CatalogState, Part
from tacitrec_shared.format.site import ReleaseEntry

# Each layer is at least this many times the size of the one above it, as in a log-structured merge tree.
# So there are few layers, and together they are under twice the size of the first.
GROWTH = 2
MOST_UNUSED = 1 / 3  # the share of the slots that may hold items which the release no longer has


class PartStore:
    """A method that reads a file raises InputError if it is lost.

    Args:
        repository: The site.
    """

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._parsed: dict[Part, Any] = {}

    def listed(self, entry: ReleaseEntry) -> list[Part]:
        """The parts of the release `entry`, the model first."""
        return parts.read_list(self._repository.read(entry.parts_target), entry.parts_target)

    def state(self, entry: ReleaseEntry) -> CatalogState:
        """What the parts of the release `entry` add up to, besides the model."""
        return parts.state_of([(part.kind, self._parse(part)) for part in self.listed(entry)[1:]])

    def write(self, state: CatalogState, held: Sequence[Part], purge: bool) -> list[Part]:
        """Store the parts that follow a model. Raises BundleError if the catalog passes a limit.

        Args:
            state: What they must add up to.
            held: Parts that devices have already, which are used again as far as they can be.
            purge: Whether to leave no trace of an item that `state` lacks.
        """
        layers = [part for part in held if part.kind == "items"]
        written = self._on_top(state, layers, purge) if layers else None
        if written is None:
            layer = Layer(0, state.catalog, {}, np.sort(state.catalog.rows_of(list(state.hidden))))
            Stack().check_fits(layer)
            written = [self._store("items", layer), self._store("order", Order(np.zeros(0, np.int32), 0))]
        optional = {
            "trends": state.trends and parts.write_trends(state.trends),
            "card": state.card and parts.write_card(state.card),
            "promotions": state.promotions and parts.write_promotions(state.promotions),
        }
        return [*written, *(self._repository.store(kind, data) for kind, data in optional.items() if data)]

    def _on_top(self, state: CatalogState, layers: list[Part], purge: bool) -> list[Part] | None:
        """The layers with the change on top, and their order. None if it is better to start afresh."""
        stacks = [Stack()]
        for part in layers:
            stacks.append(stacks[-1].with_layer(self._parse(part)))
        stack, wanted = stacks.pop(), state.catalog
        slots = stack.items.rows_of(wanted.ids)
        new = np.flatnonzero(slots < 0)
        slots[new] = np.arange(len(stack.items), count := len(stack.items) + len(new))
        # A column is usually dropped because it should not have been public, so no layer may keep it.
        dropped = stack.items.columns.keys() - wanted.columns.keys()
        if dropped or count - len(wanted) > (0 if purge else MOST_UNUSED * count):
            return None
        layer = stack.layer_to(wanted, slots, slots[wanted.rows_of(list(state.hidden))])
        if (
            layer.changes
            or layer.added
            or len(layer.toggled)
            or list(wanted.columns) != list(stack.items.columns)
        ):
            top, data = stack.with_layer(layer), layer.to_bytes()
            while layers[-1].length < GROWTH * len(data):
                if len(layers) == 1:
                    return None
                layers.pop()
                data = stacks.pop().layer_to(top.items, np.arange(count), top.hidden).to_bytes()
            layers.append(self._repository.store("items", data))
        return [*layers, self._store("order", Order.of_slots(slots, count))]

    def _store(self, kind: str, value: Layer | Order) -> Part:
        return self._repository.store(kind, value.to_bytes())

    def _parse(self, part: Part) -> Any:
        if part not in self._parsed:
            self._parsed[part] = parts.read_part(self._repository.read_part(part), part.file)
        return self._parsed[part]
