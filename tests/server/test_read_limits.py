"""An items file past a limit is refused before it is read, and one within the limits never is."""

import csv
import gzip
import hashlib
import io
import json

import duckdb
import openpyxl
import pytest

from tacitrec_server.commands._main import main
from tacitrec_server.data import read_catalog as reader
from tacitrec_server.data import sources, survey
from tacitrec_server.data.options import INFER, ReadOptions
from tacitrec_server.data.read_catalog import read_catalog, refuse_oversized
from tacitrec_server.errors import InputError

COUNT, ROOM = 600, 12_000
TITLES = ["plain", 'a 12" pan, {red}', "two\nlines", "back\\", "Café"]
ROWS = [
    {"id": f"i{n}", "title": TITLES[n % 5], "code": hashlib.sha256(b"%d" % n).hexdigest()}
    for n in range(COUNT)
]


def delimited(rows, separator=","):
    out = io.StringIO()
    csv.writer(out, delimiter=separator).writerows([rows[0], *map(dict.values, rows)])
    return out.getvalue()


def parquet(path):
    path.write_text(json.dumps(ROWS))
    duckdb.read_json(str(path)).write_parquet(str(out := path.with_suffix(".parquet")))
    out.replace(path)


def folder(path):
    path.mkdir()
    for n in range(3):
        (path / f"part {n}.csv").write_bytes(delimited(ROWS[n::3]).encode())


def workbook(path):
    book = openpyxl.Workbook()
    for row in [ROWS[0], *map(dict.values, ROWS)]:
        book.active.append(list(row))
    book.save(path)


def saved(text, encoding="utf-8"):
    return lambda path: path.write_bytes(text.encode(encoding))


FORMS = {
    "csv": saved(delimited(ROWS)),
    "joined exports": saved("".join(f"Stock\n\n{delimited(ROWS[n::2], ';')};;\n" for n in range(2))),
    "utf-16": saved(delimited(ROWS, "\t"), "utf-16"),
    "gzip": lambda path: path.write_bytes(gzip.compress(delimited(ROWS).encode())),
    "json lines": saved("\n\n".join(map(json.dumps, ROWS))),
    "json array": saved(json.dumps(ROWS, indent=1)),
    "json on one line": saved(json.dumps(ROWS)),
    "parquet": parquet,
    "folder": folder,
    "workbook": workbook,
}


@pytest.fixture(autouse=True)
def in_miniature(monkeypatch):
    limit_items(monkeypatch, COUNT)
    monkeypatch.setattr(survey, "_SMALL", 0)
    monkeypatch.setattr(survey, "_RUNS", 4)
    monkeypatch.setattr(survey, "_RUN", 50)
    monkeypatch.setattr(sources, "_BLOCK", 5000)
    monkeypatch.setattr(sources, "MAX_LINE", 2000)


def limit_items(monkeypatch, most):
    monkeypatch.setattr(reader, "MAX_ITEMS", most)
    monkeypatch.setattr(survey, "MAX_ITEMS", most)


@pytest.mark.parametrize("form", FORMS)
def test_rows_are_counted_as_the_reader_counts_them(form, tmp_path, monkeypatch):
    FORMS[form](path := tmp_path / "items")
    catalog = read_catalog(path)
    assert dict(zip(catalog.ids, catalog.titles, strict=True)) == {row["id"]: row["title"] for row in ROWS}
    limit_items(monkeypatch, COUNT - 1)
    with pytest.raises(InputError, match="more rows than the limit of 599"):
        refuse_oversized(path, INFER)


@pytest.mark.parametrize("form", ["joined exports", "utf-16", "json lines", "json on one line", "parquet"])
def test_items_that_cannot_fit_are_refused_from_a_sample(form, tmp_path):
    FORMS[form](path := tmp_path / "items")
    with pytest.raises(InputError, match="more than the limit of 12,000 bytes"):
        refuse_oversized(path, INFER, ROOM)
    refuse_oversized(path, INFER, 30_000)  # they pack to about 25,000


def test_only_what_would_be_published_takes_room(tmp_path, monkeypatch):
    FORMS["csv"](path := tmp_path / "items")
    catalog = read_catalog(path)
    refuse_oversized(path, ReadOptions(publish=[""]), ROOM)
    refuse_oversized(path, INFER, ROOM, held=catalog.select(catalog.ids[:-100]))
    with pytest.raises(InputError, match=r"its new items .* or train a new bundle"):
        refuse_oversized(path, INFER, ROOM, held=catalog.select(catalog.ids[:100]))
    monkeypatch.setattr(reader, "MAX_UNPACKED_BYTES", 30_000)
    with pytest.raises(InputError, match="30,000 bytes, unpacked"):
        refuse_oversized(path, INFER, 30_000)


@pytest.mark.parametrize("command", [["check"], ["train", "--out", "never.bundle"], ["evaluate"], ["audit"]])
def test_the_items_are_counted_before_the_events_are_read(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    FORMS["csv"](tmp_path / "items")
    (tmp_path / "events").write_bytes(b"\0")
    limit_items(monkeypatch, 10)
    assert main([*command, "events", "--items", "items"]) != 0
    assert "more rows than the limit of 10" in capsys.readouterr().err


def test_columns_that_are_parsed_together_each_settle_their_own_numbers(tmp_path):
    (path := tmp_path / "items").write_text(
        "id;a;b;c;d;e\nx;1,234;1,234;7;yes;1.234\ny;2,5;2.5;many;no;2.5\n"
    )
    assert read_catalog(path).columns == {
        "a": [1.234, 2.5],
        "b": [1234, 2.5],
        "c": ["7", "many"],
        "d": [True, False],
        "e": [1.234, 2.5],
    }
