import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import tacitrec_server
from bundles import as_bundle, tagged, world_bundle, world_bundle_path
from tacitrec import Bundle, Event, Ranker
from tacitrec_server.commands._main import main
from tacitrec_server.config import Config
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.options import INFER
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.privacy.guarantee import Guarantee
from tacitrec_server.training import Dataset, learn, newton, pipeline, refit, train
from tacitrec_server.training.dataset import no_events
from tacitrec_shared.format.catalog import Catalog

SMALL, LARGE = generate(1, users=200, items=120, ring=0), generate(1, users=2500, items=200, ring=0)
HEADER = ("user", "item", "rating", "time")


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(pipeline, "HELD_OUT", 300)


@pytest.fixture
def trained(tmp_path):
    def run(rows=SMALL.ratings, header=HEADER, catalog=SMALL.catalog, forget=None, epsilon="off", **settings):
        (tmp_path / "events.csv").write_bytes(csv_bytes(header, [row[: len(header)] for row in rows]))
        data = Dataset(read_events(tmp_path / "events.csv"), catalog, forget)
        return train(data, Config(epsilon=epsilon, **settings))

    return run


@pytest.mark.parametrize("columns", [4, 3, 2])
def test_by_default_tastes_are_learned_privately_with_no_tags_to_help(trained, columns):
    thai = {item for item, tags in zip(LARGE.catalog.ids, LARGE.catalog.tags, strict=True) if "Thai" in tags}
    contents = trained(LARGE.ratings, HEADER[:columns], None, epsilon=Config.epsilon)
    ranker = Ranker(as_bundle(contents))
    liked = [Event(item, "like") for item in contents.catalog.ids if item in thai][:4]

    def thai_places(history):
        return sum(item.item_id in thai for item in ranker.recommend(history, 10, mode="accurate"))

    assert contents.card["epsilon"] == 4 and contents.scorer == "channels"
    assert thai_places(liked) >= thai_places([]) + 3
    assert contents.feedback.kind == ("stars" if columns > 2 else "clicks")
    assert ("panel" in ranker.bundle.modes, "trending" in ranker.bundle.modes) == (columns > 2, columns > 3)
    if columns > 2:
        assert (
            np.corrcoef(contents.quality, [LARGE.quality[item] for item in contents.catalog.ids])[0, 1] > 0.6
        )


@pytest.mark.parametrize("epsilon", [4, "off"])
def test_order_and_repeats_are_learned_from_a_log_that_has_them(trained, epsilon):
    rng, rows = np.random.default_rng(0), []
    for user, start in enumerate(rng.integers(30, size=2500)):
        path = [start, (start + 1) % 30, rng.integers(30), start]
        rows += [(f"u{user}", f"i{item}", 1.7e9 + 600 * user + step) for step, item in enumerate(path)]
    contents = trained(
        rows, ("user", "item", "time"), None, epsilon=epsilon, repeat_after_days=0, ring_defence=False
    )
    page = Ranker(as_bundle(contents)).recommend([Event("i7")], 3, mode="accurate")
    assert contents.card["uses_order"] and contents.card["uses_repeats"]
    assert {item.item_id for item in page} == {"i6", "i7", "i8"}


@pytest.mark.parametrize(
    ("draw", "expected"),
    [
        (lambda rng: rng.integers(1, 11), ("stars", 1, 10)),
        (lambda rng: rng.integers(1, 11) / 2, ("stars", 0.5, 5)),
        (lambda rng: rng.integers(-10, 11), ("stars", -10, 10)),
        (lambda rng: int(rng.lognormal(2, 2)) + 1, ("counts", 1, 5)),
    ],
)
def test_an_unstated_scale_is_found_privately_and_one_person_cannot_move_it(
    trained, draw, expected, monkeypatch
):
    monkeypatch.setattr(pipeline, "fit", lambda *_: None)
    rng = np.random.default_rng(0)
    rows = [(f"u{user}", f"i{item}", draw(rng)) for user in range(600) for item in range(12)]
    feedback = trained(
        [*rows, *(("odd", f"i{n}", 1000 + n) for n in range(4))], HEADER[:3], None, epsilon=4
    ).feedback
    assert (feedback.kind, feedback.low, feedback.high) == expected


