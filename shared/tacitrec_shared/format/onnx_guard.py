"""Refusing an ONNX model that could read files or loop, without needing the onnx package.

A model loaded from bytes still follows external-data references. The fields are numbered as in onnx.proto.
"""

from collections.abc import Iterator

from tacitrec_shared.errors import BundleError

MAX_MODEL_BYTES = 256 * 2**10  # the weights are inputs, so a model is only a few kilobytes

# For each message, the fields that it may have, and which of those are messages to look into.
_ALLOWED: dict[str, dict[int, str | None]] = {
    "model": {1: None, 2: None, 3: None, 4: None, 5: None, 6: None, 7: "graph", 8: None, 14: None},
    "graph": {1: "node", 2: None, 5: "tensor", 10: None, 11: None, 12: None, 13: None},
    "node": {1: None, 2: None, 3: None, 4: None, 5: "attribute", 6: None},
    "attribute": {1: None, 2: None, 3: None, 4: None, 5: "tensor", 7: None, 8: None, 20: None},
    "tensor": {1: None, 2: None, 4: None, 5: None, 7: None, 8: None, 9: None},
}


def check(model: bytes) -> None:
    """Raise BundleError for a model with anything but plain nodes and inline constants."""
    if len(model) > MAX_MODEL_BYTES:
        raise BundleError(f"model.onnx has {len(model):,} bytes, past the limit of {MAX_MODEL_BYTES:,}")
    _check("model", model)


def _check(message: str, data: bytes) -> None:
    for number, payload in _fields(data):
        if number not in _ALLOWED[message]:
            external = message == "tensor" and number in (13, 14)
            what = "refers to external data" if external else f"uses field {number} of a {message}"
            raise BundleError(f"model.onnx {what}, which is forbidden")
        if inner := _ALLOWED[message][number]:
            _check(inner, payload)


def _fields(data: bytes) -> Iterator[tuple[int, bytes]]:
    """Each protobuf field's number and, where it has a length, its bytes."""
    at = 0
    while at < len(data):
        key, at = _varint(data, at)
        payload = b""
        if key & 7 == 0:
            _, at = _varint(data, at)
        elif key & 7 == 2:
            size, at = _varint(data, at)
            payload, at = data[at : at + size], at + size
        else:
            at += {1: 8, 5: 4}[key & 7]
        yield key >> 3, payload


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for index in range(10):
        value |= (data[at + index] & 127) << 7 * index
        if data[at + index] < 128:
            return value, at + index + 1
    raise ValueError("model.onnx has a number that does not end")
