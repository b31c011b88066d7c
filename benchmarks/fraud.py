"""How well REV2's fairness finds the fraudulent raters of Bitcoin OTC, as labelled by Kumar et al.

python benchmarks/fraud.py bitcoin-otc
"""

import argparse
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

from tacitrec_server.data.read_events import read_events
from tacitrec_server.quality.assess import Assessment, assess
from tacitrec_shared.arrays import Floats, Mask


def average_precision(suspicion: Floats, fraud: Mask) -> float:
    """Raters with equal scores are taken together, so no order among them is assumed."""
    flagged = suspicion >= suspicion[fraud, None]
    return float(np.mean((flagged & fraud).sum(axis=1) / flagged.sum(axis=1)))


def auc(suspicion: Floats, fraud: Mask) -> float:
    return float((rankdata(suspicion.round(6))[fraud].mean() - (fraud.sum() + 1) / 2) / (~fraud).sum())


def labelled(folder: Path) -> tuple[Assessment, list[int], Mask]:
    """The assessment, the raters who have a label, and which of those are fraudulent."""
    events = read_events(folder / "otc_network.csv")
    found = assess(events)
    labels = dict(line.split(",") for line in (folder / "otc_gt.csv").read_text().split())
    raters = [user for user, user_id in enumerate(events.user_ids) if user_id in labels]
    fraud = np.array([int(labels[events.user_ids[user]]) < 0 for user in raters])
    return found, raters, fraud


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds otc_network.csv and otc_gt.csv")
    folder = parser.parse_args().folder
    found, raters, fraud = labelled(folder)
    suspicion, shared = -found.fairness[raters], found.weight[raters] < 1
    print(f"{len(raters)} labelled raters, of whom {fraud.mean():.1%} are fraudulent")
    print(
        f"Fairness: average precision {average_precision(suspicion, fraud):.3f}, "
        f"AUC {auc(suspicion, fraud):.3f}"
    )
    print(
        f"{np.sum(found.weight < 1)} accounts share a vote: {np.sum(shared & fraud)} labelled fraudulent, "
        f"{np.sum(shared & ~fraud)} benign"
    )


if __name__ == "__main__":
    main()