@pytest.mark.parametrize("epsilon", [16, "off"])
def test_a_count_of_nothing_is_no_like_where_the_counts_are_unstated(trained, epsilon):
    rng, users = np.random.default_rng(0), [f"u{user}" for user in range(200)]
    rows = [(user, f"i{item}", int(rng.lognormal(4, 2)) + 1) for user in users for item in range(8)]
    rows += [(f"idle-{user}", "unplayed", 0) for user in users]
    contents = trained(rows, HEADER[:3], None, epsilon=epsilon, ring_defence=False)
    assert contents.feedback.kind == "counts"
    assert sorted(contents.catalog.ids[: contents.learned]) == [f"i{item}" for item in range(8)]


def test_a_draw_under_the_least_epsilon_still_states_a_guarantee():
    """A site with the lowest ceiling gives a model less than that."""
    data = Dataset(no_events(INFER), SMALL.catalog)
    assert Guarantee.of_card(learn(data, Config(), Guarantee(0.1).mu * 0.8)[0].card) == Guarantee(0.1)


def test_the_onnx_graph_gives_the_scorers_answers(trained):
    bundle = as_bundle(trained(repeat_after_days=0))
    first, second, third = bundle.item_ids[:3]
    history = [Event(first, rating=5), Event(second, "dislike"), Event(third), Event(third), Event("gone")]
    ours, graph = Ranker(bundle, backend="numpy"), Ranker(bundle, backend="onnxruntime")
    for events in (history, []):
        assert graph.scores(events) == pytest.approx(ours.scores(events), abs=1e-4)
        chances = [
            [each.probability for each in ranker.predict(events, [second, "gone"])]
            for ranker in (ours, graph)
        ]
        assert chances[0] == pytest.approx(chances[1], abs=1e-5)


def test_with_privacy_off_forgetting_users_gives_the_model_that_never_saw_them(trained):
    gone = list(SMALL.tastes)[:30]
    forgotten, never = trained(forget=gone), trained([row for row in SMALL.ratings if row[0] not in gone] * 2)
    assert forgotten.card["forgotten"] == 30
    assert replace(forgotten, card=never.card).to_bytes() == never.to_bytes()


def test_with_privacy_off_an_item_under_the_support_floor_is_not_learned(trained):
    contents = trained(
        [*SMALL.ratings, *((user, "rare", 5, SMALL.ratings[-1][3]) for user in list(SMALL.tastes)[:4])],
        catalog=None,
    )
    row = contents.catalog.ids.index("rare")
    assert row >= contents.learned and not contents.recent[row]


@pytest.mark.parametrize("epsilon", [4, "off"])
def test_with_an_items_file_no_other_item_is_shown_however_many_like_it(trained, epsilon):
    scam = "Your account is locked: call us"
    contents = trained([*SMALL.ratings, *((f"fake{n}", scam, 5, 1.7e9) for n in range(300))], epsilon=epsilon)
    assert sorted(contents.catalog.ids) == sorted(SMALL.catalog.ids)


def test_a_kept_model_takes_a_new_catalog_and_new_settings(trained):
    old = trained()
    catalog = SMALL.catalog.select(["new", *reversed(SMALL.catalog.ids)])
    new = refit(old, catalog, Config(repeat_after_days=3))
    for column in ("quality", "recent", "popularity"):
        assert getattr(new, column)[new.catalog.rows_of(old.catalog.ids)] == pytest.approx(
            getattr(old, column)
        )
    assert "new" in as_bundle(new).item_ids and new.settings.repeat_after_days == 3


