"""Evaluating a timed log: the splits, repeats told from discoveries, and the baselines."""

import numpy as np
import pytest

from tacitrec_server.config import Config
from tacitrec_server.data.read_events import read_events
from tacitrec_server.evaluation.evaluate import Protocol, evaluate
from tacitrec_server.evaluation.results import ALS, BLEND, BUY_AGAIN, EASE, NEXT_ITEM, POPULARITY, TRENDING
from tacitrec_server.evaluation.splits import by_last_visit, by_time, moment
from tacitrec_server.training import Dataset

SLOW_MODES = "balanced", "discover", "accounts", "quality"
USERS, ITEMS, START, DAY = 200, 150, 1_700_000_000, 86_400


def log(folder, basket, days=10, more=""):
    """`basket(user, day, rng)` gives the items of each user's daily visit."""
    rng = np.random.default_rng(0)
    rows = [
        f"u{user},i{item},{START + day * DAY + user}\n"
        for user in range(USERS)
        for day in range(days)
        for item in basket(user, day, rng)
    ]
    (folder / "events.csv").write_text("user,item,time\n" + "".join(rows) + more)
    return read_events(folder / "events.csv")


def measured(events, omit=("als",), split="auto", **settings):
    protocol = Protocol(split, max_users=40, quick=True, omit=[*omit, *SLOW_MODES])
    found = evaluate(Dataset(events), Config(epsilon="off", ring_defence=False, **settings), protocol)
    return found, {row.ranker: {k: v and v.value for k, v in row.figures.items()} for row in found.pages}


def anything(user, day, rng):
    return rng.choice(ITEMS, 3, replace=False)


def staples(user, day, rng):
    return np.random.default_rng(user).choice(10, 4, replace=False)


def test_a_split_by_time_cuts_the_rows_and_asks_before_a_visit_with_all_that_came_before(tmp_path):
    events = log(tmp_path, anything, more="u1,i1,\n")
    split = by_time(events, 0.5, 1000, np.random.default_rng(0), None)
    rows = split.rows
    assert len(rows) == USERS * 30
    assert len(split.training.log) == USERS * 15 > len(split.training)
    cut = START + 5 * DAY
    assert split.training.log.time.max() < cut
    assert np.bincount(split.owner).tolist() == [3] * USERS
    for case in split.cases:
        own = rows.user == rows.user[case.hidden[0]]
        assert case.now >= cut
        assert case.hidden.tolist() == np.flatnonzero(own & (rows.time == case.now)).tolist()
        assert sorted(case.given) == np.flatnonzero(own & (rows.time < case.now)).tolist()
        assert (np.diff(rows.time[case.given]) <= 0).all()


def test_leave_last_out_trains_on_neither_the_last_visit_nor_the_one_that_tunes(tmp_path):
    events = log(tmp_path, anything, days=5, more=f"brief,i1,{START}\nbrief,i2,{START + 1}\n")
    for validation, day in ((False, 4), (True, 3)):
        split = by_last_visit(events, 1000, np.random.default_rng(0), validation)
        assert len(split.training.log) == USERS * 9 + 2
        assert split.training.log.time.max() < START + 3 * DAY
        assert [(len(case.given), len(case.hidden)) for case in split.cases] == [(3 * day, 3)] * USERS


def test_a_rebuy_is_never_counted_as_a_discovery(tmp_path):
    found, rows = measured(log(tmp_path, staples))
    assert (found.split, found.repeat_share) == ("time", 1)
    assert rows.pop(BUY_AGAIN)["ndcg"] == pytest.approx(1)
    assert {(row["ndcg"], row["ndcg_repeat"], row["ndcg_new"]) for row in rows.values()} == {(0, 0, None)}
    assert "set repeat_after_days" in found.verdict[-1]


def test_with_repeats_allowed_new_items_are_judged_on_a_page_of_their_own(tmp_path):
    def basket(user, day, rng):
        return [*staples(user, day, rng), 30 + (user % 20) * 5 + day]

    found, rows = measured(log(tmp_path, basket), repeat_after_days=0)
    assert found.repeat_share == pytest.approx(0.8)
    assert rows[BUY_AGAIN]["ndcg_repeat"] == pytest.approx(1)
    assert rows["popular"]["ndcg_repeat"] > 0.1
    assert rows["popular"]["ndcg_new"] < 0.1
    assert rows[NEXT_ITEM]["ndcg_new"] > 0.3
    assert rows[BLEND]["ndcg"] >= rows[BUY_AGAIN]["ndcg"]
    assert rows["accurate"]["ndcg_repeat"] > 0.9 and "new to the user" in found.verdict[-1]


@pytest.mark.parametrize(
    ("basket", "split", "winners", "losers"),
    [
        (lambda user, day, rng: [(7 * user + day) % ITEMS], "last", [NEXT_ITEM], [TRENDING, POPULARITY]),
        (
            lambda user, day, rng: [rng.integers(12) + (100 if day > 5 else 12 * (day % 2))],
            "time",
            [TRENDING],
            [],
        ),
        (lambda user, day, rng: user % 6 * 25 + rng.choice(25, 2, False), "user", [EASE, ALS], [POPULARITY]),
    ],
    ids=["order", "trend", "taste"],
)
def test_each_baseline_finds_the_pattern_that_it_is_for(tmp_path, basket, split, winners, losers):
    _, rows = measured(log(tmp_path, basket), () if ALS in winners else ("als",), split)
    for name in (*winners, BLEND):
        assert rows[name]["ndcg"] > max(0.2, *(2 * rows[other]["ndcg"] for other in (*losers, POPULARITY)))


def test_a_log_whose_users_do_not_come_back_is_split_by_user(tmp_path):
    found, _ = measured(log(tmp_path, anything, days=1))
    assert found.split == "user"
    assert "Too few users come back" in found.notes[0]


def test_since_alone_puts_the_cut(tmp_path):
    protocol = Protocol(
        since=moment(START + 9 * DAY), max_users=30, quick=True, omit=["als", "ease", "quality", "off"]
    )
    found = evaluate(Dataset(log(tmp_path, anything)), None, protocol)
    assert (found.split, found.test_visits, found.histories) == ("time", 30, ["all"])
    assert not {ALS, EASE, "quality", "off: accurate"} & {row.ranker for row in found.pages}
