"""Made-up logs for the tests of differential privacy, and ways to watch or fix the noise."""

from dataclasses import dataclass, field

import numpy as np

from tacitrec_server.config import Config
from tacitrec_server.data.events import Log, merge
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.privacy import budget, noise
from tacitrec_server.scorers.private.fit import fit_private
from tacitrec_server.training import Dataset
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.feedback import Feedback

GENRES = "jazz", "crime", "vegan"
IDS = [f"{genre}-{n:02}" for genre in GENRES for n in range(20)]
CATALOG = Catalog(IDS, IDS, [(each.split("-")[0],) for each in IDS], [None] * len(IDS))
END, DAY = 1_700_000_000, 86_400


def crowd(people, seed=0, end=END, days=60):
    """Rows of user, item, stars and time. Each person keeps to one genre, and to its first items."""
    rng = np.random.default_rng(seed)
    return [
        (
            f"u{user:05}",
            IDS[20 * (user % 3) + int(20 * rng.random() ** 1.5)],
            stars,
            end - rng.uniform(0, days * DAY),
        )
        for user in range(people)
        for stars in (5, 5, 4, 4, 4, 2)
    ]


def events_of(rows, stars=True, timed=True):
    users, items, ratings, times = map(np.array, zip(*rows, strict=True))
    (user_ids, user), (item_ids, item) = (np.unique(each, return_inverse=True) for each in (users, items))
    feedback, ratings = Feedback("stars" if stars else "clicks"), ratings.astype(np.float32)
    levels, weights = feedback.of_ratings(ratings)
    if not stars:
        levels[:], ratings[:] = feedback.click_level, np.nan
    log = Log(user.astype("i"), item.astype("i"), levels, weights, ratings, times * 1.0 if timed else None)
    return merge(user_ids.tolist(), item_ids.tolist(), log, feedback)


def trained(rows, epsilon=8, stars=True, timed=True, progress=lambda _: None, **parts):
    reading = ReadOptions(scale=(1, 5) if stars else None)
    data = Dataset(events_of(rows, stars, timed), CATALOG, reading=reading, **parts)
    return fit_private(data, Config(epsilon=epsilon), progress)


def seed_noise(patch, seed=0):
    """The product has no way to do this."""
    patch.setattr(noise, "standard_normal", np.random.default_rng(seed).standard_normal)


@dataclass
class Transcript:
    """Each release's exact totals, noise level and answer. With `replay`, it gives that one's answers."""

    replay: "Transcript | None" = None
    totals: list = field(default_factory=list)
    sigmas: list = field(default_factory=list)
    answers: list = field(default_factory=list)

    def listen(self, patch):
        patch.setattr(budget, "with_noise", self._answer)
        return self

    def _answer(self, totals, sigma):
        answer = self.replay.answers[len(self.answers)] if self.replay else noise.with_noise(totals, sigma)
        self.totals.append(totals)
        self.sigmas.append(sigma)
        self.answers.append(answer)
        return answer

    def shifts(self, other):
        """How far each release's totals are from the other's, in its standard deviations."""
        assert self.sigmas == other.sigmas
        pairs = zip(self.totals, other.totals, self.sigmas, strict=True)
        return np.array([np.linalg.norm((mine - theirs) / sigma) for mine, theirs, sigma in pairs])
