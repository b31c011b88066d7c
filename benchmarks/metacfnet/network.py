"""CFNet's two branches and their fusion (thesis, equations 5.16 to 5.26)."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from .sampling import Bags

FEATURES = 64


def _glorot(inputs: int, outputs: int) -> nn.Parameter:
    """The start that DeepCF's code gives its layers, by Keras's default."""
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(inputs, outputs)))


class Dense(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = _glorot(inputs, outputs)
        self.bias = nn.Parameter(torch.zeros(outputs))

    def forward(self, values: Tensor) -> Tensor:
        return torch.addmm(self.bias, values, self.weight)


class Tower(nn.Module):
    """A linear projection of a row or a column, then a dense layer, before its activation."""

    def __init__(self, inputs: int, width: int, outputs: int) -> None:
        super().__init__()
        self.projection = Dense(inputs, width)
        self.layer = Dense(width, outputs)

    def forward(self, bags: Bags) -> Tensor:
        """`(examples, outputs)`"""
        table, weight = self.projection.weight, self.layer.weight
        # Nothing nonlinear lies between the two products, so they are taken in the cheaper order.
        if len(table) < 2 * len(bags.offsets):
            values = functional.embedding_bag(bags.entries, table @ weight, bags.offsets, mode="sum")
        else:
            values = functional.embedding_bag(bags.entries, table, bags.offsets, mode="sum") @ weight
        return (values + self.projection.bias @ weight + self.layer.bias).index_select(0, bags.of_example)


class Representation(nn.Module):
    """CFNet-rl: the elementwise product of an MLP of the row and an MLP of the column."""

    def __init__(self, users: int, items: int) -> None:
        super().__init__()
        self.row = Tower(items, 512, FEATURES)
        self.column = Tower(users, 1024, FEATURES)
        self.output = Dense(FEATURES, 1)

    def forward(self, rows: Bags, columns: Bags) -> Tensor:
        """`(examples,)` logits"""
        features = torch.relu(self.row(rows)) * torch.relu(self.column(columns))
        return torch.flatten(self.output(features))


class Matching(nn.Module):
    """CFNet-ml: an MLP of 512, 256, 128 and 64 over the two projections side by side."""

    def __init__(self, users: int, items: int) -> None:
        super().__init__()
        # A dense layer over a concatenation is the sum of one dense layer over each half.
        self.row = Tower(items, 256, 256)
        self.column = Tower(users, 256, 256)
        self.rest = nn.Sequential(
            nn.ReLU(inplace=True),
            Dense(256, 128),
            nn.ReLU(inplace=True),
            Dense(128, FEATURES),
            nn.ReLU(inplace=True),
            Dense(FEATURES, 1),
        )

    def forward(self, rows: Bags, columns: Bags) -> Tensor:
        """`(examples,)` logits"""
        return torch.flatten(self.rest(self.row(rows) + self.column(columns)))


class Fusion(nn.Module):
    """CFNet: one output layer over both branches' features, which starts as half of each branch's own.

    That layer is the mean of the branches' logits, so their output layers stay where they are.
    """

    def __init__(self, branches: Sequence[nn.Module]) -> None:
        super().__init__()
        self.branches = nn.ModuleList(branches)

    def forward(self, rows: Bags, columns: Bags) -> Tensor:
        """`(examples,)` logits"""
        return torch.stack([branch(rows, columns) for branch in self.branches]).mean(dim=0)
