import json
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from bundles import world_bundle, world_bundle_path
from tacitrec import MODES, Event, Recommender
from tacitrec_server.commands._main import main
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation.devices import history, run_devices
from tacitrec_server.evaluation.evaluate import Protocol, evaluate
from tacitrec_server.evaluation.predictions import targets_of
from tacitrec_server.evaluation.report import as_html, as_text
from tacitrec_server.evaluation.results import ALS, BLEND, EASE, HISTORIES, POPULARITY
from tacitrec_server.evaluation.splits import by_time, by_user, moment
from tacitrec_server.training import train
from tacitrec_server.training.dataset import read_dataset
from tacitrec_shared.format.contents import read_contents

HOSTILE = "<script>alert(1)</script>\x1b[2J"


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """The sample world's catalog, rated by people whom the sample bundle has not seen."""
    return generate(users=300, ring=0).write(tmp_path_factory.mktemp("strangers"))


@pytest.fixture(scope="module")
def events(files):
    return read_events(files[0])


def rng():
    return np.random.default_rng(0)


def pairs(events, at=slice(None)):
    users, items = events.user[at], events.item[at]
    return {(events.user_ids[u], events.item_ids[i]) for u, i in zip(users, items, strict=True)}


def test_a_split_by_user_deals_every_event_once_and_trains_on_no_test_user(events):
    split = by_user(events, 0.2, 1000, rng())
    tested = pairs(events, np.concatenate([at for case in split.cases for at in (case.given, case.hidden)]))
    assert len(split.cases) == 60
    assert sum(len(case.given) + len(case.hidden) for case in split.cases) == len(tested)
    assert tested | pairs(split.training) == pairs(events)
    assert not {user for user, _ in tested} & set(split.training.user_ids)
    assert split.fingerprint() == by_user(events, 0.2, 1000, rng()).fingerprint()
    assert split.fingerprint() != by_user(events, 0.2, 1000, np.random.default_rng(1)).fingerprint()


def test_past_the_cap_on_test_users_the_rest_train(events):
    split = by_user(events, 0.5, 40, rng())
    assert (len(split.cases), len(split.training.user_ids)) == (40, 260)


def test_too_little_data_is_told_how_much_is_needed(tmp_path, capsys, events):
    small, _ = generate(users=79, items=60, ring=0).write(tmp_path)
    assert main(["evaluate", str(small), "--split", "user", "--out", str(tmp_path / "out")]) == 1
    out, err = capsys.readouterr()
    assert "50 users to train on and 30 to test on" in err
    assert "There are 79 users" in err
    assert not out
    assert not list(tmp_path.glob("out/*"))
    assert len(by_user(events.of_users(np.arange(300) < 80), 0.2, 1000, rng()).cases) == 30
    with pytest.raises(InputError, match=r"50 users to train on and 30 who come back .* are 300 and 0"):
        by_time(events, 0.2, 1000, rng(), 4e9)
    with pytest.raises(InputError, match="needs times"):
        by_time(replace(events, time=None), 0.2, 1000, rng(), None)


def test_a_device_is_told_the_actions_and_ratings_that_were_read(tmp_path):
    rows = "user,item,rating,action\na,v,,view\na,w,,share\na,x,,dislike\na,y,2,\na,z,5,\n"
    (tmp_path / "events.csv").write_text(rows)
    events = read_events(tmp_path / "events.csv", ReadOptions(actions={"share": 2.5}, scale=(1, 5)))
    acted = [Event("v", "view"), Event("w", "share"), Event("x", "dislike")]
    assert history(events, np.arange(5)) == [*acted, Event("y", rating=2), Event("z", rating=5)]


