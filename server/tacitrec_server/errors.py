"""The server's one error of its own."""

from tacitrec_shared.errors import TacitrecError


class InputError(TacitrecError):
    """A file, folder or option cannot be used. The message names it, the row if any, and the cause."""
