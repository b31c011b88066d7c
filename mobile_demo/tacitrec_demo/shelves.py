"""A storefront's shelves, each one call of the SDK. There is no Kivy here."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tacitrec import Page
from tacitrec_demo.device import Device, Pick

BASKET = 3  # the latest likes, which stand in for a basket


@dataclass(frozen=True)
class Shelf:
    title: str
    picks: list[Pick]


def shelves(device: Device, size: int, tag: str | None = None) -> list[Shelf]:
    """Those that are not empty, with no item on two. The operator's promotions are left to the feed."""
    rec, bundle = device.rec, device.rec.bundle
    liked = [item_id for item_id, opinion in device.opinions().items() if opinion == "like"]
    known = list(filter(None, map(bundle.item, liked)))
    recommend = partial(rec.recommend, size, promotions=False)
    calls: dict[str, Callable[..., Page]] = {}
    if known:
        calls["Have it again"] = partial(recommend, again="only", candidates=liked)
        calls[f"Because you liked {known[-1].title}"] = partial(
            rec.similar, known[-1].item_id, size, again=False
        )
    if len(known) > 1:
        basket = [item.item_id for item in known[-BASKET:]]
        calls["Goes with your latest likes"] = partial(rec.similar, basket, size, again=False)
    mode = "trending" if "trending" in rec.modes else "popular"
    calls[mode.capitalize()] = partial(recommend, mode=mode, again=False)

    found: list[Shelf] = []
    for title, call in calls.items():
        listed = [pick.item_id for shelf in found for pick in shelf.picks]
        if page := call(exclude=listed, where=None if tag is None else {"tags": tag}):
            found.append(Shelf(title, device.picks(page)))
    return found
