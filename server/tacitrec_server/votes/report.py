"""The files that `tacitrec votes` writes."""

from pathlib import Path

from tacitrec_server.data.csv_output import csv_bytes
from tacitrec_server.votes.bias import bias_json
from tacitrec_server.votes.fit import Debiased
from tacitrec_server.votes.log import VoteLog
from tacitrec_shared.durable import write_durably


def write_report(folder: Path, log: VoteLog, result: Debiased) -> None:
    """helpfulness.csv and bias.json."""
    rows = zip(log.options, result.naive.round(6).tolist(), result.helpfulness.round(6).tolist(), strict=True)
    table = csv_bytes(
        ("group", "item_id", "naive", "helpfulness"), ((*ids, *values) for ids, *values in rows)
    )
    folder.mkdir(parents=True, exist_ok=True)
    write_durably(folder / "helpfulness.csv", table)
    write_durably(folder / "bias.json", bias_json(result.bias))
