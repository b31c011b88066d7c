"""The pages that conformance cases leave out. Run as a script, it prints those of the bundle named."""

import json
import sys
from datetime import UTC, datetime, timedelta

from tacitrec import Bundle, Event, Ranker

NOW = datetime(2026, 1, 1, tzinfo=UTC)
HISTORIES = {
    "empty": [],
    "three likes": [Event(f"recipe-{number}", "like") for number in (17, 42, 108)],
    "a dislike and an unknown id": [Event("recipe-17", "dislike"), Event("no such item", "like")],
    "timed ratings, some repeated": [
        Event(f"recipe-{1 + 7 * step % 105}", rating=1 + step % 5, time=NOW - timedelta(days=200 - 9 * step))
        for step in range(20)
    ],
}
OFFERED = ["no such item", *(f"recipe-{number}" for number in range(3, 120, 11)), "recipe-3"]


def pages(ranker):
    for name, history in HISTORIES.items():
        yield f"ask, {name}", ranker.ask(history, 8, seed=1, now=NOW)
        yield f"rerank, {name}", ranker.rerank(history, OFFERED, now=NOW)
        if "discover" in ranker.bundle.modes:
            yield f"discover, {name}", ranker.recommend(history, 10, mode="discover", seed=1, now=NOW)
    for item_id in (ranker.bundle.item_ids[0], "recipe-17", ranker.bundle.item_ids[-1], "no such item"):
        yield f"similar, {item_id}", ranker.similar(item_id, 8, seed=1, now=NOW)


def answers(ranker):
    return {
        name: {
            "mode": page.mode,
            "personalized": page.personalized,
            "item_ids": [item.item_id for item in page],
            "reasons": [[item.reason.kind, item.reason.item_id] for item in page],
            "scores": [item.score for item in page],
        }
        for name, page in pages(ranker)
    }


if __name__ == "__main__":
    found = answers(Ranker(Bundle.load(sys.argv[1])))
    print("{" + ",\n".join(f"{json.dumps(name)}: {json.dumps(page)}" for name, page in found.items()) + "}")
