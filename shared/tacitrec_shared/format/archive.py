"""The bundle's container: a zip whose manifest holds the hash of every other member."""

import hashlib
import io
import json
import re
import shutil
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from tacitrec_shared.errors import BundleError

FORMAT = 3
SDK_VERSION = "0.3.0"
LOWEST_SDK = "0.3.0"  # the first version that reads what this one writes
MANIFEST = "manifest.json"

MAX_BUNDLE_BYTES = 512 * 2**20
MAX_UNPACKED_BYTES = 1024 * 2**20
MAX_MANIFEST_BYTES = 4 * 2**20
MAX_MEMBERS = 256
MAX_INFLATION = 200  # unpacked bytes per packed byte, past the first 16 MiB
_MEMBER_NAME = re.compile(r"[a-z0-9_]+\.(bin|json|npy|onnx)")

# What zipfile, json and numpy raise on bytes that are not what they should be.
DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    ArithmeticError,
    AttributeError,
    EOFError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
)


@contextmanager
def reading(name: str, kind: str) -> Iterator[None]:
    """Turns whatever is wrong with a file into a BundleError.

    Args:
        name: What the error calls the file.
        kind: What it should have been, such as "a bundle".
    """
    try:
        yield
    except BundleError as error:
        raise BundleError(f"{name} is refused: {error}") from error
    except DAMAGE as error:
        raise BundleError(f"{name} is damaged or is not {kind}: {error}") from error


def to_json(value: Any) -> bytes:
    """Compact JSON. The same `value` always gives the same bytes."""
    return json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode()


def pack(manifest: Mapping[str, Any], members: Mapping[str, bytes]) -> bytes:
    """Zip the members under a manifest. The same input always gives the same bytes.

    Args:
        manifest: It gains the members' hashes, and the format's versions unless it has them.
        members: Each file's bytes, by its name.
    """
    hashes = {name: hashlib.sha256(data).hexdigest() for name, data in members.items()}
    head = to_json({"format": FORMAT, "lowest_sdk": LOWEST_SDK, **manifest, "sha256": hashes})
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, data in {MANIFEST: head, **members}.items():
            level = 9 if len(data) < 2**20 else None  # the best level is slow on a large member
            archive.writestr(zipfile.ZipInfo(name), data, zipfile.ZIP_DEFLATED, level)  # dated 1980
    return packed.getvalue()


def unpack(packed: bytes) -> tuple[str, dict[str, Any], dict[str, bytes]]:
    """The id, manifest and members of the zip in `packed`. Raises BundleError or one of DAMAGE."""
    with zipfile.ZipFile(io.BytesIO(packed)) as archive:
        _check_directory(archive.infolist(), len(packed))

        def read(name: str) -> bytes:
            """By pieces, or it would be in memory twice. zipfile stops at the size that it was told."""
            with archive.open(name) as member, io.BytesIO() as whole:
                shutil.copyfileobj(member, whole)
                return whole.getvalue()

        if archive.getinfo(MANIFEST).file_size > MAX_MANIFEST_BYTES:
            raise BundleError(f"its manifest is past the limit of {MAX_MANIFEST_BYTES:,} bytes")
        head = read(MANIFEST)
        manifest = json.loads(head)
        _check_version(manifest)
        names = set(archive.namelist()) - {MANIFEST}
        if names != set(manifest["sha256"]):
            raise BundleError("its members are not those that its manifest lists")
        if odd := sorted(name for name in names if not _MEMBER_NAME.fullmatch(name)):
            raise BundleError(f"it has a member with the forbidden name {odd[0]!r}")
        members = {name: read(name) for name in sorted(names)}
    for name, data in members.items():
        if hashlib.sha256(data).hexdigest() != manifest["sha256"][name]:
            raise BundleError(f"{name} does not match its hash, so it is damaged or was tampered with")
    return bundle_id(head), manifest, members


def bundle_id(manifest: bytes) -> str:
    """The id of the bundle whose `manifest` has these bytes."""
    return hashlib.sha256(manifest).hexdigest()[:16]


def version_parts(version: str) -> list[int]:
    """The numbers in `version`, for comparing. Raises ValueError if it is not a version."""
    return [int(part) for part in version.split(".")]


def _check_directory(entries: list[zipfile.ZipInfo], packed_size: int) -> None:
    if len(entries) > MAX_MEMBERS:
        raise BundleError(f"it has {len(entries):,} members, and the limit is {MAX_MEMBERS}")
    if len({entry.filename for entry in entries}) != len(entries):
        raise BundleError("it has two members of one name")
    if any(entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for entry in entries):
        raise BundleError("it uses a compression other than deflate")
    size = sum(entry.file_size for entry in entries)
    limit = min(MAX_UNPACKED_BYTES, 16 * 2**20 + MAX_INFLATION * packed_size)
    if size > limit:
        raise BundleError(f"it would unpack to {size:,} bytes, past the limit of {limit:,}")


def _check_version(manifest: dict[str, Any]) -> None:
    if type(manifest["format"]) is not int or manifest["format"] < 1:
        raise BundleError(f"its format version, {manifest['format']!r}, is not one")
    if manifest["format"] > FORMAT:
        raise BundleError(
            f"it has the newer format {manifest['format']}, and this SDK reads {FORMAT}: upgrade tacitrec"
        )
    if version_parts(manifest["lowest_sdk"]) > version_parts(SDK_VERSION):
        raise BundleError(
            f"it needs a newer SDK, {manifest['lowest_sdk']}, and this is {SDK_VERSION}: upgrade tacitrec"
        )
