"""Bring your own recommender: `accounts export`, somebody else's lists, `accounts import`."""

import csv
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tacitrec import Bundle, Event, Ranker
from tacitrec_server.accounts.export import HISTORY_LENGTH
from tacitrec_server.commands._main import main
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate

EXAMPLE = Path(__file__).parents[2] / "examples" / "implicit_accounts.py"
OFF = ("--epsilon", "off")
HEADER = ("user_id", "item_id", "rank")


def run(*words):
    return main(["accounts", *map(str, words)])


def rows_of(path):
    return list(csv.DictReader(path.read_text("utf-8").splitlines()))


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def export_rows(folder, header, rows, *flags):
    """Export these events, and return the exit code and the export's folder."""
    folder.mkdir(exist_ok=True)
    (folder / "events.csv").write_bytes(csv_bytes(header, rows))
    return run("export", folder / "events.csv", "--out", folder / "export", *flags), folder / "export"


@pytest.fixture(scope="module")
def world():
    return generate(users=900, items=200, ring=0)


@pytest.fixture(scope="module")
def export(world, tmp_path_factory):
    events, items = world.write(tmp_path_factory.mktemp("world"))
    (config := events.parent / "config.toml").write_text("delta = 5e-6")
    flags = "--items", items, "--config", config, "--count", 10
    assert run("export", events, *flags, "--out", events.parent / "export") == 0
    assert Bundle.load(events.parent / "export/base.bundle").card["delta"] == 5e-6
    return events.parent / "export"


@pytest.fixture
def accounts(export):
    return [row["user_id"] for row in rows_of(export / "accounts.csv")]


@pytest.fixture
def items(export):
    return Bundle.load(export / "base.bundle").item_ids


@pytest.fixture
def imported(export, tmp_path, capsys):
    """Imports rows as lists. Gives the bundle, or None if they are refused, and what was said."""

    def attempt(rows, *flags, header=HEADER):
        (tmp_path / "lists.csv").write_bytes(csv_bytes(header, rows))
        capsys.readouterr()
        failed = run("import", export, tmp_path / "lists.csv", "--out", tmp_path / "out.bundle", *flags)
        return None if failed else Bundle.load(tmp_path / "out.bundle"), capsys.readouterr().err

    return attempt


def test_the_export_holds_groups_and_no_person(world, export):
    bundle = Bundle.load(export / "base.bundle")
    sizes = [int(row["people"]) for row in rows_of(export / "accounts.csv")]
    assert len(sizes) == len(bundle.accounts) in range(8, 11)  # Groups with nearly one list are merged.
    assert sum(sizes) == pytest.approx(bundle.card["noised_contributors"], abs=10)
    assert bundle.card["epsilon"] == 4 and "contributors" not in bundle.card
    assert "user-" not in (export / "histories.csv").read_text() + str(bundle.card)


def test_a_history_is_the_head_of_a_published_list_and_reads_as_events(export, accounts):
    rows = rows_of(export / "histories.csv")
    for account_id, account in zip(accounts, Bundle.load(export / "base.bundle").accounts, strict=True):
        history = [row["item_id"] for row in rows if row["user_id"] == account_id]
        assert history == list(account.item_ids[:HISTORY_LENGTH])
    events = read_events(export / "histories.csv")
    assert list(events.user_ids) == accounts
    assert events.liked.all()


@pytest.mark.parametrize("epsilon", [4, "off"])
def test_an_item_with_few_raters_is_in_no_list(world, tmp_path, epsilon):
    rows = [row[:3] for row in world.ratings] + [(user, "rare", 5) for user in sorted(world.tastes)[:4]]
    _, folder = export_rows(tmp_path, ("user", "item", "rating"), rows, "--epsilon", epsilon)
    bundle = Bundle.load(folder / "base.bundle")
    assert bundle.accounts and not any("rare" in account.item_ids for account in bundle.accounts)
    assert (bundle.item("rare") is None) == (epsilon != "off")


@pytest.mark.parametrize(
    ("people", "flags", "cause"),
    [
        (60, (), "no account can be made"),
        (49, OFF, "no account can be made"),
        (60, (*OFF, "--min-support", 61), "no account can be made"),
        (60, ("--min-size", 1), "greater than or equal to 20"),
        (60, ("--count", 0), "greater than or equal to 1"),
        (60, ("--seed", -1), "seed"),
    ],
)
def test_an_export_that_cannot_be_safe_writes_nothing(tmp_path, capsys, people, flags, cause):
    rows = [(f"u{user}", item) for user in range(people) for item in "abcdefgh"[user % 3 :]]
    code, folder = export_rows(tmp_path, ("user", "item"), rows, *flags)
    assert code == 1
    assert cause in capsys.readouterr().err
    assert not folder.exists()


