"""Files as people have them: each gives the clean file's events, or a message that names the cause."""

import csv
import gzip
import io
import json
import tempfile
import zipfile
from datetime import UTC, datetime

import duckdb
import numpy as np
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tacitrec_server.data import sources
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.data.table import read_columns, read_ids
from tacitrec_server.errors import InputError

HEADER = ("user", "item", "rating", "time")
ROWS = [
    ("José", "crème", 3.0, 1706774405),
    ("ana", "0012", 4.5, 1705314600),
    ("bo", "0012", 1.5, 1711411199),
    ("bo", "soup", 5.0, 1703980800),
]


def text(rows=(HEADER, *ROWS), separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def dated(form, zone=UTC):
    out = io.StringIO()
    rows = [(*row[:3], datetime.fromtimestamp(row[3], zone).strftime(form)) for row in ROWS]
    csv.writer(out).writerows([HEADER, *rows])
    return out.getvalue()


def timed(convert):
    return text([HEADER, *((*row[:3], convert(row[3])) for row in ROWS)])


def listed(events):
    users, items = np.array(events.user_ids)[events.user], np.array(events.item_ids)[events.item]
    return list(zip(users, items, events.rating.tolist(), events.time.tolist(), strict=True))


@pytest.fixture
def save(tmp_path):
    def save(content):
        path = tmp_path / "it's [a] file.dat"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


OBJECTS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]
VARIANTS = {
    "clean": text(),
    "tabs, no header": text(ROWS, "\t"),
    "double colons": text(ROWS, "::"),
    "aligned spaces": text(separator="   "),
    "numpy's header": "# " + text(separator=" "),
    "decimal commas": text(separator=";").replace(".", ","),
    "decimal commas, no header": text(ROWS, ";").replace(".", ","),
    "quoted and padded": text([[f'"{cell}"' for cell in row] for row in (HEADER, *ROWS)], " , "),
    "other spellings": text([("Customer ID", "PRODUCT_ID", "Stars (1-5)", "createdAt"), *ROWS]),
    "reordered, with a decoy": text([("artist_id", *HEADER[::-1]), *(("x", *row[::-1]) for row in ROWS)]),
    "title": "User ratings by item,,,\n\nExported,2024-05-01\n" + text(),
    "title, no header": "Ratings of May\n\n" + text(ROWS),
    "empty rows and column": text(end=",\n\n,,,,\n  \n"),
    "appended twice": ("\ufeffRatings\n" + text()) * 2,
    "old Mac line ends": text(end="\r").rstrip(),
    "Windows-1252": text(end="\r\n").encode("cp1252"),
    "UTF-16": text(separator="\t", end="\r\n").encode("utf-16"),
    "gzip": gzip.compress(text().encode()),
    "JSON Lines": "\n\n".join(map(json.dumps, OBJECTS)),
    "JSON array": json.dumps(OBJECTS, indent=1),
    "JSON Lines in a code fence": "```json\n" + "\n".join(map(json.dumps, OBJECTS)) + "\n```\n",
    "Excel's separator line, no header": "sep=;\n" + text(ROWS, ";"),
    "Excel's text guard": text().replace("0012", '="0012"'),
    "full-width digits": text().replace("4.5", "４．５"),
    "milliseconds": timed(lambda seconds: seconds * 1000),
    "nanoseconds": timed(lambda seconds: seconds * 10**9),
    "spreadsheet days": timed(lambda seconds: seconds / 86400 + 25569),
    "ISO with a zone": dated("%Y-%m-%dT%H:%M:%S%z", datetime.strptime("+0530", "%z").tzinfo),
    "day first": dated("%d/%m/%Y %H:%M:%S"),
    "month first": dated("%m/%d/%y %I:%M:%S %p"),
    "digits": dated("%Y%m%d%H%M%S"),
    "mail": dated("%a, %d %b %Y %H:%M:%S %z", datetime.strptime("-0330", "%z").tzinfo),
    "month's name": dated("%B %d, %Y at %H:%M:%S UTC"),
    "ctime": dated("%a %b %d %H:%M:%S %Y"),
    "date and time apart": dated("%d.%m.%Y|%H:%M:%S").replace("|", ",").replace("time", "date,time"),
}


