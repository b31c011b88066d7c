"""The Python SDK's answers to a case file, and how they differ from the file's."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime

import numpy as np

from conformance.questions import Json
from tacitrec import Event, Ranker
from tacitrec_shared.multileave import Comparison, credit, multileave, weighted_preferences
from tacitrec_shared.splitmix import Random

TOLERANCES = {"score": 1e-4, "prediction": 2e-3, "credit": 1e-9}


def answer(asked: Json, ranker: Ranker) -> Json:
    """A whole case file. Any answers that `asked` holds are ignored."""
    now = datetime.fromtimestamp(asked["now"], UTC)
    return {
        "format": asked["format"],
        "bundle_id": ranker.bundle.id,
        "now": asked["now"],
        "tolerances": TOLERANCES,
        "cases": [_rank(case, ranker, now) for case in asked["cases"]],
        "random": [
            {"seed": case["seed"], "uniform": [random.uniform() for _ in range(5)]}
            for case in asked["random"]
            for random in [Random(case["seed"])]
        ],
        "multileaving": [_multileave(case) for case in asked["multileaving"]],
    }


def events(history: list[Json]) -> list[Event]:
    def parsed(event: Json) -> Event:
        time = None if event["time"] is None else datetime.fromtimestamp(event["time"], UTC)
        return Event(time=time, **{name: value for name, value in event.items() if name != "time"})

    return list(map(parsed, history))


def _rank(case: Json, ranker: Ranker, now: datetime) -> Json:
    history = events(case["history"])
    scores, sampled = ranker.scores(history, now=now), case["scores"]["item_ids"]
    score_of = dict(zip(ranker.bundle.item_ids, scores.tolist(), strict=True))
    predicted = ranker.predict(history, [each["item_id"] for each in case["predictions"]], now=now)

    def page(request: Json) -> Json:
        options = {
            name: request[name] for name in ("k", "mode", "candidates", "exclude", "where", "reranking")
        }
        items = ranker.recommend(history, now=now, **options)
        return request | {
            "item_ids": [item.item_id for item in items],
            "scores": [item.score for item in items],
        }

    return case | {
        "scores": {
            "item_ids": sampled,
            "values": [score_of[item_id] for item_id in sampled],
            "range": float(np.ptp(scores)),
        },
        "predictions": [asdict(each) for each in predicted],
        "pages": [page(request) for request in case["pages"]],
    }


def _multileave(case: Json) -> Json:
    shown = multileave(case["rankings"], case["k"], Random(case["seed"]).below)
    comparison = Comparison.of(case["rankings"], shown)
    pairs = weighted_preferences(comparison, case["clicked"], case["seen"])
    return case | {"shown": shown, "credits": credit(comparison.ranks, pairs)}


def differences(expected: Json, actual: Json, rating_span: float) -> Iterator[str]:
    """Where `actual` is outside the tolerances of `expected`."""
    tolerances = expected["tolerances"]
    for case, ours in zip(expected["cases"], actual["cases"], strict=True):
        near = tolerances["score"] * case["scores"]["range"]
        if _far(case["scores"]["values"], ours["scores"]["values"], near):
            yield f"{case['name']}: the scores differ"
        for number, (page, our_page) in enumerate(zip(case["pages"], ours["pages"], strict=True)):
            own = tolerances["score"] * max(map(abs, page["scores"]), default=0)
            if not same_page(page, our_page, near if page["mode"] in ("accurate", "balanced") else own):
                yield f"{case['name']}: page {number}, {page['mode']}, differs"
        for field, span in {
            "probability": 1,
            "uncertainty": 1,
            "rating": rating_span,
            "rating_sd": rating_span,
        }.items():
            wanted, got = (
                [predicted[field] or 0 for predicted in each["predictions"]] for each in (case, ours)
            )
            if _far(wanted, got, tolerances["prediction"] * span):
                yield f"{case['name']}: the predictions' {field} differs"
    if expected["random"] != actual["random"]:
        yield "the random draws differ"
    for number, (case, ours) in enumerate(zip(expected["multileaving"], actual["multileaving"], strict=True)):
        if case["shown"] != ours["shown"] or _far(case["credits"], ours["credits"], tolerances["credit"]):
            yield f"multileaving case {number} differs"


def _far(wanted: list[float], got: list[float], tolerance: float) -> bool:
    return len(wanted) != len(got) or not np.allclose(wanted, got, rtol=0, atol=tolerance)


def same_page(page: Json, ours: Json, near: float) -> bool:
    """Items whose scores are as good as tied may change places."""
    if _far(page["scores"], ours["scores"], near):
        return False
    if len(set(ours["item_ids"])) < len(ours["item_ids"]):
        return False
    listed = dict(zip(page["item_ids"], page["scores"], strict=True))
    pairs = zip(ours["item_ids"], page["scores"], strict=True)
    return all(abs(listed.get(item_id, page["scores"][-1]) - score) <= near for item_id, score in pairs)
