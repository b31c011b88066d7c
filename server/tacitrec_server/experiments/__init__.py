"""Proof of lift: signing an experiment into a site, and reading the devices' answer."""

from tacitrec_server.experiments.estimation import Estimate, devices_needed, estimate
from tacitrec_server.experiments.reading import Result, result, results
from tacitrec_server.experiments.signing import start, stop
from tacitrec_shared.format.experiments import Experiment, Side

__all__ = [
    "Estimate",
    "Experiment",
    "Result",
    "Side",
    "devices_needed",
    "estimate",
    "result",
    "results",
    "start",
    "stop",
]
