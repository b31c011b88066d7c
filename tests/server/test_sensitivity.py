"""One extreme person joins a log on disk, and every sum of a training run is watched.

Training runs on the others, on everyone, and on the person alone, and all three get the same noised answers.
If the pipeline is private, they then ask the same questions and write the same bundle. Each of everyone's
sums is exactly the others' plus the person's, and the person's come to no more than they are charged.
"""

import ast
import traceback
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from collectors import contribute, secret
from tacitrec_server import training
from tacitrec_server.config import Config
from tacitrec_server.data import parts
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.privacy import budget
from tacitrec_server.training import learn, people, pipeline
from tacitrec_server.training.dataset import read_dataset
from tacitrec_server.web.collect.app import Collector
from tacitrec_shared.format.sharing import MAX_RATING, contributor_id

MU = Config().guarantee.mu
DAY, TRAINING = 86_400, Path(pipeline.__file__).parent


class Case(NamedTuple):
    length: int
    visits: int
    ratings: tuple  # These are the person's. Where there are none, nobody rates.
    is_held_out: bool = True
    has_items: bool = True
    by_inbox: bool = False
    in_parts: bool = False  # The crowd's rows make four parts, and five with the person's.


CASES = {
    "long, in order, by an inbox": Case(30, 30, (1, 5, MAX_RATING, 1, 5, -MAX_RATING), by_inbox=True),
    "long, in order, on the panel": Case(30, 30, (3, 3, 3, 3, 3, 4), is_held_out=False),
    "long, in one visit, with no items file": Case(30, 1, (3, 5, 5), has_items=False, in_parts=True),
    "short clicks": Case(4, 4, ()),
}


def crowd(case):
    rng, rows = np.random.default_rng(0), []
    for user in range(700):
        chances = np.roll(np.arange(1, 41.0) ** -0.5, 20 * (user % 2))
        for step, item in enumerate(rng.choice(40, case.length, p=chances / chances.sum())):
            time = 1_700_000_000 + user * 3000 + step * case.visits // case.length * DAY
            rows.append((f"{user % 16:x}-{user}", f"{item}.0", time, int(rng.integers(1, 6))))
    return rows


def extreme(case, name):
    """They have every item over and over, items of their own, and absurd times."""
    items = [*(f"{n}{'' if case.by_inbox else '.0'}" for n in range(40)), *(f"~own-{n}" for n in range(30))]
    times, ratings = (
        [0, *(1_700_000_000 + 2 * DAY * n for n in range(30)), 4_000_000_000],
        case.ratings or [0],
    )
    return [(name, items[n % 70], times[n % 32], ratings[n % len(ratings)]) for n in range(1500)]


