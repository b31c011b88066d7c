"""The config of `tacitrec release`, and the files that are shipped for schedulers."""

import shlex
import shutil
import subprocess
import sys
from dataclasses import fields
from pathlib import Path

import pytest

from bundles import ROOT
from tacitrec_server.commands._main import build_parser
from tacitrec_server.commands._reading import reading_options
from tacitrec_server.data.options import Query, ReadOptions
from tacitrec_server.errors import InputError
from tacitrec_server.nightly import Status, read_plan, run_release
from tacitrec_server.release import current_bundle

LEAST = 'items = "items.csv"\nsite = "site"\nkeys = "keys"\n'
EXAMPLES = ROOT / "examples/nightly"


@pytest.fixture
def plan(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "night.toml").write_text(text, encoding)
        return read_plan(tmp_path / "night.toml")

    return read


def test_paths_are_relative_to_the_file(plan, tmp_path):
    found = plan(f'{LEAST}events = ["a.csv", "/logs"]'.replace("\n", "\r\n"), "utf-8-sig")
    assert found.events == [tmp_path / "a.csv", tmp_path / Path("/logs")]
    assert (found.site, found.work) == (tmp_path / "site", tmp_path / "night.work")
    assert plan(LEAST, "utf-16") == plan(LEAST)
    with pytest.raises(InputError, match="UTF-8"):
        plan(f"# café\n{LEAST}", "cp1252")


def test_it_can_say_all_that_the_reading_flags_can(plan):
    flags = """--scale 0 10 --like 8 --action share=2 --kind stars --column user=3 --column time= --no-header
    --separator tab --encoding cp1251 --decimal comma --date-order dmy --sheet May --skip Qty<0 --unrated 0
    --tag-separator space --text ean --fold --publish price --time-unit seconds"""
    table = """[reading]
    scale = [0, 10]\nlike = 8\nactions = { share = 2 }\nkind = "stars"\ncolumns = { user = 3, time = "" }
    header = false\nseparator = "tab"\nencoding = "cp1251"\ndecimal = "comma"\ndate_order = "dmy"
    sheets = "May"\nskip = ["Qty<0"]\nunrated = 0\ntag_separator = "space"\ntext = ["ean"]\nfold = true
    publish = ["price"]\ntime_unit = 'seconds'"""
    found = plan(LEAST + table).reading
    assert found == reading_options(build_parser().parse_args(["train", "--out", "x", *flags.split()]))
    assert all(getattr(found, each.name) != getattr(ReadOptions(), each.name) for each in fields(found))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('items = "i.csv"\nsite = "site"', "keys is missing"),
        ('site = "site"\nkeys = "keys"', "nothing to read"),
        ('inbox = "e"\nsite = "s"\nkeys = "k"', "inbox needs items"),
        (LEAST + "rolout = 5", "Did you mean rollout"),
        (LEAST + "epsilon = 4", r"It goes under \[training\]"),
        (LEAST + "[training]\nrollout = 4", "It goes above the first table"),
        (LEAST + "[checks]\nzebra = 4", "The keys there are learned_items"),
        (LEAST + "checks = 4", "checks must be a table"),
        (LEAST + "events = 4", "events must be a path"),
        (LEAST + "rollout = true", "rollout = True is wrong"),
        (LEAST + "ceiling = nan", "ceiling = nan is wrong"),
        (LEAST + "[checks]\naccuracy = 80", "checks.accuracy = 80 is wrong.*less than or equal to 1"),
        (LEAST + "[reading]\nscale = 5", r"reading\.scale = 5 is wrong"),
        (LEAST + "[reading]\ncolumns = { person = 'x' }", "user, item, rating"),
        (LEAST + "[training]\nepsilon = 'none'", "training.epsilon = 'none' is wrong.*or off"),
        (
            LEAST + "events = 'postgresql://me:secret@host/shop'",
            'URL for events and query = "SELECT …" go together$',
        ),
        (LEAST + "inbox = 'site/inbox'", "inbox is inside the site"),
        (LEAST + "events = '.'", "would be read as events"),
        (LEAST + "events = logs.csv\n", "line 4"),
    ],
)
def test_a_wrong_key_is_named(plan, text, message):
    with pytest.raises(InputError, match=f"night.toml: .*{message}"):
        plan(text)


