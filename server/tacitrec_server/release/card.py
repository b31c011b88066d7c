"""A bundle's model card, as labelled sections for people to read.

Anyone can write a bundle, so nothing here relies on what its card holds.
"""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tacitrec import Bundle
from tacitrec_server.console.text import plain
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.scorers.interface import SCORERS

_LABELS = {
    "Data": {
        "from_catalog_alone": "Made from the catalog alone",
        "noised_contributors": "Contributors, counted with noise",
        "contributors": "Contributors",
        "forgotten": "Users left out at their request",
    },
    "Model": {
        "uses_order": "Learned from the order of visits",
        "uses_repeats": "Learned what is had again",
        "uses_times": "Has trends",
        "min_support": "Raters that an item needs",
        "imported_lists": "Lists come from another recommender",
        "rare_items_kept": "Lists keep items with fewer raters",
        "seed": "Seed",
    },
}
# These are the operator's own data, which no noise protects.
_NOT_COVERED = {
    "helpfulness": "the votes behind the helpfulness prior",
    "items_from_events": "the list of items, which came from a file of people's orders",
    "imported_lists": "what the other recommender put in its lists",
}
_TOLD_BY_CONTENTS = {"items", "learned_items", "feedback", "accounts", "panel_groups"}
_GUARANTEED = ("epsilon", "delta", "draw")
_ADDS_UP = "That is for this bundle alone. Releases add up, and `tacitrec releases` shows a site's total."
UNPROTECTED = "This bundle has no differential privacy. It protects nobody, so use it for public data alone."


@dataclass(frozen=True)
class Section:
    title: str
    rows: Sequence[tuple[str, str]]
    remarks: Sequence[str] = ()


def sections(bundle_id: str, contents: Contents) -> list[Section]:
    card = contents.card
    found = [Section("Bundle", list(_contents_rows(bundle_id, contents)))]
    for title, labels in _LABELS.items():
        found.append(Section(title, [(labels[key], _shown(card[key])) for key in labels if key in card]))
    labelled = _TOLD_BY_CONTENTS.union(*_LABELS.values(), _GUARANTEED, _NOT_COVERED)
    found.append(Section("Other", [(key, _shown(card[key])) for key in card if key not in labelled]))
    return [*(each for each in found if each.rows), _privacy_section(card)]


def _privacy_section(card: Mapping[str, Any]) -> Section:
    uncovered = [("Not covered", what) for key, what in _NOT_COVERED.items() if card.get(key)]
    if guarantee := Guarantee.of_card(card):
        rows = [("ε", f"{guarantee.epsilon:.3g}"), ("δ", f"{guarantee.delta:g}")]
        rows += [("Protects", "each person's whole history"), *uncovered]
        return Section("Differential privacy", rows, [guarantee.in_words(), _ADDS_UP])
    if card.get("from_catalog_alone"):
        return Section("Privacy", uncovered, ["No event was read for this bundle."])
    return Section("Privacy", [("ε", "off")], [UNPROTECTED])


def _contents_rows(bundle_id: str, contents: Contents) -> Iterator[tuple[str, str]]:
    feedback, settings = contents.feedback, contents.settings
    stars = f"stars from {feedback.low:g} to {feedback.high:g}, liked from {feedback.like:g}"
    yield "Id", bundle_id
    yield "Items", f"{len(contents.catalog):,}, of which {contents.learned:,} are learned"
    yield "Published columns", ", ".join(["item", "title", "tags", "expires", *contents.catalog.columns])
    yield "Feedback", stars if feedback.kind == "stars" else f"{feedback.kind}, so no rating is predicted"
    yield "Scorer", SCORERS[contents.scorer].summary
    yield "Modes", ", ".join(Bundle(bundle_id, contents).modes)
    for label, groups in (("Accounts", contents.accounts), ("Panel groups", contents.panel)):
        yield label, f"{len(groups):,}" if groups else "none"
    rerank, repeat = settings.reranking, settings.repeat_after_days
    goods = [f"quality {rerank.quality:g}", f"long tail {rerank.long_tail:g}", f"variety {rerank.variety:g}"]
    yield "Reranking", ", ".join([*goods, *(f"{cap} at most by {name}" for name, cap in rerank.caps.items())])
    yield "Half-life of an event", f"{settings.half_life_days:g} days"
    yield "Items come back", "never" if repeat is None else f"after {repeat:g} days"
    if settings.hiding_actions is not None:
        yield "Actions that hide an item", ", ".join([*settings.hiding_actions, "dislikes"])


def _shown(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4g}"
    return "unknown" if value is None else value if isinstance(value, str) else json.dumps(value)


def as_text(found: Sequence[Section]) -> str:
    blocks = []
    for section in found:
        rows = [(plain(label), plain(value)) for label, value in section.rows]
        width = max((len(label) for label, _ in rows), default=0)
        lines = [*(f"{label:{width}}  {value}" for label, value in rows), *map(plain, section.remarks)]
        blocks.append("\n  ".join([section.title, *lines]))
    return "\n\n".join(blocks)
