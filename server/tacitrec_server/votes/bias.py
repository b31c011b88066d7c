"""α: how many times as good its cues make an option look. Three forms, and their file."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from tacitrec_server.errors import InputError
from tacitrec_server.votes.cues import Cue
from tacitrec_server.votes.log import VoteLog
from tacitrec_shared.arrays import Floats, Ints

FORMAT_VERSION = 1
FORMS = ("linear", "mlp", "graph")
HIDDEN = (20, 20, 20)  # as in the thesis
MAX_GRAPH_OPTIONS = 300  # in one trial. The graph form looks at every pair
_PAIRS_AT_ONCE = 200_000


@dataclass(frozen=True, eq=False)
class Bias:
    """`node` and `edge` are MLPs, as a matrix `(inputs + 1, outputs)` a layer, whose last row is added.

    The linear form is a `node` of one layer. Only the graph form has an `edge`.
    """

    form: str
    cues: Sequence[Cue]
    node: Sequence[Tensor]
    edge: Sequence[Tensor]

    @property
    def weights(self) -> dict[str, float]:
        """Of the linear form: the change in α for one standard deviation of each cue."""
        return dict(zip((cue.name for cue in self.cues), self.node[0][:-1, 0].tolist(), strict=True))

    @property
    def intercept(self) -> float:
        """Of the linear form: α where every cue is at its mean."""
        return float(self.node[0][-1, 0])

    def inputs(self, log: VoteLog) -> Tensor:
        """`(rows, cues)`, standardized. Raises `InputError` for a trial too large for the graph form."""
        if self.edge and np.bincount(log.trial).max(initial=0) > MAX_GRAPH_OPTIONS:
            raise InputError(
                f"the graph form takes at most {MAX_GRAPH_OPTIONS} options in a trial. Use --form mlp"
            )
        columns = [cue.standardized(log.cues[:, log.cue_names.index(cue.name)]) for cue in self.cues]
        return torch.from_numpy(np.column_stack(columns))

    def forward(self, inputs: Tensor, trial: Ints) -> Tensor:
        """α, `(rows,)`. `trial` is sorted."""
        if self.edge:
            receiver, sender = map(torch.from_numpy, _pairs(trial))
            messages = _mlp(self.edge, torch.cat([inputs[receiver], inputs[sender]], dim=1))
            received = inputs.new_zeros(len(inputs), 1).index_add(0, receiver, messages)
            inputs = torch.cat([inputs, received], dim=1)
        return _mlp(self.node, inputs)[:, 0]

    def alpha(self, log: VoteLog) -> Floats:
        """α for each row of the log."""
        inputs, sizes = self.inputs(log), np.bincount(log.trial)
        part = (np.cumsum(sizes**2 if self.edge else sizes) // _PAIRS_AT_ONCE)[log.trial]
        ends = [0, *np.flatnonzero(np.diff(part)) + 1, len(part)]
        with torch.no_grad():
            return torch.cat([self.forward(inputs[a:b], log.trial[a:b]) for a, b in pairwise(ends)]).numpy()


def _mlp(layers: Sequence[Tensor], values: Tensor) -> Tensor:
    for depth, layer in enumerate(layers):
        values = torch.addmm(layer[-1], values.relu() if depth else values, layer[:-1])
    return values


def _pairs(trial: Ints) -> tuple[Ints, Ints]:
    """Every ordered pair of different rows within a trial."""
    start = np.searchsorted(trial, trial)
    size = np.searchsorted(trial, trial, side="right") - start
    receiver = np.repeat(np.arange(len(trial)), size)
    sender = np.arange(len(receiver)) - np.repeat(np.cumsum(size) - size - start, size)
    return receiver[receiver != sender], sender[receiver != sender]


def _shapes(form: str, cues: int) -> list[list[tuple[int, int]]]:
    """Of the layers of `node`, and of `edge`."""
    by_form: dict[str, list[tuple[int, ...]]] = {
        "linear": [(cues, 1), ()],
        "mlp": [(cues, *HIDDEN, 1), ()],
        "graph": [(cues + 1, *HIDDEN, 1), (2 * cues, *HIDDEN, 1)],
    }
    return [[(inputs + 1, outputs) for inputs, outputs in pairwise(mlp)] for mlp in by_form[form]]


def unbiased(form: str, cues: Sequence[Cue], rng: np.random.Generator) -> Bias:
    """The start of a fit: α is 1 whatever the cues."""
    node, edge = (
        [torch.from_numpy(rng.normal(0, rows**-0.5, (rows, columns))) for rows, columns in shapes]
        for shapes in _shapes(form, len(cues))
    )
    node[-1].zero_()[-1] = 1
    if edge:
        edge[-1].zero_()
    return Bias(form, cues, node, edge)


def bias_json(bias: Bias) -> bytes:
    """The bytes of bias.json."""
    saved: dict[str, Any] = {"format_version": FORMAT_VERSION, "form": bias.form}
    if bias.form == "linear":
        saved |= {"weights": bias.weights, "intercept": bias.intercept}
    else:
        saved |= {name: [layer.tolist() for layer in getattr(bias, name)] for name in ("node", "edge")}
    return json.dumps(saved | {"cues": [asdict(cue) for cue in bias.cues]}, indent=2).encode() + b"\n"


def read_bias(path: Path) -> Bias:
    """From bias.json. Raises `InputError` for any other file, or one from a newer release."""
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path}: written by a newer tacitrec. Please upgrade")
        return _from_json(saved)
    except KeyError as error:
        raise InputError(f"{path}: not a bias.json from tacitrec votes: it lacks {error}") from None
    except (ValueError, TypeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: not a bias.json from tacitrec votes: {error}") from None


def _from_json(saved: Any) -> Bias:
    form, fields = saved["form"], ("low", "high", "power", "centre", "scale")
    cues = [Cue(str(cue["name"]), *(float(cue[field]) for field in fields)) for cue in saved["cues"]]
    if form not in FORMS:
        raise ValueError(f"unknown form {form!r}")
    if form == "linear":
        mlps = [[[*([saved["weights"][cue.name]] for cue in cues), [saved["intercept"]]]], []]
    else:
        mlps = [saved["node"], saved["edge"]]
    node, edge = ([torch.from_numpy(np.array(layer, float)) for layer in mlp] for mlp in mlps)
    shapes = [[tuple(layer.shape) for layer in mlp] for mlp in (node, edge)]
    if not cues or shapes != _shapes(form, len(cues)):
        raise ValueError("its layers do not fit its cues")
    with np.errstate(all="ignore"):
        ends = [torch.from_numpy(cue.standardized(np.array([cue.low, cue.high]))) for cue in cues]
    if not all((values.abs() < 1e6).all() for values in (*ends, *node, *edge)):
        raise ValueError("a number in it is out of range")
    return Bias(form, cues, node, edge)
