"""The sequence model in torch, and its loss. The device's `SequenceNetwork` computes the same."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from tacitrec_server.scorers.sequence.batches import CHUNK, Batch
from tacitrec_server.scorers.sequence.context import Context
from tacitrec_server.scorers.statistics import Statistics
from tacitrec_server.scorers.tensors import Bags, rows_of, sampling_chances
from tacitrec_shared.arrays import Array, Floats, Ints
from tacitrec_shared.scorers.recency import DAY
from tacitrec_shared.scorers.sequence_network import CONTEXT, EPSILON, LEADING, OPINION, SIZES, size_terms

WIDTH, HIDDEN = 64, 192
NEGATIVES = 640  # items that a step scores, shared by its queries
# Each sum's half-life in visits and in seconds: all of it, its opinions, the last visit, three that fade by
# visits, and this session.
NEVER = math.inf
HALF_LIVES = (
    (NEVER, NEVER),
    (NEVER, NEVER),
    (1 / 30, NEVER),
    (1, NEVER),
    (3, NEVER),
    (20, NEVER),
    (NEVER, 1800),
)
AS_NEW = 0.25  # of the items in a step are known by their terms alone, as an item launched today is
LEVEL_WEIGHT = 0.1  # of the loss that turns the softmax's scores into log-odds


class SequenceModel(nn.Module):
    """An item's vector is its own part plus its terms'. It serves both to read a history and to be scored."""

    def __init__(self, stats: Statistics, context: Context, device: str, generator: torch.Generator) -> None:
        super().__init__()
        self.stats, self.context, self.device = stats, context, device
        self.width = width = min(stats.initial.shape[1], WIDTH)
        self.decays = 1 / np.array(HALF_LIVES) + [0, 1 / (context.half_life_days * DAY)]
        state, terms = len(HALF_LIVES) * width, SIZES + CONTEXT

        def start(rows: int, columns: int, scale: float) -> nn.Parameter:
            return nn.Parameter((2 * torch.rand(rows, columns, generator=generator) - 1) * scale)

        self.own = nn.Parameter(torch.tensor(stats.initial[:, :width]))
        self.by_term = start(len(context.terms), width, 0.12)
        usual = np.log((stats.likes + 1) / (stats.likes + 1).sum(), dtype=np.float32)
        self.biases, self.new_bias = nn.Parameter(torch.tensor(usual)), float(np.median(usual))
        self.first = start(state + terms, HIDDEN, (state + terms) ** -0.5)
        self.last = start(HIDDEN, LEADING + width, 0.1 * HIDDEN**-0.5)
        offset, gate = torch.zeros(terms, LEADING + width), torch.zeros(terms, state)
        # It starts as popularity, with trends taking over a part of that where there are any.
        offset[0, 1], offset[-2, :LEADING], gate[0] = 1, torch.tensor([-2.5, -0.4, 0.2, 0.2, 0.2]), 0.3
        self.offset, self.gate, self.scale = map(nn.Parameter, (offset, gate, torch.ones(width)))
        # Few events for each item are soon learned by heart. This gives 0.35 at 17 events and 0.15 at 300.
        self.dropout = float(np.clip(0.55 - 0.07 * math.log(context.rows / stats.items), 0.1, 0.45))
        self.to(device)
        self._drops = (torch.rand(2**21, generator=generator) >= self.dropout).to(device) / (1 - self.dropout)
        self._columns = self.tensor(np.arange(width) < stats.widths[:, None])
        self._trends = self.tensor(context.trends)
        self._chances = sampling_chances(stats.support**0.5, NEGATIVES)

    def tensor(self, values: Array) -> Tensor:
        single = values.astype(np.float32) if values.dtype == np.float64 else values
        return torch.from_numpy(np.ascontiguousarray(single)).to(self.device)

    def vectors(self, items: Ints, own: "Tensor | float" = 1.0) -> Tensor:
        """`(items, width)`. `own` multiplies each item's own part."""
        at, shares = self.tensor(items), self.context.shares[items]
        vectors = rows_of(self.own, at) * (self._columns[at] * own)
        if not shares.nnz:
            return vectors
        return vectors + Bags.of(shares.indices, shares.indptr[:-1], shares.data, self.device).sum(
            self.by_term
        )

    def _summed(self, table: Tensor, places: Ints, owner: Ints, weights: Floats, owners: int) -> Tensor:
        """For each row of `weights` and each owner, the weighted sum of `table`'s rows at `places`."""
        starts = np.searchsorted(owner, np.arange(owners)) + len(owner) * np.arange(len(weights))[:, None]
        bags = Bags.of(np.tile(places, len(weights)), starts.ravel(), weights.ravel(), self.device)
        return bags.sum(table).view(len(weights), owners, -1)

    def sums(self, batch: Batch, vectors: Tensor, place: Ints) -> tuple[Tensor, Tensor]:
        """Each query's sums, `(queries, sums, width)`, and their totals. `place` finds items in `vectors`."""
        chunks, rows, prefix = len(batch.reads), batch.rows, batch.prefix
        read = functional.rms_norm(vectors, (self.width,), eps=EPSILON)
        read = functional.pad(read, (0, 1), value=1.0)  # so that the last column of a sum is its total
        kinds = np.array([rows.interest, rows.opinion][: 2 if self.stats.stretch else 1])
        visits = self._summed(read, place[rows.items], rows.owner, kinds, chunks * CHUNK)
        visits = visits.view(len(kinds), chunks, CHUNK, -1)[:, :, :-1]
        shares = np.exp2(-np.minimum(self.decays @ batch.prefix_ages.T, 30))
        shares *= np.where((np.arange(len(shares)) == OPINION)[:, None], prefix.opinion, prefix.interest)
        before = self._summed(read, place[prefix.items], prefix.owner, shares, chunks).transpose(0, 1)

        # Query q weighs the slot s by 2^(age of q's last slot − age of s), in each sum's own kind of age.
        ages = torch.from_numpy(batch.slot_ages @ self.decays.T).to(self.device)
        fades = (ages[:, :, :, None] - ages.transpose(1, 2)[:, None]).float().clamp_(-30, 0).exp2_()
        fades *= self.tensor(batch.reads)[:, :, None]
        opinions = fades[:, :, OPINION, 1:] @ visits[1] if self.stats.stretch else None
        within = fades[..., 1:].clone()
        within[:, :, OPINION] = 0
        sums = (within.flatten(1, 2) @ visits[0]).view(*fades.shape[:3], -1)
        sums = torch.addcmul(sums, fades[..., :1], before[:, None])
        if opinions is not None:
            sums[:, :, OPINION] += opinions
        return sums.flatten(0, 1)[..., :-1], sums.flatten(0, 1)[..., -1].detach()

    def encode(
        self, sums: Tensor, totals: Tensor, context: Floats, rng: np.random.Generator | None
    ) -> Tensor:
        """Users' vectors, `(queries, LEADING + width)`. With `rng`, under dropout."""

        def dropped(values: Tensor) -> Tensor:
            if rng is None:
                return values
            start = int(rng.integers(len(self._drops) - values.numel()))  # far quicker than drawing afresh
            return values * self._drops[start : start + values.numel()].view(values.shape)

        counts = totals.clone()
        counts[:, OPINION] = counts[:, 0]
        state = dropped((sums * (4 * counts + 4).rsqrt()[..., None]).flatten(1))
        count, opinion = totals[:, [0, OPINION]].cpu().numpy().T
        terms = self.tensor(np.hstack([size_terms(count, opinion), context]))
        hidden = dropped(
            torch.addmm(terms @ self.first[-terms.shape[1] :], state, self.first[: state.shape[1]]).relu()
        )
        users = torch.addmm(terms @ self.offset, hidden, self.last)
        direct = ((terms @ self.gate) * state).view(len(state), -1, self.width).sum(1)
        taste = functional.rms_norm(users[:, LEADING:] + direct, (self.width,), self.scale, EPSILON)
        return torch.cat([users[:, :LEADING], taste], 1)

    def learn(self, batch: Batch, weight: float, rng: np.random.Generator) -> float:
        """Add `weight` times the gradient of the sampled softmax (Jean et al., 2015), and return that loss.

        Each answer competes with the sampled items that are new to its user, and a score s is corrected to
        s − ln q for the item's chance q of being sampled. The gradient of the scores is formed in place.
        """
        size, answered = self.stats.items, batch.targets > 0
        negatives = np.flatnonzero(rng.random(size) < self._chances)
        items = np.unique(np.concatenate([negatives, batch.rows.items, batch.prefix.items]))
        place = np.zeros(size, np.intp)
        place[items] = np.arange(len(items))
        described = np.diff(self.context.shares.indptr)[items] > 0
        own = self.tensor(rng.random(len(items)) >= np.where(described, AS_NEW, AS_NEW / 10))[:, None]
        vectors = self.vectors(items, own.float())
        biases = torch.where(own, self.biases[self.tensor(items), None], self.new_bias)
        users = self.encode(*self.sums(batch, vectors, place), batch.context, rng)
        level, by_trend = users[:, 0], users[:, 2:LEADING]
        users, table = torch.cat([users[:, 1:2], users[:, LEADING:]], 1), torch.cat([biases, vectors], 1)

        snapshots, log_chances = (
            self.tensor(batch.snapshots % len(self._trends)),
            self.tensor(np.log(self._chances)),
        )
        query, answer = self.tensor(batch.rows.owner[answered]), batch.rows.items[answered].astype(np.intp)
        right = (users.index_select(0, query) * table.index_select(0, self.tensor(place[answer]))).sum(1)
        right = right + (by_trend[query] * self._trends[snapshots[query], :, self.tensor(answer)]).sum(1)
        wrong = users @ table.index_select(0, self.tensor(place[negatives])).T
        with torch.no_grad():
            sampled = self.tensor(negatives)
            trends = self._trends.index_select(2, sampled).index_select(0, snapshots)
            odds = wrong - log_chances[sampled]
            for column in range(trends.shape[1]):
                odds.addcmul_(trends[:, column], by_trend[:, column, None])
            exists = self.context.born[negatives] <= np.append(self.context.moments, np.inf)[:, None]
            allowed = batch.unseen(negatives, size) & exists[batch.snapshots]
            total = odds.clamp_(-60, 30).exp_().mul_(self.tensor(allowed)).sum(1) + 1e-9
            margin = right - log_chances[self.tensor(answer)] - total.log()[query]
            counted = batch.weights[batch.rows.owner] * batch.targets
            shares = self.tensor(counted[answered] / max(counted.sum(), 1e-9))
            to_right = (margin.sigmoid() - 1) * shares * weight
            by_query = torch.zeros_like(total).index_add_(0, query, shares)
            odds *= (torch.zeros_like(total).index_add_(0, query, -to_right) / total)[:, None]
            to_trend = (trends * odds[:, None]).sum(2)
            # A softmax ignores the level, so that is fitted apart: the odds should add up to the answers.
            count = torch.zeros_like(total).index_add_(0, query, self.tensor(batch.targets[answered]))
            excess = (
                level
                + (total + torch.zeros_like(total).index_add_(0, query, right.clamp(max=30).exp())).log()
            )
            to_level = (excess - count.clamp(min=0.1).log()).clamp(-1, 1) * by_query * LEVEL_WEIGHT * weight
        torch.autograd.backward([right, wrong, by_trend, level], [to_right, odds, to_trend, to_level])
        return float(functional.softplus(-margin) @ shares)
