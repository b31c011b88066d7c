import json

import pytest

from tacitrec_server.commands._main import main


@pytest.fixture
def check(tmp_path, capsys):
    def check(events, *flags, items=None):
        (tmp_path / "events.csv").write_text(events, encoding="utf-8")
        if items is not None:
            (tmp_path / "items.csv").write_text(items, encoding="utf-8")
            flags = (*flags, "--items", str(tmp_path / "items.csv"))
        return main(["check", str(tmp_path / "events.csv"), *flags]), *capsys.readouterr()

    return check


def test_it_shows_how_the_files_were_read(check):
    events = "May\nCustomer;SKU;Stars;Date;\x1b[2Jnote\na;x;4,5;13/02/2024;\nb;y;1;01/02/2024;\n"
    code, out, err = check(events, items="id,title,minutes\nx,Pie,30\n")
    assert code == 0
    for fact in ("semicolons", "header in row 2", "user = Customer", "decimal commas", "day first", "1 to 5"):
        assert fact in out
    assert "minutes (number)" in out
    assert "\x1b" not in out
    assert "lacks 1 of the 2 items" in err


def test_bad_rows_are_warnings_and_counts_are_distinct(check):
    rows = "a,x,1\na,x,1\na,y,5\nb,x,nan\nb,y,11\n,y,3\nc,,3\nc,x,4,oops\n"
    code, out, err = check("user,item,rating\n" + rows, "--json")
    report = json.loads(out)
    assert code == 0
    assert (report["events"], report["users"], report["items"], report["bad_rows"]) == (5, 3, 2, 5)
    assert all(f"row {row}:" in err for row in range(5, 10))


def test_it_reports_the_share_of_repeats(check):
    events = "user,item,date\na,x,20240101\na,x,20240101\na,x,20240108\na,y,20240108\nb,x,20240109\n"
    assert "25.0% of the rows repeat" in check(events)[1]


def test_a_header_alone_is_a_warning(check):
    code, out, err = check("user,item,rating,action,time\n", "--json", items="item,title,price\n")
    assert (code, json.loads(out)["events"]) == (0, 0)
    assert "no events" in err


def test_a_missing_column_or_file_is_one_error(check, tmp_path, capsys):
    code, out, err = check("user,rating\na,1\n")
    assert (code, out, err.count("\n")) == (1, "", 1)
    assert "no item column" in err
    assert main(["check", str(tmp_path / "absent.csv")]) == 1
    assert "absent.csv: No such file" in capsys.readouterr().err


def test_the_flags_reach_the_reader(check):
    flags = ["--scale", "-10", "10", "--like", "2", "--action", "share=2.5", "--column", "user=who", "--json"]
    _, out, err = check("who,item,rating,action\na,x,3,\na,y,,share\n", *flags)
    report = json.loads(out)
    assert [report["feedback"][name] for name in ("low", "high", "like")] == [-10, 10, 2]
    assert (report["actions"], report["feedback"]["actions"]["share"], err) == ({"share": 1}, 2.5, "")


def test_it_knows_the_actions_of_the_config(check, tmp_path):
    events = "user,item,action\na,x,share\nb,x,like\n"
    assert "Training refuses" in check(events)[2]
    (tmp_path / "config.toml").write_text("[actions]\nshare = 2")
    _, out, err = check(events, "--config", str(tmp_path / "config.toml"))
    assert "1 share (weight 2)" in out and "refuses" not in err


def test_a_column_that_may_hold_the_times_is_pointed_out(check):
    events = "user,item,rating,Written On\na,x,4,2024-01-31\nb,x,2,2024-02-01\n"
    assert "pass --column 'time=Written On'" in check(events)[2]
    assert "Written On" not in check(events, "--column", "time=")[2]