def test_clicks_get_no_rating_and_odd_ids_survive_the_round_trip(tmp_path):
    ids = ["=cmd()", "0012", "a,b", "映画", "e", "f"]
    utf8 = ("--encoding", "utf-8")
    rows = [(f"u{user}", item) for user in range(60) for item in ids[user % 2 :]]
    _, folder = export_rows(tmp_path, ("user", "item"), rows, "--count", 1, *OFF, *utf8)
    assert {row["item_id"] for row in rows_of(folder / "histories.csv")} == {"'=cmd()", *ids[1:]}
    assert "rating" not in rows_of(folder / "histories.csv")[0]
    assert run("import", folder, folder / "histories.csv", "--out", tmp_path / "out.bundle", *utf8) == 0
    assert sorted(Bundle.load(tmp_path / "out.bundle").accounts[0].item_ids) == sorted(ids)


@pytest.mark.parametrize(
    ("header", "keys", "order"),
    [
        (HEADER, [10, 2, 9], [1, 2, 0]),
        (("Account", "Product ID", "Score"), [-1.5, 0.2, 3], [2, 1, 0]),
        (("user", "item", "note"), "zyx", [0, 1, 2]),
    ],
)
def test_lists_are_ordered_by_rank_or_score_or_row(imported, accounts, items, header, keys, order):
    rows = [(account, items[n], key) for n, key in enumerate(keys) for account in reversed(accounts)]
    bundle, _ = imported(rows, "--as-listed", header=header)
    assert [account.item_ids for account in bundle.accounts] == [tuple(items[n] for n in order)] * len(
        accounts
    )


def test_the_bundle_defaults_to_accounts_and_names_the_modes_it_lacks(imported, accounts, items):
    rows = [(account, items[10 * n + k], k) for n, account in enumerate(accounts) for k in range(10)]
    ranker = Ranker(imported(rows, "--as-listed")[0])
    page = ranker.recommend([Event(item, "like") for item in items[70:73]], 7)
    assert [item.item_id for item in page] == list(items[73:80])
    with pytest.raises(ValueError, match="accurate"):
        ranker.recommend([], mode="accurate")


def test_identical_short_lists_with_repeats_give_a_full_page(imported, accounts, items):
    rows = [(account, items[row], rank) for account in accounts for rank, row in enumerate((5, 0, 5))]
    bundle, said = imported(rows)
    assert f"short lists: {len(accounts)}" in said
    page = [item.item_id for item in Ranker(bundle).recommend([])]
    assert page[:2] == [items[5], items[0]]
    assert len(set(page)) == 10


def test_an_account_with_no_list_is_left_out(imported, export, accounts, items):
    bundle, said = imported([(accounts[3], items[0], 1)], "--as-listed")
    assert f"left out: {len(accounts) - 1}, such as {accounts[0]}" in said
    assert [account.name for account in bundle.accounts] == [rows_of(export / "accounts.csv")[3]["name"]]


def test_a_history_goes_in_front_of_a_list_that_hides_it(imported, export, accounts, items):
    history = Bundle.load(export / "base.bundle").accounts[0].item_ids[:HISTORY_LENGTH]
    unseen = tuple(item for item in items if item not in history)[:5]
    rows = [(accounts[0], item, rank) for rank, item in enumerate(unseen)]
    bundle, said = imported(rows)
    assert bundle.accounts[0].item_ids == history + unseen
    assert "--as-listed" in said
    assert imported(rows, "--as-listed")[0].accounts[0].item_ids == unseen