@pytest.mark.parametrize("name", VARIANTS)
def test_a_variant_reads_as_the_clean_file(save, name):
    assert listed(read_events(save(VARIANTS[name]))) == ROWS


def test_parquet_as_a_file_and_as_a_folder(save, tmp_path):
    folder = tmp_path / "parts [1]"
    folder.mkdir()
    with duckdb.connect() as db:
        db.execute("CREATE TABLE t (userId VARCHAR, item VARCHAR, rating FLOAT, seconds BIGINT)")
        db.executemany("INSERT INTO t VALUES (?, ?, ?, ?)", ROWS)
        for name, where in (("a", "userId = 'bo'"), ("b", "userId != 'bo'")):
            query = f"SELECT * EXCLUDE seconds, to_timestamp(seconds) AS time FROM t WHERE {where}"
            db.sql(query).write_parquet(str(folder / f"{name}.parquet"))
    assert listed(read_events(folder)) == ROWS
    assert listed(read_events(folder / "a.parquet")) == ROWS[2:]
    with pytest.raises(InputError, match="cannot be read"):
        read_events(save((folder / "a.parquet").read_bytes()[:-20]))


def test_a_workbook_with_notes_a_title_and_typed_cells(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["Notes on this export"])
    sheet = book.create_sheet("May")
    for row in (["Ratings"], [], HEADER):
        sheet.append(row)
    for user, item, rating, seconds in ROWS:
        moment = datetime.fromtimestamp(seconds, UTC).replace(tzinfo=None)
        sheet.append([user, 12 if item == "0012" else item, rating, moment])
        sheet.cell(sheet.max_row, 2).number_format = "0000"
    path = tmp_path / "events.xlsx"
    book.save(path)
    assert listed(read_events(path)) == ROWS

    book.copy_worksheet(sheet)["C6"] = "good"
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        read_events(path)
    with pytest.raises(InputError, match="row 6: the rating 'good'"):
        read_events(path, ReadOptions(sheets=["May Copy"]))


