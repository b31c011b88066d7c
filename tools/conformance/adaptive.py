"""The `adaptive` part of a case file: made-up users' days with a `Recommender`, call by call."""

import json
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from conformance.answers import TOLERANCES
from conformance.calls import _nudged
from conformance.questions import NOW, UNKNOWN, Json
from tacitrec import Bundle, Page, Recommender
from tacitrec_shared.format.contents import Contents
from tacitrec_shared.scorers.recency import DAY
from tacitrec_shared.splitmix import Random

PAGES = 24  # for each user
RANKERS = 8  # at most, with the app's
WEIGHT_TOLERANCE = 1e-4  # the accounts' weights start from single precision

Script = Generator[Json, Any, None]  # it yields steps, and is sent their answers
LEFT_OUT: Any = object()  # in place of the answer to a step that was not kept


class Device:
    """One user's `Recommender`, on a clock that the steps set. A page is known by the number of its step."""

    def __init__(self, folder: str, bundle: Bundle, user: Json) -> None:
        self._time, self._pages = datetime.fromtimestamp(NOW, UTC), dict[int, str]()
        rankers = {name: lambda *_, ids=ids: ids for name, ids in user["rankers"].items()}
        self.recommender = Recommender(
            folder, fallback_bundle=bundle, rankers=rankers, clock=lambda: self._time
        )

    def answer(self, number: int, step: Json) -> Any:
        self._time, arguments = datetime.fromtimestamp(step["time"], UTC), dict(step["arguments"])
        if "page" in arguments:
            arguments["page"] = self._pages[arguments["page"]]
        result = getattr(self.recommender, step["call"])(**arguments)
        if isinstance(result, Page):
            self._pages[number] = result.id
            return {
                "mode": result.mode,
                "personalized": result.personalized,
                "item_ids": [item.item_id for item in result],
                "scores": [float(f"{item.score:.7g}") for item in result],
                "reasons": [list(asdict(item.reason).values())[:4] for item in result],
            }
        if step["call"] == "export":
            exported = json.loads(result)
            for place, page in enumerate(exported["pages"]):
                page["page_id"] = str(place)
            for place, event in enumerate(exported["events"]):  # ids and tombstones are random
                event["id"] = f"{place:016x}"
            del exported["erased"]
            return exported
        return asdict(result) if step["call"] == "weights" else result

    def may_turn_on_rounding(self, number: int) -> bool:
        """Items with like tags tie as places to explore, and tags alone have no numbers to nudge."""
        page = self.recommender._store.impression(self._pages[number])
        explored = page is not None and "discover" in page.rankers
        return explored and self.recommender.bundle._contents.scorer == "tags"


@contextmanager
def _devices(bundles: Sequence[Bundle], user: Json) -> Iterator[list[Device]]:
    with ExitStack() as stack:
        devices = []
        for bundle in bundles:
            devices.append(Device(stack.enter_context(TemporaryDirectory()), bundle, user))
            stack.enter_context(devices[-1].recommender)
        yield devices


def _lucky_seed(place: int, rng: np.random.Generator) -> int:
    """One that lets the ranker at this place join the page, so that even the lightest has its turn."""
    while True:
        random = Random(seed := int(rng.integers(2**53)))
        if [random.uniform() for _ in range(place + 1)][-1] < 0.01:
            return seed


