"""Fields that a regular expression takes out of another field.

Making a Python string for each value, and bytes for each capture, would cost several times what
the search does. So a column is decoded and split at once, and its captures are joined and encoded.
A NUL stands between them. One within a value is spelt as an escape, as is a byte that is not UTF-8.
"""

import re

import numpy as np

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.search import find
from crowdgauge.decode.text import Bytes, Ints, Text, move
from estimators.compiled import loop

_ESCAPED_NUL = np.frombuffer(rb"\x00", np.uint8)
_AT_ONCE = 1024  # So few strings stay in the CPU's cache, and reuse their memory.


def captured(values: Text, regex: re.Pattern[str], group: int) -> Text:
    """Return each value's capture, which is empty where the group did not match."""
    each, found = distinct(values.keys()), bytearray()
    own = values[each.firsts]
    joined = np.empty(own.lengths.sum() * len(_ESCAPED_NUL) + len(own), np.uint8)
    for first in range(0, len(own), _AT_ONCE):
        some = slice(first, first + _AT_ONCE)
        size = _join(own.data, own.starts[some], own.ends[some], joined)
        strings = str(joined.data[:size], "utf-8", "backslashreplace").split("\0")
        captures = [(match and match[group]) or "" for match in map(regex.search, strings)]
        found += "\0".join(captures).encode() + b"\0"
    data = np.frombuffer(found, np.uint8)
    ends = np.flatnonzero(data == 0)
    return Text(data, np.append(0, ends[:-1] + 1), ends)[each.inverse]


@loop
def _join(data: Bytes, starts: Ints, ends: Ints, out: Bytes) -> int:
    """Copy the values to `out` with a NUL between each two, and return the whole's size."""
    size = 0
    for row in range(len(starts)):
        i, end = starts[row], ends[row]
        while i < end:
            nul = find(data, i, end, 0)
            size, i = move(data, i, nul, out, size), nul + 1
            if nul < end:
                size = move(_ESCAPED_NUL, 0, len(_ESCAPED_NUL), out, size)
        out[size] = 0
        size += 1
    return size - 1
