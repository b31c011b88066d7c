"""The exception tree. Misuse of an argument raises `ValueError` instead.

TacitrecError
├── BundleError      a bundle, or the metadata that vouches for it, was rejected or is missing
├── TransferError    the source could not be reached, or stopped answering
└── StoreError       the device's own files could not be read or written
"""


class TacitrecError(Exception):
    """The base of tacitrec's errors, other than ValueError."""


class BundleError(TacitrecError):
    """A bundle or a site is missing, or was rejected as altered, expired, too new or too large."""


class TransferError(TacitrecError):
    """The site or the collector could not be reached, or stopped answering."""


class StoreError(TacitrecError):
    """The device's own files could not be read or written."""
