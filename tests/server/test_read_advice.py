"""Files that could be misread: a message names the cause, and the flag that it suggests works as pasted."""

import json
import re
import shlex

import pytest

from tacitrec import Bundle
from tacitrec_server.commands._main import main

FLAG = r"--(?:fold|[a-z-]+ (?:'[^']*'|[^\s,]+?(?=[.,]? |$)))"
RATINGS = "user,item,rating\nu,1,5\nu,2,2\nv,3,4\nv,1,1\n"
ORDERS = """ReceiptNo,StockCode,Description,Qty,SoldOn Date,Customer Number
1,A1,Lamp,2,2024-01-01 08:00:00,17.0
1,B2,Rug,1,2024-01-01 08:00:00,17.0
2,A1,Brass lamp,1,2024-01-02 09:00:00,
3,C3,Vase,-1,2024-01-03 10:00:00,18.0
4,A1,Lamp,1,2024-01-04 10:00:00,18.0
"""


@pytest.fixture
def check(tmp_path, capsys):
    def check(events, items=None, flags=""):
        (tmp_path / "events").write_text(events, encoding="utf-8")
        (tmp_path / "items").write_text(items or "", encoding="utf-8")
        given = ["--items", str(tmp_path / "items")] if items else []
        code = main(["check", str(tmp_path / "events"), *given, "--json", "--strict", *shlex.split(flags)])
        out, err = capsys.readouterr()
        return code, json.loads(out or "{}"), err

    return check


def suggested(said):
    return " ".join(dict.fromkeys(re.findall(rf"(?m)(?<=pass ){FLAG}", said)))


def rated(*ratings):
    return "user,item,rating\n" + "".join(f"u{n % 2},i{n},{each}\n" for n, each in enumerate(ratings))


@pytest.mark.parametrize(
    ("events", "items", "cause"),
    [
        ("7,2024-04-06T18:44:58Z,3\n7,2024-04-07T09:00:00Z,4\n", None, "look like dates"),
        ("7,1712429098,3\n7,1712429198,4\n8,1712429298,4\n", None, "one row for every item"),
        ("1,ana,4\n2,ana,5\n3,bo,1\n", None, "one row for every user"),
        ("2,-1.5,3.25\n2,4.75,-2\n", None, "matrix"),
        ("u,a,4,250\nu,b,2,99\n", None, "1970"),
        (RATINGS, "1|Hill|3 Mar 1994\n2|Lake|4 Apr 1995\n3|Road|5 May 1996\n", "look like dates"),
    ],
)
def test_an_implausible_reading_names_its_cause(check, events, items, cause):
    assert cause in check(events, items)[2]


@pytest.mark.parametrize(
    ("events", "items", "facts"),
    [
        (rated(0, 0, 0, 0, 6, 9, 10, 0), None, {"actions": {"click": 5}, "feedback.low": 1}),
        (rated(-1, 1, 4, -1, 8, 10), None, {"actions": {"click": 2}, "feedback.low": 1}),
        (rated(99, -8, 4, 99, 9.5, 99, -3), None, {"actions": {"click": 3}, "feedback.high": 10}),
        ("user,item,event,event_value\nu,a,Rated,1\nu,b,Rated,10\n", None, {"feedback.high": 10}),
        ("user,item,event\nu,a,Seen = $5\nu,b,click\n", None, {"events": 2}),
        ("user,item\nu,a\n,b\nu,c\n", None, {"reading.rows": 2}),
        ("user,item\nu,a\nNULL,b\nu,c\n", None, {"users": 1}),
        ("user,item,plays\nu,a,3\nu,b,-1\nu,c,9\n", None, {"events": 2}),
        (RATINGS, "item,genres\n1,Action Comedy\n2,Comedy\n3,Drama Action\n", {"catalog.tags": 3}),
        (
            RATINGS,
            "item,title,size\n1,Shirt,S\n1,,M\n2,Hat,\n3,Bag,\n",
            {"catalog.items": 3},
        ),
        (RATINGS, "item,tags\n1,a\n,b\n2,a\n3,a\n", {"catalog.items": 3, "catalog.tags": 2}),
        (RATINGS, "Handle,Title\n1,Shirt\n2,Hat\n3,Bag\n", {"catalog.missing_items": 0}),
    ],
)
def test_a_suggested_flag_works_as_pasted(check, events, items, facts):
    flags = suggested(check(events, items)[2])
    code, report, said = check(events, items, flags)
    assert flags and (code, suggested(said)) == (0, "")
    for path, value in facts.items():
        found = report
        for key in path.split("."):
            found = found[key]
        assert found == value


def test_plain_files_get_no_warning(check):
    items = "item,title,genre\n1,A,Science Fiction\n2,B,Historical Fiction\n3,C,True Crime\n"
    assert check(RATINGS, items)[::2] == check(rated(*range(11)))[::2] == (0, "")


def test_strict_fails_only_where_training_would(check):
    assert check(RATINGS + "w,2,\n")[0] == 1
    assert check("user,item\n")[0] == 1
    assert check(RATINGS, "item,title\nx,Pie\n")[0] == 1
    assert check(RATINGS, "item,title\n1,Pie\n")[0] == 0


@pytest.mark.parametrize("condition", ["rating", "rating<low", "absent=1"])
def test_a_bad_condition_is_refused(check, condition):
    code, _, said = check(RATINGS, None, f"--skip '{condition}'")
    assert code == 1 and "--skip" in said


def bundle_by_advice(orders, out, capsys):
    """Train on an export of orders, as the events and as the items, pasting whatever the messages suggest."""
    command = [str(orders), "--items", str(orders)]
    for _ in range(5):
        main(["check", *command])
        command += shlex.split(suggested(capsys.readouterr().err))
    assert main(["train", *command, "--min-support", "99", "--out", str(out)]) == 0
    return Bundle.load(out), capsys.readouterr().err


def test_an_export_of_orders_becomes_a_bundle_by_flags_alone(tmp_path, capsys):
    (tmp_path / "orders.csv").write_text(ORDERS)
    bundle, said = bundle_by_advice(tmp_path / "orders.csv", tmp_path / "bundle", capsys)
    assert (bundle.item("A1").title, bundle.item("A1").columns) == ("Lamp", {})
    for fact in ("Read 3 events", "skipped 1 rows with user=", "skipped 1 rows with Qty<0", "folded 2 rows"):
        assert fact in said


def test_online_retail_as_downloaded(real_data, tmp_path, capsys):
    bundle, said = bundle_by_advice(real_data / "logs/shop/raw-first-rows.csv", tmp_path / "bundle", capsys)
    assert bundle.item("71053").title == "WHITE METAL LANTERN"
    assert "Read 1,723 events by 91 users" in said
