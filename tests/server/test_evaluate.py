import base64
import json
import re
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest

from bundles import world_bundle, world_bundle_path
from tacitrec import MODES, Event, Ranker, Recommender
from tacitrec_server.commands._main import main
from tacitrec_server.config import Config
from tacitrec_server.contributors import prepare
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.demo.world import generate
from tacitrec_server.errors import InputError
from tacitrec_server.evaluation import truth
from tacitrec_server.evaluation.devices import history, run_devices
from tacitrec_server.evaluation.evaluate import Protocol, evaluate
from tacitrec_server.evaluation.report import as_html
from tacitrec_server.evaluation.results import ALS, BLEND, EASE, HISTORIES, POPULARITY
from tacitrec_server.evaluation.splits import by_time, by_user, moment
from tacitrec_server.evaluation.tables import as_text
from tacitrec_server.training import Dataset
from tacitrec_shared.format.contents import Contents, read_contents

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


def counting(data, config, progress):
    """A quick trainer, whose bundle has only the modes that need no model."""
    prepared = prepare(data.events)
    catalog = replace(prepared.catalog, titles=[HOSTILE] * len(prepared.catalog))
    return Contents(catalog, data.events.feedback, prepared.learned, "none", prepared.tables)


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
    assert "at least 80 users, 50 to train on and 30 to test on" in err
    assert "There are 79 users" in err
    assert not out
    assert not list(tmp_path.glob("out/*"))
    assert len(by_user(events.of_users(np.arange(300) < 80), 0.2, 1000, rng()).cases) == 30
    with pytest.raises(InputError, match=r"50 users to train on and 30 who come back .* are 300 and 0"):
        by_time(events, 0.2, 1000, rng(), 4e9)
    with pytest.raises(InputError, match="needs times"):
        by_time(replace(events, time=None), 0.2, 1000, rng(), None)
    with pytest.raises(InputError, match="an item needs 500 raters"):
        evaluate(Dataset(events), Config(min_support=500))


def test_the_second_panel_shares_nobody_with_the_bundles(events):
    first, second = prepare(events).panel, truth.second_panel(events, Config(), rng())
    assert min(len(first), len(second)) >= 50
    assert not set(first) & set(second)


def test_a_device_is_told_the_actions_and_ratings_that_were_read(tmp_path):
    rows = "user,item,rating,action\na,v,,view\na,w,,share\na,x,,dislike\na,y,2,\na,z,5,\n"
    (tmp_path / "events.csv").write_text(rows)
    events = read_events(tmp_path / "events.csv", ReadOptions(actions={"share": 2.5}, scale=(1, 5)))
    acted = [Event("v", "view"), Event("w", "share"), Event("x", "dislike")]
    assert history(events, np.arange(5)) == [*acted, Event("y", rating=2), Event("z", rating=5)]


@pytest.mark.parametrize("kind", ["time", "user"])
def test_the_pages_and_answers_are_what_a_fresh_device_gives(events, kind, tmp_path):
    split = by_time(events, 0.2, 99, rng(), None) if kind == "time" else by_user(events, 0.2, 99, rng())
    split = replace(split, cases=[case for case in split.cases if len(case.given) > 20][:2])
    targets, case = truth.targets_of(split, 5, rng()), split.cases[1]
    served, now = run_devices(world_bundle(), split, targets, 10), moment(case.now or 0)
    given = history(events, case.given, events.log if kind == "time" else None)
    hidden = [events.item_ids[item] for item in split.rows.item[case.hidden]]
    with Recommender(tmp_path, fallback_bundle=world_bundle(), clock=lambda: now) as device:
        untimed, held = Ranker(world_bundle()), given[4::-1]  # a store gives every event a time
        for event in held:
            device.record(event.item_id, rating=event.rating, time=event.time)
        for mode in (None, "accounts", "accurate"):
            options = {"mode": mode, "exclude": [event.item_id for event in given], "seed": 1}
            page = (
                untimed.recommend(held, now=now, **options) if (kind, mode) == ("user", "accurate") else None
            )
            page = page or device.recommend(**options)
            measured = served.pages[mode or served.default_mode, "5"][1]
            assert [events.item_ids[item] for item in measured] == [item.item_id for item in page]
        answers = device.predict(hidden) if kind == "time" else untimed.predict(held, hidden, now=now)
    ratings = [each.rating for each in answers]
    assert served.predicted["5"].rating[targets.case == 1] == pytest.approx(ratings, abs=0.01)


