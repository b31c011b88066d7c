"""A program written against release 438dfdb keeps working.

`surface.py` recorded compatibility/surface.json from that release's code. It is never made again.
"""

import argparse
import json
from pathlib import Path

import pytest

from surface import REQUIRED, command, parameters, surface

RELEASED = json.loads((Path(__file__).parent / "compatibility/surface.json").read_bytes())

# A default's key in surface.json, to its new value as `surface` shows it, and the reason for the change.
CHANGED_DEFAULTS: dict[str, tuple[str, str]] = {
    "$ tacitrec evaluate: --split default": ("'auto'", "a timed log is split by time, as apps meet it"),
    "tacitrec_server.evaluation.evaluate.Protocol: split default": ("'auto'", "as the flag"),
}


def breaks(before, now):
    """What was removed or changed, and what a caller must now pass. Any other addition is no break."""
    found = [f"{key} is gone" for key in before if key not in now]
    for key, value in now.items():
        widened = key.endswith(" arity") and str(before.get(key)) == "1" and value in ("+", "*", "?")
        if key in before and before[key] not in (value, REQUIRED) and not widened:
            found.append(f"{key} was {before[key]}, and is {value}")
        elif key not in before and value == REQUIRED and key.partition(": ")[0] in before:
            found.append(f"{key} is missing, so a call that worked now fails")
    return found


def test_all_that_the_release_offered_is_still_there():
    promised = dict(RELEASED)
    for key, (value, reason) in CHANGED_DEFAULTS.items():
        assert key.endswith(" default") and value not in (RELEASED[key], REQUIRED) and reason
        promised[key] = value
    found = breaks(promised, surface())
    assert not found, "\n".join(found)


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
