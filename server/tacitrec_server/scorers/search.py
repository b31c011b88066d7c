"""The course of a training run. Held-out users choose its length, penalty, width and half-life."""

from dataclasses import asdict, dataclass, field
from typing import Any

from tacitrec_server.scorers.checkpoint import Checkpoint
from tacitrec_server.scorers.trainer import Trainer
from tacitrec_server.scorers.validation import held_out_ndcg
from tacitrec_server.terminal import Progress
from tacitrec_shared.format.settings import Settings

MOST_ROUNDS = 12  # at the first penalty
TRIAL_ROUNDS = 2  # at each stronger one
MOST_TRIALS = 3
PENALTY_STEP = 3.0
FINAL_ROUNDS = 3  # with the held-out users too
GAIN = 1.001  # the least that counts as better
AS_GOOD = 0.997  # a stronger penalty is more private, so it wins what is nearly a tie
WIDTHS = (8, 16, 32, 48, 64, 80)
HALF_LIVES = (14.0, 45.0, 180.0)  # days, tried against the default


@dataclass
class Course:
    """How far the run has come, and what it has chosen. `scores` has the held-out nDCG after each round."""

    penalty: float
    width: int
    half_life_days: float
    scores: list[float] = field(default_factory=list)
    final_rounds: int = 0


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
        self.course = Course(least_penalty, trainer.live.width, half_life_days or Settings.half_life_days)
        self._kept: dict[str, Any] = trainer.state()  # after the best round so far
        self._round, self.best = 0, -1.0
        self._resume_from: dict[str, Any] | None = None
        if saved := checkpoint.load():
            self.course, self._kept = Course(**saved["course"]), saved["kept"]
            trainer.restore(saved["trainer"])
            progress(f"Resuming after round {len(self.course.scores) + self.course.final_rounds}")
        self._replayed = len(self.course.scores)

    def choose(self) -> None:
        """Leave the trainer with the best model that the held-out users have not taught."""
        course, trainer, penalty = self.course, self._trainer, self._least_penalty
        misses = 0
        while misses < 2 and self._round < MOST_ROUNDS:
            misses = 0 if self._try(penalty, 1) > GAIN else misses + 1
        for _ in range(MOST_TRIALS):
            penalty *= PENALTY_STEP
            *_, last = (self._try(penalty, AS_GOOD) for _ in range(TRIAL_ROUNDS))
            if last < AS_GOOD:
                break
        self._resume_from = trainer.state() if course.final_rounds else None
        trainer.restore(self._kept)
        self.best = self._score()
        for width in (*(width for width in WIDTHS if width < trainer.live.width), trainer.live.width):
            trainer.narrow(width)
            course.width = width
            if self._score() * GAIN >= self.best:
                break
        if trainer.facts.timed and self._fixed_half_life is None:
            default = Settings.half_life_days
            scores = {days: self._score(days) for days in (default, *HALF_LIVES)}
            scores[default] *= 1.01  # times that say nothing leave the default
            course.half_life_days = max(scores, key=scores.__getitem__)
        self._progress(f"Chose {course.width} columns and a penalty of {course.penalty:g}")

    def finish(self) -> None:
        """Learn from the held-out users too."""
        course = self.course
        if self._resume_from:
            self._trainer.restore(self._resume_from)
        while course.final_rounds < FINAL_ROUNDS:
            number = len(course.scores) + course.final_rounds
            self._trainer.run_round(number, course.penalty, course.half_life_days, everyone=True)
            course.final_rounds += 1
            self._save()
            self._progress(f"Round {number + 1}: with every contributor")

    def _try(self, penalty: float, enough: float) -> float:
        """Train one more round. Returns its score over the best before it, and keeps it if that is enough."""
        course, number = self.course, self._round
        self._round += 1
        if number >= self._replayed:
            self._trainer.run_round(number, penalty, course.half_life_days, everyone=False)
            course.scores.append(score := self._score())
            if score >= enough * self.best:
                course.penalty, self._kept = penalty, self._trainer.state()
            self._save()
            self._progress(f"Round {number + 1}: held-out nDCG {score:.4f} at a penalty of {penalty:g}")
        before, self.best = self.best, max(self.best, course.scores[number])
        return course.scores[number] / max(before, 1e-9)

    def _score(self, half_life_days: float | None = None) -> float:
        trainer, days = self._trainer, half_life_days or Settings.half_life_days
        return held_out_ndcg(trainer.average, trainer.shard, trainer.team, days, by_time=bool(half_life_days))

    def _save(self) -> None:
        self._checkpoint.save(
            {"course": asdict(self.course), "trainer": self._trainer.state(), "kept": self._kept}
        )