@pytest.mark.parametrize("kind", ["time", "user"])
def test_the_pages_and_answers_are_what_a_fresh_device_gives(events, kind, tmp_path):
    events = replace(events, item_ids=list(dict.fromkeys([*events.item_ids, *world_bundle().item_ids])))
    split = by_time(events, 0.2, 99, rng(), None) if kind == "time" else by_user(events, 0.2, 99, rng())
    split = replace(split, cases=[case for case in split.cases if len(case.given) > 20][:2])
    targets, case = targets_of(split, np.arange(9), rng()), split.cases[1]
    served, now = run_devices(world_bundle(), split, targets, 10, HISTORIES, ()), moment(case.now or 0)
    given = history(events, case.given, events.log if kind == "time" else None)
    with Recommender(tmp_path, fallback_bundle=world_bundle(), clock=lambda: now) as device:
        for event in given[4::-1]:
            device.record(event.item_id, rating=event.rating, time=event.time)
        for mode in ("adaptive", "accounts", "accurate"):
            page = device.recommend(mode=mode, exclude=[event.item_id for event in given], seed=1)
            assert [events.item_ids[n] for n in served.pages["5"][mode][1]] == [item.item_id for item in page]
        answers = device.predict([events.item_ids[item] for item in split.rows.item[case.hidden]])
    assert served.predicted["5"][2, targets.case == 1] == pytest.approx([each.rating for each in answers])


@pytest.fixture(scope="module")
def clicks(files):
    """An evaluation of clicks by time, and what its trainer was given."""
    given = []

    def trainer(data, config, progress):
        given.append((data, config))
        contents = train(data, config, progress)
        return replace(contents, catalog=replace(contents.catalog, titles=[HOSTILE] * len(contents.catalog)))

    reading = ReadOptions(kind="clicks")
    data = replace(read_dataset(files[0], files[1], reading), forget=["user-0007"])
    return evaluate(data, None, Protocol(max_users=60, quick=True, omit=["als"]), trainer=trainer), given


def test_clicks_get_every_figure_but_those_that_need_stars(clicks):
    found, _ = clicks
    missing = {name for row in found.pages for name, each in row.figures.items() if not each}
    assert missing == {"rating_fairness", "ndcg_repeat"}
    assert all(row.figures["calibration_error"] and not row.figures["rmse"] for row in found.predictions)
    assert found.predictions[-1].figures["calibration_error"].value < 0.06  # the item average's
    assert "RMSE  " not in as_text(found)
    assert any("4 sampled unseen items" in note for note in found.notes)


def test_the_default_stands_beside_its_twin_with_privacy_off_and_the_best_baseline(clicks):
    found, ((data, config), (same, off)) = clicks
    assert (config.epsilon, off, same) == (4, replace(config, epsilon="off"), data)
    ours, twin = (found.page(name, "all").figures["ndcg"].value for name in ("adaptive", "off: adaptive"))
    assert ours != twin
    assert "--epsilon off" in found.verdict[-1] and f"nDCG {ours:.3f} against {twin:.3f}" in found.verdict[-1]
    assert any("the best baseline" in line for line in found.verdict)
    assert not found.ship.startswith("off")


def test_someone_to_be_forgotten_takes_no_part(clicks):
    for data, _ in clicks[1]:
        assert "user-0008" in data.events.user_ids and "user-0007" not in data.events.user_ids


class Page(HTMLParser):
    def __init__(self, markup):
        super().__init__()
        self.tags, self.links, self.text = set(), [], ""
        self.feed(markup)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_users_text_stays_text_in_the_report(clicks):
    page = Page(as_html(clicks[0], "</title><b>\udcff.csv").decode())
    assert not page.tags & {"script", "b"}
    assert "<script>alert(1)</script>" in page.text
    assert "</title><b>" in page.text
    assert "\x1b" not in page.text


