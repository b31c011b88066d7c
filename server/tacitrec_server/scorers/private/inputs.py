"""What a private bundle takes from the operator, since it may infer nothing that it would publish."""

from pathlib import Path

from tacitrec_server.data.events import Events
from tacitrec_server.data.options import ReadOptions
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.errors import InputError
from tacitrec_shared.format.catalog import Catalog
from tacitrec_shared.format.feedback import DEFAULT_ACTIONS, LIKE_LEVEL, Feedback


def stated_feedback(options: ReadOptions, events: Events) -> Feedback:
    """From the flags alone. Raises `InputError` if the events were read in any other way."""
    kind = options.kind or ("stars" if options.scale else "clicks")
    low, high = options.scale or (Feedback.low, Feedback.high)
    like = round(low + LIKE_LEVEL * (high - low), 9) if options.like is None else options.like
    read, actions = events.feedback, {**DEFAULT_ACTIONS, **options.actions}
    # With no rating among them, events are read as clicks whatever is stated, and get the same levels.
    as_stated = read.kind in (kind, "clicks") and (read.low, read.high, read.like) == (low, high, like)
    if not as_stated or read.actions != actions or (kind == "stars" and not options.scale):
        raise InputError(
            "with --epsilon, what the ratings mean is not inferred from the events, since the bundle "
            "publishes it. Pass --scale LO HI for stars, --kind counts for plays, or --kind clicks to "
            "ignore them"
        )
    return Feedback(kind, float(low), float(high), float(like), actions)


def check_stated_catalog(catalog: Catalog, path: Path, options: ReadOptions) -> None:
    """Raises `InputError` unless the file gives this very catalog with no events to go by."""
    if read_catalog(path, options) != catalog:
        raise InputError(
            f"{path}: with --epsilon, the events may not decide how the items file is read. Name its id "
            "column with --column id=HEADER, and the further columns that may be published with --publish"
        )
