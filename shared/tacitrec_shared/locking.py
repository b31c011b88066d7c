"""One writer at a time, among threads and processes. The system frees the lock when its holder dies."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO
from pathlib import Path

from tacitrec_shared.forking import in_child

if sys.platform == "win32":
    import msvcrt

    def _take(file: FileIO) -> None:
        msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)

    def _free(file: FileIO) -> None:
        """Closing the file does it."""

else:
    import fcntl

    def _take(file: FileIO) -> None:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def _free(file: FileIO) -> None:
        if not file.closed:
            fcntl.flock(file, fcntl.LOCK_UN)


@contextmanager
def locked(path: Path, patience: float) -> Iterator[None]:
    """Hold the lock that the file `path` stands for. Raises TimeoutError after `patience` seconds.

    A forked child shares the open file, and with it the lock. So the child closes its copy, which covers a
    holder that dies, and the holder unlocks, which covers a fork that Python never heard of.
    """
    deadline = time.monotonic() + patience
    with path.open("ab", buffering=0) as file:
        in_child(file, FileIO.close)
        while True:
            try:
                _take(file)
                break
            except (BlockingIOError, PermissionError):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"another writer has held {path} for over {patience:g} s") from None
                time.sleep(0.02)
        try:
            yield
        finally:
            _free(file)