@pytest.mark.parametrize(
    ("content", "message", "options", "rating", "time"),
    [
        ("u,i,4,01/02/2024", "row 1.*--date-order", {"date_order": "mdy"}, 4, 1704153600),
        ("u,i,4,01/02/2024", "row 1.*--date-order", {"date_order": "dmy"}, 4, 1706745600),
        ("u;i;1,250;9\nv;i;2;9", "row 1.*--decimal", {"decimal": "comma"}, 1.25, 9),
        ("u;i;1.250;9\nv;i;2;9", "row 1.*--decimal", {"decimal": "comma"}, 1250, 9),
        ("who,item,rating,time\nu,i,4,9\nv,i,2,9", "--column user=", {"columns": {"user": "WHO"}}, 4, 9),
        ("a,b,rating,time\nu,i,4,9", "--column user=", {"columns": {"user": "1", "item": "2"}}, 4, 9),
        ("from,to,by,at\nuser,item,rating,time\nu,i,4,9", "row 2 could be.*--header", {"header": True}, 4, 9),
        ("user,item,score,score,ts\nu,i,1,4,9", "--column rating=3", {"columns": {"rating": "4"}}, 4, 9),
        ("u~i~4~9", "--separator", {"separator": "~"}, 4, 9),
        ("u,i,4,9".encode("utf-16-le"), "--encoding", {"encoding": "utf-16-le"}, 4, 9),
    ],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(save, content, message, options, rating, time):
    with pytest.raises(InputError, match=message):
        read_events(save(content))
    events = read_events(save(content), ReadOptions(scale=(0, 2000), **options))
    assert listed(events)[0] == ("u", "i", rating, time)


@pytest.mark.parametrize("name", ["№ 5", "Brand™", "20 ℃", "東京", "👩‍💻"])
def test_utf8_is_never_taken_for_another_encoding(save, name):
    assert read_ids(save(f"user\n{name}\n")) == [name]


def test_a_guessed_code_page_is_reported_and_can_be_overruled(save):
    path, said = save("user,item\nМария,суп\n".encode("cp1251")), []
    read_events(path, progress=said.append)
    assert "--encoding" in said[-1]
    assert read_events(path, ReadOptions(encoding="cp1251")).user_ids == ["Мария"]


def zipped():
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w") as archive:
        archive.writestr("events.csv", text())
    return out.getvalue()


BROKEN = {
    "the file is empty": "\n\n",
    "a header and no events": text([HEADER]),
    "no item column among 'user', 'rating'": "user,rating\nana,4\n",
    "row 6: there are more cells": text() + "cy,pie,4,5,1703980800\n",
    "row 6: a quotation mark": text() + 'cy,"pie,4,1\ncy,"a, b",4,1\n',
    "row 6: the item is empty": text() + "cy,,4,\n",
    "row 6: the time '2024-02-30'": text() + "cy,pie,4,2024-02-30\n",
    "row 6: the time '10/10/2024 25:00'": text() + "cy,pie,4,10/10/2024 25:00\n",
    "row 8: the rating 'x'": 'Title\n\nuser,item,rating\nana,"two\nlines",4\n\n,,\nbo,pie,x\n',
    "row 3: the line is not a JSON": json.dumps(OBJECTS[0]) + '\n\n{"user": \n',
    "row 1: the line is not a JSON": "// exported in May\n" + json.dumps(OBJECTS[0]),
    "row 6: the user 'Total' looks like a row of totals": text() + "Total,24,4,\n",
    "gzip file is damaged": gzip.compress(text().encode())[:-12],
    "unpack it first": zipped(),
    "Save it as .xlsx": b"\xd0\xcf\x11\xe0" + bytes(99),
    "row 2: the line is longer": "user,item\n" + "x" * (sources.MAX_LINE + 1) + ",y\n",
    "the limit is 1,000": "user,item" + ",x" * 2000,
}


@pytest.mark.parametrize("message", BROKEN)
def test_a_broken_file_gets_one_message_and_leaves_no_copy(save, message, tmp_path, monkeypatch):
    path = save(BROKEN[message])
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with pytest.raises(InputError, match=message) as error:
        read_events(path)
    assert str(error.value).startswith(str(path))
    assert list(tmp_path.iterdir()) == [path]


def test_quoted_line_breaks_survive_the_edges_of_blocks(save, monkeypatch):
    monkeypatch.setattr(sources, "_BLOCK", 64)
    notes = [f"one, {n}\ntwo\n\nfour" for n in range(30)]
    sheet = read_columns(save(csv_bytes(["id", "note"], enumerate(notes))), {"id": ["id"]})
    assert sheet.text("note") == notes
    assert sheet.row_number(29) == 2 + 29 * 4


@settings(max_examples=30)
@given(st.lists(st.sampled_from([*HEADER, *",;\t\"'\n\n {}[-.:/", "::", "4", "1e999", "é", "\x1f", "2024"])))
def test_any_text_is_read_or_refused_with_an_input_error(tmp_path_factory, pieces):
    path = tmp_path_factory.mktemp("soup") / "events"
    path.write_text("".join(pieces), encoding="utf-8")
    try:
        events = read_events(path)
    except InputError as error:
        assert str(error).startswith(str(path))
        assert "cannot be read:" not in str(error)  # which would be DuckDB's words
    else:
        assert np.isfinite(events.level).all()


def test_named_columns_and_the_others(save):
    sheet = read_columns(
        save("Trial;Note;Score\n\n1;a;1.234,5\n2;b;oops\n"), {"trial": ["trial"]}, {"x": ["note"], "y": ["y"]}
    )
    assert (sheet.text("x"), sheet.has("y"), sheet.other_columns) == (["a", "b"], False, ["Score"])
    assert sheet.try_numbers("Score").values[0] == 1234.5
    with pytest.raises(InputError, match="row 4: the Score 'oops' is not a number"):
        sheet.numbers("Score")


def test_written_text_is_inert_and_reads_back(save):
    ids = ["=cmd()", "+1", "-2+3", "@x", "'=quoted", "'plain", "-5", "a;=b", 'say "hi"', '="7"', "a\nb"]
    written = csv_bytes(["item_id", "score"], [(item_id, -0.5) for item_id in ids])
    cells = [row[0] for row in csv.reader(io.StringIO(written.decode()))]
    assert [cell for cell in cells if cell[0] in "=+-@"] == ["-5"]
    assert b'"a;=b"' in written
    sheet = read_columns(save(written), {"item": ["item_id"]})
    assert sheet.text("item") == ids
    assert set(sheet.numbers("score")) == {-0.5}
