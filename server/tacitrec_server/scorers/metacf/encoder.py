"""The set encoder in torch, and its loss."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tacitrec_server.scorers.shard import Examples, Shard
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.tensors import Bags, rows_of, sampling_chances
from tacitrec_shared.arrays import Array, Floats, Ints
from tacitrec_shared.scorers.network import SIZE_TERMS

HIDDEN = 128  # units. The direct path carries most of a taste, so few are needed
DROPOUT = 0.4  # of the hidden layer, which could otherwise memorize contributors
ALL_ITEMS_UP_TO = 4096  # past this, the items that a user did not choose are sampled
SAMPLED = 3072


class Encoder(nn.Module):
    """An item's vector serves both to read a history and to be scored. Its tags say where it starts from."""

    def __init__(self, stats: Statistics, device: str, generator: torch.Generator) -> None:
        super().__init__()
        self.stats, self.device = stats, device
        self.width = width = stats.initial.shape[1]

        def start(rows: int, columns: int, scale: float) -> nn.Parameter:
            return nn.Parameter(
                (2 * torch.rand(rows, columns, generator=generator) - 1) * scale / math.sqrt(rows)
            )

        self.own = nn.Parameter(torch.tensor(stats.initial))
        self.by_tag = nn.Parameter(torch.zeros(len(stats.tags), width))
        self.gains = nn.Parameter(torch.zeros(stats.items, 1))
        rates = np.column_stack([stats.likes + 1, stats.support + 1]) / stats.users
        self.biases = nn.Parameter(torch.tensor(np.log(rates), dtype=torch.float32))
        self.first = start(2 * width + SIZE_TERMS, HIDDEN, 1.0)
        # With stars, a second output learns what gets rated at all, which nearly doubles the evidence.
        self.outputs = 2 if stats.stars else 1
        self.last = start(HIDDEN, self.outputs * (width + 2), 0.1)
        self.offset = nn.Parameter(torch.tensor([0.0, 1.0, *[0.0] * width]).repeat(self.outputs))
        self.gate = nn.Parameter(torch.zeros(SIZE_TERMS, 2 * width))
        self.gate.data[0] = 0.5
        self.to(device)
        self.mask = self.tensor(np.arange(width) < stats.widths[:, None]).float()
        self.tagging, counts = stats.tagging.copy(), np.diff(stats.tagging.indptr)
        self.tagging.data = np.repeat(np.maximum(counts, 1) ** -0.5, counts).astype(np.float32)
        sampled = stats.items > ALL_ITEMS_UP_TO
        self.chances = (
            sampling_chances(stats.support**0.75, SAMPLED) if sampled else np.ones(stats.items, "f")
        )

    def tensor(self, values: Array) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values)).to(self.device)

    def narrow(self, width: int) -> None:
        """Use only the first columns from now on."""
        self.mask = self.tensor(np.arange(self.width) < np.minimum(self.stats.widths, width)[:, None]).float()

    def _rows(self, table: Tensor, items: "Ints | None") -> Tensor:
        return table if items is None else rows_of(table, self.tensor(items))

    def vectors(self, items: "Ints | None" = None) -> Tensor:
        """`(items, width)`, for these or for all. The methods that take vectors take the same `items`."""
        vectors = self._rows(self.own, items)
        if self.stats.tags:
            tags = self.tagging if items is None else self.tagging[items]
            vectors = vectors + Bags.of(tags.indices, tags.indptr[:-1], tags.data, self.device).sum(
                self.by_tag
            )
        return vectors * self._rows(self.mask, items)

    def _places(self, sought: Ints, items: "Ints | None") -> Ints:
        if items is None:
            return sought
        place = np.zeros(self.stats.items, np.intp)
        place[items] = np.arange(len(items))
        return place[sought]

    def _bags(self, owner: Ints, items: Ints, weights: list[Floats], users: int) -> Bags:
        """A bag for each array of weights and each user."""
        starts = np.searchsorted(owner, np.arange(users)) + len(owner) * np.arange(len(weights))[:, None]
        return Bags.of(np.tile(items, len(weights)), starts.ravel(), np.concatenate(weights), self.device)

    def encode(
        self,
        shard: Shard,
        examples: Examples,
        vectors: Tensor,
        drop: "Floats | None" = None,
        items: "Ints | None" = None,
    ) -> Tensor:
        """Each history's vectors, `(users, outputs, 2 + width)`. `drop` multiplies the hidden layer."""
        users, read = len(examples.share), examples.kept & ~shard.disliked[examples.at]
        owner, at, interest = examples.owner[read], examples.at[read], examples.weight[read]
        opinion = interest * self.stats.opinions(shard.level[at])
        count, opinions = (np.bincount(owner, each, users) for each in (interest, opinion))
        scale, size = (count + 1)[owner] ** -0.5, np.log1p(count) / 2 - 1.5
        channels = [interest * scale, opinion * scale] if self.stats.stretch else [interest * scale]
        bags = self._bags(owner, self._places(shard.item[at], items), channels, users)
        sums = bags.sum(vectors * self._rows(self.gains, items).exp())
        both = torch.cat([sums[:users], sums[users:] if self.stats.stretch else torch.zeros_like(sums)], 1)
        terms = self.tensor(np.column_stack([np.ones(users), size, size**2, opinions / (count + 2)])).float()
        hidden = torch.relu(torch.cat([both, terms], 1) @ self.first)
        hidden = hidden if drop is None else hidden * self.tensor(drop)
        encoded = (hidden @ self.last + self.offset).view(users, self.outputs, -1)
        interests, tastes = torch.split((terms @ self.gate) * both, self.width, 1)
        direct = torch.stack([interests + tastes, interests][: self.outputs], 1)
        return encoded + functional.pad(direct, (2, 0))

    def table(self, vectors: Tensor, output: int = 0, items: "Ints | None" = None) -> Tensor:
        """What an output's vector is multiplied by, `(items, 2 + width)`."""
        biases = self._rows(self.biases, items)[:, output : output + 1]
        return torch.cat([torch.ones_like(biases), biases, vectors], 1)

    def targets(self, shard: Shard, at: Ints) -> list[Floats]:
        """For each output, how far these events are what it predicts. A mere view is part of a like."""
        strength = np.minimum(shard.weight[at], 1)
        return [strength * (shard.level[at] >= self.stats.like_level), strength][: self.outputs]

    def learn(self, shard: Shard, examples: Examples, weights: Floats, rng: np.random.Generator) -> None:
        """Add the gradient of the logistic loss over every item outside the history. `weights` is by user.

        The gradient for the log-odds is the chance less the target, so it is formed in place and the loss is
        never computed. Targets are exact, and in a large catalog the chances are sampled.
        """
        users, items = len(weights), shard.item[examples.at]
        drop = (rng.random((users, HIDDEN), np.float32) >= DROPOUT) / np.float32(1 - DROPOUT)
        columns = np.flatnonzero(rng.random(len(self.chances)) < self.chances)
        exact = len(columns) == len(self.chances)
        touched = None if exact else np.flatnonzero(np.bincount(np.append(columns, items)))
        vectors = self.vectors(touched)
        encoded = self.encode(shard, examples, vectors, drop, touched)
        place = np.full(len(self.chances), -1)
        place[columns] = np.arange(len(columns))
        shown, hidden = examples.kept & (place[items] >= 0), ~examples.kept
        in_history = self.tensor(examples.owner[shown] * len(columns) + place[items[shown]])
        # Hiding only a share of the row lowers every item's odds by that share.
        shift = self.tensor(np.log1p(-examples.share).astype(np.float32)[:, None])
        by_user = self.tensor(weights.astype(np.float32)[:, None])
        pulls = []
        for output, target in enumerate(self.targets(shard, examples.at[hidden])):
            user, table = encoded[:, output], self.table(vectors, output, touched)
            scored = table if exact else table.index_select(0, self.tensor(self._places(columns, touched)))
            with torch.no_grad():
                error = torch.addmm(shift, user, scored.T).sigmoid_()
                error.view(-1).index_fill_(0, in_history, 0)
                if exact:
                    chosen = self.tensor(examples.owner[hidden] * len(columns) + items[hidden])
                    error.view(-1).index_add_(0, chosen, self.tensor(-target))
                by_item = self.tensor(1 / self.chances[columns, None])
                to_user, to_item = (
                    by_user * (error @ (scored * by_item)),
                    by_item * (error.T @ (user * by_user)),
                )
            pulls.append((user * to_user).sum() + (scored * to_item).sum())
            if not exact:
                wanted = target > 0
                places = self._places(items[hidden][wanted], touched)
                bags = self._bags(examples.owner[hidden][wanted], places, [target[wanted]], users)
                pulls.append(-(user * by_user * bags.sum(table)).sum())
        torch.autograd.backward(pulls)
