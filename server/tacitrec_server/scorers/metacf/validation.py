"""How well an encoder ranks the hidden likes of the held-out users."""

import numpy as np
import torch

from tacitrec_server.scorers.metacf.encoder import Encoder
from tacitrec_server.scorers.shard import Shard, draw
from tacitrec_server.scorers.workers import Workers

CASES = 3000  # histories in all. With fewer held-out users, each gives several
MOST_CELLS = 2**23  # scores held at once
DEPTH = 50  # deeper than a page, which steadies the figure


def held_out_ndcg(
    encoder: Encoder, shard: Shard, workers: Workers, half_life_days: float, by_time: bool
) -> float:
    """nDCG at DEPTH, from histories of every length. Each call draws the same histories."""
    stats, rng = encoder.stats, np.random.default_rng(workers.rank)
    users = np.tile(shard.users(held_out=True), int(np.clip(CASES // max(stats.held_out, 1), 1, 20)))
    depth = min(DEPTH, max(stats.items // 4, 1))
    discount, sums = 1 / np.log2(np.arange(2, depth + 2)), np.zeros(2)
    step = max(MOST_CELLS // stats.items, 1)
    with torch.no_grad():
        vectors = encoder.vectors()
        table = encoder.table(vectors)
        for first in range(0, len(users), step):
            batch = users[first : first + step]
            shares = rng.uniform(0.05, 0.8, len(batch))
            examples = draw(shard, batch, shares, np.full(len(batch), by_time), half_life_days, rng)
            cells = examples.owner * stats.items + shard.item[examples.at]
            scores = encoder.encode(shard, examples, vectors)[:, 0] @ table.T
            scores.view(-1).index_fill_(0, encoder.tensor(cells[examples.kept]), -torch.inf)
            top = scores.topk(depth).indices.cpu().numpy() + stats.items * np.arange(len(batch))[:, None]
            liked = ~examples.kept & (shard.level[examples.at] >= stats.like_level)
            likes = np.bincount(examples.owner[liked], minlength=len(batch))
            gains = np.isin(top, cells[liked], kind="table") @ discount
            best = discount.cumsum()[np.minimum(likes, depth) - 1]
            sums += (gains / best)[likes > 0].sum(), (likes > 0).sum()
    total, cases = workers.total(sums)
    return float(total / max(cases, 1))
