"""What the rows of an events file mean: scales, counts, actions and repeats."""

import numpy as np
import pytest

from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_events import read_events
from tacitrec_server.data.scale import infer_scale, looks_like_counts
from tacitrec_server.errors import InputError


@pytest.fixture
def read(tmp_path):
    def read(lines, said=None, **options):
        path = tmp_path / "events.csv"
        path.write_text("\n".join(lines), encoding="utf-8")
        return read_events(path, ReadOptions(**options), ([] if said is None else said).append)

    return read


def rated(ratings):
    return ["user,item,rating", *(f"u{n:04d},pie,{rating}" for n, rating in enumerate(ratings))]


def tally(ratings):
    return np.unique(np.array(ratings, float), return_counts=True)


@pytest.mark.parametrize(
    ("ratings", "scale"),
    [
        ([3, 4, 5], (1, 5)),
        ([0.5, 3, 5], (0.5, 5)),
        ([0, 1, 1], (0, 1)),
        ([-1, 1], (-1, 1)),
        ([1, 2, 3, 4] * 50, (1, 4)),
        ([1, 2, 3, 4, 5, 6] * 50, (1, 6)),
        ([2, 5, 7, 8], (1, 10)),
        (range(11), (0, 10)),
        ([-9.95, -2.5, 0.3, 9.4], (-10, 10)),
        ([-9, 0, 3, 9], (0, 10)),  # a lone negative may be a code for no answer, so its row is named
        ([20, 60, 75, 97], (0, 100)),
        ([5, 4, 11], (1, 5)),
        ([1, 2, 3, 4, 5] * 50 + [0], (1, 5)),
        ([1, 2, 3, 4, 5] * 50 + [6], (1, 5)),
        ([1, 2, 3, 4, 5] * 50 + [999, 45, 45], (1, 5)),
        ([*range(1, 11)] * 20 + [55], (1, 10)),
    ],
)
def test_the_inferred_scale(ratings, scale):
    assert not looks_like_counts(*tally(ratings))
    assert infer_scale(*tally(ratings)) == scale


def test_the_scale_is_printed_and_liked_starts_70_percent_up(read):
    said = []
    events = read(rated(range(11)), said)
    assert "0 to 10" in said[0]
    assert events.rating[events.liked].tolist() == [7, 8, 9, 10]
    assert read(rated(range(11)), like=9).liked.sum() == 2
    with pytest.raises(InputError, match="--like"):
        read(rated(range(11)), like=11)


@pytest.mark.parametrize("bad", ["", "nan", "inf", "11", "1e300", "four"])
def test_a_bad_rating_names_its_row(read, bad):
    with pytest.raises(InputError, match=r"events\.csv, row 7: the rating"):
        read(rated([1, 2, 3, 4, 5, bad, 4, 5]))


def test_a_given_scale_overrules_the_inferred_one_and_is_enforced(read):
    assert read(rated([1, 5, 11]), scale=(1, 11)).level.tolist() == pytest.approx([0, 0.4, 1])
    with pytest.raises(InputError, match=r"row 4.*off the scale of 1 to 10"):
        read(rated([1, 5, 11]), scale=(1, 10))


def test_play_counts_are_strength_of_interest(read):
    assert read(rated([0, 2, 40, 300, 1200, 9000])).weight[0] == 0
    events = read(rated([0, 2, 40, 300, 1200, 9000]), kind="counts")
    assert events.feedback.kind == "counts"
    assert events.rating.tolist() == [2, 40, 300, 1200, 9000]
    assert events.liked.all()
    assert (np.diff(events.weight) > 0).all()
    assert events.weight[2] == pytest.approx(1)
    assert read(["user,item,plays", "a,x,1", "b,x,3"]).feedback.kind == "counts"


@pytest.mark.parametrize(("ratings", "kind"), [([1, 1], None), ([5, 5], None), ([1, "?"], "clicks")])
def test_constant_or_ignored_ratings_are_clicks(read, ratings, kind):
    events = read(rated(ratings), kind=kind)
    assert (events.feedback.kind, events.liked.tolist()) == ("clicks", [True, True])


def test_an_unrecognized_column_of_ratings_is_reported(read):
    said = []
    read(["user,item,Bewertung", "a,x,1"], said)
    assert "'Bewertung'" in said[-1]


def test_a_third_column_of_times_or_actions_is_not_taken_for_ratings(read):
    assert read(["1,2,964982703", "1,3,964982999"]).time.tolist() == [964982703, 964982999]
    assert read(["1,2,dislike", "1,3,purchase"]).level.tolist() == [0, 1]


def test_row_order_and_repeats_change_nothing(read):
    rng = np.random.default_rng(0)
    rows = [f"{rng.integers(12)},{rng.integers(12)},{rng.integers(1, 6)},{time}" for time in range(200)]
    once, twice = read(rows), read([*rng.permutation(rows), *rows])
    assert once.user_ids == twice.user_ids == sorted(map(str, range(12)))
    assert once.feedback == twice.feedback
    for name in ("user", "item", "level", "weight", "rating", "time"):
        assert np.array_equal(getattr(once, name), getattr(twice, name))


def test_a_stray_rating_is_still_named_in_an_export_appended_twice(read):
    with pytest.raises(InputError, match="row 7"):
        read(rated([1, 2, 3, 4, 5, 11]) * 2)


def test_the_later_rating_wins_by_time_and_else_by_file_order(read):
    assert read(["a,x,5,20", "a,x,2,10", "b,x,1,10", "b,x,3,10"]).rating.tolist() == [5, 3]
    assert read(["a,x,5", "a,x,2"]).rating.tolist() == [2]


def test_actions_and_ratings_in_one_file(read):
    rows = ["a,w,Purchase,,1", "a,w,view,,2", "a,x,rate,2,1", "a,x,like,,5", "a,y,like,,1", "a,y,dislike,,2"]
    events = read(["user,item,event_type,rating,time", *rows])
    assert events.level.tolist() == [1, 1, 0]
    assert events.weight.tolist() == [2, 1.5, 1.5]
    assert events.time.tolist() == [2, 5, 2]


def test_an_unknown_action_names_the_flag(read):
    lines = ["user,item,action,count", "a,x,click,1", "a,y,share,1", "b,z,impression,7"]
    with pytest.raises(InputError, match=r"row 3.*--action impression=1 --action share=1"):
        read(lines)
    events = read(lines, actions={"share": 3, "impression": 0})
    assert (events.user_ids, events.item_ids, events.weight.tolist()) == (["a"], ["x", "y"], [1, 3])
    assert events.feedback.actions["share"] == 3


@pytest.mark.parametrize(
    ("name", "size", "kind", "scale"),
    [
        ("ml-1m/ratings.dat", (1_000_209, 6040, 3706), "stars", (1, 5)),
        ("ml-latest-small/ratings.csv", (100_836, 610, 9724), "stars", (0.5, 5)),
        ("bitcoin-otc/otc_network.csv", (35_592, 4814, 5858), "stars", (-10, 10)),
        ("deepcf/lastfm.train.rating", (67_408, 1741, 2665), "counts", (1, 5)),
    ],
)
def test_public_data_sets(real_data, name, size, kind, scale):
    events = read_events(real_data / name)
    assert (len(events), len(events.user_ids), len(events.item_ids)) == size
    assert (events.feedback.kind, (events.feedback.low, events.feedback.high)) == (kind, scale)
