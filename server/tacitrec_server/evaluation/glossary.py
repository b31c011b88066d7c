"""Each measure's heading, and what it means in plain words."""

from collections.abc import Mapping
from typing import NamedTuple


class Measure(NamedTuple):
    """A column of a table."""

    heading: str
    meaning: str


Measures = Mapping[str, Measure]  # by the figure's key in the JSON
READING = "± is the reach of a 95% confidence interval over test users. It leaves out the luck of training."

HEADLINE: Measures = {
    "ndcg": Measure(
        "nDCG",
        "How high the page puts the hidden likes: 1 is the best possible, and 0 is none of them. "
        "Compare rows, since what counts as good depends on the data.",
    ),
    "ndcg_over_best": Measure(
        "/ best baseline", "nDCG as a multiple of the best baseline's, on the same users. Above 1 is better."
    ),
}
BY_VISIT: Measures = {
    "ndcg": Measure(
        "next visit", f"nDCG, on all that the user liked at the next visit. {HEADLINE['ndcg'].meaning}"
    ),
    "ndcg_over_best": HEADLINE["ndcg_over_best"],
    "ndcg_new": Measure(
        "new items", "nDCG on the likes that are new to the user, of a page without repeats."
    ),
    "ndcg_new_over_best": Measure("new / best", "That, as a multiple of the best baseline's on new items."),
    "ndcg_repeat": Measure(
        "repeats", "nDCG on the likes that the user has had before. It is 0 unless repeat_after_days is set."
    ),
}
ACCURACY: Measures = {
    "ndcg_over_ease": Measure("nDCG / EASE", "nDCG as a multiple of EASE's, on the same users."),
    "hit_rate": Measure("hit rate", "The share of pages with at least one hidden like."),
    "recall": Measure("recall", "The share of the hidden likes that are on the page."),
    "precision": Measure("precision", "The share of the page that is hidden likes."),
    "f": Measure("F", "The harmonic mean of recall and precision."),
    "mrr": Measure("MRR", "1 over the place of the first hidden like: 1 for the top, 0.5 for the second."),
}
BREADTH: Measures = {
    "long_tail": Measure(
        "long tail", "The share of the page from outside the most rated fifth of the items."
    ),
    "rating_fairness": Measure(
        "rating fairness", "The share of the listed items' ratings that are likes from even-handed raters."
    ),
    "coverage": Measure("coverage", "The share of the catalog that is on someone's page."),
}
PREDICTION: Measures = {
    "rmse": Measure("RMSE", "The typical error of a predicted rating, on the rating scale. Lower is better."),
    "interval_90": Measure("in 90% interval", "How many ratings fell in their 90% interval. 0.9 is right."),
    "calibration_error": Measure(
        "calibration error", "How far the stated chance of a like is from how often it came true. 0 is right."
    ),
    "log_loss": Measure("log loss (bits)", "How surprised the model was by what happened. Lower is better."),
    "uncertainty": Measure(
        "uncertainty (bits)", "How surprised it expected to be. For an honest model this equals the log loss."
    ),
}
