"""`train --epsilon`, as an operator and a device meet it."""

import json
from datetime import UTC, datetime

import numpy as np
import pytest

from bundles import as_bundle
from private import DAY, END, IDS, crowd, seed_noise, trained
from tacitrec import Bundle, Event, Ranker
from tacitrec_server.commands._main import main
from tacitrec_server.privacy import gate

NOW = datetime.fromtimestamp(END, UTC)
FAN = [Event(f"crime-0{n}", "like", time=NOW) for n in (3, 5, 7)]
OMITTED = " ".join(f"--omit {row}" for row in ("adaptive", "als", "ease", "blend", "next-item"))


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Runs a command on a log of so many people. It gives the exit status."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "items.csv").write_text("item,tags\n" + "".join(f"{each},{each[:-3]}\n" for each in IDS))

    def run(flags, people=400, command="train --out b"):
        rows = "".join(
            f"{u},{i},{r},{t:.0f}\n" for u, i, r, t in [*crowd(people), ("u1", "a-secret", 5, END)]
        )
        (tmp_path / "events.csv").write_text("user,item,rating,time\n" + rows)
        return main([*command.split(), "events.csv", *flags.split()])

    return run


@pytest.mark.parametrize(("stars", "timed"), [(True, True), (True, False), (False, True), (False, False)])
def test_pages_follow_a_taste_on_every_backend(stars, timed, monkeypatch):
    seed_noise(monkeypatch)
    contents = trained(crowd(1500), 4, stars, timed)
    assert contents.scorer == ("sequence" if timed else "metacf") and not contents.panel
    bundle = as_bundle(contents)
    for ranker, mode in (
        (Ranker(bundle), "accurate"),
        (Ranker(bundle), "accounts"),
    ):
        assert {item.item_id[:-3] for item in ranker.recommend(FAN, 3, mode=mode, now=NOW)} == {"crime"}
    for mode in bundle.modes:
        assert len(Ranker(bundle).recommend(FAN, 5, mode=mode, now=NOW)) == 5
    plain, graph = (Ranker(bundle, backend) for backend in ("numpy", "onnxruntime"))
    assert graph.scores(FAN, now=NOW) == pytest.approx(plain.scores(FAN, now=NOW), abs=1e-3)
    foe = [Event(event.item_id, "dislike", time=NOW) for event in FAN]
    fall = plain.scores([], now=NOW) - plain.scores(foe, now=NOW)
    crime = np.char.startswith(bundle.item_ids, "crime")
    assert fall[crime].mean() > fall[~crime].mean() + 1


def test_ratings_trends_and_repeats_are_learned(monkeypatch):
    seed_noise(monkeypatch)
    rows = [(u, i, 1 if i == "jazz-00" else r, t) for u, i, r, t in crowd(2000)]
    rows += [(f"u{n:05}", "vegan-19", 5, END - n) for n in range(600)]
    contents = trained(rows)
    ranker = Ranker(as_bundle(contents))
    poor, good = ranker.predict([], ["jazz-00", "crime-00"])
    assert poor.rating < good.rating - 1 and poor.probability < 0.5 < good.probability
    assert contents.catalog.ids[contents.quality.argmin()] == "jazz-00"
    assert END - 600 < contents.trends.as_of <= END
    assert ranker.recommend([], 1, mode="trending", now=NOW)[0].item_id == "vegan-19"
    weekly = [Event("jazz-15", time=datetime.fromtimestamp(END - 7 * n * DAY, UTC)) for n in range(1, 9)]
    assert ranker.recommend([*weekly, *FAN], 1, mode="accurate", again=True, now=NOW)[0].item_id == "jazz-15"


def test_the_bundle_states_its_guarantee_and_the_seed_does_not_fix_its_noise(train, capsys):
    bundles = []
    for _ in range(2):
        assert train("--items items.csv --scale 1 5 --epsilon 8 --delta 1e-6 --seed 1") == 0
        bundles.append(Bundle.load("b"))
    first, second = (np.sort(each._contents.popularity) for each in bundles)
    assert (first != second).mean() > 0.5
    assert sorted(bundles[0].item_ids) == sorted(IDS)
    assert "leaving out 1 of" in capsys.readouterr().err
    assert main(["inspect", "b"]) == 0
    shown = " ".join(capsys.readouterr().out.split())
    assert "Differential privacy ε 8 δ 1e-06" in shown and "times in 100" in shown
    assert "each drawn from the model" in shown


@pytest.mark.parametrize(("people", "epsilon"), [(12, 16), (400, 0.2)])
def test_too_few_people_get_a_plain_message_and_a_bundle_that_ranks_by_tags(train, capsys, people, epsilon):
    assert train(f"--items items.csv --scale 1 5 --epsilon {epsilon}", people) == 0
    assert f"Too few people for ε = {epsilon}" in capsys.readouterr().err
    page = Ranker(Bundle.load("b")).recommend(FAN, 10)
    assert page.personalized and {item.item_id[:-3] for item in page[:5]} == {"crime"}


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--epsilon 4 --scale 1 5", "needs --items"),
        ("--epsilon 4 --items items.csv", "Pass --scale"),
        ("--epsilon 4 --items items.csv --kind stars", "Pass --scale"),
        ("--epsilon 4 --items two_ids.csv --scale 1 5", "--column id=HEADER"),
        ("--epsilon 4 --items items.csv --scale 1 5 --privacy 1", "no effect"),
        ("--epsilon 0", "from 0.1 to 50"),
        ("--epsilon nan", "from 0.1 to 50"),
        ("--epsilon 4 --delta 0.5", "delta must be"),
        ("--delta 1e-6", "without epsilon"),
    ],
)
def test_what_the_guarantee_cannot_cover_is_refused(train, tmp_path, capsys, flags, message):
    rows = "".join(f"{n},{each}\n" for n, each in enumerate(IDS))
    (tmp_path / "two_ids.csv").write_text("item_id,sku\n" + rows)
    assert train(flags, 12) != 0
    assert message in capsys.readouterr().err and not (tmp_path / "b").exists()


def test_counts_publish_no_typical_count_and_forgetting_no_number(train, tmp_path):
    (tmp_path / "gone.txt").write_text("u00001\nu00002\n")
    assert train("--items items.csv --kind counts --epsilon 8 --forget gone.txt", 12) == 0
    contents = Bundle.load("b")._contents
    assert (contents.feedback.kind, contents.feedback.typical_count) == ("counts", 1)
    assert contents.card["forgotten"] is True


@pytest.mark.parametrize("name", ["contributors", "audit"])
def test_the_gate_lets_nothing_outside_the_budget_onto_a_private_card(name):
    with pytest.raises(LookupError, match=name):
        gate.admit(trained(crowd(12)), card={name: 1})


@pytest.mark.parametrize("command", [f"evaluate --json --quick --max-users 30 {OMITTED}", "audit --json"])
def test_evaluate_and_audit_take_the_flag(train, capsys, command):
    assert train("--items items.csv --scale 1 5 --epsilon 16", 600, command) == 0
    shown = capsys.readouterr()
    assert "Training with ε = 16" in shown.err and json.loads(shown.out)


def test_a_like_from_before_the_events_that_are_read_still_has_repeat_odds():
    ranker = Ranker(as_bundle(trained(crowd(600))))
    times = [datetime.fromtimestamp(END - n * DAY, UTC) for n in range(1100)]
    history = [Event("jazz-00", time=times[-1]), *(Event("crime-00", time=time) for time in times[:-1])]
    assert ranker.bundle.card["uses_repeats"] and np.isfinite(ranker.scores(history, now=NOW)).all()
