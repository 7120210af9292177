"""The checkpoint file. Its layout is a promise to users: every later release opens it.

    "crowdgauge state" | version: u32 | header length: u64 | header | arrays | CRC-32C: u32

The header is MessagePack, in which extension 1 stands for an array: [dtype, shape, offset].
Numbers are little-endian. Nothing in the file is ever executed.

Earlier versions are migrated as they are read, and tests/stream/state/samples has samples of them.
Warm starts only save time, so a release that cannot use them fits afresh.
"""

import math
import struct
from typing import Any, BinaryIO, TypeAlias

import numpy as np
from crc32c import crc32c
from msgspec import msgpack

# Plain values and arrays, nested. Whoever hands one over must not change it afterwards.
State: TypeAlias = dict[str, Any]

VERSION = 4  # of what a checkpoint holds; the layout above is the same in every version
_MAGIC = b"crowdgauge state"
_PREFIX, _CHECKSUM = struct.Struct("<16sIQ"), struct.Struct("<I")
_ARRAY = 1


class DamagedError(Exception):
    """Cut short, corrupt, or not a checkpoint."""


class TooNewError(Exception):
    """Sound, but from a later release."""


def write(state: State, file: BinaryIO, version: int = VERSION) -> None:
    arrays: list[memoryview] = []
    size = 0

    def set_aside(array: np.ndarray[Any, Any]) -> msgpack.Ext:
        nonlocal size
        place = msgpack.encode([array.dtype.str, array.shape, size])
        arrays.append(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        size += array.nbytes
        return msgpack.Ext(_ARRAY, place)

    header, checksum = msgpack.encode(state, enc_hook=set_aside), 0
    for piece in [memoryview(_PREFIX.pack(_MAGIC, version, len(header)) + header), *arrays]:
        file.write(piece)
        checksum = crc32c(piece, checksum)
    file.write(_CHECKSUM.pack(checksum))


def version_of(content: bytes) -> int:
    """Return the version of a checkpoint that `read` has accepted."""
    version: int = _PREFIX.unpack_from(content)[1]
    return version


def read(content: bytes) -> State:
    """Its arrays are read-only views of `content`."""
    if len(content) < _PREFIX.size + _CHECKSUM.size or not content.startswith(_MAGIC):
        raise DamagedError
    body = memoryview(content)[: -_CHECKSUM.size]
    if (crc32c(body),) != _CHECKSUM.unpack_from(content, len(body)):
        raise DamagedError
    _, version, length = _PREFIX.unpack_from(body)
    if version > VERSION:
        raise TooNewError(version)
    header, arrays = body[_PREFIX.size : _PREFIX.size + length], body[_PREFIX.size + length :]

    def take_up(_: int, place: memoryview) -> np.ndarray[Any, Any]:
        dtype, shape, offset = msgpack.decode(place)
        return np.frombuffer(arrays, dtype, math.prod(shape), offset).reshape(shape)

    state: State = msgpack.decode(header, ext_hook=take_up)
    return state
