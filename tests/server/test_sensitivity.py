"""One extreme person joins a log on disk, and every sum of a training run is watched.

The second run is given the first one's noised answers. If the pipeline is private, it then asks the same
questions and writes the same bundle, and the person moves the sums by no more than μ in all.
"""

from dataclasses import replace

import numpy as np
import pytest

from tacitrec_server.config import Config
from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.privacy import budget
from tacitrec_server.training import people, pipeline, train
from tacitrec_server.training.dataset import read_dataset

MU = Config().guarantee.mu
DAY = 86_400


def crowd(length, visits, stars):
    rng, rows = np.random.default_rng(0), []
    for user in range(700):
        chances = np.roll(np.arange(1, 41.0) ** -0.5, 20 * (user % 2))
        for step, item in enumerate(rng.choice(40, length, p=chances / chances.sum())):
            time = 1_700_000_000 + user * 3000 + step * visits // length * DAY
            rows.append((f"u{user}", f"{item}.0", int(rng.integers(1, 6)) if stars else "", time))
    return rows


def extreme(name, stars):
    """They have every item over and over, items of their own, extreme ratings and absurd times."""
    items = [*(f"{n}.0" for n in range(40)), *(f"~own-{n}" for n in range(30))]
    times = [0, *(1_700_000_000 + DAY * n for n in range(30)), 4_000_000_000]
    return [
        (name, items[n % 70], [1, 5, 1, 5, 3][n % 5] if stars else "", times[n % 32]) for n in range(1500)
    ]


LOGS = {
    "long, in order, with stars": (crowd(30, 30, True), True),
    "long, in one visit, with stars and no items file": (crowd(30, 1, True), False),
    "short clicks": (crowd(4, 4, False), True),
}


def watched(folder, rows, listed, answers=None):
    """The bundle, and each sum's exact totals, deviation and answer."""
    heard, real = [], budget.with_noise

    def with_noise(totals, sigma):
        answer = real(totals, sigma) if answers is None else answers[len(heard)]
        # The person's own items come last among the columns. The set union's δ pays for their being hidden.
        answer = np.pad(answer, [(0, new - old) for new, old in zip(totals.shape, answer.shape, strict=True)])
        heard.append((totals, sigma, answer))
        return answer

    header = ("user", "item", "rating", "time")
    kept = [n for n in range(4) if n != 2 or rows[0][2]]
    (folder / "events.csv").write_bytes(
        csv_bytes([header[n] for n in kept], [[row[n] for n in kept] for row in rows])
    )
    (folder / "items.csv").write_bytes(
        csv_bytes(("item", "tags"), [(f"{n}.0", f"t{n % 4}") for n in range(45)])
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(budget, "with_noise", with_noise)
        patch.setattr(pipeline, "HELD_OUT", 150)
        patch.setattr(people, "BATCH", 5000)
        contents = train(read_dataset(folder / "events.csv", folder / "items.csv" if listed else None))
    return replace(contents, card={**contents.card, "draw": ""}), heard


def charge(folder, name, held_out):
    """The person's μ², from how far they moved each sum. Raises AssertionError if anything else changed."""
    rows, listed = LOGS[name]
    names = [f"u35{'x' * n}" for n in range(1, 200)]
    lots = people.uniform(people._mixed(people.hashed(names) + people._mixed(np.zeros(1, np.uint64))))
    person = names[lots.argmin() if held_out else lots.argmax()]
    without, first = watched(folder, rows, listed)
    joined, second = watched(folder, rows + extreme(person, rows[0][2]), listed, [each[2] for each in first])
    assert without.scorer == "channels" and bool(without.panel) == bool(rows[0][2])
    assert joined.to_bytes() == without.to_bytes() and len(first) == len(second)
    moved = []
    for (before, sigma, _), (after, same, _) in zip(first, second, strict=True):
        assert sigma == same
        moved.append(
            (((after[: len(before)] - before) / sigma) ** 2).sum()
            + ((after[len(before) :] / sigma) ** 2).sum()
        )
    return sum(moved), moved


@pytest.mark.parametrize(
    ("name", "held_out"), [*((name, True) for name in LOGS), ("long, in order, with stars", False)]
)
def test_one_person_moves_all_the_sums_together_by_at_most_mu(tmp_path, name, held_out):
    total, moved = charge(tmp_path, name, held_out)
    assert 0.7 * MU**2 < total <= MU**2
    assert (
        bool(moved[-1]) == bool(moved[-8]) == held_out
    )  # These are the last steps of the head and the weights.


def test_a_sum_that_is_not_clipped_is_caught(tmp_path, monkeypatch):
    monkeypatch.setattr(budget.Budget, "_charge", lambda _, left, wanted, share: np.sqrt(wanted.clip(0)))
    assert charge(tmp_path, "short clicks", False)[0] > MU**2


def test_a_row_that_reads_other_peoples_events_is_caught(tmp_path, monkeypatch):
    def by_exact_count(self, rows):
        return self.events.per_item()[rows.item] % 2.0

    monkeypatch.setattr(people.People, "interest", by_exact_count)
    assert charge(tmp_path, "short clicks", False)[0] > MU**2


def test_an_exact_figure_in_the_bundle_is_caught(tmp_path, monkeypatch):
    def leaky(asked, *rest):
        contents = real(asked, *rest)
        return replace(contents, card={**contents.card, "people": len(asked.charges)})

    real = pipeline.fit
    monkeypatch.setattr(pipeline, "fit", leaky)
    with pytest.raises(AssertionError):
        charge(tmp_path, "short clicks", False)
