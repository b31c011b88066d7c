"""What a private run learns. Only noised answers, the catalog, the config and the clock decide it."""

import math
from dataclasses import dataclass, replace

from tacitrec_server.console.text import Progress
from tacitrec_server.nightly import schedule, trends
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.nightly.site import Found
from tacitrec_server.nightly.state import Answers, State
from tacitrec_server.nightly.tally import Meter, Purpose
from tacitrec_server.release import runs
from tacitrec_server.training import Dataset, learn
from tacitrec_server.training.pipeline import fewest_people
from tacitrec_shared.format.contents import Contents, parse_contents

# A first model waits for this many times the fewest people, so that training's own count agrees.
MARGIN = 1.3


@dataclass
class PrivateLearner:
    """One run's draws of noise. They stay in memory until `save`, which comes before anything is published.

    Args:
        plan: Its `training` has a guarantee.
        state: What earlier runs left.
        found: The site.
        data: What was read.
        now: In seconds since 1970.
    """

    plan: Plan
    state: State
    found: Found
    data: Dataset
    now: float

    def __post_init__(self) -> None:
        guarantee = self.plan.training.guarantee
        assert guarantee
        spending = self.found.spending.with_ceiling(self.plan.ceiling)
        spending = replace(spending, delta=min(spending.delta, guarantee.delta))
        self.meter = Meter(self.state.tally, self.data.events, spending, self.now)
        self.model_cost = min(guarantee.mu**2, self.meter.limits[Purpose.MODELS])
        self.able = self.meter.left(Purpose.MODELS) >= self.model_cost
        self.needed = self.least = MARGIN * fewest_people(math.sqrt(self.model_cost))
        self.answers = self.state.answers = self._kept_answers()
        self._said: list[str] = []

    @property
    def unpublished_model(self) -> Contents | None:
        """One that is paid for, and that a dry run, a kill or the loss of the site has left unpublished."""
        if not self.state.model or (self.found.live and self.answers.model_draw in self.found.spending.draws):
            return None
        return parse_contents(self.state.model, "the kept model")[1]

    @property
    def lost_draws(self) -> int:
        """How many of the site's metered draws the tally does not know, as after it was lost or restored."""
        return sum(draw.metered for draw in self.state.tally.unknown_draws(self.found.spending).values())

    def draw_model(self, *, rebuild: bool, force: bool) -> Contents | None:
        """A new model, if enough people can pay for one and something stands out from its noise.

        Args:
            rebuild: Whether the operator has asked for one, which lowers the number that it needs.
            force: Whether such a one may come from far fewer people than the last.
        """
        answers, events = self.answers, self.data.events
        if not rebuild:
            self.needed = schedule.people_needed(answers, self.least, self.now)
        elif not force:
            self.needed = max(self.least, schedule.REBUILD_SHARE * answers.model_people)
        if not schedule.has_enough(answers, self.meter, self.able, self.needed, recount=rebuild):
            return None
        data, costs = replace(self.data, events=events.of_users(self.able)), self.able * 0.0
        model, costs[self.able] = learn(
            data, self.plan.training, math.sqrt(self.model_cost), self._said.append
        )
        self.meter.charge(Purpose.MODELS, costs, model.card["draw"], self.model_cost)
        answers.model_people, answers.model_time = answers.census, self.now
        if not model.learned:
            return None
        self.state.model, answers.model_draw = model.to_bytes(), model.card["draw"]
        _, model = parse_contents(self.state.model, "the new model")  # Devices must be able to read it.
        answers.recent = trends.starting_counts(model, self.now)
        trends.mark_counted(self.meter, events)
        return model

    def with_fresh_trends(self, model: Contents) -> Contents:
        """The `model`, whose trends take in the new events if that is worth its price."""
        if self.answers.recent and model.trends:
            trends.add_new_events(self.answers.recent, model, self.data.events, self.meter)
        return replace(model, trends=trends.current_trends(self.answers.recent, model))

    def save(self, progress: Progress) -> None:
        """Store the charges and the answers together, and only then tell `progress` what training found."""
        self.state.save()
        for message in self._said:
            progress(message)

    def budget(self) -> runs.Budget:
        """For the operator alone, since it counts people exactly."""
        return self.meter.summary(exhausted=bool(self.able.sum() < self.needed <= len(self.able)))

    def _kept_answers(self) -> Answers:
        kept, found, now = self.state.answers, self.found, self.now
        unknown = sorted(self.state.tally.unknown_draws(found.spending))
        is_waiting = kept and kept.model_draw and kept.model_draw not in found.spending.draws
        if kept and kept.unknown_draws == unknown and (is_waiting or not found.is_unprotected):
            return _not_after(kept, now)
        # Something else has published. Kept noise that is not yet out could now pass the ceiling, so it goes.
        self.state.model = b""
        if not (found.newest and found.live and found.live.learned) or found.is_unprotected:
            return Answers(unknown)
        drawn, people = min(found.newest.published, now), found.live.card.get("noised_contributors", 0)
        return Answers(unknown, people, drawn, recent=trends.starting_counts(found.live, drawn))


def _not_after(answers: Answers, now: float) -> Answers:
    """Set back the times that a run with its clock ahead has left."""
    if recent := answers.recent:
        if answers.model_time > now:
            recent.lag = 0
        recent.as_of, recent.checked = min(recent.as_of, now), min(recent.checked, now)
    answers.model_time, answers.census_time = min(answers.model_time, now), min(answers.census_time, now)
    return answers
