"""Bring your own recommender: answer the exported accounts with `implicit`'s ALS.

    tacitrec accounts export ratings.csv --out export
    python examples/implicit_accounts.py ratings.csv export/histories.csv lists.csv
    tacitrec accounts import export lists.csv --out accounts.bundle

`Existing` stands for the system that you already run. It knows nothing of accounts, and treats each as a
new user. With your own system, only `answer` is left to write.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # implicit runs its own threads

import numpy as np
from implicit.cpu.als import AlternatingLeastSquares
from scipy.sparse import csr_matrix

from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.data.read_events import read_events


class Existing:
    """ALS on everybody's likes."""

    def __init__(self, path: Path) -> None:
        events = read_events(path)
        likes = csr_matrix(events.matrix(events.liked))
        likes.eliminate_zeros()
        self.item_ids = events.item_ids
        self.column_of = {item_id: column for column, item_id in enumerate(self.item_ids)}
        self.model = AlternatingLeastSquares(factors=64, regularization=30, alpha=3, random_state=0)
        self.model.fit(likes, show_progress=False)

    def recommend(self, liked: Sequence[str], count: int) -> list[str]:
        """The best items that a new user with these likes does not have yet."""
        history = np.zeros((1, len(self.item_ids)), np.float32)
        history[0, [self.column_of[item_id] for item_id in liked]] = 1
        count = min(count, len(self.item_ids) - len(liked))
        columns, _ = self.model.recommend(0, csr_matrix(history), count, recalculate_user=True)
        return [self.item_ids[column] for column in columns]


def answer(recommender: Existing, histories: Path, lists: Path) -> None:
    accounts = read_events(histories)
    rows = []
    for user, account_id in enumerate(accounts.user_ids):
        liked = [accounts.item_ids[item] for item in accounts.item[accounts.user == user]]
        ranked = recommender.recommend(liked, 300)
        rows += [(account_id, item_id, rank) for rank, item_id in enumerate(ranked, 1)]
    lists.write_bytes(csv_bytes(["user_id", "item_id", "rank"], rows))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("events", "histories", "lists"):
        parser.add_argument(name, type=Path)
    args = parser.parse_args()
    answer(Existing(args.events), args.histories, args.lists)
