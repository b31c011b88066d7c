"""The only part of the SDK that sends anything. It is off until the user allows it."""

from tacitrec.sharing._post import Request
from tacitrec.sharing._sharing import Sharing, SharingStatus

__all__ = ["Request", "Sharing", "SharingStatus"]
