"""Getting the site's release onto the device, and finding it there again."""

import hashlib
import math
import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from tacitrec._bundle import Bundle
from tacitrec._update import Fetch, OnRequest
from tacitrec._update.installed import Installation, Pointer, Release, assemble
from tacitrec_shared.durable import make_folder, write_durably
from tacitrec_shared.errors import BundleError, StoreError, TransferError
from tacitrec_shared.forking import ForkGuard
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog_update import MAX_UPDATE_BYTES
from tacitrec_shared.format.site import ReleaseEntry, choose
from tacitrec_shared.locking import locked

if TYPE_CHECKING:
    from tacitrec._update.verify import VerifiedSite

FOLDER = "releases"
_PATIENCE = 600.0  # seconds to wait for another thread's or process's update


class Updater:
    """Keeps the newest verified release in a subfolder of `data_dir`, which threads and processes may share.

    `trusted_root` is the site's `root.json`, as a path or as bytes. Without one, only `update` is refused.

    A request fails when it stalls for `timeout` seconds, or when it falls that far behind a pace of
    2 kB a second. `fetch(url)` replaces the built-in HTTP client: it returns the body, whole or in chunks,
    or None where the server answers 404 or 403. `on_request(url, size)` hears of every request once it has
    ended, well or not, with the number of bytes received.

    Raises ValueError if `timeout` is not a positive number.
    """

    def __init__(
        self,
        data_dir: str | os.PathLike[str],
        trusted_root: str | os.PathLike[str] | bytes | None,
        *,
        timeout: float = 30.0,
        fetch: Fetch | None = None,
        on_request: OnRequest | None = None,
    ) -> None:
        if not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout!r}")
        self._installation = Installation(Path(data_dir).absolute() / FOLDER)
        self._root = trusted_root if isinstance(trusted_root, bytes | None) else Path(trusted_root).absolute()
        self._timeout, self._fetch, self._on_request = timeout, fetch, on_request
        self._loading = ForkGuard()
        self._loaded: tuple[Pointer, Bundle | None] | None = None

    def release(self) -> Release | None:
        """What is installed, by any process, or None. It reads one small file, and raises nothing."""
        pointer = self._installation.pointer()
        return pointer.release if pointer else None

    def current(self) -> Bundle | None:
        """The installed bundle with its catalog update. It writes nothing and uses no network.

        It is the same object until something else is installed, by any process, and asking again reads one
        small file. None means that nothing is installed or, where `release` is not None, that the files
        are damaged, which the next `update` mends. Raises BundleError if they do not fit in memory.
        """
        with self._loading:
            while (pointer := self._installation.pointer()) is not None:
                if self._loaded is not None:
                    loaded, bundle = self._loaded
                    if loaded == pointer or (bundle is not None and loaded.files == pointer.files):
                        return bundle
                bundle = self._load(pointer)
                # A file is also missing when another process has just switched and swept.
                if bundle is not None or self._installation.pointer() == pointer:
                    self._loaded = pointer, bundle
                    return bundle
            return None

    def update(self, source: str | os.PathLike[str]) -> Bundle:
        """Install what the site at this URL or folder offers, fetching only the files that are new.

        Raises TransferError, BundleError or StoreError, and then the installed release is as it was. Raises
        ValueError if there is no trusted root, or if `source` is neither an HTTP URL nor a folder.
        """
        try:
            return self._update(source)
        except MemoryError as error:
            raise BundleError("there is not enough memory for the update") from error

    def _update(self, source: str | os.PathLike[str]) -> Bundle:
        with self._loading:  # a child that is forked during an import could never finish it
            from tacitrec._update.fetch import Missing, Transport  # urllib3 and tuf take 0.4 s to import
            from tacitrec._update.verify import VerifiedSite

        root = self._read_root()
        transport = Transport(os.fspath(source), self._timeout, self._fetch, self._on_request)
        folder = self._installation.folder
        try:
            make_folder(folder.parent, 0o700)
            make_folder(folder)
            with locked(folder / ".lock", _PATIENCE):
                try:
                    return self._install(VerifiedSite(folder / "metadata", root, transport))
                except Missing:  # the site may have moved on, and removed it, since its timestamp was read
                    return self._install(VerifiedSite(folder / "metadata", root, transport))
        except Missing as error:
            raise TransferError(str(error)) from None
        except OSError as error:
            raise StoreError(f"cannot write the update to {folder}: {error.strerror or error}") from error

    def _read_root(self) -> bytes:
        if self._root is None:
            raise ValueError("update needs trusted_root: the site's root.json, shipped inside the app")
        if isinstance(self._root, bytes):
            return self._root
        try:
            return self._root.read_bytes()
        except OSError as error:
            raise BundleError(f"cannot read the trusted root {self._root}: {error.strerror}") from error

    def _install(self, site: "VerifiedSite") -> Bundle:
        entry = self._choose(site.entries)
        targets = [site.target(entry.bundle_target, archive.MAX_BUNDLE_BYTES)]
        if entry.catalog_version:
            targets.append(site.target(entry.catalog_target, MAX_UPDATE_BYTES))
        files, new_files = {}, {}
        for target in targets:
            data = self._installation.read(target.file)
            if data is None:
                data = new_files[target.file] = site.download(target)
            files[f"release {entry.number}'s {target.name}"] = data
        release = Release(
            entry.number, entry.bundle_id, entry.catalog_version, datetime.now(UTC), site.expires
        )
        pointer = Pointer(release, tuple(target.file for target in targets))
        loaded = self._loaded
        bundle = (loaded[1] if loaded and loaded[0].files == pointer.files else None) or assemble(files)
        if bundle.id != entry.bundle_id:
            raise BundleError(
                f"release {entry.number} names the bundle {entry.bundle_id}, and holds {bundle.id}"
            )
        self._installation.switch(pointer, new_files)
        with self._loading:
            self._loaded = pointer, bundle
        return bundle

    def _choose(self, entries: Sequence[ReleaseEntry]) -> ReleaseEntry:
        if entry := choose(entries, self._bucket):
            return entry
        if entries and not (last := entries[-1]).readable:
            raise BundleError(
                f"release {last.number} is newer than this SDK: it has format {last.format} and "
                f"needs tacitrec {last.lowest_sdk}, and this is {archive.SDK_VERSION}: upgrade tacitrec"
            )
        raise BundleError("the site has no release yet")

    def _bucket(self, number: int) -> float:
        """Steady while one release's rollout widens, and unrelated from one release to the next."""
        path = self._installation.folder / "rollout.seed"
        if not path.exists():
            write_durably(path, os.urandom(16), 0o600)
        digest = hashlib.sha256(path.read_bytes() + str(number).encode()).digest()
        return int.from_bytes(digest[:4]) / 2**32 * 100

    def _load(self, pointer: Pointer) -> Bundle | None:
        try:
            files = {
                name: data for name in pointer.files if (data := self._installation.read(name)) is not None
            }
            return assemble(files) if len(files) == len(pointer.files) else None
        except BundleError:
            return None
        except MemoryError as error:  # not damage, so the next call tries again
            raise BundleError(
                f"there is not enough memory to load release {pointer.release.number}"
            ) from error