def _script(contents: Contents, steps: list[Json], rng: np.random.Generator, exported: Json | None) -> Script:
    """Short visits over a few weeks. `steps` are those kept so far."""
    ids, now = contents.catalog.ids, round(contents.trends.as_of if contents.trends else NOW)
    unusual: list[Json] = [
        {"mode": "accounts" if contents.accounts else "popular"},
        {"pins": {ids[-1]: 1}, "boosts": [[{"tags": list(contents.catalog.tags[0])}, 2.0]]},
        {"reranking": {"long_tail": 0.3, "caps": {"tags": 4}}},
        {"again": True},
        {"candidates": [*ids[:6], UNKNOWN]},
    ]

    def step(call: str, **arguments: Any) -> Json:
        return {"time": now, "call": call, "arguments": arguments}

    if exported:
        yield step("import_history", exported=json.dumps(exported))
        now += round(PAGES * DAY)
    yield step("weights")
    for count in range(PAGES):
        now += round(rng.uniform(0.5, 3) * DAY) if count % 4 == 3 else int(rng.integers(10, 200))
        options = unusual[count // 2 % len(unusual)] if count % 2 else {}
        page = yield step(
            "recommend",
            k=int(rng.choice([10, 10, 20])),
            seed=_lucky_seed(count // 2 % RANKERS, rng),
            **options,
        )
        if page is LEFT_OUT or not (shown := page["item_ids"]):
            continue
        number = len(steps) - 1
        for place in rng.permutation(len(shown))[: rng.integers(1, 4)]:
            now += 5
            action = str(rng.choice(["click", "like", "purchase", "dislike"], p=[0.3, 0.3, 0.3, 0.1]))
            yield step("record", item_id=shown[place], action=action, page=number)
        if count % 3 == 0:
            yield step("shown", page=number, upto=int(rng.integers(3, 12)))
        if count % 8 == 5:  # which takes a click back
            yield step("record", item_id=shown[place], rating=contents.feedback.low, page=number)
        if count % 8 == 7:
            yield step("forget", item_id=shown[place])
        if count % 6 == 5:
            yield step("weights")
    for on in (False, True):
        yield step("personalize", on=on)
        yield step("recommend", k=10, seed=1)
    yield step("export")


def cases(bundle: Path, seed: int) -> list[Json]:
    """A page is left out, and gets no clicks, if it changes when the model's numbers are nudged."""
    exact, rng = Bundle.load(bundle), np.random.default_rng(seed)
    contents = exact._contents
    bundles = [exact, *(Bundle(exact.id, each) for each in _nudged(contents, seed))]
    ids = list(contents.catalog.ids)
    own = {"newest": [UNKNOWN, *ids[:-60:-1]], "trending": ids[:12:2]}
    users: list[Json] = [
        {"name": "a new user", "rankers": {}, "steps": []},
        {"name": "an imported history, and the app's rankers", "rankers": own, "steps": []},
    ]
    exported = None
    for user in users:
        steps, answer = user["steps"], None
        with _devices(bundles, user) as devices:
            script = _script(contents, steps, rng, exported)
            while step := _next(script, answer):
                answer, *others = (device.answer(len(steps), step) for device in devices)
                if step["call"] == "recommend":
                    answer["tolerance"] = _tolerance(answer)
                    stable = all(_same(step["call"], answer, other) for other in others)
                    if not stable or devices[0].may_turn_on_rounding(len(steps)):
                        answer = LEFT_OUT
                        continue
                steps.append(step | {"answer": answer})
        exported = steps[-1]["answer"]
    return users


def _next(script: Script, answer: Any) -> Json | None:
    try:
        return script.send(answer)
    except StopIteration:
        return None


def _tolerance(page: Json) -> float:
    """A score near 0 is a difference of log-odds of about 10, and is no more exact than they are."""
    least = 10 if page["mode"] == "adaptive" else 0
    return float(TOLERANCES["score"] * max([least, *map(abs, page["scores"])]))


def _same(call: str, expected: Any, actual: Any) -> bool:
    if call == "recommend":
        fields = ("mode", "personalized", "item_ids", "reasons")
        return all(expected[field] == actual[field] for field in fields) and np.allclose(
            expected["scores"], actual["scores"], rtol=0, atol=expected["tolerance"]
        )
    if call == "weights":
        return set(expected["close"]) == set(actual["close"]) and all(
            weights.keys() == actual[kind].keys()
            and all(abs(weight - actual[kind][name]) <= WEIGHT_TOLERANCE for name, weight in weights.items())
            for kind, weights in expected.items()
            if kind != "close"
        )
    return bool(expected == actual)


def differences(bundle: Path, cases: list[Json]) -> Iterator[str]:
    """Only a user's first wrong answer is named, since the later steps build on it."""
    loaded = Bundle.load(bundle)
    for user in cases:
        with _devices([loaded], user) as (device,):
            for number, step in enumerate(user["steps"]):
                if not _same(step["call"], step["answer"], device.answer(number, step)):
                    yield f"{user['name']}: step {number}, {step['call']}, differs"
                    break
