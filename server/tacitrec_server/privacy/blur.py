"""The default protection's tools: a secret, noise drawn from it, a cap on one person, and rounding.

None of it gives a formal guarantee. `tacitrec audit` measures what it achieves.
"""

import hashlib
import hmac
from dataclasses import dataclass, field

import numpy as np

from tacitrec_server.data.events import Events
from tacitrec_shared.arrays import Array, Floats

FULL_VOICE = 50  # items. Someone who has more counts for less on each


@dataclass(frozen=True)
class Secret:
    """A hash of the contributors' events, which never leaves the training run.

    The same events give the same draws whatever the seed, so training again does not average them away. Any
    other events give unrelated draws, so subtracting two releases does not cancel them.
    """

    key: bytes = field(repr=False)

    @classmethod
    def of_pairs(cls, events: Events) -> "Secret":
        """From who has which item. Users with no events play no part."""
        counts = events.per_user()
        return cls(b"").mixed(counts[counts > 0], events.item)

    @classmethod
    def of(cls, events: Events, votes: Floats) -> "Secret":
        """From all that the events say, and from their users' `votes`, `(users,)`."""
        log = events.log
        columns = [log.item, log.level, log.weight, votes.astype(np.float32)[events.user]]
        return cls.of_pairs(events).mixed(*columns, *([] if log.time is None else [np.fmax(log.time, 0)]))

    def mixed(self, *arrays: Array) -> "Secret":
        """Another secret, which depends on these numbers too."""
        digest = hmac.new(self.key, digestmod=hashlib.sha256)
        for array in arrays:
            digest.update(np.ascontiguousarray(array).data)
        return Secret(digest.digest())

    def rng(self, purpose: str) -> np.random.Generator:
        """Draws that say nothing of the secret, nor of the draws for another purpose."""
        return np.random.default_rng(int.from_bytes(hmac.digest(self.key, purpose.encode(), "sha256")))

    def seed(self, public_seed: int) -> int:
        """What the models' initial weights, batches and masks are drawn from."""
        return int(self.rng(f"seed {public_seed}").integers(2**63))


def count_noise(counts: Floats) -> Floats:
    """The standard deviation for a count of people: 2 + √count / 2.

    The first term hides one person among few. The second costs little beside a count's own chance error.
    """
    return np.asarray(2 + np.sqrt(np.maximum(counts, 0)) / 2)


def noised(counts: Floats, rng: np.random.Generator) -> Floats:
    """Exact counts from two releases would spell out what someone had who came or went between them."""
    return np.asarray(np.maximum(counts + rng.standard_normal(counts.shape) * count_noise(counts), 0))


def noised_means(means: Floats, raters: Floats, pull: float, rng: np.random.Generator) -> Floats:
    """For `means`, `(items, ...)`, that one of an item's `raters` moves by about `pull` / raters.

    The noise stands to that as a count's noise stands to one person.
    """
    spread = (pull * count_noise(raters) / np.maximum(raters, 1)).reshape(-1, *[1] * (means.ndim - 1))
    return np.asarray(means + rng.standard_normal(means.shape) * spread)


def voices(counts: Array) -> Floats:
    """What each item counts for, of people who have `counts` items: min(1, √(FULL_VOICE / count)).

    So nobody's row is longer than √FULL_VOICE, and the same noise covers the most active as the others.
    """
    return np.asarray(np.sqrt(FULL_VOICE / np.maximum(counts, FULL_VOICE)))


def coarse(number: float, digits: int = 2) -> float:
    """To so many significant digits."""
    return float(f"{number:.{digits}g}")
