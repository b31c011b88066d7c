"""The `calls` of a case file: whole pages, with their reasons, from every ranking method."""

import json
from collections.abc import Iterator
from dataclasses import astuple, replace
from datetime import UTC, datetime
from functools import cache

import numpy as np

from conformance.answers import TOLERANCES, events, same_page
from conformance.old_formats import update_bytes
from conformance.questions import Json
from conformance.requests import MUTES, catalog_update, requests
from tacitrec import Bundle, Ranker, Reason
from tacitrec._ranking.conditions import checked_mute
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import Contents

NUDGE = 1e-5  # of each table: many times single precision's rounding, and a tenth of the tolerance
UNSCORED = ("quality", "popular", "trending", "ask")  # no model adds to these scores, so their ties are exact


class Caller:
    """Makes calls on a bundle, with or without the update. `cases` have the histories."""

    def __init__(self, contents: Contents, update: CatalogUpdate, cases: list[Json], backend: str) -> None:
        bundles = Bundle("", contents), Bundle("", update.applied(contents), update.withdrawn)
        self._ranker = cache(lambda updated, locale: Ranker(bundles[updated], backend, locale=locale))
        self._histories = {case["name"]: events(case["history"]) for case in cases}

    def page(self, call: Json) -> Json | None:
        """None if the call is refused."""
        method = getattr(self._ranker(call["updated"], call.get("locale")), call["method"])
        history = [] if call["history"] is None else [self._histories[call["history"]]]
        arguments = call["arguments"] | {"now": datetime.fromtimestamp(call["arguments"]["now"], UTC)}
        try:
            page = method(*history, **arguments)
        except ValueError:
            return None
        return {
            "mode": page.mode,
            "personalized": page.personalized,
            "item_ids": [item.item_id for item in page],
            "titles": [item.title for item in page] if "locale" in call else None,
            "scores": [float(f"{item.score:.7g}") for item in page],
            "uncertainties": [round(item.uncertainty, 5) for item in page],
            "reasons": [json.loads(json.dumps(astuple(item.reason))) for item in page],
        }


def calls(bundle_id: str, contents: Contents, answered: Json, seed: int, backend: str) -> Json:
    """The part, for a case file that has its `cases`.

    A page is filled greedily, so one near tie can change all that follows. A call is left out if its page
    changes when the model's numbers are nudged, since a correct port could then fail it by rounding alone.
    """
    update = catalog_update(bundle_id, contents, answered["now"])
    exact, *nudged = (
        Caller(each, update, answered["cases"], backend) for each in (contents, *_nudged(contents, seed))
    )
    widest = max(case["scores"]["range"] for case in answered["cases"])
    kept = []
    for call in requests(contents, update, answered, seed):
        page = exact.page(call)
        call |= {"page": page and page | _tolerances(call, page, widest)}
        if not any(_difference(call["page"], each.page(call), TOLERANCES) for each in nudged):
            kept.append(call)
    mutes = [[each, checked_mute(each)] for each in MUTES]
    return {
        "update": update_bytes(update).hex(),
        "templates": dict(Reason.TEMPLATES),
        "mutes": mutes,
        "calls": kept,
    }


def _nudged(contents: Contents, seed: int) -> Iterator[Contents]:
    changes = NUDGE * np.random.default_rng(seed).uniform(-1, 1, len(contents.tables))
    for way in (changes, -changes):
        pairs = zip(contents.tables.items(), way.tolist(), strict=True)
        tables = {name: replace(table, scale=table.scale * (1 + change)) for (name, table), change in pairs}
        yield replace(contents, tables=tables)


def _tolerances(call: Json, page: Json, widest: float) -> Json:
    """Log-odds are as exact as the range of relevance allows, and shares, counts and ranks as their size."""
    mode, size = page["mode"], max(map(abs, page["scores"]), default=0)
    log_odds = mode in ("accurate", "balanced", "discover", "similar", "rerank")
    fused = bool(call["arguments"].get("keep"))
    tolerance = TOLERANCES["score"] * (max(size, widest) if log_odds and not fused else size)
    return {"tolerance": tolerance, "strict": fused or mode in UNSCORED}


def call_differences(expected: Json, contents: Contents, backend: str) -> Iterator[str]:
    """A line for each call of a case file that the Python SDK fails."""
    part = expected["calls"]
    update = CatalogUpdate.from_bytes(bytes.fromhex(part["update"]), expected["bundle_id"], "its update")
    caller = Caller(contents, update, expected["cases"], backend)
    for number, call in enumerate(part["calls"]):
        if found := _difference(call["page"], caller.page(call), expected["tolerances"]):
            yield f"call {number}, {call['method']}: {found}"


def _difference(page: Json | None, ours: Json | None, tolerances: Json) -> str | None:
    if page is None or ours is None:
        return None if page is ours else "it is refused" if page else "it is not refused"
    if (page["mode"], page["personalized"]) != (ours["mode"], ours["personalized"]):
        return "the mode differs, or whether it is personalized"
    if not same_page(page, ours, page["tolerance"]) or (
        page["strict"] and page["item_ids"] != ours["item_ids"]
    ):
        return "the items or their scores differ"
    places = {item_id: place for place, item_id in enumerate(page["item_ids"])}
    for item_id, uncertainty, reason in zip(
        ours["item_ids"], ours["uncertainties"], ours["reasons"], strict=True
    ):
        if (place := places.get(item_id)) is None:
            continue
        if page["titles"] and ours["titles"][ours["item_ids"].index(item_id)] != page["titles"][place]:
            return "a title differs"
        if reason != page["reasons"][place]:
            return "a reason differs"
        if not abs(uncertainty - page["uncertainties"][place]) <= tolerances["prediction"]:
            return "an uncertainty differs"
    return None
