"""Does `similar` complete a basket from three of its items as well as counting co-purchases does?

    python benchmarks/baskets.py events.csv --items items.csv --out build/baskets

The log has the columns user, item and time, and a basket is one user's items at one time. A fifth of the
users are held out, and so is the last fifth of the events. Of each held-out basket of four items or more,
three are given, and the score is nDCG@10 on the others. Counting uses training's baskets, with no privacy.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import scipy.sparse

from tacitrec import Bundle, Ranker
from tacitrec_server.data.read_catalog import read_catalog
from tacitrec_server.data.read_events import read_events
from tacitrec_server.training import Dataset, train
from tacitrec_shared.arrays import Floats, Ints

GIVEN, K, HELD_OUT = 3, 10, 0.2
DISCOUNTS = 1 / np.log2(np.arange(K) + 2)


def counting(baskets: list[Ints], items: int, power: float) -> Callable[[Ints], Ints]:
    """Sums, over the given items, baskets(i and j) / (baskets(i) × baskets(j)) ^ `power`."""
    starts = np.cumsum([0, *map(len, baskets)])
    holds = scipy.sparse.csr_array(
        (np.ones(starts[-1]), np.concatenate(baskets), starts), (len(baskets), items)
    )
    together = (holds.T @ holds).tocsr()
    scale = np.maximum(together.diagonal(), 1) ** -power

    def top(given: Ints) -> Ints:
        scores = scale[given] @ together[given] * scale
        scores[given] = -1
        return np.argsort(-scores, kind="stable")[:K]

    return top


def gains(top: Callable[[Ints], Ints], baskets: list[Ints]) -> Floats:
    return np.array(
        [
            DISCOUNTS @ np.isin(top(each[:GIVEN]), each[GIVEN:]) / DISCOUNTS[: len(each) - GIVEN].sum()
            for each in baskets
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("events", type=Path)
    parser.add_argument("--items", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    args.out.mkdir(parents=True, exist_ok=True)
    part, path, rng = args.out / "part.csv", args.out / "model.bundle", np.random.default_rng(args.seed)
    log = duckdb.read_csv(str(args.events), dtype={"user": "text", "item": "text"})
    cut = float(np.quantile(log.fetchnumpy()["time"], 1 - HELD_OUT))
    held = f"md5_number_lower(user || '/{args.seed}') % 1000 < {HELD_OUT * 1000}"
    log.filter(f"time < {cut} and not ({held})").write_csv(str(part))
    path.write_bytes(train(Dataset(read_events(part), read_catalog(args.items))).to_bytes())
    ranker = Ranker(Bundle.load(path))
    ids = ranker.bundle.item_ids
    row_of = {item_id: row for row, item_id in enumerate(ids)}

    def baskets(condition: str) -> list[Ints]:
        found = log.filter(condition).aggregate("user, time, list(distinct item order by item)").order("1, 2")
        return [rng.permutation([row_of[item] for item in items]) for *_, items in found.fetchall()]

    def similar(given: Ints) -> Ints:
        return np.array([row_of[item.item_id] for item in ranker.similar([ids[row] for row in given], K)])

    known = baskets(f"time < {cut} and not ({held})")
    rivals = {"counts": counting(known, len(ids), 0), "cosines": counting(known, len(ids), 0.5)}
    for name, sign in (("while training's log ran", "<"), ("after it", ">=")):
        asked = [each for each in baskets(f"time {sign} {cut} and {held}") if len(each) > GIVEN]
        ours = gains(similar, asked)
        print(f"{len(asked):,} baskets from {name}: similar {ours.mean():.3f}")
        for rival, top in rivals.items():
            theirs = gains(top, asked)
            error = 1.96 * (ours - theirs).std() / len(asked) ** 0.5 / theirs.mean()
            print(f"  {rival} {theirs.mean():.3f}, ratio {ours.mean() / theirs.mean():.2f} ± {error:.2f}")


if __name__ == "__main__":
    main()
