"""What the command and the operator's page make of the bits that a real collector took."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from collectors import post
from sites import files_of, make_site, tiny_bundle
from tacitrec_server.commands._main import main
from tacitrec_server.experiments import Side, start
from tacitrec_server.web import app as web
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.sharing import BIT


@pytest.fixture
def site(tmp_path):
    """With a closed experiment, whose answers are in "inbox", and a running one."""
    site, long_ago = make_site(tmp_path, "one"), datetime.now(UTC) - timedelta(days=3)
    sides = Side("popular"), Side("balanced")
    lift = start(site.folder, site.keys, "lift", *sides, days=1, answer_days=1, now=long_ago)
    (tmp_path / "next.bundle").write_bytes(tiny_bundle("two"))
    start(site.folder, site.keys, "next", Side(""), Side(""), candidate=tmp_path / "next.bundle")
    with Collector(tmp_path / "inbox", site=site.folder, clock=lambda: lift.end) as collector:
        for bit in [1] * 42 + [0] * 18:
            assert post(collector.port, BIT, {"experiment": "lift", "bit": bit})[0] == 204
    return site


def test_the_command_gives_the_share_and_the_verdict_and_writes_nothing(site, tmp_path, capsys):
    def run(*words, inbox="inbox"):
        code = main(["experiment", *words, "--inbox", str(tmp_path / inbox), "--site", str(site.folder)])
        said = capsys.readouterr()
        return said.err if code else said.out

    before = files_of(tmp_path)
    found = json.loads(run("result", "lift", "--json"))
    # Wilson's interval for 42 of 60 is 0.575 to 0.801, and at ε = 2 a bit is flipped with the chance 0.119.
    expected = [60, *((share - 0.1192) / 0.7616 for share in (0.7, 0.575, 0.801))]
    assert [found[name] for name in ("devices", "prefer_b", "low", "high")] == pytest.approx(
        expected, abs=1e-3
    )
    assert (found["winner"], found["state"], found["devices_needed"]) == ("b", "closed", 1351)
    said = run("result", "lift")
    assert "Devices prefer B (balanced)." in said and "76.3%" in said and "fair coin" in said
    assert "No verdict yet: no device has answered." in run("result", "next")
    assert run("list").splitlines()[1].split()[-3:] == ["closed", "60", "b"]
    assert "no experiment named 'other'" in run("result", "other")
    assert "inbox" in run("result", "lift", inbox="site") and "inbox" in run("result", "lift", inbox="none")
    assert files_of(tmp_path) == before and not (tmp_path / "none").exists()


def test_the_page_shows_the_same_only_with_an_inbox_and_outlasts_a_lost_one(site, tmp_path, capsys):
    def page(inbox, path="/"):
        response = web.create_app(site.folder, True, inbox).test_client().get(path)
        assert response.status_code == 200 and str(tmp_path) not in response.text
        return response.text

    shown = page(tmp_path / "inbox")
    assert "Devices prefer B (balanced)." in shown and "76.3%" in shown and "1,351 if 55%" in shown
    assert "No verdict yet" in shown and "Release 0" not in shown + page(None, "/?release=0")
    assert "s candidate" in shown and "halted" not in shown
    assert "--inbox" in page(None) and "No verdict" not in page(None)
    assert "The inbox could not be read" in page(tmp_path / "none")
    serve = ["serve", "--site", str(site.folder), "--port", "0", "--inbox"]
    assert main([*serve, str(tmp_path / "none")]) == 1
    assert "is not an inbox" in capsys.readouterr().err