def watched(folder, case, rows, inbox=None, answers=None):
    """The bundle, each person's charge, and each sum's place in the source, totals, deviation and answer."""
    heard, learned, real = [], [], budget.with_noise

    def with_noise(totals, sigma):
        answer = real(totals, sigma) if answers is None else answers[len(heard)]
        asker = next(
            each for each in traceback.extract_stack()[::-1] if Path(each.filename).parent == TRAINING
        )
        # The person's own items come last among the columns. The set union's δ pays for their being hidden.
        answer = padded(answer, totals)
        heard.append(((Path(asker.filename).name, asker.lineno), totals, sigma, answer))
        return answer

    events, items, width = folder / "events.csv", folder / "items.csv", 4 if case.ratings else 3
    events.write_bytes(csv_bytes(("user", "item", "time", "rating")[:width], [row[:width] for row in rows]))
    items.write_bytes(csv_bytes(("item", "tags"), [(f"{n}.0", f"t{n % 4}") for n in range(45)]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "with_noise", with_noise)
        patch.setattr(pipeline, "HELD_OUT", 150)
        patch.setattr(people, "BATCH", 5000)
        patch.setattr(parts, "ROWS", 5500)
        sources = [events, inbox] if inbox else events
        data = read_dataset(sources, items if case.has_items else None, in_parts=case.in_parts)
        patch.setattr(training, "learn", lambda *given: learned.append(learn(*given)) or learned[0])
        contents, charges = training.train(data), learned[0][1]
    return replace(contents, card={**contents.card, "draw": ""}), charges, heard


def padded(values, like):
    return np.pad(values, [(0, new - old) for new, old in zip(like.shape, values.shape, strict=True)])


def costs(folder, case):
    """The μ² by which the person moves each sum. Raises AssertionError if they move anything else."""
    names = [contributor_id(secret(number)) for number in range(50)]
    lots = people.uniform(people._mixed(people.hashed(names) + people._mixed(np.zeros(1, np.uint64))))
    number = lots.argmin() if case.is_held_out else lots.argmax()
    rows, own, inbox = crowd(case), extreme(case, names[number]), None
    if case.by_inbox:
        with Collector(inbox := folder / "inbox") as collector:
            events = [[item, "rate", rating, 1000 * time] for _, item, time, rating in own]
            assert contribute(collector.port, int(number), events) == 204
        own = []
    without, _, others = watched(folder, case, rows)
    assert without.scorer == "channels" and bool(without.panel) == bool(case.ratings)
    answers = [each[-1] for each in others]
    joined, _, everyone = watched(folder, case, rows + own, inbox, answers)
    alone, (charge,), person = watched(folder, case, own, inbox, answers)
    assert without.to_bytes() == joined.to_bytes() == alone.to_bytes(), "the bundles differ"
    found = []
    for (place, before, sigma, _), (_, after, same, _), (_, row, also, _) in zip(
        others, everyone, person, strict=True
    ):
        assert sigma == same == also
        assert (after - padded(before, after) == row).all(), f"the others' rows have moved, at {place}"
        found.append((place, ((row / sigma) ** 2).sum()))
    assert sum(cost for _, cost in found) <= budget.MARGIN**2 * charge <= MU**2, "the charge is too small"
    return found


def sums_in_the_source():
    for path in TRAINING.glob("*.py"):
        for function in ast.parse(path.read_bytes()).body:
            for node in ast.walk(function) if getattr(function, "name", "") != "count_exactly" else ():
                if isinstance(node, ast.Attribute) and node.attr in ("sum", "sum_rest", "products", "union"):
                    yield from [(path.name, node.lineno)] * (ast.unparse(node.value) == "budget")


def test_one_person_is_in_every_sum_and_moves_them_together_by_at_most_mu(tmp_path_factory):
    moved = set()
    for name, case in CASES.items():
        found = costs(tmp_path_factory.mktemp("case"), case)
        assert 0.7 * MU**2 < sum(cost for _, cost in found) <= MU**2, name
        # These are the last steps of the head and of the weights.
        assert bool(found[-1][1]) == bool(found[-8][1]) == case.is_held_out, name
        moved |= {place for place, cost in found if cost}
    assert moved == set(sums_in_the_source())


def test_a_person_with_more_items_than_a_set_union_allows_is_cut_and_stops_nothing(tmp_path):
    rows = crowd(case := Case(4, 4, (), has_items=False))
    own = [("collector", f"~own-{n}", 1_700_000_000) for n in range(people.MOST_ROWS + 9)]
    contents, _, heard = watched(tmp_path, case, rows + own)
    (totals,) = (totals for (name, _), totals, _, _ in heard if name == "popularity.py")
    assert contents.learned and np.count_nonzero(totals[40:]) <= people.MOST_ROWS


def unclipped(monkeypatch):
    monkeypatch.setattr(budget.Budget, "_charge", lambda _, left, wanted, share: np.sqrt(wanted.clip(0)))


def by_others_events(monkeypatch):
    def interest(self, rows):
        return real(self, rows) * (1 - 1e-3 * (self.events.per_item()[rows.item] % 2))

    real = people.People.interest
    monkeypatch.setattr(people.People, "interest", interest)


def with_an_exact_figure(monkeypatch):
    def fit(asked, *rest):
        contents = real(asked, *rest)
        return replace(contents, card={**contents.card, "people": len(asked.charges)})

    real = pipeline.fit
    monkeypatch.setattr(pipeline, "fit", fit)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (unclipped, "too small"),
        (by_others_events, "rows have moved"),
        (with_an_exact_figure, "bundles differ"),
    ],
)
def test_a_leak_is_caught(tmp_path, monkeypatch, spoil, message):
    spoil(monkeypatch)
    with pytest.raises(AssertionError, match=message):
        costs(tmp_path, CASES["short clicks"])
