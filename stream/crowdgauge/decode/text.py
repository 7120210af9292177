"""A column of text that is never turned into Python strings, and its 64-bit keys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from estimators.compiled import loop

Bytes: TypeAlias = NDArray[np.uint8]
Ints: TypeAlias = NDArray[np.int64]
Keys: TypeAlias = NDArray[np.uint64]
Rows: TypeAlias = NDArray[np.integer[Any]] | NDArray[np.bool_] | slice

_HIGH_BITS = np.uint64(0x8080808080808080)
_HEX_VALUES = np.full(256, -1, np.int64)
_HEX_VALUES[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]


@dataclass(frozen=True, slots=True)
class Text:
    """Value i is data[starts[i]:ends[i]]."""

    data: Bytes
    starts: Ints
    ends: Ints
    known_keys: Keys | None = None

    @staticmethod
    def of(values: list[bytes]) -> "Text":
        lengths = np.array([len(value) for value in values], np.int64)
        return Text.packed(np.frombuffer(bytearray().join(values), np.uint8), lengths)

    @staticmethod
    def packed(data: Bytes, lengths: Ints) -> "Text":
        ends = np.cumsum(lengths)
        return Text(data, ends - lengths, ends)

    @staticmethod
    def joined(texts: Sequence["Text"]) -> "Text":
        """Return the values of all in turn, as a copy."""
        data = np.concatenate([text.pack() for text in texts])
        return Text.packed(data, np.concatenate([text.lengths for text in texts]))

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Rows) -> "Text":
        keys = None if self.known_keys is None else self.known_keys[rows]
        return Text(self.data, self.starts[rows], self.ends[rows], keys)

    @property
    def lengths(self) -> Ints:
        return self.ends - self.starts

    def raw(self, row: int) -> bytes:
        return self.data[self.starts[row] : self.ends[row]].tobytes()

    def string(self, row: int) -> str:
        return self.raw(row).decode(errors="backslashreplace")

    def strings(self) -> list[str]:
        data = self.data.data
        spans = zip(self.starts.tolist(), self.ends.tolist(), strict=True)
        return [str(data[start:end], "utf-8", "backslashreplace") for start, end in spans]

    def where(self, taken: NDArray[np.bool_], other: "Text") -> "Text":
        """Return these values, with those of `other` in the rows that are `taken`.

        If `other` has only one value, it stands for every row.
        """
        data, shift = self.data, 0
        if other.data is not data:
            data, shift = np.concatenate([data, other.data]), len(data)
        starts = np.where(taken, other.starts + shift, self.starts)
        return Text(data, starts, np.where(taken, other.ends + shift, self.ends))

    def emptied(self, rows: NDArray[np.bool_]) -> "Text":
        return Text(self.data, self.starts, np.where(rows, self.starts, self.ends))

    def pack(self) -> Bytes:
        """The values back to back, without the records around them."""
        packed = np.empty(self.lengths.sum(), np.uint8)
        _gather(self.data, self.starts, self.ends, packed)
        return packed

    def keys(self) -> Keys:
        """A hash of each value. Saved state holds these, so the function must never change."""
        if self.known_keys is not None:
            return self.known_keys
        keys = np.empty(len(self), np.uint64)
        _hash(self.data, self.starts, self.ends, keys)
        return keys

    def is_utf8(self) -> NDArray[np.bool_]:
        valid = np.empty(len(self), np.bool_)
        _validate(self.data, self.starts, self.ends, valid)
        return valid


def key_of(value: str) -> int:
    return int(Text.of([value.encode(errors="surrogateescape")]).keys()[0])


@loop
def at(data: Bytes, i: int) -> int:
    """data[i]. An unsigned index spares numba's test for a negative one."""
    return int(np.int64(data[np.uint64(i)]))


@loop
def word_at(data: Bytes, i: int) -> np.uint64:
    """Eight bytes from i, little-endian. The compiler makes one load of them."""
    word = np.uint64(0)
    for k in range(8):
        word |= np.uint64(data[np.uint64(i + k)]) << np.uint64(8 * k)
    return word


