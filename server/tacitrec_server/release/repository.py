"""A site as a TUF repository of plain files.

Every file but `timestamp.json` is written once, under a new name. Replacing that one file is the commit, so
a reader, or a crash, finds the site either as it was or as it will be.
"""

import hashlib
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from securesystemslib.signer import Signer  # type: ignore[attr-defined]
from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, TargetFile, Targets, Timestamp  # type: ignore[attr-defined]

from tacitrec_server.errors import InputError, Option
from tacitrec_shared.durable import write_durably
from tacitrec_shared.errors import BundleError
from tacitrec_shared.format.parts import Part, kind_of, read_list
from tacitrec_shared.format.site import METADATA, RELEASES_FIELD, TARGETS, stored_name

ROOT_LIFE = timedelta(days=3650)
TARGETS_LIFE = timedelta(days=365)
DEFAULT_DAYS = 7.0  # that the timestamp and the snapshot last
GRACE_SECONDS = 3600  # that replaced files stay, for downloads under way and for caches
PATIENCE = 600.0  # seconds to wait for another command on the same site
_LIFE_FIELD = "x-tacitrec-lifetime-seconds"
_STORED = re.compile(r"[0-9a-f]{64}\..+")
_ASIDE = f".*.{'[0-9a-f]' * 12}.tmp"  # as a killed `write_durably` leaves it

Role = TypeVar("Role", Root, Targets, Snapshot, Timestamp)


def clock(now: datetime | None) -> datetime:
    return (now or datetime.now(UTC)).replace(microsecond=0)


def lifetime(days: float) -> timedelta:
    if not 0.01 <= days <= TARGETS_LIFE.days:
        raise InputError(f"{Option('days')} must be from 0.01 to {TARGETS_LIFE.days}, not {days:g}")
    return timedelta(days=days)


def signed_bytes(role: Role, *signers: Signer) -> bytes:
    metadata = Metadata(role)
    for signer in signers:
        metadata.sign(signer, append=True)
    return metadata.to_bytes()


def versions(site: Path, role: str) -> dict[int, Path]:
    """The role's numbered files, oldest first."""
    paths = {path.name.partition(".")[0]: path for path in (site / METADATA).glob(f"*.{role}.json")}
    return dict(sorted((int(number), path) for number, path in paths.items() if number.isdecimal()))


def require_site(site: Path) -> None:
    """Raises InputError unless the folder has a timestamp."""
    if not (site / METADATA / "timestamp.json").is_file():
        raise InputError(
            f"{site} is not a site. If it was one, `tacitrec repair` makes it again from its keys. "
            "For a first site, run `tacitrec init`"
        )


def write_root(site: Path, root: Root, *signers: Signer) -> None:
    data = signed_bytes(root, *signers)
    write_durably(site / METADATA / f"{root.version}.root.json", data)
    write_durably(site / "root.json", data)


def write_targets(site: Path, targets: Targets, signer: Signer, now: datetime) -> MetaFile:
    targets.version, targets.expires = _next_version(*versions(site, "targets")), now + TARGETS_LIFE
    return _write_numbered(site, targets, signer)


def write_timestamp(
    site: Path, last: int, targets: MetaFile, signers: Mapping[str, Signer], now: datetime, life: timedelta
) -> None:
    """The commit: a new snapshot that names `targets`, then the timestamp that names the snapshot.

    `last` is the version of the timestamp that it replaces.
    """
    version = _next_version(last, *versions(site, "snapshot"))
    snapshot = Snapshot(version, expires=now + life, meta={"targets.json": targets})
    timestamp = Timestamp(
        version,
        expires=now + life,
        snapshot_meta=_write_numbered(site, snapshot, signers["snapshot"]),
        unrecognized_fields={_LIFE_FIELD: round(life.total_seconds())},
    )
    write_durably(site / METADATA / "timestamp.json", signed_bytes(timestamp, signers["timestamp"]))


