"""The search for settings. Held-out users choose its length, penalty, width and half-life."""

from dataclasses import asdict, dataclass, field
from typing import Any

from tacitrec_server.console.progress import working
from tacitrec_server.console.text import Progress
from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.metacf.trainer import Trainer
from tacitrec_server.scorers.metacf.validation import held_out_ndcg
from tacitrec_shared.format.settings import Settings

MOST_ROUNDS = 9  # at the first penalty
TRIAL_ROUNDS = 2  # at each stronger one
MOST_TRIALS = 3
PENALTY_STEP = 2.0
GAIN = 1.001  # the least that counts as better
AS_GOOD = 0.998  # a stronger penalty is more private, so it wins what is nearly a tie
WIDTHS = (8, 16, 32, 48, 64, 80)
HALF_LIVES = (14.0, 45.0, 180.0)  # days, tried against the default


@dataclass
class SearchState:
    """How far the run has come, and what it has chosen. `scores` has the held-out nDCG after each round."""

    penalty: float
    width: int
    half_life_days: float
    scores: list[float] = field(default_factory=list)


class Search:
    """A resumed search replays its decisions from the saved scores, and trains only the new rounds."""

    def __init__(
        self,
        trainer: Trainer,
        checkpoint: Checkpoint,
        least_penalty: float,
        half_life_days: float | None,
        progress: Progress,
    ) -> None:
        self._trainer, self._checkpoint, self._progress = trainer, checkpoint, progress
        self._least_penalty, self._fixed_half_life = least_penalty, half_life_days
        self.state = SearchState(least_penalty, trainer.live.width, half_life_days or Settings.half_life_days)
        self._kept: dict[str, Any] = trainer.state()  # after the best round so far
        self._round, self.best = 0, -1.0
        if saved := checkpoint.load():
            self.state, self._kept = SearchState(**saved["state"]), saved["kept"]
            trainer.restore(saved["trainer"])
            progress(f"Resuming after round {len(self.state.scores)}")
        self._replayed = len(self.state.scores)

    def choose(self) -> None:
        """Leave the trainer with the model that the held-out users do best by. They teach it nothing."""
        state, trainer, penalty = self.state, self._trainer, self._least_penalty
        misses, most = 0, MOST_ROUNDS + MOST_TRIALS * TRIAL_ROUNDS
        with working("Training", most, self._replayed) as self._advance:
            while misses < 2 and self._round < MOST_ROUNDS:
                misses = 0 if self._try(penalty, 1) > GAIN else misses + 1
            for _ in range(MOST_TRIALS):
                penalty *= PENALTY_STEP
                if not all(self._try(penalty, AS_GOOD) >= AS_GOOD for _ in range(TRIAL_ROUNDS)):
                    break
        trainer.restore(self._kept)
        self.best = self._score()
        for width in (*(width for width in WIDTHS if width < trainer.live.width), trainer.live.width):
            trainer.narrow(width)
            state.width = width
            if self._score() * GAIN >= self.best:
                break
        if trainer.stats.timed and self._fixed_half_life is None:
            default = Settings.half_life_days
            scores = {days: self._score(days) for days in (default, *HALF_LIVES)}
            scores[default] *= 1.01  # times that say nothing leave the default
            state.half_life_days = max(scores, key=scores.__getitem__)
        self._progress(f"Chose {state.width} columns and a penalty of {state.penalty:g}")

    def _try(self, penalty: float, enough: float) -> float:
        """Train one more round. Returns its score over the best before it, and keeps it if that is enough."""
        state, number = self.state, self._round
        self._round += 1
        if number >= self._replayed:
            self._trainer.run_round(number, penalty, state.half_life_days)
            self._advance()
            state.scores.append(score := self._score())
            if score >= enough * self.best:
                state.penalty, self._kept = penalty, self._trainer.state()
            self._save()
            self._progress(f"Round {number + 1}: held-out nDCG {score:.4f} at a penalty of {penalty:g}")
        before, self.best = self.best, max(self.best, state.scores[number])
        return state.scores[number] / max(before, 1e-9)

    def _score(self, half_life_days: float | None = None) -> float:
        trainer, days = self._trainer, half_life_days or Settings.half_life_days
        return held_out_ndcg(
            trainer.average, trainer.shard, trainer.workers, days, by_time=bool(half_life_days)
        )

    def _save(self) -> None:
        self._checkpoint.save(
            {"state": asdict(self.state), "trainer": self._trainer.state(), "kept": self._kept}
        )
