"""What a mode is. `_ranking.modes` has the table of them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, TypeVar

from tacitrec._page import Page
from tacitrec_shared.format.contents import Contents

Pager = TypeVar("Pager", bound=Callable[[Any, int], Page])  # from a query and a page's length


@dataclass(frozen=True)
class Mode:
    """A way of making a page. `label` is a few words for a button, and `summary` a sentence for a user.

    Offer users only the `distinct` modes, since the others resemble "adaptive".
    """

    name: str
    label: str
    summary: str
    _offered: Callable[[Contents], object] = field(repr=False, compare=False)
    _page: Callable[[Any, int], Page] = field(repr=False, compare=False)
    distinct: bool = True


_table: dict[str, Mode] = {}
MODES: Mapping[str, Mode] = MappingProxyType(_table)
"""Every mode, by name. `Bundle.modes` and `Recommender.modes` say which can be used."""


def mode(
    name: str,
    label: str,
    summary: str,
    offered: Callable[[Contents], object] = lambda contents: True,
    *,
    distinct: bool = True,
) -> Callable[[Pager], Pager]:
    """Register a page function. A bundle's default mode is the first registered that it is `offered` for."""

    def register(page: Pager) -> Pager:
        _table[name] = Mode(name, label, summary, offered, page, distinct)
        return page

    return register


def offered_modes(contents: Contents) -> tuple[str, ...]:
    return tuple(name for name, each in MODES.items() if each._offered(contents))
