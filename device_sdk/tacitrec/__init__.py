"""Recommendations on the device, from a signed bundle and a history that leaves only if its user opts in."""

from tacitrec._bundle import Account, Bundle, Item
from tacitrec._event import Event
from tacitrec._modes import MODES, Mode
from tacitrec._multileave.weights import Weights
from tacitrec._page import Page, Prediction, Reason, Recommendation
from tacitrec._ranker import Ranker
from tacitrec._recommender import Recommender
from tacitrec._status import Status
from tacitrec._update.installed import Release
from tacitrec._updater import Updater
from tacitrec_shared.errors import BundleError, StoreError, TacitrecError, TransferError
from tacitrec_shared.format.archive import SDK_VERSION as _VERSION
from tacitrec_shared.format.settings import Reranking

__version__ = _VERSION

__all__ = [
    "MODES",
    "Account",
    "Bundle",
    "BundleError",
    "Event",
    "Item",
    "Mode",
    "Page",
    "Prediction",
    "Ranker",
    "Reason",
    "Recommendation",
    "Recommender",
    "Release",
    "Reranking",
    "Status",
    "StoreError",
    "TacitrecError",
    "TransferError",
    "Updater",
    "Weights",
]