def test_long_lists_are_cut_and_rare_items_are_kept_only_on_request(tmp_path, capsys):
    rows = [(f"u{user}", item) for user in range(230) for item in "abcdefgh"[user % 3 :]]
    rare = [f"rare-{number}" for number in range(2000)]
    _, folder = export_rows(tmp_path, ("user", "item"), rows + [("u0", item) for item in rare], *OFF)
    lists = [(row["user_id"], item) for row in rows_of(folder / "accounts.csv") for item in ("a", *rare)]
    (tmp_path / "lists.csv").write_bytes(csv_bytes(HEADER[:2], lists))
    assert run("import", folder, tmp_path / "lists.csv", "--out", tmp_path / "out.bundle") == 0
    assert Bundle.load(tmp_path / "out.bundle").accounts[0].item_ids == ("a",)
    assert "left out: 2,000" in capsys.readouterr().err
    assert run("import", folder, tmp_path / "lists.csv", "--out", tmp_path / "out.bundle", "--keep-rare") == 0
    assert Bundle.load(tmp_path / "out.bundle").accounts[0].item_ids == ("a", *rare[:399])
    (tmp_path / "lists.csv").write_bytes(csv_bytes(HEADER[:2], lists[1:5]))
    assert run("import", folder, tmp_path / "lists.csv", "--out", tmp_path / "out.bundle") == 1
    assert "every listed item has too few raters" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("column", "cell", "cause"),
    [
        (0, "account-000000-01", "the account 'account-000000-01' is not in this export's accounts.csv"),
        (0, "", "the account is empty"),
        (1, "unheard-of", "the item 'unheard-of' is not in the catalog"),
        (1, "", "the item is empty"),
        (2, "nan", "the rank 'nan' is not a number"),
    ],
)
def test_a_bad_row_is_named_and_the_old_bundle_stays(
    imported, accounts, items, tmp_path, column, cell, cause
):
    (tmp_path / "out.bundle").write_bytes(b"old")
    rows = [[accounts[0], item, rank] for rank, item in enumerate(items[:4])]
    rows[2][column] = cell
    assert imported(rows) == (None, f"tacitrec: {tmp_path / 'lists.csv'}, row 4: {cause}\n")
    assert (tmp_path / "out.bundle").read_bytes() == b"old"


def test_a_file_with_no_lists_is_refused(imported):
    bundle, said = imported([])
    assert bundle is None
    assert "a header and no lists" in said


def test_lists_made_for_another_export_are_refused(imported, export, tmp_path):
    assert run("export", export.parent / "events.csv", "--out", tmp_path / "other", "--count", 10) == 0
    bundle, said = imported(
        [(row["user_id"], row["item_id"], 1) for row in rows_of(tmp_path / "other/histories.csv")]
    )
    assert bundle is None
    assert "row 2" in said
    assert "is not in this export's" in said


def test_wrong_paths_are_named_and_no_input_is_overwritten(export, tmp_path, capsys):
    before, lists = files_of(export), export / "histories.csv"
    for folder, out, cause in [
        (tmp_path, tmp_path / "out.bundle", "no base.bundle here"),
        (export, export / "base.bundle", "one of the inputs"),
        (export, lists, "one of the inputs"),
        (export, tmp_path / "missing" / "out.bundle", "a folder that exists"),
    ]:
        assert run("import", folder, lists, "--out", out) == 1
        assert cause in capsys.readouterr().err
    assert files_of(export) == before


def test_the_implicit_example_finds_tastes_that_popularity_misses(world, export, tmp_path):
    lists, out = tmp_path / "lists.csv", tmp_path / "out.bundle"
    command = [sys.executable, EXAMPLE, export.parent / "events.csv", export / "histories.csv", lists]
    subprocess.run(command, check=True)
    assert run("import", export, lists, "--out", out, "--as-listed") == 0
    assert min(len(account.item_ids) for account in Bundle.load(out).accounts) > 100
    assert run("import", export, lists, "--out", out) == 0
    ranker = Ranker(Bundle.load(out))
    hits = Counter()
    for user in sorted(world.tastes)[:100]:
        history = [Event(item, rating=stars) for rater, item, stars, _ in world.ratings if rater == user]
        for mode in ("accounts", "popular"):
            page = ranker.recommend(history, mode=mode)
            hits[mode] += sum(bool(set(item.tags) & set(world.tastes[user])) for item in page)
    assert hits["accounts"] > 1.3 * hits["popular"]


def test_an_export_leaves_out_those_who_withdrew_and_takes_the_config(world, tmp_path):
    gone, header = list(world.tastes)[:40], ("user", "item", "rating", "time")
    (tmp_path / "gone.txt").write_text("\n".join(gone))
    (tmp_path / "config.toml").write_text("accounts = 4\n[reranking]\nvariety = 0.7")
    config = "--config", tmp_path / "config.toml", *OFF
    _, forgot = export_rows(tmp_path / "a", header, world.ratings, "--forget", tmp_path / "gone.txt", *config)
    _, never = export_rows(tmp_path / "b", header, [r for r in world.ratings if r[0] not in gone], *config)
    forgot, never = Bundle.load(forgot / "base.bundle"), Bundle.load(never / "base.bundle")
    assert forgot.accounts == never.accounts
    assert (forgot.card["forgotten"], len(forgot.accounts), forgot.reranking.variety) == (40, 4, 0.7)
