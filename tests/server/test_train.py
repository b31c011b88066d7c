import io
import json
import subprocess
import sys
import zipfile
from dataclasses import replace

import numpy as np
import pytest

from bundles import as_bundle, tagged, world, world_bundle, world_bundle_path
from tacitrec import Bundle, Event, Ranker
from tacitrec_server.accounts.build import MOST_ACCOUNTS
from tacitrec_server.commands._main import main
from tacitrec_server.config import Config
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.scorers import head
from tacitrec_server.scorers.metacf import encoder, search, trainer
from tacitrec_server.scorers.sequence import fit, repeats
from tacitrec_server.training import Dataset, train

SMALL = generate(1, users=300, items=120, ring=0)
HEADER = ("user", "item", "rating", "time")


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    """The real training, with fewer steps."""
    monkeypatch.setattr(trainer, "ROUND_STEPS", (25, 25))
    monkeypatch.setattr(search, "MOST_ROUNDS", 3)
    monkeypatch.setattr(search, "MOST_TRIALS", 1)
    monkeypatch.setattr(fit, "LEAST_STEPS", 96)
    monkeypatch.setattr(fit, "MOST_PASSES", 1)
    monkeypatch.setattr(repeats, "STEPS", 60)
    monkeypatch.setattr(head, "STEPS", 60)
    monkeypatch.setattr(head, "HISTORIES", 300)


@pytest.fixture
def trained(tmp_path):
    def run(rows=SMALL.ratings, header=HEADER, catalog=SMALL.catalog, forget=None, **settings):
        (tmp_path / "events.csv").write_bytes(csv_bytes(header, rows))
        return train(Dataset(read_events(tmp_path / "events.csv"), catalog, forget), Config(**settings))

    return run


def thai_share(bundle, action="like", among=slice(3)):
    history = [Event(item_id, action) for item_id in tagged(bundle, "Thai")[among]]
    return np.mean(["Thai" in item.tags for item in Ranker(bundle).recommend(history, 5, mode="accurate")])


@pytest.mark.parametrize(("columns", "kind"), [(4, "sequence"), (3, "metacf")])
def test_the_same_events_and_seed_give_the_same_bytes_however_often_they_are_appended(trained, columns, kind):
    rows, header = [row[:columns] for row in SMALL.ratings], HEADER[:columns]
    once = trained(rows, header)
    assert once.scorer == kind
    assert trained([*rows, *rows[::-1]], header).to_bytes() == once.to_bytes()
    assert trained(rows, header, seed=1).to_bytes() != once.to_bytes()


def test_a_bundle_names_no_user_and_has_no_row_for_each():
    with zipfile.ZipFile(world_bundle_path()) as bundle:
        members = {name: bundle.read(name) for name in bundle.namelist()}
    assert not any(b"user-" in data for data in members.values())
    shapes = [np.load(io.BytesIO(data)).shape for name, data in members.items() if name.endswith(".npy")]
    assert len(shapes) > 10
    assert max(size for shape in shapes for size in shape) < len(world().tastes) * 0.6
    for name, least in (("accounts.json", 20), ("panel.json", 10)):
        assert min(group["size"] for group in json.loads(members[name])) >= least


def test_nothing_follows_from_who_rated_an_item_with_too_few_raters(trained):
    users = list(SMALL.tastes)

    def with_raters(raters, stars):
        contents = trained([*SMALL.ratings, *((user, "rare", stars, 1710000000) for user in raters)])
        assert ("rare" in contents.catalog.ids) == ("rare" in contents.catalog.ids[: contents.learned])
        return contents.to_bytes(), "rare" in contents.catalog.ids

    assert with_raters(users[:4], 5) == with_raters([users[50], "a stranger"], 1) == with_raters([], 1)
    assert with_raters(users[:15], 5)[1]


def test_forgetting_users_gives_the_model_that_never_saw_them(trained):
    gone = list(SMALL.tastes)[:30]
    forgotten, never = trained(forget=gone), trained([row for row in SMALL.ratings if row[0] not in gone])
    assert forgotten.card["forgotten"] == 30
    assert replace(forgotten, card=never.card).to_bytes() == never.to_bytes()