@loop
def move(data: Bytes, i: int, end: int, target: Bytes, out: int) -> int:
    """Copy data[i:end] to target[out], which may be earlier in the same array. Return its end."""
    while end - i >= 8:
        word = word_at(data, i)
        for k in range(8):  # The compiler makes one store of them.
            target[np.uint64(out + k)] = word >> np.uint64(8 * k)
        i, out = i + 8, out + 8
    while i < end:
        target[np.uint64(out)] = at(data, i)
        i, out = i + 1, out + 1
    return out


@loop
def hex_value(byte: int) -> int:
    """Return what a hexadecimal digit is worth, or -1 for any other byte."""
    return int(_HEX_VALUES[np.uint64(byte)])


@loop
def same_text(data: Bytes, start: int, end: int, other: Bytes, first: int, last: int) -> bool:
    """Whether data[start:end] equals other[first:last]."""
    same = end - start == last - first
    for k in range(end - start if same else 0):
        same = same and at(data, start + k) == at(other, first + k)
    return same


@loop
def is_digit(byte: int) -> bool:
    return 48 <= byte <= 57


@loop
def trim(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Without the ASCII and no-break spaces at either end."""
    while start < end:
        if at(data, start) <= 32:
            start += 1
        elif at(data, end - 1) <= 32:
            end -= 1
        elif end - start > 1 and at(data, start) == 0xC2 and at(data, start + 1) == 0xA0:
            start += 2
        elif end - start > 1 and at(data, end - 2) == 0xC2 and at(data, end - 1) == 0xA0:
            end -= 2
        else:
            break
    return start, end


@loop
def utf8_width(data: Bytes, i: int, end: int) -> int:
    """The length of the non-ASCII character at i, or 0 if it is not UTF-8 (RFC 3629)."""
    lead = at(data, i)
    width = 2 if lead < 0xE0 else 3 if lead < 0xF0 else 4
    if not 0xC2 <= lead <= 0xF4 or i + width > end:
        return 0
    low = 0xA0 if lead == 0xE0 else 0x90 if lead == 0xF0 else 0x80
    high = 0x9F if lead == 0xED else 0x8F if lead == 0xF4 else 0xBF
    for k in range(1, width):
        if not low <= at(data, i + k) <= high:
            return 0
        low, high = 0x80, 0xBF
    return width


@loop
def mix(value: np.uint64) -> np.uint64:
    """The finalizer of SplitMix64: every input bit moves every output bit."""
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@loop
def _hash(data: Bytes, starts: Ints, ends: Ints, keys: Keys) -> None:
    for row in range(len(starts)):
        i, end = starts[row], ends[row]
        key = np.uint64(end - i + 1) * np.uint64(0x9E3779B97F4A7C15)
        while end - i >= 8:
            key = mix(key ^ word_at(data, i))
            i += 8
        tail = np.uint64(0)
        if i + 8 <= len(data):
            tail = word_at(data, i) & ((np.uint64(1) << np.uint64(8 * (end - i))) - np.uint64(1))
        else:
            for k in range(end - i):
                tail |= np.uint64(at(data, i + k)) << np.uint64(8 * k)
        keys[row] = mix(key ^ tail)


@loop
def _gather(data: Bytes, starts: Ints, ends: Ints, packed: Bytes) -> None:
    size = 0
    for row in range(len(starts)):
        size = move(data, starts[row], ends[row], packed, size)


@loop
def _validate(data: Bytes, starts: Ints, ends: Ints, valid: NDArray[np.bool_]) -> None:
    for row in range(len(starts)):
        i, width = starts[row], 1
        while width and i < ends[row]:
            if i + 16 <= len(data) and not (word_at(data, i) | word_at(data, i + 8)) & _HIGH_BITS:
                i += 16
                continue
            width = 1 if at(data, i) < 0x80 else utf8_width(data, i, ends[row])
            i += width
        valid[row] = width > 0
