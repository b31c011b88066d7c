"""A log that is read in parts gives the events, the warnings and the refusals of the whole."""

import random
import signal
import tempfile

import duckdb
import numpy as np
import pytest

from tacitrec_server.commands._main import main
from tacitrec_server.data import parts, sources
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import EVENT_COLUMNS, read_events, read_parts
from tacitrec_server.data.table import Frame
from tacitrec_server.errors import InputError
from tacitrec_server.workers import Workers


@pytest.fixture(autouse=True)
def small_parts(monkeypatch):
    monkeypatch.setattr(parts, "ROWS", 400)


def written(path, rows, header="user;item;rating;date"):
    path.write_text("\n".join([header, *(";".join(map(str, row)) for row in rows)]) + "\n")
    return path


def messy_rows(count=1500):
    """People come back to items on the same day, some ids end in .0, and some rows are guests'."""
    luck = random.Random(0)
    return [
        (
            luck.choice([f"{(user := luck.randrange(60))}", f"{user}.0", f" {user} ", ""]),
            f"item-{luck.randrange(12)}",
            luck.choice(["1", "2,5", "4", "5"]),
            luck.choice(["01/02/2024", "25/02/2024", "00/00/0000"]),
        )
        for _ in range(count)
    ]


def listed(events):
    """Each event, and each row of the log, in an order that does not depend on the parts."""
    return [
        (rows is events, events.user_ids[user], events.item_ids[item], rating, time)
        for rows in (events, events.log)
        for user, item, rating, time in zip(
            rows.user, rows.item, rows.rating, np.nan_to_num(rows.time), strict=True
        )
    ]


def test_the_parts_of_several_files_hold_the_events_of_the_whole(tmp_path, monkeypatch):
    rows, options, told = messy_rows(), ReadOptions(skip=["user="]), []
    first, second = written(tmp_path / "a.csv", rows[:1000]), tmp_path / "b.parquet"
    duckdb.read_csv(str(written(tmp_path / "b.csv", rows[1000:])), all_varchar=True).write_parquet(
        str(second)
    )
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "scratch"))
    scratch.mkdir()

    whole, split = read_events([first, second], options), read_parts([first, second], options, told.append)
    assert len([*split]) == 4 and sorted(row for part in split for row in listed(part)) == sorted(
        listed(whole)
    )
    assert (len(split), sorted(split.user_ids), split.item_ids) == (
        len(whole),
        whole.user_ids,
        whole.item_ids,
    )
    assert split.feedback == whole.feedback and split.votes == pytest.approx(whole.votes)
    for kind in ("skipped", "ends in .0", "zero date"):
        assert ["in part 1 of 4" in line for line in told if kind in line] == [True]
    assert not [*scratch.iterdir()]


def test_a_bad_row_in_any_part_is_named_by_its_place_in_the_file(tmp_path):
    rows = [(user, "item", 1 + user % 5, "2024-01-01") for user in range(1500)]
    for place in (3, 700, 1498):
        path = written(tmp_path / "log.csv", [*rows[:place], (place, "item", "good", ""), *rows[place:]])
        with pytest.raises(InputError, match=f"log.csv, row {place + 2}: the rating 'good' is not a number"):
            read_parts([path], ReadOptions())


@pytest.mark.parametrize(
    ("one", "other", "option"),
    [
        (["4;13/01/2024", "4;01/02/2024"], ["4;01/13/2024"], {"date_order": "dmy"}),
        (["4,5;", "1,250;"], ["4.5;"], {"decimal": "comma"}),
    ],
)
def test_parts_that_would_settle_a_cell_in_different_ways_are_refused(tmp_path, one, other, option):
    """Each part makes sense alone. Were they taken, the number of rows could decide how a cell is read."""
    part_of = dict(duckdb.sql("SELECT n, hash(n::VARCHAR) % 2 FROM range(250) AS users(n)").fetchall())
    cells = [(one, other)[part] for part in part_of.values()]
    rows = [(user, n, own[n % len(own)]) for user, own in zip(part_of, cells, strict=True) for n in range(2)]
    path, flag = written(tmp_path / "log.csv", rows), next(iter(option)).replace("_", "-")
    with pytest.raises(InputError, match=f"is written in two ways. Pass --{flag}"):
        read_parts([path], ReadOptions())
    with pytest.raises(InputError, match=f"can be read two ways. Pass --{flag}"):
        read_events([path], ReadOptions())


def test_a_column_that_is_not_read_may_be_written_in_two_ways(tmp_path):
    rows = [(user, "item", ("12.50", "12,50", "1,250")[user % 3]) for user in range(900)]
    assert len(read_parts([written(tmp_path / "log.csv", rows, "user;item;amount")], ReadOptions())) == 900


def test_training_that_is_told_to_stop_leaves_no_copy_of_the_events(tmp_path, monkeypatch):
    def stop(*_):
        assert [*work.glob("*/0")] and signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        signal.raise_signal(signal.SIGTERM)

    path, work = written(tmp_path / "log.csv", messy_rows()), tmp_path / "work"
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setattr(parts.SplitFrame, "_load", stop)
    with pytest.raises(SystemExit, match="143"):
        main(["train", str(path), "--out", str(tmp_path / "model"), "--work", str(work)])
    assert not [*work.iterdir()]


def test_the_whole_logs_items_choose_the_catalogs_id(tmp_path):
    path = written(tmp_path / "log.csv", [(user, f"S{user % 9}") for user in range(900)], "user;item")
    items = written(tmp_path / "items.csv", [(n, f"S{n}") for n in range(9)], "id;sku")
    assert read_catalog(items, events=read_parts([path], ReadOptions())).ids[0] == "S0"


@pytest.mark.parametrize("form", ["csv", "parquet", "json"])
def test_workers_share_out_a_files_rows_and_keep_their_numbers(tmp_path, monkeypatch, form):
    monkeypatch.setattr(sources, "_BLOCK", 500)
    monkeypatch.setattr(sources, "_RUN", 50)
    path = tmp_path / f"log.{form}"
    rows = "SELECT 'u' || n AS user, 'two' || chr(10) || 'lines' AS item FROM range(400) AS users(n)"
    duckdb.execute(f"COPY ({rows}) TO '{path}'")

    def numbered(workers):
        with Frame(path, EVENT_COLUMNS, workers=workers) as frame:
            return list(zip(frame._fetch("line").tolist(), frame.text("user"), strict=True))

    shares = [numbered(Workers(rank, 3)) for rank in range(3)]
    assert min(map(len, shares)) > 90 and sorted(row for share in shares for row in share) == numbered(
        Workers()
    )
