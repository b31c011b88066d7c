"""The exception tree. Misuse of an argument raises `ValueError` instead.

TacitrecError
├── BundleError      a bundle, or the metadata that vouches for it, was rejected or is missing
├── TransferError    the source could not be reached, or stopped answering
└── StoreError       the device's own files could not be read or written
"""


class TacitrecError(Exception):
    """Base of every error that tacitrec raises on purpose."""


class BundleError(TacitrecError):
    """A bundle, or the metadata that vouches for it, was rejected or is missing."""


class TransferError(TacitrecError):
    """The source could not be reached, or stopped answering."""


class StoreError(TacitrecError):
    """The device's own files could not be read or written."""
