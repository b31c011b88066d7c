"""A history as the JSON text that every SDK reads, plain or encrypted: docs/spec/history.md."""

import json
import os
import unicodedata
from collections.abc import Callable, Iterable
from dataclasses import asdict
from typing import Any, TypeVar

from tacitrec._store.codec import checked_key
from tacitrec._store.merge import History, event_order
from tacitrec._store.mutes import MAX_MUTES
from tacitrec._store.records import (
    MALFORMED,
    checked_id,
    event_from_json,
    ignored_from_json,
    impression_from_json,
    mute_from_json,
    numbered,
    to_json,
)

T = TypeVar("T")

FORMAT, VERSION = "tacitrec history", 2
MAX_EXPORT_BYTES = 256 * 2**20
_SCRYPT = {"n": 2**14, "r": 8, "p": 1}  # 16 MiB. An engine with no JIT needs seconds for this much
_NONCE = bytes(12)  # each export has a salt of its own, and so a key of its own


def write_export(history: History) -> str:
    """JSON with one record a line, so that a person can read it. Equal histories give equal text."""
    lists: dict[str, Iterable[Any]] = {
        "events": map(to_json, history.events),
        "pages": map(to_json, sorted(history.pages, key=lambda page: (page.time, page.page_id))),
        "ignored": map(to_json, history.ignored),
        "mutes": map(asdict, history.mutes),
        "erased": sorted(history.erased),
    }
    lines = {name: ",".join(f"\n  {json.dumps(each)}" for each in values) for name, values in lists.items()}
    fields = ",\n".join(f'"{name}": [{text}\n]' for name, text in lines.items())
    return f'{{"format": "{FORMAT}", "version": {VERSION},\n{fields}}}\n'


def encrypted(exported: str, passphrase: str | None, key: bytes | None) -> str:
    """The export under either secret, or as it is with neither. Raises ValueError."""
    if (secret := _secret(passphrase, key)) is None:
        return exported
    salt, (kdf, material) = os.urandom(16), secret
    ciphertext = _cipher(kdf, material, salt).encrypt(_NONCE, exported.encode(), None)
    envelope = {"kdf": kdf, "salt": salt.hex(), "ciphertext": ciphertext.hex()}
    return json.dumps({"format": FORMAT, "version": VERSION, **envelope}) + "\n"


def read_export(text: str | bytes, passphrase: str | None = None, key: bytes | None = None) -> History:
    """Raises ValueError, which names the first record that is wrong."""
    if not isinstance(text, str | bytes):
        raise ValueError(f"give the text that export() returned, not {type(text).__name__}")
    if len(text) > MAX_EXPORT_BYTES:
        raise ValueError(f"the export is past the limit of {MAX_EXPORT_BYTES:,} bytes")
    data, secret = _parsed(text), _secret(passphrase, key)
    # With a secret a plain export is refused, or whoever holds the cloud folder could plant one.
    if secret or "ciphertext" in data:
        data = _parsed(_decrypted(data, secret))
    if "events" not in data:
        raise ValueError(f"this is not an exported {FORMAT}: it has no 'events'")

    def each(name: str, kind: str, read: Callable[[Any], T]) -> list[T]:
        if not isinstance(entries := data.get(name, []), list):
            raise ValueError(f"this is not an exported {FORMAT}: its {name!r} is not a list")
        records: list[T] = []
        try:
            for entry in entries:
                records.append(read(entry))
        except MALFORMED as error:
            raise ValueError(f"{kind} {len(records) + 1} of the export is wrong: {_why(error)}") from error
        return records

    history = History(
        sorted(numbered(each("events", "event", event_from_json)), key=event_order),
        each("pages", "page", impression_from_json),
        each("ignored", "ignored item", ignored_from_json),
        each("mutes", "mute", mute_from_json),
        frozenset(each("erased", "tombstone", checked_id)),
    )
    if len(history.mutes) > 10 * MAX_MUTES:  # several devices' lists may have been merged
        raise ValueError(f"the export is past the limit of {10 * MAX_MUTES:,} mutes")
    return history


def _parsed(text: str | bytes) -> dict[str, Any]:
    try:
        data = json.loads(text)
        if not isinstance(data, dict) or data["format"] != FORMAT:
            raise ValueError("it names another format")
        newer = data["version"] > VERSION
    except MALFORMED as error:
        raise ValueError(f"this is not an exported {FORMAT}: {_why(error)}") from error
    if newer:
        raise ValueError(f"the export has the newer version {data['version']}: upgrade tacitrec")
    return data


def _why(error: Exception) -> str:
    return f"it has no {error}" if isinstance(error, KeyError) else str(error)


def _secret(passphrase: str | None, key: bytes | None) -> tuple[str, bytes] | None:
    """The name of the key derivation function, and its input."""
    if passphrase is None:
        return None if key is None else ("hkdf", checked_key(key))
    if not isinstance(passphrase, str) or not passphrase or key is not None:
        raise ValueError("give either a passphrase, as text that is not empty, or a key")
    return "scrypt", unicodedata.normalize("NFKC", passphrase).encode()


def _cipher(kdf: str, material: bytes, salt: bytes) -> Any:
    from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDF
    from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

    function = Scrypt(salt, 32, **_SCRYPT) if kdf == "scrypt" else HKDF(SHA256(), 32, salt, FORMAT.encode())
    return ChaCha20Poly1305(function.derive(material))


def _decrypted(data: dict[str, Any], secret: tuple[str, bytes] | None) -> bytes:
    from cryptography.exceptions import InvalidTag

    if "ciphertext" not in data:
        raise ValueError("the export is not encrypted, so import it with no passphrase or key")
    needed = "passphrase" if data.get("kdf") == "scrypt" else "key"
    if secret is None or secret[0] != data.get("kdf"):
        raise ValueError(f"the export is encrypted: give its {needed}")
    try:
        cipher = _cipher(*secret, bytes.fromhex(data["salt"]))
        return bytes(cipher.decrypt(_NONCE, bytes.fromhex(data["ciphertext"]), None))
    except (InvalidTag, *MALFORMED):
        raise ValueError(f"the {needed} is wrong, or the export is damaged") from None
