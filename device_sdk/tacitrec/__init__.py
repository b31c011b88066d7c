"""Recommendations on the device, from a signed bundle and a history that never leaves."""

from tacitrec._bundle import Account, Bundle, Item
from tacitrec._event import Event
from tacitrec._multileave.weights import Weights
from tacitrec._page import Page, Prediction, Reason, Recommendation
from tacitrec._ranker import Ranker
from tacitrec._recommender import Recommender
from tacitrec._status import Status
from tacitrec._update.installed import Release
from tacitrec._updater import Updater
from tacitrec_shared.errors import BundleError, StoreError, TacitrecError, TransferError

__all__ = [
    "Account",
    "Bundle",
    "BundleError",
    "Event",
    "Item",
    "Page",
    "Prediction",
    "Ranker",
    "Reason",
    "Recommendation",
    "Recommender",
    "Release",
    "Status",
    "StoreError",
    "TacitrecError",
    "TransferError",
    "Updater",
    "Weights",
]
