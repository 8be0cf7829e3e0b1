"""State as bytes: a format version, a checksum, then MessagePack. Nothing is ever pickled."""

import struct
import zlib
from typing import Any

import msgspec
import numpy as np

from gapmend.models.errors import GapmendError

FORMAT_VERSION = 1
_HEADER = struct.Struct("<4sHI")
_MAGIC = b"GPMD"
_ARRAY = 1


def pack(state: Any) -> bytes:
    """Plain values, dataclasses and NumPy arrays, nested at will."""
    body = msgspec.msgpack.encode(state, enc_hook=_encode)
    return _HEADER.pack(_MAGIC, FORMAT_VERSION, zlib.crc32(body)) + body


def unpack(packed: bytes) -> Any:
    """Dataclasses come back as dictionaries."""
    if len(packed) < _HEADER.size or not packed.startswith(_MAGIC):
        raise GapmendError("stored state is damaged: it does not begin as gapmend's state does")
    _, version, checksum = _HEADER.unpack_from(packed)
    if version > FORMAT_VERSION:
        raise GapmendError(
            f"stored state has format {version}, but this gapmend reads up to {FORMAT_VERSION}; "
            "upgrade gapmend"
        )
    body = memoryview(packed)[_HEADER.size :]
    if zlib.crc32(body) != checksum:
        raise GapmendError("stored state is damaged: its checksum does not match")
    return msgspec.msgpack.decode(body, ext_hook=_decode)


def _encode(value: Any) -> Any:
    if isinstance(value, np.generic):
        return value.item()
    label = msgspec.msgpack.encode((value.dtype.str, value.shape))
    return msgspec.msgpack.Ext(_ARRAY, bytes([len(label)]) + label + value.tobytes())


def _decode(_: int, data: memoryview) -> Any:
    dtype, shape = msgspec.msgpack.decode(data[1 : 1 + data[0]])
    return np.frombuffer(data[1 + data[0] :], dtype).reshape(shape).copy()
