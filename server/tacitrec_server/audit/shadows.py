"""A release as an attacker has it: the SDK's answers, and every number that the file holds about an item."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime

import numpy as np
from scipy.sparse import csr_array

from tacitrec import Bundle, Event, Ranker
from tacitrec_server.config import Config
from tacitrec_server.console.text import Progress
from tacitrec_server.data.events import Events, Log
from tacitrec_server.evaluation.devices import BEFORE_ANY_EXPIRY, history
from tacitrec_server.evaluation.splits import moment
from tacitrec_server.training import Dataset, train
from tacitrec_shared.arrays import Floats, Ints
from tacitrec_shared.format.contents import Contents, parse_contents
from tacitrec_shared.format.groups import Group

Scores = Callable[[Events, Ints], Floats]  # from some of these events, as a history, to a score for each item
Predict = Callable[[Events, Ints, Ints], Floats]  # from such a history and some items, to a number for each
Replay = Callable[[Events, Ints, float], Floats]  # from rows of the log and the time, to each item's score
LAST_SEEN = 3600  # seconds before the release at which a history is made to end, so that it has not faded
ITEM_TABLES = ("vectors", "traits", "facts", "biases", "gains", "aptitudes")


@dataclass(frozen=True, eq=False)
class Shadow:
    """Items are numbered as in the training events. `popularity`, `(items,)`, is 0 where none is published.

    `voters` is the number of people that it is a share of, as near as the model card tells. The rest is
    attacked where it is given. `predict` gives levels where there are stars, and otherwise probabilities.
    `readings` has, for each output, what it says of each item, `(items, any)`. `groups` has the lists of the
    accounts and of the panel, `(groups, items)`.
    """

    scores: Scores
    popularity: Floats
    voters: int
    predict: Predict | None = None
    replay: Replay | None = None
    readings: Mapping[str, Floats] = field(default_factory=dict)
    groups: "Mapping[str, csr_array[np.float32]]" = field(default_factory=dict)


TrainShadow = Callable[[Dataset, Config, Progress], Shadow]


def train_shadow(data: Dataset, config: Config, progress: Progress) -> Shadow:
    """Train as `tacitrec train` does. Raises InputError as that does."""
    return shadow_of(train(data, config, progress), data.events)


def shadow_of(trained: Contents, taught: Events) -> Shadow:
    """A bundle on a device whose clock reads the time of the release. Items are numbered as in `taught`."""
    bundle_id, contents = parse_contents(trained.to_bytes(), "the shadow bundle")
    ranker, row_of, feedback = Ranker(Bundle(bundle_id, contents)), contents.catalog.row_of(), taught.feedback
    rows = np.array([row_of.get(item_id, len(contents.catalog)) for item_id in taught.item_ids])
    released = contents.trends.as_of if contents.trends else None
    now = BEFORE_ANY_EXPIRY if released is None else moment(released)

    def scored(held: list[Event], when: datetime) -> Floats:
        found = ranker.scores(held, now=when)
        return np.take(np.append(found, found.min()), rows)  # an item that the catalog lacks comes last

    def predict(events: Events, at: Ints, items: Ints) -> Floats:
        ids = [events.item_ids[item] for item in items.tolist()]
        told = ranker.predict(_held(events, at, released), ids, now=now)
        span = feedback.high - feedback.low
        return np.array(
            [p.probability if p.rating is None else (p.rating - feedback.low) / span for p in told]
        )

    def replay(events: Events, at: Ints, time: float) -> Floats:
        return scored(history(events, at, events.log), moment(time))

    card, lists = contents.card, {"accounts": contents.accounts, "panel": contents.panel}
    groups = {name: _lists(each, len(contents.catalog))[:, rows] for name, each in lists.items() if each}
    readings = {
        "scores": scored([], now)[:, None],
        "predictions": predict(taught, np.empty(0, np.intp), np.arange(len(rows)))[:, None],
        **dict(_readings(contents, rows)),
        **{name: (np.array([[g.size for g in lists[name]]]) @ each).T for name, each in groups.items()},
    }
    return Shadow(
        lambda events, at: scored(_held(events, at, released), now),
        np.append(contents.popularity, 0)[rows],
        card.get("contributors", card.get("noised_contributors", 0)) - card.get("raters_sharing_a_vote", 0),
        predict,
        None if released is None else replay,
        readings,
        groups,
    )


def _held(events: Events, at: Ints, released: float | None) -> list[Event]:
    """These events of one person as an app would hold them: with their repeats, and their spacing in time."""
    if released is None or not len(at):
        return history(events, at)
    log, user = events.log, events.user[at[0]]
    rows = np.arange(*np.searchsorted(log.user, np.array([user, user + 1], log.user.dtype)))
    rows = rows[np.isin(log.item[rows], events.item[at])]
    own = Log(*(column[rows] for column in vars(log).values()))
    assert own.time is not None
    moved = replace(own, time=own.time + (released - LAST_SEEN - np.fmax.reduce(own.time)))
    return history(events, np.arange(len(rows)), moved)


def _lists(groups: Sequence[Group], items: int) -> "csr_array[np.float32]":
    starts = np.cumsum([0, *(len(group.items) for group in groups)])
    listed = np.concatenate([g.values for g in groups]), np.concatenate([g.items for g in groups]), starts
    return csr_array(listed, shape=(len(groups), items + 1), dtype=np.float32)


def _readings(contents: Contents, rows: Ints) -> Iterator[tuple[str, Floats]]:
    """What the file itself says of the items at these rows. A row past the catalog's end is for none."""
    yield (
        "order",
        np.column_stack([np.minimum(rows, contents.learned), rows < contents.learned]).astype(float),
    )
    yield "popularity", np.append(contents.popularity, 0)[rows, None]
    yield "quality", np.append(contents.quality, 0)[rows, None]
    if contents.trends:
        yield "trends", contents.trends.padded(len(contents.catalog) + 1)[rows]
