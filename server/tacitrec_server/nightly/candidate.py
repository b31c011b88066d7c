"""Training the next bundle, and holding it against the live one."""

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tacitrec import Bundle
from tacitrec_server.console.text import Progress
from tacitrec_server.data.day_one import no_events
from tacitrec_server.data.events import Events
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.evaluation.devices import as_bundle
from tacitrec_server.nightly.accuracy import Test, draw_test, own_check, page_check
from tacitrec_server.nightly.inputs import Inputs
from tacitrec_server.nightly.plan import Plan
from tacitrec_server.nightly.site import Found
from tacitrec_server.nightly.work import Candidate, Made, Work
from tacitrec_server.privacy import gate
from tacitrec_server.release.collapse import Check, described_ids, size_checks
from tacitrec_server.scorers.workers import Workers
from tacitrec_server.training import Dataset, train, train_together
from tacitrec_shared.format.contents import Contents


def train_candidate(
    inputs: Inputs, plan: Plan, found: Found, work: Work, now: float, progress: Progress
) -> tuple[Contents, Candidate]:
    """It takes one training, or two where the test holds out too much of a small log to publish without."""

    def trained(events: Events) -> Contents:
        data, folder = replace(inputs.data, events=events), work.checkpoints(inputs.digest)
        contents = train_together(lambda: data, inputs.config, Workers(device=plan.device), folder, progress)
        assert contents
        return contents

    events, test = inputs.data.events, _test(inputs, plan, found, work.state.released, now)
    contents = trained(test.training if test else events)
    dated = np.empty(0) if events.time is None else events.time[events.time <= now]
    made = Made(inputs=inputs.digest, until=float(dated.max()) if len(dated) else None)
    candidate = Candidate(made, found.position)
    if test and found.live:
        progress(f"Comparing its pages with the live bundle's, for {len(test.cases):,} users")
        gains = [test.gains(bundle).tolist() for bundle in (Bundle("live", found.live), as_bundle(contents))]
        candidate = replace(candidate, gains=gains, unseen=test.held_out is not None)
        if not test.is_slight:
            progress("Training again, with the events that were held out")
            contents = trained(events)
    if contents.onnx and work.state.audit.get("inputs") == inputs.digest:
        contents = gate.admit(contents, card={"audit": work.state.audit["figures"]})
    return contents, candidate


def _test(inputs: Inputs, plan: Plan, found: Found, released: Made, now: float) -> Test | None:
    """Under ε there is none: whose rows it holds out depends on other people, and its verdict on everyone."""
    if not (found.general and found.live and plan.checks.accuracy) or inputs.config.guarantee:
        return None
    after: float = found.general.published  # whatever it was trained on, it saw nothing later
    if found.live.card.get("from_catalog_alone"):
        after = -math.inf
    elif released.bundle_id == found.general.bundle_id and released.until is not None:
        after = released.until
    return draw_test(inputs.data.events, after, now, np.random.default_rng(int(inputs.digest, 16)))


def from_live_catalog(live: Contents, plan: Plan) -> Contents:
    """A bundle that has learned from nobody, and needs none of the plan's files."""
    feedback = live.feedback
    options = ReadOptions((feedback.low, feedback.high), feedback.like, feedback.actions)
    catalog = live.catalog.select(sorted(described_ids(live.catalog) or live.catalog.ids))
    settings = {name: getattr(live.settings, name) for name in ("reranking", "hiding_actions")}
    config = replace(plan.training, epsilon=None, delta=None, **settings)
    return train(Dataset(no_events(options), catalog, reading=options), config)


def compare(live: Contents, new: Contents, candidate: Candidate, plan: Plan) -> Iterator[Check]:
    """From what was measured, so that a change of the thresholds needs no training."""
    limits = plan.checks
    yield from size_checks(live, new, limits.learned_items, limits.contributors, limits.catalog)
    if candidate.gains:
        yield page_check(candidate.gains[0], candidate.gains[1], candidate.unseen, limits.accuracy)
    elif "epsilon" in new.card:
        yield Check("accuracy", None, "the budget does not cover a test on the events")
    else:
        yield Check("accuracy", None, "too few users to test on" if limits.accuracy else "accuracy is 0")
    if live.scorer == new.scorer and (own := own_check(live.card, new.card, limits.accuracy)):
        yield own
