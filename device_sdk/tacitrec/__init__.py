"""Recommendations on the device, from a signed bundle and a history that never leaves."""

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec._installed import Release
from tacitrec._updater import Updater
from tacitrec_shared.errors import BundleError, StoreError, TacitrecError, TransferError

__all__ = [
    "Bundle",
    "BundleError",
    "Event",
    "Release",
    "StoreError",
    "TacitrecError",
    "TransferError",
    "Updater",
]