def test_the_command_trains_and_writes_tables_json_and_a_report(tmp_path, capsys):
    ratings, items = generate(users=400, items=80, ring=0).write(tmp_path)
    flags = (
        "--items",
        items,
        "--split",
        "user",
        "--max-users",
        40,
        "--epsilon",
        "off",
        "--out",
        tmp_path / "out",
    )
    assert main(["evaluate", *map(str, (ratings, *flags))]) == 0
    out, written = capsys.readouterr().out, (tmp_path / "out/evaluation.json").read_text()
    found = json.loads(written)
    rows = {(row["ranker"], row["history"]): row["figures"] for row in found["pages"]}
    modes = "adaptive", "balanced", "accurate", "discover", "accounts", "panel", "quality", "popular"
    baselines = POPULARITY, EASE, ALS, BLEND
    assert set(rows) >= {(name, length) for name in (*modes, *baselines) for length in HISTORIES}
    assert not any(name.startswith("off") for name, _ in rows)
    assert all(each["low"] <= each["value"] <= each["high"] for row in rows.values() for each in row.values())
    assert rows["accurate", "all"]["ndcg"]["value"] > rows["accurate", "0"]["ndcg"]["value"]
    assert f"{rows['accurate', 'all']['mrr']['value']:.3f} ±" in out
    assert "user-0" not in written
    assert out.startswith("Ship ")
    page = Page((tmp_path / "out/report.html").read_text("utf-8"))
    assert page.text.index(found["verdict"][0]) < page.text.index("adaptive (default)")
    assert all(MODES[mode].summary in page.text for mode in modes)
    assert not page.links and len({row["support"] for row in found["uncertainty"]}) >= 2


def test_a_worse_bundle_fails_the_pipeline_and_an_equal_one_passes(files, tmp_path, capsys):
    good, bad = world_bundle_path(), tmp_path / "bad.bundle"
    _, contents = read_contents(good)
    mixed_up = replace(contents.catalog, ids=contents.catalog.ids[::-1])
    bad.write_bytes(replace(contents, catalog=mixed_up).to_bytes())

    def run(bundle, *flags):
        code = main(
            ["evaluate", *map(str, (files[0], "--max-users", 32, "--quick", "--bundle", bundle, *flags))]
        )
        return code, capsys.readouterr().out

    code, out = run(bad, "--against", good, "--out", tmp_path / "bad")
    assert code == 3
    assert "The new bundle is worse" in out
    assert "The new bundle is worse" in (tmp_path / "bad/report.html").read_text("utf-8")
    code, out = run(bad, "--against", tmp_path / "bad/evaluation.json", "--json")
    comparison = json.loads(out)["comparison"]
    assert (code, comparison["paired"], comparison["worse"]) == (0, True, False)


def test_a_bundle_is_not_measured_on_its_own_training_file_or_on_other_feedback(files, tmp_path, capsys):
    ratings, bundle = str(files[0]), str(tmp_path / "model.bundle")
    assert main(["train", ratings, "--epsilon", "off", "--out", bundle]) == 0
    assert main(["evaluate", ratings, "--bundle", bundle]) == 1
    assert "trained on these very events" in capsys.readouterr().err
    assert main(["evaluate", ratings, "--bundle", bundle, "--kind", "clicks"]) == 1
    assert "learned from stars, and these events are read as clicks" in capsys.readouterr().err


def test_a_log_too_small_for_the_noise_is_still_measured(tmp_path):
    ratings, _ = generate(users=90, items=60, ring=0).write(tmp_path)
    found = evaluate(read_dataset(ratings), protocol=Protocol("user", quick=True, omit=["als"]))
    gains = {row.ranker: row.figures["ndcg"].value for row in found.pages}
    assert gains[found.default_mode] == 0 < gains["off: accurate"]
    assert "Ship " in as_text(found) and as_html(found, "small")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--test-share 1", "between 0 and 1"),
        ("--tolerance nan", "--tolerance must be"),
        ("--max-users 5", "at least 30"),
        ("-k 100000", "from 1 to 100"),
        ("--since 2025-01-01 --split user", "needs --split time"),
        ("--omit slow", "The rows are adaptive"),
        ("--bundle old.bundle --split last", "cannot measure a --bundle"),
        ("--against absent.json", "absent.json: No such file"),
        ("--against old.bundle", "Pass --bundle too"),
        ("--bundle old.bundle --split time", "needs --since"),
        ("--against evaluation.json --out .", "one of the inputs"),
    ],
)
def test_bad_options_get_one_message_before_any_work(files, tmp_path, monkeypatch, capsys, flags, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.bundle").write_bytes(world_bundle_path().read_bytes())
    assert main(["evaluate", str(files[0]), *flags.split()]) == 1
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert cause in err
