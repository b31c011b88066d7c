"""One writer at a time, among threads and processes. The system frees the lock when its holder dies."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path, patience: float) -> Iterator[None]:
    """Hold the lock that the file `path` stands for. Raises TimeoutError after `patience` seconds."""
    from filelock import FileLock, Timeout  # which is slow to import, and no page needs it

    lock = FileLock(path, preserve_lock_file=True)  # with no fallback to a lock that outlives its holder
    try:
        lock.acquire(patience, poll_interval=0.02)
    except Timeout:
        raise TimeoutError(f"another writer has held {path} for over {patience:g} s") from None
    try:
        yield
    finally:
        lock.release()
