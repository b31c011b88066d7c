"""A program that follows the docs of release 47ecb90 keeps working, or the changelog gives its upgrade step.

`surface.py` recorded compatibility/surface.json from that release's code.
"""

import argparse
import json
import re
from pathlib import Path

import pytest

from surface import REQUIRED, command, parameters, surface

RELEASED = json.loads((Path(__file__).parent / "compatibility/surface.json").read_bytes())
CHANGELOG = " ".join((Path(__file__).parents[1] / "CHANGELOG.md").read_text("utf-8").split())

# Each pattern of breaks, and the words of its upgrade step.
STEPS = {
    r"(--|setting |Config[.:] ?)privacy|train: --device": "the setting `privacy`, and `--device`",
    r"(setting|Config:) (epsilon|delta) default": '`Config(epsilon=None)` is now `Config(epsilon="off")`',
    r"Config: \w+ (kind|place)": "`Config` takes keywords only",
    r"catalog: --(no-)?ring-defence": "Remove `--ring-defence` and `--no-ring-defence` from `catalog`",
    r"update_catalog: (events|forget|epsilon|ring_defence)|trends_as_of": "`update_catalog` no longer takes",
    r"for_older_apps": "`SiteRelease.for_older_apps` is gone",
    r"audit\(\)\.(departure|outputs)": "in place of `departure` and `outputs`",
    r"collect: --gigabytes default": "`--gigabytes` now defaults to 2",
}


def breaks(before, now):
    """What was removed or changed, and what a caller must now pass. Any other addition is no break."""
    kept = {key for key in before if re.sub(r" takes \w+$", " takes any value", key) in now} | now.keys()
    found = [f"{key} is gone" for key in before if key not in kept]
    for key, value in now.items():
        widened = key.endswith(" arity") and str(before.get(key)) == "1" and value in ("+", "*", "?")
        if key in before and before[key] not in (value, REQUIRED) and not widened:
            found.append(f"{key} was {before[key]}, and is {value}")
        elif key not in before and value == REQUIRED and key.partition(": ")[0] in before:
            found.append(f"{key} is missing, so a call that worked now fails")
    return found


def test_all_that_the_release_offered_is_still_there_or_has_an_upgrade_step():
    found = breaks(RELEASED, surface())
    for pattern, step in STEPS.items():
        assert step in CHANGELOG and any(re.search(pattern, each) for each in found)
    assert not [each for each in found if not re.search("|".join(STEPS), each)]


@pytest.mark.parametrize(
    ("now", "broken"),
    [
        (lambda a, b=1, *, c=2: None, False),
        (lambda a=0, b=1, more=0, *, other=3, c=2: None, False),
        (lambda a, b=1: None, True),
        (lambda a, b=5, *, c=2: None, True),
        (lambda a, b, *, c=2: None, True),
        (lambda a, more=0, b=1, *, c=2: None, True),
        (lambda a, *, b=1, c=2: None, True),
        (lambda renamed, b=1, *, c=2: None, True),
        (lambda a, b=1, *, c=2, needed: None, True),
    ],
)
def test_a_changed_signature_is_told_from_an_extended_one(now, broken):
    before = dict(parameters("f", lambda a, b=1, *, c=2: None))
    assert bool(breaks(before, dict(parameters("f", now)))) == broken


@pytest.mark.parametrize(
    ("flags", "broken"),
    [
        ({"--kind": {"choices": "abc"}, "--more": {}}, False),
        ({"--kind": {"choices": "a"}}, True),
        ({"--kind": {"choices": "ab", "nargs": 2}}, True),
        ({"--sort": {"choices": "ab"}}, True),
        ({"--kind": {"choices": "ab"}, "--more": {"required": True}}, True),
    ],
)
def test_a_changed_command_is_told_from_an_extended_one(flags, broken):
    def facts(flags):
        parser = argparse.ArgumentParser()
        for flag, options in flags.items():
            parser.add_argument(flag, **options)
        return dict(command("tool", parser))

    assert bool(breaks(facts({"--kind": {"choices": "ab"}}), facts(flags))) == broken
