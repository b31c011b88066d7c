"""Writing a file so that a crash leaves either the old bytes or the new ones."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

# Windows refuses to replace a file while any reader has it open. Ours read it whole and close it at once.
_REPLACE_PAUSES = (0.01, 0.03, 0.1, 0.3, 1.0, 3.0) if sys.platform == "win32" else ()


def _sync(descriptor: int) -> None:
    if sys.platform == "darwin" or sys.platform == "ios":  # where fsync stops at the drive's cache
        import fcntl

        with suppress(OSError):  # some file systems, such as network ones, have only fsync
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def _replace(source: Path, target: Path) -> None:
    for pause in _REPLACE_PAUSES:
        with suppress(PermissionError):
            source.replace(target)
            return
        time.sleep(pause)
    source.replace(target)


def sync_folder(folder: Path) -> None:
    """Make a rename inside `folder` survive a power cut. Windows has no such call. Raises OSError."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)


def write_durably(path: Path, data: bytes, mode: int = 0o666) -> None:
    """Write aside, sync, then switch. `mode` is narrowed by the umask. Raises OSError."""
    aside = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(aside, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            _sync(file.fileno())
        _replace(aside, path)
    except BaseException:
        aside.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def make_folder(folder: Path, mode: int = 0o777) -> None:
    """Make `folder` with this mode, and any missing parent, to survive a power cut. Raises OSError."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(mode, exist_ok=True)
        sync_folder(folder.parent)