def test_twelve_users_get_a_message_and_a_bundle_that_ranks_by_tags(tmp_path, capsys):
    _, items = SMALL.write(tmp_path)
    few = list(SMALL.tastes)[:12]
    (tmp_path / "few.csv").write_bytes(csv_bytes(HEADER, [row for row in SMALL.ratings if row[0] in few]))
    assert (
        main(["train", str(tmp_path / "few.csv"), "--items", str(items), "--out", str(tmp_path / "b")]) == 0
    )
    assert "Only 12 contributors" in capsys.readouterr().err
    bundle = Bundle.load(tmp_path / "b")
    assert not bundle.accounts
    assert {(item.popularity, item.quality) for item in map(bundle.item, bundle.item_ids)} == {(0, 0)}
    assert thai_share(bundle) == 1
    assert len(Ranker(bundle).ask([], 5)) == len(Ranker(bundle).recommend([], 5, mode="discover")) == 5


def test_clicks_alone_learn_tastes_and_give_no_ratings(trained):
    bundle = as_bundle(trained([row[:2] for row in SMALL.ratings], HEADER[:2]))
    # Nearly everyone clicks the most famous three, so those say little of a taste.
    assert thai_share(bundle, "click", slice(3, 8)) >= 0.6 > thai_share(bundle, "click", slice(0))
    assert "sampled unseen" in bundle.card["probability"]
    thai, french = tagged(bundle, "Thai"), tagged(bundle, "French")
    near, far = Ranker(bundle).predict([Event(item_id) for item_id in thai[1:5]], [thai[0], french[-1]])
    assert near.probability > far.probability
    assert near.rating is near.rating_sd is None


def test_a_large_catalogs_sampled_loss_learns_too(trained, monkeypatch):
    monkeypatch.setattr(encoder, "ALL_ITEMS_UP_TO", 10)
    monkeypatch.setattr(encoder, "SAMPLED", 40)
    assert thai_share(as_bundle(trained([row[:3] for row in SMALL.ratings], HEADER[:3]))) >= 0.6


def test_accounts_with_one_event_do_not_choose_the_first_page(trained):
    fakes = [(f"fake-{item}-{n}", f"pushed-{item}", 5, 1710000000) for item in range(3) for n in range(6)]
    bundle = as_bundle(trained([*SMALL.ratings, *fakes]))
    assert any(bundle.item(f"pushed-{item}") for item in range(3))  # unlisted, so there only if learned
    assert not [
        item for item in Ranker(bundle).recommend([], 20, mode="accurate") if "pushed" in item.item_id
    ]


def test_with_a_hundred_times_the_users_the_catalog_and_the_settings_cap_the_bundle(trained):
    few, many = (
        trained(made.ratings, catalog=made.catalog)
        for made in (generate(users=users, items=40, ring=0) for users in (55, 5500))
    )
    longest = max(len(many.catalog) + 1 + len(many.tags), len(many.tables["encoder_in"].stored))
    assert longest < 500
    assert many.tables.keys() == few.tables.keys()
    assert all(max(table.stored.shape) <= longest for table in many.tables.values())
    assert len(few.accounts) < len(many.accounts) <= MOST_ACCOUNTS and len(many.panel) <= 20
    assert len(json.dumps(many.card)) < 1.2 * len(json.dumps(few.card))


def test_more_privacy_gives_rare_items_fewer_numbers(trained):
    numbers = [np.count_nonzero(trained(privacy=level).tables["vectors"].stored[-40:]) for level in (0.5, 1)]
    assert numbers[1] < numbers[0]


def test_the_ring_does_not_buy_its_items_a_place():
    ranker, pushed = Ranker(world_bundle()), set(world().pushed)
    for mode in ranker.bundle.modes:
        assert not pushed & {item.item_id for item in ranker.recommend([], 40, mode=mode)}