def test_a_url_and_its_query_make_one_source_that_hides_the_password(plan, tmp_path):
    url = "postgresql://me:secret@host/shop"
    sources = f'events = ["{url}", "old.csv"]\nquery = "SELECT 1"\nitems = "{url}"\nitems_query = "SELECT 2"'
    found = plan(f'{sources}\nsite = "site"\nkeys = "keys"')
    assert (found.events, found.items) == (
        [Query(url, "SELECT 1"), tmp_path / "old.csv"],
        Query(url, "SELECT 2"),
    )
    assert "secret" not in repr(found)


def test_a_raw_export_needs_only_the_config(plan, tmp_path):
    rows = ["Beleg;Artikel;Text;Menge;Kunde", "1;A1;Tasse;2;k1", "2;B2;Kanne;-1;k1", "3;B2;Kanne;1;"]
    (tmp_path / "export.csv").write_text("\r\n".join(rows), "cp1252")
    config = """
        events = "export.csv"\nitems = "export.csv"\nsite = "site"\nkeys = "keys"
        [reading]
        columns = { user = "Kunde", item = "Artikel", id = "Artikel", title = "Text" }
        skip = ["Menge<0", "user="]\nfold = true\npublish = []"""
    with pytest.raises(InputError, match="file of your products"):
        run_release(plan(config))
    found, said = plan(config + '\n[training]\nepsilon = "off"'), []
    assert run_release(found, progress=said.append).status is Status.PUBLISHED
    assert any(line.startswith("Read 1 events") for line in said)
    item = current_bundle(found.site).item("B2")
    assert (item.title, item.columns) == ("Kanne", {})


def test_the_examples_parse():
    assert read_plan(EXAMPLES / "release.toml").inbox == EXAMPLES / "inbox"
    lines = [line for path in EXAMPLES.iterdir() for line in path.read_text("utf-8").splitlines()]
    commands = [line.split("/bin/tacitrec ")[1].split(" >")[0] for line in lines if "/bin/tacitrec " in line]
    assert len(commands) == 3
    assert all(build_parser().parse_args(shlex.split(command)).run for command in commands)


@pytest.mark.skipif(sys.platform == "win32", reason="needs sh")
def test_the_cron_line_prints_the_log_only_when_the_operator_is_needed(tmp_path):
    *_, command = (EXAMPLES / "crontab").read_text("utf-8").splitlines()[-1].split(maxsplit=5)
    assert "%" not in command  # which cron would turn into a new line
    command = command.replace("/var/lib/tacitrec", ".").replace("/opt/tacitrec/bin/tacitrec", "sh program")
    for status in Status:
        (tmp_path / "program").write_text(f"echo why >&2; exit {status}")
        done = subprocess.run(["sh", "-c", command], cwd=tmp_path, capture_output=True, text=True)
        assert done.stdout == ("" if status in (Status.PUBLISHED, Status.NOTHING_TO_DO) else "why\n")


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="needs systemd-analyze")
def test_systemd_accepts_the_units(tmp_path):
    for unit in EXAMPLES.glob("tacitrec-*"):  # it wants the program to exist
        text = unit.read_text("utf-8").replace("/opt/tacitrec/bin/tacitrec", sys.executable)
        (tmp_path / unit.name).write_text(text, "utf-8")
    done = subprocess.run(["systemd-analyze", "verify", *tmp_path.iterdir()], capture_output=True, text=True)
    assert (done.returncode, "tacitrec-" in done.stderr) == (0, False), done.stderr
