import json
import time
from dataclasses import asdict

import numpy as np
import pytest

from collectors import contribute, post, secret
from tacitrec import Bundle
from tacitrec_server.commands._main import main
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.errors import InputError
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.sharing import WITHDRAWAL, contributor_id

DAY, START = 86_400_000, 1_700_000_000_000


@pytest.fixture
def inbox(tmp_path):
    return tmp_path / "inbox"


@pytest.fixture
def port(inbox):
    with Collector(inbox) as collector:
        yield collector.port


def fill(port, people, rated=False):
    """Each keeps to one of four shelves. Gives the same events as the text of a file."""
    rng, lines = np.random.default_rng(0), ["user,item,action,time" + ",rating" * rated]
    for number in range(people):
        events = [
            [f"{number % 4}-{item}", "click", int(rng.integers(1, 6)) if rated else None, START + day * DAY]
            for item, day in zip(
                rng.integers(12, size=8), sorted(rng.choice(90, 8, False).tolist()), strict=True
            )
        ]
        assert contribute(port, number, events) == 204
        lines += (
            f"{contributor_id(secret(number))},{item},{action},{when // 1000}" + f",{rating}" * rated
            for item, action, rating, when in events
        )
    return "\n".join(lines)


@pytest.mark.parametrize("rated", [False, True])
def test_an_inbox_reads_as_a_file_of_the_same_events_does(port, inbox, tmp_path, rated):
    (path := tmp_path / "events.csv").write_text(fill(port, 12, rated))
    np.testing.assert_equal(asdict(read_events(inbox)), asdict(read_events(path)))


def test_it_is_read_beside_files(port, inbox, tmp_path):
    (path := tmp_path / "older.csv").write_text("user,item,time\nann,0-1,1690000000\nann,old,1690000000\n")
    contribute(port, 1, ["0-1", "new"])
    events = read_events([inbox, path])
    assert (len(events), len(events.user_ids), list(events.item_ids)) == (4, 2, ["0-1", "new", "old"])


def test_one_device_cannot_stop_the_reading_or_set_the_scale_or_the_date(port, inbox):
    fill(port, 60)
    odd = [
        ["a", "\x1b[2Jshrug", None, START],
        ["b", "click", 1e9, START],
        ["c", "CLICK", None, 200 * START // 2],
    ]
    contribute(port, 99, odd)
    said = []
    events = read_events(inbox, progress=said.append)
    assert events.feedback.kind == "clicks"
    assert {"b", "c"} == {"a", "b", "c"} & set(events.item_ids)
    assert events.time.max() <= time.time()
    assert all(cause in "".join(said) for cause in ("no weight", "ratings are not used", "in the future"))
    assert "b" not in read_events(inbox, ReadOptions(scale=(1, 5))).item_ids


def test_an_empty_inbox_says_so(port, inbox, capsys):
    with pytest.raises(InputError, match="the inbox has no events"):
        read_events(inbox)
    assert main(["check", str(inbox), "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["events"] == 0


def test_check_train_and_evaluate_read_it_while_it_collects_and_leave_out_what_went(
    port, inbox, tmp_path, capsys
):
    fill(port, 40)
    contribute(port, 100, ["withdrawn"])
    contribute(port, 101, ["0-1", "forgotten"])
    post(port, WITHDRAWAL, {"secret": secret(100)})
    contribute(port, 101, [], revision=2, keep=1)

    def run(command, *flags):
        assert main([command, str(inbox), *map(str, flags)]) == 0
        return capsys.readouterr().out

    report = json.loads(run("check", "--json"))
    assert (report["users"], report["items"]) == (41, 48)
    run("train", "--out", tmp_path / "model.bundle")
    assert set(Bundle.load(tmp_path / "model.bundle").item_ids) == set(read_events(inbox).item_ids)
    fill(port, 90)
    assert "popular" in run("evaluate", "--bundle", tmp_path / "model.bundle", "--quick", "--omit", "als")