@pytest.mark.parametrize(
    ("events", "config", "message"),
    [
        ("user,rating\na,5\n", "", "item"),
        ("user,item,rating\na,x,5\nb,x,five\n", "", "row 3"),
        ("user,item\na,x\n", "privacy = 2", "privacy must be a number from 0 to 1"),
        ("user,item\na,x\n", "[reranking]\nspice = 1", "no setting 'spice'"),
        ("user,item\na,x\n", "[reranking.caps]\nbrand = 2", "no such column"),
        ("user,item\na,x\n", "account_size = 2", "at least 20"),
        ("user,item\na,x\n", "seed = ", "settings.toml"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_the_old_bundle(tmp_path, capsys, events, config, message):
    paths = {name: tmp_path / name for name in ("events.csv", "settings.toml", "old.bundle")}
    for path, text in zip(paths.values(), (events, config, "old"), strict=True):
        path.write_text(text)
    events_path, config_path, out = map(str, paths.values())
    assert main(["train", events_path, "--config", config_path, "--out", out]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
    assert paths["old.bundle"].read_text() == "old"


def test_the_config_travels_in_the_bundle(tmp_path):
    (tmp_path / "events.csv").write_text("user,item,action\na,x,share\n")
    (tmp_path / "c.toml").write_text(
        "\ufeffrepeat_after_days = 3\n[reranking]\nvariety = 0.5\ncaps = {tags = 2}\n"
        "[actions]\nshare = 2.5\n",
        "utf-8",
    )
    arguments = [tmp_path / "events.csv", "--config", tmp_path / "c.toml", "--out", tmp_path / "b"]
    assert main(["train", *map(str, arguments)]) == 0
    contents = Bundle.load(tmp_path / "b")._contents
    assert (contents.settings.repeat_after_days, contents.feedback.actions["share"]) == (3, 2.5)
    assert (contents.settings.reranking.variety, contents.settings.reranking.caps) == (0.5, {"tags": 2})


def test_recommend_prints_the_sdks_page(capsys):
    liked = tagged(world_bundle(), "Thai")[0]
    assert main(["recommend", str(world_bundle_path()), "--like", liked, "-k", "4", "--json"]) == 0
    page = Ranker(world_bundle()).recommend([Event(liked, "like")], 4)
    printed = json.loads(capsys.readouterr().out)
    assert [(each["item_id"], each["reason"]["text"]) for each in printed] == [
        (item.item_id, item.reason.text) for item in page
    ]


def test_a_title_cannot_steer_the_terminal(tmp_path, capsys):
    contents = world_bundle()._contents
    catalog = replace(contents.catalog, titles=["\x1b[2J=cmd()\n<script>"] * len(contents.catalog))
    (tmp_path / "b").write_bytes(replace(contents, catalog=catalog).to_bytes())
    assert main(["recommend", str(tmp_path / "b"), "-k", "1"]) == 0
    assert r"\x1b[2J=cmd()\n<script>" in capsys.readouterr().out


def test_three_disney_films_bring_more_of_their_kind(real_data, tmp_path):
    folder = real_data / "ml-latest-small"
    files = [folder / "ratings.csv", "--items", folder / "movies.csv", "--out", tmp_path / "b"]
    subprocess.run(
        [sys.executable, "-m", "tacitrec_server", "train", *files], check=True, capture_output=True
    )
    bundle = Bundle.load(tmp_path / "b")
    by_title = {bundle.item(item_id).title: item_id for item_id in bundle.item_ids}
    films = ("Cinderella (1950)", "Little Mermaid, The (1989)", "Pinocchio (1940)")
    page = Ranker(bundle).recommend([Event(by_title[title], "like") for title in films], mode="accurate")
    assert sum("Children" in item.tags for item in page) >= 5


def test_the_floor_on_contributors_counts_only_those_who_are_learned_from(trained):
    shared = [(f"u{user}", f"i{item}", 1 + (user + item) % 5) for user in range(5) for item in range(8)]
    contents = trained([*shared, *((f"lone{n}", f"own{n}", 4) for n in range(45))], HEADER[:3], None)
    assert (contents.learned, contents.card["contributors"]) == (0, 0)
    assert not contents.quality.any()


def test_a_low_support_threshold_gets_a_warning(tmp_path, capsys):
    (tmp_path / "events.csv").write_text("user,item\na,x\n")
    assert (
        main(["train", str(tmp_path / "events.csv"), "--min-support", "2", "--out", str(tmp_path / "b")]) == 0
    )
    assert "Warning: with --min-support 2" in capsys.readouterr().err


def test_a_log_of_dislikes_never_says_that_others_liked_an_item(trained):
    rows = [(user, item, "dislike") for user, item, *_ in SMALL.ratings]
    ranker = Ranker(as_bundle(trained(rows, ("user", "item", "action"))))
    assert {item.reason.kind for mode in ranker.bundle.modes for item in ranker.recommend([], mode=mode)} <= {
        "unknown",
        "explore",
    }


def test_where_repeats_are_allowed_the_item_just_given_is_not_the_answer(tmp_path, capsys):
    contents = world_bundle()._contents
    bundle = as_bundle(
        contents := replace(contents, settings=replace(contents.settings, repeat_after_days=0))
    )
    (tmp_path / "b").write_bytes(contents.to_bytes())
    liked = bundle.item_ids[0]
    assert main(["recommend", str(tmp_path / "b"), "--like", liked, "-k", "400", "--json"]) == 0
    assert liked not in [each["item_id"] for each in json.loads(capsys.readouterr().out)]
    assert liked not in [item.item_id for item in Ranker(bundle).similar(liked, 400)]
    (back,) = Ranker(bundle).recommend([Event(liked, "purchase")], candidates=[liked])
    assert (back.reason.kind, back.reason.text) == ("again", "You bought this before")
