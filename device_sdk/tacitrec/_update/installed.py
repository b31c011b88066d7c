"""The installed release: files named by their hash, and one small pointer that switches between them."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

from tacitrec._bundle import Bundle
from tacitrec_shared.durable import write_durably
from tacitrec_shared.errors import BundleError
from tacitrec_shared.forking import ForkGuard
from tacitrec_shared.format import archive
from tacitrec_shared.format.catalog_update import CatalogUpdate
from tacitrec_shared.format.contents import parse_contents
from tacitrec_shared.format.parts import KINDS, kind_of, read_model, read_part, state_of

_POINTER = "installed.json"
_POINTER_VERSION = 1


@dataclass(frozen=True)
class Release:
    """What is installed. `catalog_version` is 0 until the bundle has a catalog update.

    `checked` is the time of the last successful update, and `expires` is when its signatures expire.
    """

    number: int
    bundle_id: str
    catalog_version: int
    checked: datetime
    expires: datetime


@dataclass(frozen=True)
class Pointer:
    """`files` names the list of parts and then each part or, before format 3, a bundle and its update."""

    release: Release
    files: tuple[str, ...]

    def to_bytes(self) -> bytes:
        times = {"checked": self.release.checked.timestamp(), "expires": self.release.expires.timestamp()}
        return archive.to_json(
            {"version": _POINTER_VERSION, **vars(self.release), **times, "files": self.files}
        )

    @classmethod
    def from_bytes(cls, raw: bytes) -> "Pointer | None":
        try:
            data = json.loads(raw)
            files = tuple(Path(name).name for name in data["files"])
            if data["version"] != _POINTER_VERSION or not files:
                return None
            checked, expires = (datetime.fromtimestamp(data[name], UTC) for name in ("checked", "expires"))
            number, catalog_version = int(data["number"]), int(data["catalog_version"])
            return cls(Release(number, data["bundle_id"], catalog_version, checked, expires), files)
        except (*archive.DAMAGE, OSError):
            return None


def assemble(files: Mapping[str, bytes]) -> Bundle:
    """The bundle that a release's files make. Raises BundleError.

    Args:
        files: In the order of `Pointer.files`, by what errors call them. A name ends with the file's kind.
    """
    (name, packed), *rest = ((name, data) for name, data in files.items() if kind_of(name) != "parts")
    if kind_of(name) == "model":
        state = state_of([(kind_of(each), read_part(data, each)) for each, data in rest])
        return Bundle(*read_model(packed, name, state), state.hidden)
    bundle_id, contents = parse_contents(packed, name)
    for name, packed in rest:
        update = CatalogUpdate.from_bytes(packed, bundle_id, name)
        return Bundle(bundle_id, update.applied(contents), update.withdrawn)
    return Bundle(bundle_id, contents)


class Installation:
    """The folder that holds them. Readers need no lock; writers hold the updater's."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._pointer_path = folder / _POINTER
        self._parsed: tuple[bytes, Pointer | None] = (b"", None)
        self._loading = ForkGuard()
        self._loaded: tuple[Pointer, Bundle | None] | None = None

    def pointer(self) -> Pointer | None:
        try:
            raw = self._pointer_path.read_bytes()
        except OSError:
            return None
        parsed = self._parsed
        if parsed[0] != raw:
            parsed = self._parsed = raw, Pointer.from_bytes(raw)
        return parsed[1]

    def current(self) -> Bundle | None:
        """As `Updater.current`."""
        with self._loading:
            while (pointer := self.pointer()) is not None:
                if self._loaded is not None:
                    loaded, bundle = self._loaded
                    if loaded == pointer or (bundle is not None and loaded.files == pointer.files):
                        return bundle
                bundle = self._load(pointer)
                # A file is also missing when another process has just switched and swept.
                if bundle is not None or self.pointer() == pointer:
                    self._loaded = pointer, bundle
                    return bundle
            return None

    def loaded(self, pointer: Pointer) -> Bundle | None:
        """The bundle in memory, if it was made of these files."""
        loaded = self._loaded
        return loaded[1] if loaded and loaded[0].files == pointer.files else None

    def read(self, name: str) -> bytes | None:
        """The file, if it is there and still has the hash that its name starts with."""
        try:
            data = (self.folder / name).read_bytes()
        except OSError:
            return None
        return data if hashlib.sha256(data).hexdigest() == name.partition(".")[0] else None

    def switch(self, pointer: Pointer, new_files: Mapping[str, bytes], bundle: Bundle) -> None:
        """The old release stays whole and, until the last write, is the installed one. Raises OSError."""
        old = self.pointer()
        self._sweep([*pointer.files, *(old.files if old else ())])  # what a killed update left takes room
        for name, data in new_files.items():
            write_durably(self.folder / name, data)
        write_durably(self._pointer_path, pointer.to_bytes())
        self._sweep(pointer.files)
        with self._loading:
            self._loaded = pointer, bundle

    def _load(self, pointer: Pointer) -> Bundle | None:
        try:
            files = {name: data for name in pointer.files if (data := self.read(name)) is not None}
            return assemble(files) if len(files) == len(pointer.files) else None
        except (BundleError, *archive.DAMAGE):  # a damaged pointer may name any files
            return None
        except MemoryError as error:  # not damage, so the next call tries again
            raise BundleError(
                f"there is not enough memory to load release {pointer.release.number}"
            ) from error

    def _sweep(self, keep: Iterable[str]) -> None:
        patterns = [*(f"*.{kind}" for kind in (*KINDS, "parts", "bundle", "catalog")), "**/.*.tmp"]
        found = {path for pattern in patterns for path in self.folder.glob(pattern)}
        for path in found - {self.folder / name for name in keep}:
            with suppress(OSError):  # the next update tries again
                path.unlink()
