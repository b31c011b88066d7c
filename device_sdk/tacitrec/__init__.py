"""Recommendations on the device, from a signed bundle and a history that never leaves."""

from tacitrec._bundle import Bundle
from tacitrec._event import Event
from tacitrec_shared.errors import BundleError, StoreError, TacitrecError, TransferError

__all__ = ["Bundle", "BundleError", "Event", "StoreError", "TacitrecError", "TransferError"]
