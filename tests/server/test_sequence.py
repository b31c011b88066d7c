"""A made-up shop in which order, season, habit and words each decide something, trained once."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from bundles import as_bundle
from tacitrec import Bundle, Event, Ranker
from tacitrec_server.config import Config
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.read_events import read_events
from tacitrec_server.scorers import head
from tacitrec_server.scorers.sequence import fit, held_out
from tacitrec_server.training import Dataset, train
from tacitrec_server.trends import Timeline
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.tables import Table
from tacitrec_shared.scorers.words import words

END, DAY = datetime(2025, 12, 1, tzinfo=UTC), timedelta(days=1)
SAGAS = ("dragon", "pirate", "robot", "wizard", "castle", "desert")
TITLES = {
    f"{saga}-{part}": f"The {saga} saga, book {'abcdefghijkl'[part]}" for saga in SAGAS for part in range(12)
}
BOOKS = list(TITLES)
# What is in season, for each four weeks back from the end.
SEASONS = ("wreath", "pumpkin", "satchel", "tent", "parasol", "parasol", "seeds", "eggs", "roses", "skates")
TITLES |= {name: name.title() for name in ("milk", *SEASONS)}


def shop_rows():
    """Weekly visits for the next book of a saga. Half also buy milk every third week, and seasons change."""
    rng = np.random.default_rng(0)
    for user in range(700):
        saga, part, week = SAGAS[user % 6], rng.integers(12), int(rng.integers(6, 40))
        for visit in range(min(week, 10)):
            time = END - 7 * DAY * (week - visit) + timedelta(hours=float(rng.uniform(0, 100)))
            basket = [f"{saga}-{(part + visit) % 12}", *["milk"] * (user % 12 < 6 and visit % 3 == 0)]
            basket += [SEASONS[(week - visit - 1) // 4]] * (rng.random() < 0.5)
            yield from ((user, item, "purchase", int(time.timestamp())) for item in basket)


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    path, said = tmp_path_factory.mktemp("shop") / "events.csv", []
    path.write_bytes(csv_bytes(("user", "item", "action", "time"), shop_rows()))
    catalog = replace(Catalog.of_ids(list(TITLES)), titles=list(TITLES.values()))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fit, "LEAST_STEPS", 320)
        patch.setattr(head, "STEPS", 50)
        contents = train(Dataset(read_events(path), catalog), Config(), said.append)
    return replace(contents, settings=replace(contents.settings, repeat_after_days=0)), said


@pytest.fixture(scope="module")
def ranker(trained):
    return Ranker(as_bundle(trained[0]))


def weekly(*baskets, until=END):
    """Each basket a week after the one before, and the last a week before `until`."""
    return [
        Event(item_id, "purchase", time=until - 7 * DAY * (len(baskets) - n))
        for n, basket in enumerate(baskets)
        for item_id in basket.split()
    ]


def ids(page):
    return [item.item_id for item in page]


def books(ranker, history, k=1):
    return ids(ranker.recommend(history, k, mode="accurate", candidates=BOOKS, now=END))


def test_the_same_events_in_another_order_give_another_next_item(ranker):
    assert books(ranker, weekly("robot-1", "robot-7", "robot-8")) == ["robot-9"]
    assert books(ranker, weekly("robot-7", "robot-8", "robot-1")) == ["robot-2"]


def test_a_fitted_level_moves_every_new_item_alike(trained, ranker):
    clues = np.random.default_rng(0).normal(size=(5000, 16))
    tables = held_out.with_level(trained[0].tables, np.column_stack([clues, clues[:, 0] + 3 * clues[:, 5]]))
    moved, history = Ranker(as_bundle(replace(trained[0], tables=tables))), weekly("robot-1", "robot-2")
    change = moved.scores(history, now=END) - ranker.scores(history, now=END)
    new = ~np.isin(ranker.bundle.item_ids, ["robot-1", "robot-2"])
    assert change[new] == pytest.approx(3, abs=0.02)  # the sixth clue is the constant term


def test_a_basket_has_no_order_even_when_recorded_one_item_after_another(ranker):
    def scores(*item_ids):
        history = [
            Event(each, time=END - DAY + n * timedelta(milliseconds=3)) for n, each in enumerate(item_ids)
        ]
        return ranker.scores(history, now=END)

    assert scores("robot-1", "milk", "robot-7") == pytest.approx(
        scores("robot-7", "robot-1", "milk"), abs=1e-3
    )


def test_a_new_device_is_offered_what_is_rising_and_is_told_so(ranker):
    assert ranker.bundle.item("parasol").popularity > ranker.bundle.item("wreath").popularity
    for mode in ("accurate", "trending"):
        page = ranker.recommend([], 99, mode=mode, now=END)
        wreath = ids(page).index("wreath")
        assert wreath < 2 and ids(page).index("parasol") > (10 if mode == "trending" else wreath)
        assert (page[wreath].reason.kind, page[wreath].reason.text.split()[0]) == ("trending", "Rising")


def test_trends_that_are_long_out_of_date_are_not_called_rising(ranker):
    page = ranker.recommend([], mode="trending", now=END + 3000 * DAY)
    assert {item.reason.text for item in page} == {"Popular at the last update"}


def test_a_habit_comes_back_when_it_is_due_and_a_book_does_not(ranker):
    due = weekly("milk robot-0", "robot-1", "robot-2", "milk robot-3", "robot-4", "robot-5", "milk robot-6")
    due = [replace(event, time=event.time - 14 * DAY) for event in due] + weekly("robot-7", "robot-8")
    page = ranker.recommend(due, 4, mode="accurate", now=END)
    assert set(ids(page)[:2]) == {"robot-9", "milk"} and "wreath" in ids(page)
    milk, read = page[ids(page).index("milk")], [f"robot-{part}" for part in range(9)]
    (likeliest_book,) = ranker.recommend(due, 1, mode="accurate", candidates=read, now=END)
    assert likeliest_book.score < milk.score - 3
    assert milk.reason.text == "You buy this about every 3 weeks"
    just_bought = [event for event in due if event.time < END - 15 * DAY]
    row = ranker.bundle.item_ids.index("milk")
    assert ranker.scores(due, now=END)[row] > ranker.scores(just_bought, now=END - 14 * DAY)[row] + 1


def test_train_points_out_a_log_that_is_full_of_repeats(trained):
    assert any("repeat_after_days" in line for line in trained[1])


@pytest.mark.parametrize("scorer", ["sequence", "tags"])
def test_a_title_alone_finds_a_new_item_its_audience(trained, scorer):
    bundle, launched = (
        as_bundle(replace(trained[0], scorer=scorer)),
        {f"new-{saga}": f"A {saga} poster" for saga in SAGAS},
    )
    catalog = bundle._contents.catalog.select([*bundle.item_ids, *launched])
    titled = replace(catalog, titles=[(TITLES | launched)[item_id] for item_id in catalog.ids])
    ranker = Ranker(Bundle(bundle.id, replace(bundle._contents, catalog=titled)))
    for saga in SAGAS:
        history = weekly(f"{saga}-1", f"{saga}-2")
        (item,) = ranker.recommend(history, 1, mode="accurate", candidates=launched, now=END)
        assert item.item_id == f"new-{saga}"
        assert item.reason.text.startswith(f"Described like The {saga} saga")


def test_an_item_that_nobody_chose_does_not_pass_its_sagas_books_on_a_word_until_it_trends(trained):
    contents, history = trained[0], weekly("dragon-1", "dragon-2")
    catalog = contents.catalog.select([*contents.catalog.ids, "unsold"])
    catalog = replace(catalog, titles=[TITLES.get(item_id, "Dragon") for item_id in catalog.ids])
    quality = Table.quantized(np.append(contents.quality, 0))
    rare = replace(contents, catalog=catalog, tables={**contents.tables, "quality": quality})
    counts = np.pad(contents.trends.padded(len(contents.catalog)), ((0, 1), (0, 0)), constant_values=0.01)
    counted = replace(rare, trends=replace(contents.trends, counts=Table.half(counts)))
    before, after = (Ranker(as_bundle(each)).scores(history, now=END) for each in (rare, counted))
    assert before[-1] < before[catalog.ids.index("dragon-3")]
    assert after[-1] - before[-1] == pytest.approx(3, abs=0.2)


def test_the_accounts_follow_recent_data(ranker):
    page = ids(ranker.recommend([], 99, mode="accounts", now=END))
    assert page.index("wreath") < page.index("parasol")


def test_a_trend_counts_each_person_once_and_only_the_past(tmp_path):
    hour, start = 3600, 1_750_000_000
    rows = [("fan", "a", start + n * hour) for n in range(9)] + [
        ("early", "b", start),
        ("late", "b", start + 9 * hour),
    ]
    rows += [(f"other-{n}", "c", start + 10 * hour) for n in range(12)]
    (tmp_path / "events.csv").write_bytes(csv_bytes(("user", "item", "time"), rows))
    events = read_events(tmp_path / "events.csv")
    timeline = Timeline.of(events, np.ones(len(events.user_ids)))
    before, after = timeline.snapshots(np.array([start + 4.0 * hour, start + 8.0 * hour]), 4 * hour)
    counts = {item_id: (before[row, 1], after[row, 1]) for row, item_id in enumerate(events.item_ids)}
    assert counts == {"a": pytest.approx((1, 1)), "b": pytest.approx((0.5, 0.25)), "c": (0, 0)}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Crêpes, WALL·E & 2 eggs_2008", ["crepes", "wall", "e", "eggs", "2008"]),
        ("東京タワー night", ["東京", "京タ", "タワ", "ワー", "night"]),
        ("हिन्दी किताब", ["हिन्दी", "किताब"]),
        ("word " * 500, ["word"] * 64),
    ],
)
def test_words_ignore_case_and_accents_in_any_script(text, expected):
    assert [word.strip() for word in words(text)] == expected