@pytest.fixture(scope="module")
def clicks(files):
    """An evaluation of clicks by time, and the data that its trainer was given."""
    given = []

    def trainer(data, config, progress):
        given.append(data)
        return counting(data, config, progress)

    data = Dataset(read_events(files[0], ReadOptions(kind="clicks")), forget=["user-0007"])
    return evaluate(data, None, Protocol(max_users=60, quick=True, omit=["als"]), trainer=trainer), given[0]


def test_clicks_get_every_figure_but_those_that_need_stars(clicks):
    found, _ = clicks
    missing = {name for row in found.pages for name, each in row.figures.items() if not each}
    assert missing == {"rating_fairness", "ndcg_repeat"}
    assert all(row.figures["calibration_error"] and not row.figures["rmse"] for row in found.predictions)
    assert found.predictions[-1].figures["calibration_error"].value < 0.06  # the item average's
    assert "RMSE  " not in as_text(found)
    assert any("4 sampled unseen items" in note for note in found.notes)


def test_the_sdks_popular_mode_agrees_with_the_baseline_and_ease_beats_both(clicks):
    popular, baseline, ease = (clicks[0].page(name, "all").figures for name in ("popular", POPULARITY, EASE))
    assert popular["ndcg"].value == pytest.approx(baseline["ndcg"].value, abs=0.01)
    assert ease["ndcg"].value > baseline["ndcg"].value


def test_someone_to_be_forgotten_takes_no_part(clicks):
    assert "user-0008" in clicks[1].events.user_ids
    assert "user-0007" not in clicks[1].events.user_ids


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
    ratings, items = generate(users=260, items=80, ring=0).write(tmp_path)
    flags = "--items", items, "--split", "user", "--out", tmp_path / "out"
    assert main(["evaluate", *map(str, (ratings, *flags))]) == 0
    out, written = capsys.readouterr().out, (tmp_path / "out/evaluation.json").read_text()
    found = json.loads(written)
    rows = {(row["ranker"], row["history"]): row["figures"] for row in found["pages"]}
    modes = "adaptive", "balanced", "accurate", "discover", "accounts", "panel", "quality", "popular"
    baselines = POPULARITY, EASE, ALS, BLEND
    assert set(rows) >= {(name, length) for name in (*modes, *baselines) for length in HISTORIES}
    assert all(each["low"] <= each["value"] <= each["high"] for row in rows.values() for each in row.values())
    assert rows["accurate", "all"]["ndcg"]["value"] > rows["accurate", "0"]["ndcg"]["value"]
    assert f"{rows['accurate', 'all']['mrr']['value']:.3f} ±" in out
    assert "user-0" not in written
    assert out.startswith("Ship ")
    page = Page((tmp_path / "out/report.html").read_text("utf-8"))
    assert page.text.index(found["verdict"][0]) < page.text.index("adaptive (default)")
    assert all(MODES[mode].summary in page.text for mode in modes)
    assert [link.partition(",")[0] for link in page.links] == ["data:image/svg+xml;base64"] * 2
    plot = base64.b64decode(page.links[1].partition(",")[2]).decode()
    bands = {row["support"] for row in found["uncertainty"]}
    assert len(bands) >= 2
    assert {"uncertainty (bits)", "events in the history", *bands} <= set(re.findall("<!-- (.*?) -->", plot))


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


def test_a_bundle_is_not_measured_on_its_own_training_file_or_on_other_feedback(tmp_path, capsys):
    ratings, _ = generate().write(tmp_path)
    assert main(["evaluate", str(ratings), "--bundle", str(world_bundle_path())]) == 1
    assert "trained on these very events" in capsys.readouterr().err
    assert main(["evaluate", str(ratings), "--bundle", str(world_bundle_path()), "--kind", "clicks"]) == 1
    assert "learned from stars, and these events are read as clicks" in capsys.readouterr().err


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
