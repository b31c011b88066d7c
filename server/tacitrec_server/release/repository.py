"""A site as a TUF repository of plain files.

Every file but `timestamp.json` is written once, under a new name. Replacing that one file is the commit, so
a reader, or a crash, finds the site either as it was or as it will be.
"""

import hashlib
import re
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import TypeVar

from securesystemslib.signer import Signer  # type: ignore[attr-defined]
from tuf.api.exceptions import RepositoryError
from tuf.api.metadata import Metadata, MetaFile, Root, Snapshot, TargetFile, Targets, Timestamp  # type: ignore[attr-defined]

from tacitrec_server.errors import InputError
from tacitrec_shared.durable import write_durably
from tacitrec_shared.format.site import METADATA, TARGETS, stored_name
from tacitrec_shared.locking import locked

ROOT_LIFE = timedelta(days=3650)
TARGETS_LIFE = timedelta(days=365)
DEFAULT_DAYS = 7.0  # that the timestamp and the snapshot last
GRACE_SECONDS = 3600  # that replaced files stay, for downloads under way and for caches
_PATIENCE = 600.0
_LIFE_FIELD = "x-tacitrec-lifetime-seconds"
_STORED = re.compile(r"[0-9a-f]{64}\..+")
_ASIDE = f".*.{'[0-9a-f]' * 12}.tmp"  # as a killed `write_durably` leaves it

Role = TypeVar("Role", Root, Targets, Snapshot, Timestamp)


def clock(now: datetime | None) -> datetime:
    return (now or datetime.now(UTC)).replace(microsecond=0)


def lifetime(days: float) -> timedelta:
    if not 0.01 <= days <= TARGETS_LIFE.days:
        raise InputError(f"--days must be from 0.01 to {TARGETS_LIFE.days}, not {days:g}")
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
    if not (site / METADATA / "timestamp.json").is_file():
        raise InputError(f"{site} is not a site: make one with `tacitrec init --site {site} --keys DIR`")


def write_root(site: Path, root: Root, *signers: Signer) -> None:
    data = signed_bytes(root, *signers)
    write_durably(site / METADATA / f"{root.version}.root.json", data)
    write_durably(site / "root.json", data)


def write_targets(site: Path, targets: Targets, signer: Signer, now: datetime) -> MetaFile:
    targets.version, targets.expires = _next_version(site, "targets"), now + TARGETS_LIFE
    return _write_numbered(site, targets, signer)


def write_timestamp(
    site: Path, version: int, targets: MetaFile, signers: Mapping[str, Signer], now: datetime, life: timedelta
) -> None:
    """The commit: a new snapshot that names `targets`, then the timestamp that names the snapshot."""
    snapshot = Snapshot(_next_version(site, "snapshot"), expires=now + life, meta={"targets.json": targets})
    timestamp = Timestamp(
        version,
        expires=now + life,
        snapshot_meta=_write_numbered(site, snapshot, signers["snapshot"]),
        unrecognized_fields={_LIFE_FIELD: round(life.total_seconds())},
    )
    write_durably(site / METADATA / "timestamp.json", signed_bytes(timestamp, signers["timestamp"]))


def _next_version(site: Path, role: str) -> int:
    """Past any file that an interrupted command left, since a cache may hold that one for good."""
    return max(versions(site, role), default=0) + 1


def _write_numbered(site: Path, role: Role, signer: Signer) -> MetaFile:
    data = signed_bytes(role, signer)
    write_durably(site / METADATA / f"{role.version}.{role.type}.json", data)
    return MetaFile.from_data(role.version, data, ["sha256"])


class Repository:
    """The site's committed metadata. It is verified, so that a tampered file is never re-signed.

    Raises InputError if the folder is not a site, or a file in it is damaged.
    """

    def __init__(self, site: Path) -> None:
        require_site(site)
        self.site = site
        stamp = (site / METADATA / "timestamp.json").read_bytes()  # first, as a rotation adds roots before it
        roots = versions(site, "root")
        self.root = self._read(Root, f"{max(roots, default=1)}.root.json")
        self.timestamp = self._read(Timestamp, "timestamp.json", data=stamp)
        listed = self.timestamp.snapshot_meta
        self.snapshot = self._read(Snapshot, f"{listed.version}.snapshot.json", listed)
        listed = self.snapshot.meta["targets.json"]
        self.targets = self._read(Targets, f"{listed.version}.targets.json", listed)

    @classmethod
    @contextmanager
    def editing(cls, site: Path) -> Iterator["Repository"]:
        """Commands on one site take turns."""
        require_site(site)
        with locked(site / ".lock", _PATIENCE):
            yield cls(site)

    @property
    def life(self) -> timedelta:
        """How long the timestamp was last signed for."""
        return timedelta(seconds=self.timestamp.unrecognized_fields[_LIFE_FIELD])

    @property
    def expiry(self) -> dict[str, datetime]:
        """When each role's signature runs out."""
        return {role.type: role.expires for role in (self.root, self.targets, self.snapshot, self.timestamp)}

    def path(self, target: str) -> Path:
        return self.site / TARGETS / stored_name(target, self.targets.targets[target].hashes["sha256"])

    def read(self, target: str) -> bytes:
        path = self.path(target)
        data = path.read_bytes()
        if hashlib.sha256(data).hexdigest() != self.targets.targets[target].hashes["sha256"]:
            raise InputError(f"{path} does not match its signed hash: restore it from a copy of the site")
        return data

    def add(self, target: str, data: bytes) -> None:
        """No device hears of it before `commit`."""
        self.targets.targets[target] = TargetFile.from_data(target, data, ["sha256"])
        path = self.path(target)
        if not path.exists() or path.read_bytes() != data:
            path.parent.mkdir(exist_ok=True)
            write_durably(path, data)

    def commit(self, signers: Mapping[str, Signer], now: datetime, life: timedelta | None = None) -> None:
        """Sign the snapshot and the timestamp anew, and the targets too if `signers` has their key."""
        replaced = {"snapshot": self.snapshot.version, "targets": self.targets.version}
        targets = self.snapshot.meta["targets.json"]
        if "targets" in signers:
            targets = write_targets(self.site, self.targets, signers["targets"], now)
        write_timestamp(self.site, self.timestamp.version + 1, targets, signers, now, life or self.life)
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
        named = set()
        for path in versions(self.site, "targets").values():
            with suppress(RepositoryError):  # an old file that is damaged serves nobody
                listed = Metadata[Targets].from_bytes(path.read_bytes()).signed.targets
                named |= {stored_name(name, file.hashes["sha256"]) for name, file in listed.items()}
        ours = [path for path in (self.site / TARGETS).glob("*") if _STORED.fullmatch(path.name)]
        leftovers = [path for part in (".", METADATA, TARGETS) for path in (self.site / part).glob(_ASIDE)]
        for path in (*ours, *leftovers):
            if path.name not in named:
                path.unlink()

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
                f"{path} is damaged or was tampered with, so restore it from a copy: {cause}"
            ) from error
        return metadata.signed
