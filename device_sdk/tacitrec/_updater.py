"""Getting the site's release onto the device, and finding it there again."""

import hashlib
import math
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tacitrec._bundle import Bundle
from tacitrec._update import Fetch, OnRequest
from tacitrec._update.experiments import ListedExperiments
from tacitrec._update.installed import Installation, Pointer, Release, assemble
from tacitrec_shared.durable import make_folder, write_durably
from tacitrec_shared.errors import BundleError, StoreError, TacitrecError, TransferError
from tacitrec_shared.forking import ForkGuard
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog_update import MAX_UPDATE_BYTES
from tacitrec_shared.format.experiments import Experiment
from tacitrec_shared.format.parts import MAX_LIST_BYTES, Part, read_list
from tacitrec_shared.format.site import IN_PARTS, ReleaseEntry, choose
from tacitrec_shared.locking import locked

if TYPE_CHECKING:
    from tacitrec._update.verify import VerifiedSite

Wanted = Callable[[Experiment], bool]
FOLDER = "releases"
_PATIENCE = 600.0  # seconds to wait for another thread's or process's update


class Updater:
    """Keeps the newest verified release in a subfolder of `data_dir`, which threads and processes may share.

    Args:
        data_dir: The folder for the releases.
        trusted_root: The site's `root.json`, as a path or bytes. Without it, only `update` is refused.
        timeout: A request fails when it stalls for this many seconds.
        fetch: Your own HTTP client. Given a URL, it returns the decoded body, whole or in chunks, or None for
            a 404 or 403.
        on_request: A function called after each request, with the URL and the number of bytes received.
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
        self._listed = ListedExperiments(self._installation.folder)
        self._importing = ForkGuard()

    def release(self) -> Release | None:
        """The installed release, or None."""
        pointer = self._installation.pointer()
        return pointer.release if pointer else None

    def current(self) -> Bundle | None:
        """The installed bundle, or None if there is none or it is damaged, which the next `update` repairs.

        It is the same object until another is installed. Raises BundleError if memory runs out.
        """
        return self._installation.current()

    def update(self, source: str | os.PathLike[str]) -> Bundle:
        """Install the current release of the site at `source`, as `Recommender.update` does."""
        return self._update(source, None)

    def _update(self, source: str | os.PathLike[str], wanted: Wanted | None) -> Bundle:
        """`wanted` picks the experiments whose candidate is fetched too."""
        try:
            return self._locked_update(source, wanted)
        except MemoryError as error:
            raise BundleError("there is not enough memory for the update") from error

    def _locked_update(self, source: str | os.PathLike[str], wanted: Wanted | None) -> Bundle:
        with self._importing:  # a child that is forked during an import could never finish it
            from tacitrec._update.fetch import Missing, Transport  # urllib3 is slow to import
            from tacitrec._update.verify import VerifiedSite

        def refresh(*arguments: Any) -> tuple[int, datetime]:
            with self._importing:
                from tacitrec._update import tuf_client
            return tuf_client.refresh(*arguments)

        def attempt() -> Bundle:
            return self._follow(VerifiedSite(folder / "metadata", root, transport, refresh), wanted)

        root = self._read_root()
        transport = Transport(os.fspath(source), self._timeout, self._fetch, self._on_request)
        folder = self._installation.folder
        try:
            make_folder(folder.parent, 0o700)
            make_folder(folder)
            with locked(folder / ".lock", _PATIENCE):
                try:
                    return attempt()
                except Missing:  # the site may have moved on, and removed it, since its timestamp was read
                    return attempt()
        except Missing as error:
            # The first file that a site must have, so the address is the likely cause.
            hint = ". Is this the site's address?" if "/timestamp.json: " in str(error) else ""
            raise TransferError(f"{error}{hint}") from None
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

    def _follow(self, site: "VerifiedSite", wanted: Wanted | None) -> Bundle:
        bundle = _install(site, self._choose(site.entries), self._installation)
        # The release is in place, and a device that cannot have the rest just takes no part.
        with suppress(OSError, TacitrecError, MemoryError):
            self._listed.write(site.experiments)
            self._follow_candidate(site, wanted)
        return bundle

    def _follow_candidate(self, site: "VerifiedSite", wanted: Wanted | None) -> None:
        """One that is still listed stays even if it is not wanted, since another profile may want it."""
        installation = self._listed.candidate
        listed = [(each, entry) for each in site.experiments if (entry := each.candidate(site.entries))]
        pointer = installation.pointer()
        if not pointer or all(entry.bundle_id != pointer.release.bundle_id for _, entry in listed):
            self._listed.drop_candidate()
        for experiment, entry in listed[-1:]:
            if wanted and wanted(experiment) and entry.readable:
                make_folder(installation.folder)
                _install(site, entry, installation)

    def _experiments(self) -> list[Experiment]:
        return self._listed.read()

    def _candidate(self, bundle_id: str) -> Bundle | None:
        with suppress(BundleError):
            if (bundle := self._listed.candidate.current()) and bundle.id == bundle_id:
                return bundle
        return None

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


def _install(site: "VerifiedSite", entry: ReleaseEntry, installation: Installation) -> Bundle:
    order, files, new_files = [], {}, {}

    def obtain(part: Part) -> bytes:
        data = installation.read(part.file)
        if data is None:
            data = new_files[part.file] = site.download(part)
        order.append(part.file)
        files[f"release {entry.number}'s {part.file}"] = data
        return data

    if entry.format >= IN_PARTS:
        listed = obtain(site.target(entry.parts_target, MAX_LIST_BYTES))
        for part in read_list(listed, f"release {entry.number}'s list"):
            obtain(part)
    else:
        obtain(site.target(entry.bundle_target, archive.MAX_BUNDLE_BYTES))
        if entry.catalog_version:
            obtain(site.target(entry.catalog_target, MAX_UPDATE_BYTES))
    release = Release(entry.number, entry.bundle_id, entry.catalog_version, datetime.now(UTC), site.expires)
    pointer = Pointer(release, tuple(order))
    bundle = installation.loaded(pointer) or assemble(files)
    if bundle.id != entry.bundle_id:
        raise BundleError(f"release {entry.number} names the bundle {entry.bundle_id}, and holds {bundle.id}")
    installation.switch(pointer, new_files, bundle)
    return bundle
