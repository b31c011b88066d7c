"""How an evaluation was measured, in sentences."""

from collections.abc import Iterator, Mapping

import numpy as np

from tacitrec_server.evaluation import truth
from tacitrec_server.evaluation.results import BASELINE
from tacitrec_server.evaluation.splits import MOST_VISITS, Split, moment
from tacitrec_server.evaluation.tuning import Settings
from tacitrec_server.training.head import UNSEEN


def of_split(split: Split, undated: int) -> Iterator[str]:
    """Who was asked what. `undated` rows were left out."""
    if split.cut is not None:
        yield (
            f"Split by time: training ends at {moment(split.cut):%Y-%m-%d %H:%M} UTC. Each device "
            f"is asked before up to {MOST_VISITS} later visits, with all that the user had done until then."
        )
    elif split.timed:
        yield (
            "Leave-last-out: everyone's last two visits are held out, and a device is asked before "
            "the last. Training sees other users' futures, so this compares with papers, not live use."
        )
    else:
        yield "Split by user: each test user's device holds a random half of their events."
    if undated:
        yield f"{undated:,} events have no time, and take no part."
    judged = len(np.unique(split.owner[truth.counts(truth.hidden_likes(split).every) > 0]))
    visits = f" with {len(split.cases):,} visits" * split.timed
    yield (
        f"{len(split.training.user_ids):,} training users, and {split.owner[-1] + 1:,} test users{visits}. "
        f"{judged:,} have a hidden like. The median whole history has "
        f"{np.median([len(case.given) for case in split.cases]):g} events."
    )


def of_baselines(split: Split, chosen: Mapping[str, Settings], tuned: bool) -> str:
    """What their settings were, and what chose them."""
    if not len(split.training):
        return (
            "The bundle's training events are not here, so there are no baselines, and an item's raters are "
            "counted in these events."
        )
    listed = "; ".join(
        f"{name}: {', '.join(f'{key} {value}' for key, value in settings.items())}".replace(BASELINE, "")
        for name, settings in chosen.items()
        if settings
    )
    how = "were tuned on a like split of the training events" if tuned else "have too little data to be tuned"
    return f"The baselines {how}{f' ({listed})' * bool(listed)}."


def of_feedback(stars: bool, panel: int) -> str:
    """What the kind of feedback, and the size of the second panel, allow."""
    if not stars:
        return (
            "No stars, so no RMSE or rating fairness. Probabilities are tested against "
            f"{UNSEEN} sampled unseen items for each hidden event."
        )
    if panel:
        return f"Rating fairness is judged by a second panel of {panel} raters."
    return "No rating fairness: too few raters have rated enough to make a second panel."
