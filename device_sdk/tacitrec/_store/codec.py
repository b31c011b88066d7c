"""A record's bytes on disk: framed JSON, under AES-GCM when the app supplies a key.

A frame is a marker, a length and a body. It can be found without SQLite, so `forget` also reaches a store
that was set aside as damaged.
"""

import json
import os
from collections.abc import Callable
from typing import Any

from tacitrec._store.records import MALFORMED

_PLAIN, _ENCRYPTED = b"\xffTR\x00", b"\xffTR\x01"  # 0xff never occurs in UTF-8
_HEADER = 8
_NONCE = 12
_PADDING = 64  # so that a body's length does not give away the id's
_COMPACT = json.JSONEncoder(ensure_ascii=False, check_circular=False, separators=(",", ":"))


def checked_key(key: bytes) -> bytes:
    if not isinstance(key, bytes) or len(key) not in (16, 24, 32):
        raise ValueError("key must be 16, 24 or 32 random bytes, such as os.urandom(32)")
    return key


class Codec:
    """Turns values into frames and back. Raises ValueError for a key that AES does not take."""

    def __init__(self, key: bytes | None) -> None:
        self._cipher = None
        if key is not None:
            from cryptography.exceptions import InvalidTag
            from cryptography.hazmat.primitives.ciphers.aead import AESGCM

            self._cipher, self._forged = AESGCM(checked_key(key)), InvalidTag
        self.encrypts = key is not None

    def encode(self, value: Any) -> bytes:
        body = _COMPACT.encode(value).encode(errors="surrogatepass")
        if self._cipher is None:
            return _PLAIN + len(body).to_bytes(4) + body
        nonce = os.urandom(_NONCE)
        body = nonce + self._cipher.encrypt(nonce, body + b" " * (-len(body) % _PADDING), _ENCRYPTED)
        return _ENCRYPTED + len(body).to_bytes(4) + body

    def decode(self, frame: bytes) -> Any:
        """Raises one of MALFORMED if the frame is damaged, or was encoded with another key or none."""
        return json.loads(self._text(frame))

    def decode_all(self, frames: list[bytes]) -> list[Any]:
        """As `decode`, with one call to the parser."""
        return list(json.loads(b"[%b]" % b",".join(map(self._text, frames))))

    def _text(self, frame: bytes) -> bytes:
        if frame[:4] != (_ENCRYPTED if self.encrypts else _PLAIN):
            raise ValueError("a record has the wrong marker")
        body = frame[_HEADER:]
        if self._cipher is None:
            return body
        try:
            return self._cipher.decrypt(body[:_NONCE], body[_NONCE:], _ENCRYPTED)
        except self._forged:
            raise ValueError("a record fails authentication") from None

    def blank(self, data: bytes, doomed: Callable[[Any], bool]) -> bytes:
        """`data` with zeros in place of each readable frame whose value is doomed."""
        blanked = bytearray(data)
        start = -1
        while (start := data.find(_PLAIN[:3], start + 1)) >= 0:
            frame = data[start : start + _HEADER + int.from_bytes(data[start + 4 : start + _HEADER])]
            try:
                if doomed((self if is_encrypted(frame) else PLAIN).decode(frame)):
                    blanked[start : start + len(frame)] = bytes(len(frame))
            except MALFORMED:
                continue
        return bytes(blanked)


def is_encrypted(frame: bytes) -> bool:
    return frame[:4] == _ENCRYPTED


PLAIN = Codec(None)