def _next_version(*used: int) -> int:
    """The time in milliseconds, unless that is not past the versions used.

    A count would repeat itself after the site is restored from a backup. Devices would then ignore or refuse
    the new files, and caches would go on serving the old ones of the same name.
    """
    return max(time.time_ns() // 10**6, max(used, default=0) + 1)


def _write_numbered(site: Path, role: Role, signer: Signer) -> MetaFile:
    data = signed_bytes(role, signer)
    write_durably(site / METADATA / f"{role.version}.{role.type}.json", data)
    return MetaFile.from_data(role.version, data, ["sha256"])


@lru_cache(maxsize=64)
def _sha256(path: Path, *state: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class Repository:
    """The site's committed metadata. It is verified, so that a tampered file is never re-signed.

    Raises InputError if the folder is not a site, or a file in it is damaged.
    """

    def __init__(self, site: Path, *, roots_only: bool = False) -> None:
        """With `roots_only`, the other roles start empty, for a site that has lost them."""
        self.site = site
        if roots_only:
            self.root = self._read_root()
            self.timestamp = Timestamp(unrecognized_fields={_LIFE_FIELD: DEFAULT_DAYS * 86_400})
            self.snapshot, self.targets = Snapshot(), Targets(unrecognized_fields={RELEASES_FIELD: []})
            return
        require_site(site)
        stamp = (site / METADATA / "timestamp.json").read_bytes()  # first, as a rotation adds roots before it
        self.root = self._read_root()
        self.timestamp = self._read(Timestamp, "timestamp.json", data=stamp)
        listed = self.timestamp.snapshot_meta
        self.snapshot = self._read(Snapshot, f"{listed.version}.snapshot.json", listed)
        listed = self.snapshot.meta["targets.json"]
        self.targets = self._read(Targets, f"{listed.version}.targets.json", listed)

    @property
    def life(self) -> timedelta:
        """How long the timestamp was last signed for."""
        return timedelta(seconds=self.timestamp.unrecognized_fields[_LIFE_FIELD])

    @property
    def expiry(self) -> dict[str, datetime]:
        """When each role's signature runs out."""
        return {role.type: role.expires for role in (self.root, self.targets, self.snapshot, self.timestamp)}

    def path(self, target: str) -> Path:
        """The file of a listed `target`."""
        return self.site / TARGETS / self.part(target).file

    def part(self, target: str) -> Part:
        """The stored name and the length of a listed `target`."""
        listed = self.targets.targets[target]
        return Part(stored_name(target, listed.hashes["sha256"]), listed.length)

    def is_whole(self, part: Part) -> bool:
        """Whether the file of `part` is there and matches its hash. It is hashed again only if it changes."""
        try:
            status = (path := self.site / TARGETS / part.file).stat()
            digest = _sha256(path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
        except OSError:
            return False
        return part.file.startswith(f"{digest}.")

    def read(self, target: str) -> bytes:
        """As `read_part`, for a listed `target`."""
        return self.read_part(self.part(target))

    def read_part(self, part: Part) -> bytes:
        """Raises InputError, which names the remedies, if the file of `part` is missing or damaged."""
        path, problem = self.site / TARGETS / part.file, "is missing"
        with suppress(FileNotFoundError):
            data, problem = path.read_bytes(), "does not match its signed hash"
            if part.file.startswith(f"{hashlib.sha256(data).hexdigest()}."):
                return data
        raise InputError(f"{path} {problem}: copy it from the host or a backup, or run `tacitrec repair`")

    def add(self, target: str, data: bytes) -> None:
        """List a `target` that holds `data`. No device hears of it before `commit`."""
        self.targets.targets[target] = TargetFile.from_data(target, data, ["sha256"])
        self.store(target, data)

    def store(self, kind: str, data: bytes) -> Part:
        """Write `data` under its hash and this `kind`. It stays for as long as a target names it."""
        if not self.is_whole(part := Part.of(kind, data)):
            (self.site / TARGETS).mkdir(exist_ok=True)
            write_durably(self.site / TARGETS / part.file, data)
        return part

    def commit(self, signers: Mapping[str, Signer], now: datetime, life: timedelta | None = None) -> None:
        """Sign the snapshot and the timestamp anew, and the targets too if `signers` has their key."""
        replaced = {"snapshot": self.snapshot.version, "targets": self.targets.version}
        targets = self.snapshot.meta["targets.json"]
        if "targets" in signers:
            targets = write_targets(self.site, self.targets, signers["targets"], now)
        write_timestamp(self.site, self.timestamp.version, targets, signers, now, life or self.life)
        self._sweep(replaced)

    def _sweep(self, replaced: Mapping[str, int]) -> None:
        """Remove what no metadata of the last hour names. Roots stay, for apps that embed an old one."""
        cutoff = time.time() - GRACE_SECONDS
        for role, previous in replaced.items():
            files = versions(self.site, role)
            settled = [version for version, path in files.items() if path.stat().st_mtime < cutoff]
            oldest_needed = min(max(settled, default=0), previous)
            for version, path in files.items():
                if version < oldest_needed:
                    path.unlink()
        self.remove_unnamed()

    def remove_unnamed(self) -> None:
        """Remove the files that no targets metadata on the site leads to."""
        folder, named = self.site / TARGETS, set()
        for path in versions(self.site, "targets").values():
            with suppress(RepositoryError):  # an old file that is damaged serves nobody
                listed = Metadata[Targets].from_bytes(path.read_bytes()).signed.targets
                named |= {stored_name(name, file.hashes["sha256"]) for name, file in listed.items()}
        for name in [name for name in named if kind_of(name) == "parts"]:
            try:
                named |= {part.file for part in read_list((folder / name).read_bytes(), name)}
            except (OSError, BundleError):
                if name in {self.part(target).file for target in self.targets.targets}:
                    return  # the operator may yet copy the list back, so its parts must stay
        ours = [path for path in folder.glob("*") if _STORED.fullmatch(path.name)]
        leftovers = [path for part in (".", METADATA, TARGETS) for path in (self.site / part).glob(_ASIDE)]
        for path in (*ours, *leftovers):
            if path.name not in named:
                path.unlink()

    def _read_root(self) -> Root:
        return self._read(Root, f"{max(versions(self.site, 'root'), default=1)}.root.json")

    def _read(self, kind: type[Role], name: str, listed: MetaFile | None = None, data: bytes = b"") -> Role:
        path = self.site / METADATA / name
        try:
            data = data or path.read_bytes()
            if listed is not None:
                listed.verify_length_and_hashes(data)
            metadata = Metadata[Role].from_bytes(data)
            if not isinstance(metadata.signed, kind):
                raise RepositoryError(f"it is not {kind.type} metadata")
            root = metadata.signed if isinstance(metadata.signed, Root) else self.root
            root.verify_delegate(kind.type, metadata.signed_bytes, metadata.signatures)
        except (RepositoryError, OSError) as error:
            cause = getattr(error, "strerror", error)
            raise InputError(
                f"{path} is damaged or was tampered with, so run `tacitrec repair`: {cause}"
            ) from error
        return metadata.signed
