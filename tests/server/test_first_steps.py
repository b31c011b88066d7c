"""The slips of a first day, and that each message leads to the next step."""

import re
import shlex
import socket
import tomllib

import pytest

from nights import make_shop
from tacitrec_server.commands._main import build_parser, main
from tacitrec_server.commands._reading import reading_options
from tacitrec_server.config import read_config
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import read_events
from tacitrec_server.data.table import read_ids
from tacitrec_server.errors import InputError, Option, options_as_toml
from tacitrec_server.nightly import read_plan
from tacitrec_server.release.promotions import read_promotions
from tacitrec_server.training.dataset import leave_out

ORDERS = """InvoiceNo,StockCode,Description,Quantity,InvoiceDate,UnitPrice,CustomerID
1,A1,damaged,-9,2024-01-01 08:00:00,0,
2,A1,Lamp,2,2024-01-02 08:00:00,4.5,17.0
2,POST,POSTAGE,1,2024-01-02 08:00:00,18,17.0
3,B2,Rug,1,2024-01-03 09:00:00,30,
4,A1,Lamp,1,2024-01-04 10:00:00,4.5,18.0
C4,A1,Lamp,-1,2024-01-05 10:00:00,4.5,18.0
"""


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "orders.csv").write_text(ORDERS)


@pytest.fixture
def run(capsys):
    return lambda command: (main(command.split()), capsys.readouterr().err)


@pytest.mark.parametrize(
    ("users", "listed", "kept"),
    [
        ("17.0 18.0 19.0", "17.0 18 99", ["19"]),
        ("17.0 guest-1 19", "17.0", ["19", "guest-1"]),
        ("1.0.0 1.0 7", "1.0.0", ["1", "7"]),
        ("007 7 8", "7", ["8"]),
        ("007 8", "7", ["8"]),
        ("Ana@shop.example bo", "ana@shop.example", ["bo"]),
    ],
)
def test_a_withdrawal_is_honoured_however_the_id_is_spelled(tmp_path, users, listed, kept):
    (tmp_path / "events").write_text("user,item\n" + "".join(f"{user},a\n" for user in users.split()))
    (tmp_path / "ids").write_text("\n".join(listed.split()))
    left = leave_out(read_events(tmp_path / "events"), read_ids(tmp_path / "ids"))
    assert list(left.user_ids) == kept


def test_an_export_of_orders_is_released_by_the_lines_that_the_messages_give(tmp_path, run):
    shop, lines, skip = make_shop(tmp_path), set(), set()
    head = 'events = "orders.csv"\nitems = "orders.csv"\nsite = "site"\nkeys = "keys"\n'
    head += '[training]\nepsilon = "off"\n[reading]\n'  # A private site takes no orders as its items.
    for _ in range(5):
        (tmp_path / "release.toml").write_text(head + "\n".join([*lines, f"skip = {sorted(skip)}"]))
        code, said = run("release --config release.toml")
        assert not re.search(r" --\w", said)
        for line in re.findall(r"set (\S+ = .*?) under \[reading\]", said):
            skip.update(tomllib.loads(line)["skip"]) if line.startswith("skip") else lines.add(line)
    assert code in (0, 3) and skip == {"user=", "Quantity<0"}
    assert shop.live.item("A1").title == "Lamp"


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("columns", {"user": 'Buyer\'s "no." \\ 1'}),
        ("columns", {"time": ""}),
        ("actions", {"Seen = $5": 1}),
        ("scale", (-10, 10.5)),
        ("unrated", 0),
        ("date_order", "dmy"),
        ("header", False),
        ("skip", ["Qty<0"]),
    ],
)
def test_a_suggested_flag_and_a_suggested_line_do_the_same(tmp_path, key, value):
    option = Option(key, value)
    with options_as_toml():
        line = re.fullmatch(r"Set (.*) under \[reading\]", f"{option:Pass}")
    (tmp_path / "plan").write_text(f'items = "i"\nsite = "s"\nkeys = "k"\n[reading]\n{line[1]}')
    flagged = reading_options(build_parser().parse_args(["check", "events", *shlex.split(f"{option}")]))
    for options in (read_plan(tmp_path / "plan").reading, flagged):
        assert getattr(options, key) in (value, tuple(value) if key == "skip" else value)


def test_skipped_orders_give_no_item_title_or_price(tmp_path):
    columns, skip = {"item": "StockCode", "title": "Description"}, ["user=", "Quantity<0", "item=POST"]
    options = ReadOptions(columns=columns, skip=skip, fold=True, publish=["UnitPrice"])
    catalog = read_catalog(tmp_path / "orders.csv", options)
    found = zip(catalog.ids, catalog.titles, catalog.columns["UnitPrice"], strict=True)
    assert list(found) == [("A1", "Lamp", 4.5), ("B2", "Rug", 30)]

    (tmp_path / "stock.csv").write_text("StockCode,Description,Quantity,UnitPrice\nA1,Lamp,-1,4.5\n")
    assert list(read_catalog(tmp_path / "stock.csv", options).ids) == ["A1"]


def test_check_tells_what_stops_training_from_what_does_not(run):
    doubts, reasons = run("check orders.csv --column item=StockCode")[1].split("Training refuses")
    assert "InvoiceDate" in doubts and "the user is empty" not in doubts
    assert reasons.count("Warning") == 1 and "the user is empty" in reasons


@pytest.mark.parametrize("read", [read_config, read_plan, read_promotions])
@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ('items = "C:\\Users\\ana\\items.csv"', "with /"),
        ("items = “items.csv”", "straight quotes"),
        ("items = items.csv", "in quotes"),
        ("fold =\xa0true", "no-break space"),
        ("fold = True", "small letters"),
        ("seed = 2", "set already"),
    ],
)
def test_a_slip_in_toml_is_shown_with_its_remedy(tmp_path, read, line, advice):
    (tmp_path / "a.toml").write_bytes(f"# top\rseed = 1\r\n{line}\r\n".encode("utf-16"))
    with pytest.raises(InputError) as caught:
        read(tmp_path / "a.toml")
    assert line in str(caught.value) and advice in str(caught.value)


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("check ordres.csv", "Did you mean orders.csv?"),
        ("inspect orders.cvs", "Did you mean orders.csv?"),
        ("release --config night.toml", "Did you mean night.toml.txt?"),
        ("release --config night.toml.txt", "read as an escape"),
        ("check orders.csv --config night.toml.txt", "for `tacitrec release`"),
        ("collect --inbox orders.csv", "an inbox is a folder"),
        ("collect --inbox inbox --port {port}", "another --port"),
    ],
)
def test_a_slip_in_a_command_gets_its_remedy(tmp_path, run, command, advice):
    (tmp_path / "night.toml.txt").write_text('site = "site"\nkeys = "keys"\nitems = "logs\\new.csv"')
    with socket.create_server(("127.0.0.1", 0)) as taken:
        code, said = run(command.format(port=taken.getsockname()[1]))
    assert code == 1 and advice in said


@pytest.mark.parametrize(("words", "shown"), [([], "Start with demo"), (["help", "train"], "--out FILE")])
def test_help_is_where_people_look_for_it(capsys, words, shown):
    with pytest.raises(SystemExit):
        main(words)
    assert shown in "".join(capsys.readouterr())
