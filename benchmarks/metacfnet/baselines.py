"""What the networks are set beside: two rules that know nothing of the user, and tacitrec's own model."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import tacitrec
from tacitrec_server.errors import InputError

from .splits import Scores, Split, click_pairs


def popularity(split: Split) -> Scores:
    return split.item_counts[split.candidates].astype(np.float32)


def unseen_first(split: Split) -> Scores:
    """Items with no training click, then the rest by popularity. It measures what a split leaks."""
    counts = popularity(split)
    return np.where(counts == 0, counts.max() + 1, counts)


def default_model(split: Split, seed: int) -> Scores:
    """`tacitrec train` with privacy and the floor off, then the SDK on each user's training clicks."""
    with tempfile.TemporaryDirectory() as folder:
        events, items, bundle = (Path(folder, name) for name in ("events.csv", "items.csv", "model.bundle"))
        np.savetxt(
            events, np.column_stack(click_pairs(split.clicks)), "%d,%d", header="user,item", comments=""
        )
        np.savetxt(items, np.arange(split.clicks.shape[1]), "%d", header="item", comments="")
        options = ["--items", str(items), "--out", str(bundle), "--seed", str(seed)]
        options += ["--epsilon", "off", "--min-support", "1"]
        command = [sys.executable, "-m", "tacitrec_server", "train", str(events), *options]
        if subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
            raise InputError("tacitrec train failed; its message is above")
        ranker = tacitrec.Ranker(tacitrec.Bundle.load(bundle))
    place = np.argsort([int(item_id) for item_id in ranker.bundle.item_ids])
    scores = np.empty(split.candidates.shape, np.float32)
    for case, user in enumerate(split.users):
        history = [tacitrec.Event(str(item)) for item in split.clicks[[user]].indices]
        scores[case] = ranker.scores(history)[place[split.candidates[case]]]
    return scores
