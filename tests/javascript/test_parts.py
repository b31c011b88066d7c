"""The parts of a case file besides ranking: both SDKs pass them, and both runners catch a wrong answer."""

import json

import pytest

from bundles import ROOT
from conformance.parts import PARTS, part
from javascript.engines import build, need_node, runner
from tacitrec import Bundle

TAGS = ROOT / "tests" / "compatibility" / "tags.bundle"  # test_conformance.py has them for a trained model


def adaptive(users):
    """A user's first wrong answer ends the run, so each gets a copy of the steps up to it."""

    def spoiled(call, spoil, *, at=-1):
        user = json.loads(json.dumps(users[0]))
        number = [n for n, step in enumerate(user["steps"]) if step["call"] == call][at]
        spoil(user["steps"][number]["answer"])
        return user

    users += [
        spoiled("recommend", lambda page: page["item_ids"].reverse(), at=0),
        spoiled("weights", lambda weights: weights["rankers"].update(balanced=0.5), at=1),
        spoiled("export", lambda exported: exported["pages"][0]["clicked"].append(99)),
    ]
    return 3


def updates(cases):
    cases[-1]["shown"].reverse()
    cases[0]["items"][0]["title"] += "?"
    return 2


def damaged(cases):
    sound, unsound = (next(case for case in cases if bool(case["says"]) == says) for says in (False, True))
    sound["says"], unsound["says"] = unsound["says"], None
    return 2


def sites(told):
    first, second, *_, last = (case["steps"][-1] for case in told["cases"])
    first["requests"] += 1
    second["release"] = second["release"] | {"number": 9}
    last["outcome"] = "installed"
    return 3


@pytest.mark.parametrize("name", PARTS)
def test_each_sdk_fails_just_the_answers_that_were_made_wrong(name, tmp_path):
    cases = json.loads(json.dumps(part(name).cases(TAGS, 0)))
    wrong = globals()[name](cases)
    assert len(failures := list(part(name).differences(TAGS, cases))) == wrong, failures
    need_node()
    (guest := tmp_path / "guest.js").write_text(build("test/engines/guest.ts", "--format=iife"), "utf-8")
    (file := tmp_path / "cases.json").write_text(json.dumps({"bundle_id": Bundle.load(TAGS).id, name: cases}))
    with runner("node", guest) as run:
        assert len(failures := run(TAGS, file)["failures"]) == wrong, failures
