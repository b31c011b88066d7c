"""Putting pinned items among a page's ranked ones.

The rankers fill the other places as a shorter page of their own, with the pinned items left out. Only that
page is multileaved and stored. So a pin earns no credit, and since its place does not depend on the draw, two
ranked items are still as likely to be shown in either order.

The full page's id is the shorter one's, followed by the pinned positions, so that nothing more is stored.
"""

import re
from collections.abc import Mapping

from tacitrec._page import Page
from tacitrec._ranking.query import PROMOTED, Query

_PINNED = re.compile(r"([0-9a-f]+)((?:-[0-9]{1,9})+)")


def with_pins(page: Page, query: Query, places: Mapping[int, int]) -> Page:
    """`places` has the row for each position. A pin past the end of a short page moves up to that end.

    A pinned item takes the score of the one that it pushes down, so that sorting by score moves nothing.
    """
    if not places:
        return page
    items, positions = list(page), []
    for position, row in sorted(places.items()):
        positions.append(min(position, len(items)))
        score = items[min(position, len(items) - 1)].score if items else 0.0
        items.insert(position, query.items([row], [score], lambda _: PROMOTED)[0])
    page_id = "-".join([page.id, *map(str, positions)])
    return Page(items, bundle_id=page.bundle_id, personalized=page.personalized, mode=page.mode, id=page_id)


def split_page_id(page: Page | str) -> tuple[str, list[int]]:
    """The id of a page's ranked part, and the positions of its pins. Raises ValueError if it is no page."""
    if not isinstance(page, Page | str):
        raise ValueError(f"page must be a Page or its id, not {type(page).__name__}")
    page_id = page if isinstance(page, str) else page.id
    found = _PINNED.fullmatch(page_id)
    return (found[1], [int(each) for each in found[2].split("-")[1:]]) if found else (page_id, [])
