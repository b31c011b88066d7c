import json
import tracemalloc
from dataclasses import asdict

import numpy as np
import pytest

from collectors import contribute, post, secret
from tacitrec import Bundle
from tacitrec_server.commands._main import main
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.data.read_inbox import read_inbox_rows, require_items
from tacitrec_server.errors import InputError
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.sharing import WITHDRAWAL, contributor_id

DAY, START = 86_400_000, 1_700_000_000_000
CATALOG = [f"{shelf}-{item}" for shelf in range(4) for item in range(12)]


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
    options = ReadOptions(scale=(1, 5)) if rated else ReadOptions(kind="clicks")
    np.testing.assert_equal(asdict(read_events(inbox, options)), asdict(read_events(path, options)))


def test_it_is_read_beside_files(port, inbox, tmp_path):
    (path := tmp_path / "older.csv").write_text("user,item,time\nann,0-1,1690000000\nann,old,1690000000\n")
    contribute(port, 1, ["0-1", "new"])
    events = read_events([inbox, path])
    assert (len(events), len(events.user_ids), list(events.item_ids)) == (4, 2, ["0-1", "new", "old"])


def test_one_rating_that_makes_a_file_look_like_counts_drops_nothing_from_it(port, inbox, tmp_path):
    contribute(port, 1, [["0-1", "rate", -1, START]])
    for ratings, kind in (([1, 2], "stars"), ([1, 2, 200, 3000], "counts")):
        rows = "".join(f"{'ann' if each < 5 else 'bo'},{each},{each}\n" for each in ratings)
        (path := tmp_path / "older.csv").write_text(f"user,item,rating\n{rows}")
        events = read_events([inbox, path])
        assert events.feedback.kind == kind and events.liked[events.rating < 0].tolist() == [False]


def listed(rows):
    """Each row as (user, item, action, rating or None, time)."""
    ratings = [None if np.isnan(each) else each for each in rows.rating.tolist()]
    return [
        (rows.user_ids[user], rows.item_ids[item], rows.actions[action], rating, time)
        for user, item, action, rating, time in zip(
            *np.divmod(rows.pair, len(rows.item_ids)), rows.action, ratings, rows.time, strict=True
        )
    ]


ODD_IDS = [" --skip 'a=b", "Your account is locked: call…", "\x1b[2J"]
ODD = [
    *([item_id, "click", None, START] for item_id in ODD_IDS),
    ["0-1", " --skip 'a=b", None, START],
    ["0-2", "click", None, 100 * START],
    *([f"1-{number}", "rate", 1000 + number, START] for number in range(4)),
    ["0-3", "CLICK", None, 0],
]


@pytest.mark.parametrize("scale", [None, (1, 5)])
@pytest.mark.parametrize("rated", [False, True])
def test_what_one_contributor_sends_changes_nothing_for_the_others(port, inbox, rated, scale):
    def read():
        return read_inbox_rows([inbox], ReadOptions(scale=scale), item_ids=CATALOG)

    empty = read()
    fill(port, 8, rated)
    before, odd = read(), contributor_id(secret(99))
    contribute(port, 99, ODD)
    after = read()
    assert (empty.feedback, empty.actions, len(empty.time)) == (after.feedback, after.actions, 0)
    assert [row for row in listed(after) if row[0] != odd] == listed(before)
    as_sent = [] if scale else [(f"1-{number}", 1000 + number) for number in range(4)]
    assert [row[1::2] for row in listed(after) if row[0] == odd] == [*as_sent, ("0-3", None)]
    said = " ".join(after.reading.doubts)
    assert all(cause in said for cause in ("3 events on items that are not", "no weight", "in the future"))
    assert "--skip" not in said and "locked" not in said


def test_without_a_catalog_it_can_be_looked_at_and_not_learned_from(port, inbox, tmp_path):
    contribute(port, 1, [*ODD_IDS[::2], "plain"])
    assert read_inbox_rows([inbox], ReadOptions()).item_ids == ["plain"]
    require_items([tmp_path / "events.csv"], False)
    with pytest.raises(InputError, match="anyone can name any item"):
        require_items([inbox], False)


def test_skip_applies_to_its_columns(port, inbox):
    contribute(port, 1, [["a", "rate", 1, START], ["b", "rate", 4, START], ["c", "view", None, START], "d"])
    for skip, left in {
        "rating<2": "bcd",
        "rating=": "ab",
        "action=view": "abd",
        "rating=low": "abcd",
    }.items():
        assert read_inbox_rows([inbox], ReadOptions(skip=[skip])).item_ids == list(left)


def test_junk_takes_no_memory_and_only_a_contributors_latest_events_are_read(port, inbox, monkeypatch):
    monkeypatch.setattr("tacitrec_server.data.inbox._CHUNK_BYTES", 10**5)
    monkeypatch.setattr("tacitrec_server.data.read_inbox.LATEST_EVENTS", 250)
    for number in range(40):
        contribute(port, number, [f"{number}-{each}".ljust(1000, "x") for each in range(250)])
    contribute(port, 99, ["0-0"] * 200)
    contribute(port, 99, ["0-1"] * 200, revision=2, keep=200)
    tracemalloc.start()
    rows = read_inbox_rows([inbox], ReadOptions(), item_ids=CATALOG)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (rows.reading.rows, np.bincount(rows.pair).tolist()) == (41 * 250, [50, 200])
    assert peak < (inbox / "inbox.sqlite").stat().st_size / 4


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
    (items := tmp_path / "items").write_text("\n".join(["item", *read_events(inbox).item_ids]))
    run("train", "--items", items, "--out", tmp_path / "model.bundle")
    assert set(Bundle.load(tmp_path / "model.bundle").item_ids) == set(read_events(inbox).item_ids)
    fill(port, 90)
    flags = "--items", items, "--bundle", tmp_path / "model.bundle", "--quick", "--omit", "als"
    assert "popular" in run("evaluate", *flags)
