"""Repeated rows: they are merged as the device merges them, and the log keeps them."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from bundles import as_bundle, tags_contents
from tacitrec import Event
from tacitrec._ranking.history import HistoryBuilder
from tacitrec_server.data.events import Log, merge
from tacitrec_server.data.read_events import read_events
from tacitrec_shared.format.feedback import DEFAULT_ACTIONS, Feedback

FEEDBACK = Feedback("stars", actions={**DEFAULT_ACTIONS, "skip": -0.5})
IDS = ["a", "b", "c"]
BUNDLE = as_bundle(tags_contents(dict.fromkeys(IDS, ()), feedback=FEEDBACK))
ROW = st.tuples(
    st.integers(0, 1),
    st.integers(0, 2),
    st.sampled_from([*FEEDBACK.actions, 1.0, 4.0, 5.0]),
    st.integers(0, 3),
)
ROWS = st.lists(ROW, min_size=1, max_size=20)


def events_of(rows, timed=True):
    def meaning(said):
        return (*FEEDBACK.of_action(said), np.nan) if isinstance(said, str) else ((said - 1) / 4, 1, said)

    user, item, said, time = zip(*rows, strict=True)
    values = np.array([meaning(each) for each in said], np.float32).T
    time = np.array(time, float) if timed else None
    return merge(IDS, IDS, Log(np.array(user, np.int32), np.array(item, np.int32), *values, time), FEEDBACK)


def listed(events, rows):
    """`rows` is the events themselves, or their log."""
    ids = np.array(events.user_ids)[rows.user], np.array(events.item_ids)[rows.item]
    time = np.zeros(len(rows)) if rows.time is None else rows.time
    columns = (*ids, time, rows.level, rows.weight, np.nan_to_num(rows.rating))
    return list(zip(*(column.tolist() for column in columns), strict=True))


@given(ROWS, st.booleans())
def test_the_server_merges_as_the_device_does(rows, timed):
    events = events_of(rows, timed)
    for user in (0, 1):
        history = HistoryBuilder(BUNDLE)
        for _, item, said, time in sorted(
            (row for row in rows if row[0] == user), key=lambda row: row[3] * timed
        ):
            what = {"action": said} if isinstance(said, str) else {"rating": said}
            history.extend(
                [Event(IDS[item], time=datetime.fromtimestamp(time, UTC) if timed else None, **what)]
            )
        held, theirs = history.build(10)[0], events.take(events.user == user)
        order = np.argsort(held.rows)
        assert held.rows[order].tolist() == theirs.item.tolist()
        np.testing.assert_allclose(held.levels[order], theirs.level, rtol=1e-4)
        np.testing.assert_allclose(held.weights[order], theirs.weight, rtol=1e-4)


@given(ROWS, st.booleans())
def test_the_log_holds_each_distinct_row_once_in_order(rows, timed):
    events, twice = events_of(rows, timed), events_of(rows * 2, timed)
    log = listed(events, events.log)
    alone = {row for each in rows for one in [events_of([each], timed)] for row in listed(one, one)}
    assert sorted(log) == sorted(alone)
    assert log == sorted(log, key=lambda row: (row[0], row[2], row[1])) == listed(twice, twice.log)
    assert events.repeat_share == twice.repeat_share == (len(log) - len(events)) / len(log)
    assert (events.log.time is None) == (not timed)
    whole = events.of_rows(np.ones(len(log), bool))
    assert listed(whole, whole) == listed(events, events)


@given(ROWS)
def test_the_log_follows_every_subset(rows):
    events = events_of(rows)
    log = listed(events, events.log)
    for subset in (
        events.take(events.liked),
        events.of_users(np.array([False, True, True])),
        events.of_items(np.array([2, 0])),
    ):
        pairs = {row[:2] for row in listed(subset, subset)}
        assert sorted(listed(subset, subset.log)) == sorted(row for row in log if row[:2] in pairs)
        keys = list(zip(subset.log.user, subset.log.time, subset.log.item, strict=True))
        assert keys == sorted(keys)
    assert replace(events, time=None).log.time is None


@given(ROWS)
def test_cutting_the_log_is_merging_the_earlier_rows_alone(rows):
    rows = [(0, 0, "view", 0), *rows]
    events, earlier = events_of(rows), events_of([row for row in rows if row[3] < 2])
    cut = events.of_rows(events.log.time < 2)
    assert (listed(cut, cut), listed(cut, cut.log)) == (
        listed(earlier, earlier),
        listed(earlier, earlier.log),
    )
    assert len(events.of_rows(events.log.time < 0).log) == 0


def test_a_file_keeps_its_repeats_and_nothing_is_stored_without_any(tmp_path):
    path = tmp_path / "events.csv"
    path.write_text("user,item,action,rating,time\na,x,,5,30\na,y,view,,20\na,x,click,,\na,x,dislike,,40\n")
    events = read_events(path)
    assert (events.liked.tolist(), events.time.tolist()) == ([False, True], [40, 20])
    np.testing.assert_array_equal(events.log.time, [np.nan, 20, 30, 40])
    path.write_text("user,item\na,x\na,y\n")
    events = read_events(path)
    assert events.repeats is None and events.log.item is events.item