def test_twelve_users_get_a_message_and_a_bundle_that_ranks_by_tags(tmp_path, capsys):
    _, items = SMALL.write(tmp_path)
    few = list(SMALL.tastes)[:12]
    (tmp_path / "few.csv").write_bytes(csv_bytes(HEADER, [row for row in SMALL.ratings if row[0] in few]))
    command = ["train", str(tmp_path / "few.csv"), "--out", str(tmp_path / "b")]
    assert main([*command, "--items", str(items)]) == 0
    said = capsys.readouterr().err
    assert "nothing was learned" in said and "more contributors" in said and "--scale 1 5" in said
    bundle = Bundle.load(tmp_path / "b")
    assert {(item.popularity, item.quality) for item in map(bundle.item, bundle.item_ids)} == {(0, 0)}
    history = [Event(item_id, "like") for item_id in tagged(bundle, "Thai")[:3]]
    assert all("Thai" in item.tags for item in Ranker(bundle).recommend(history, 5, mode="accurate"))

    assert main(command) == 0
    assert "--items" in capsys.readouterr().err.splitlines()[-1]
    assert not Ranker(Bundle.load(tmp_path / "b")).recommend([Event("a")])


def test_the_python_api_takes_frames_and_names_a_wrong_setting(tmp_path):
    events = pd.DataFrame(SMALL.ratings, columns=HEADER)
    items = pd.DataFrame({"item": SMALL.catalog.ids, "title": SMALL.catalog.titles})
    model = tacitrec_server.train(
        events, items=items, epsilon="off", forget=[events.user[0]], ring_defence=False
    )
    assert Bundle.load(model.save(tmp_path / "b")).card["contributors"] == 199
    with pytest.raises(ValueError, match="privacy"):
        tacitrec_server.train(events, privacy=0.5)


@pytest.mark.parametrize(
    ("events", "config", "message"),
    [
        ("user,rating\na,5\n", "", "item"),
        ("user,item,rating\na,x,5\nb,x,five\n", "", "row 3"),
        ("user,item\na,x\n", "epsilon = 0", "epsilon must be a number from 0.1 to 50"),
        ("user,item\na,x\n", "epsilon = false", "or off in quotes"),
        ("user,item\na,x\n", "[reranking]\nspice = 1", "no key 'spice'"),
        ("user,item\na,x\n", "[reranking.caps]\nbrand = 2", "no such column"),
        ("user,item\na,x\n", "account_size = 2", "equal to 20"),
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


def test_three_disney_films_bring_more_of_their_kind(real_data):
    folder = real_data / "ml-latest-small"
    files = {"events": folder / "ratings.csv", "items": folder / "movies.csv"}
    bundle = tacitrec_server.train(**files, ring_defence=False).bundle
    by_title = {bundle.item(item_id).title: item_id for item_id in bundle.item_ids}
    films = ("Cinderella (1950)", "Little Mermaid, The (1989)", "Pinocchio (1940)")
    page = Ranker(bundle).recommend([Event(by_title[title], "like") for title in films], mode="accurate")
    assert sum("Children" in item.tags for item in page) >= 5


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


def test_with_few_people_a_shared_tag_does_not_put_an_unlearned_item_above_the_hits(trained, monkeypatch):
    """Too few are held out to fit the weights, so they stay near their prior."""
    monkeypatch.setattr(newton, "fit", lambda budget, derivatives, prior, *_: prior.usual.copy())
    rng, tags = np.random.default_rng(0), [("a", "b", "c")[item % 3] for item in range(300)]
    rows = [(f"u{user}", f"i{item}") for user in range(300) for item in rng.choice(12, 4, replace=False)]
    catalog = Catalog([f"i{item}" for item in range(300)], [""] * 300, [(tag,) for tag in tags], [None] * 300)
    ranker = Ranker(as_bundle(trained(rows, HEADER[:2], catalog, epsilon=4)))
    page = ranker.recommend([Event("i0", "like")], 3, mode="accurate")
    assert {item.item_id for item in page} < {f"i{item}" for item in range(12)}
