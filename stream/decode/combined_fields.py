"""Finds fields in the combined and common log formats of Apache and nginx."""

from collections.abc import Sequence

import numpy as np

from estimators.compiled import loop
from stream.decode.batch import Chunk
from stream.decode.fields import VALUE, Fields
from stream.decode.json_strings import BACKSLASH, QUOTE, skip_digits
from stream.decode.outcomes import Outcome
from stream.decode.search import NONE_SEEN, NOTHING_ELSE, find, search
from stream.decode.text import Bytes, Ints, at
from stream.errors import UserError

NAMES = ("ip", "remote_user", "time", "method", "path", "status", "bytes", "referrer", "agent")
_IP, _REMOTE_USER, _TIME, _METHOD, _PATH, _STATUS, _BYTES, _REFERRER, _AGENT = range(len(NAMES))
_SPACE, _OPEN, _CLOSE, _QUERY, _DASH = b" []?-"
_IN_QUOTES = (QUOTE, BACKSLASH), NOTHING_ELSE
_MALFORMED = int(Outcome.MALFORMED)


class CombinedFields:
    def __init__(self, names: Sequence[str]) -> None:
        for name in set(names) - set(NAMES):
            raise UserError(
                f'field "{name}" is not in the combined log format, which has: {", ".join(NAMES)}'
            )
        self._wanted = np.array([NAMES.index(name) for name in names], np.int64)

    def split(self, chunk: Chunk) -> Fields:
        found, records = Fields.blank(chunk, len(self._wanted)), chunk.records
        _scan(
            *(records.data, records.starts, records.ends, self._wanted),
            *(found.starts, found.ends, found.outcomes, np.empty((len(NAMES), 2), np.int64)),
        )
        found.kinds[:] = VALUE
        return found


@loop
def _closing_quote(data: Bytes, i: int, end: int) -> int:
    i, seen = search(data, i, end, _IN_QUOTES, NONE_SEEN)
    while i < end and at(data, i) != QUOTE:
        i, seen = search(data, i + 2, end, _IN_QUOTES, seen)
    return i


@loop
def _read(data: Bytes, i: int, end: int, spans: Ints) -> bool:
    """Fill `spans` for one line. It is a record once its status is there; the rest may be cut."""
    while i < end and at(data, i) <= _SPACE:
        i += 1
    spans[_IP, 0], spans[_IP, 1] = i, find(data, i, end, _SPACE)
    i = find(data, spans[_IP, 1] + 1, end, _SPACE) + 1
    opened = find(data, i, end, _OPEN)
    closed = find(data, opened, end, _CLOSE)
    if closed + 2 >= end or at(data, closed + 2) != QUOTE:
        return False
    spans[_REMOTE_USER, 0], spans[_REMOTE_USER, 1] = i, max(i, opened - 1)
    spans[_TIME, 0], spans[_TIME, 1] = opened + 1, closed

    request = closed + 3
    quote = _closing_quote(data, request, end)
    spans[_METHOD, 0], spans[_METHOD, 1] = request, find(data, request, quote, _SPACE)
    i = min(spans[_METHOD, 1] + 1, quote)
    spans[_PATH, 0], spans[_PATH, 1] = i, find(data, i, find(data, i, quote, _SPACE), _QUERY)
    i = skip_digits(data, quote + 2, end)
    if i != quote + 5:
        return False
    spans[_STATUS, 0], spans[_STATUS, 1] = quote + 2, i
    spans[_BYTES, 0], spans[_BYTES, 1] = min(i + 1, end), find(data, i + 1, end, _SPACE)

    for field in (_REFERRER, _AGENT):
        opened = find(data, i, end, QUOTE) + 1
        i = _closing_quote(data, opened, end) + 1
        spans[field, 0], spans[field, 1] = (opened, i - 1) if i <= end else (end, end)
    return True


@loop
def _scan(
    data: Bytes,
    record_starts: Ints,
    record_ends: Ints,
    wanted: Ints,
    starts: Ints,
    ends: Ints,
    outcomes: Bytes,
    spans: Ints,
) -> None:
    for row in range(len(record_starts)):
        if outcomes[row]:
            continue
        if not _read(data, record_starts[row], record_ends[row], spans):
            outcomes[row] = _MALFORMED
            continue
        for field in range(len(wanted)):
            start, end = spans[wanted[field], 0], spans[wanted[field], 1]
            # A dash is the format's "none". It must not become one very heavy user.
            if wanted[field] <= _REMOTE_USER and end == start + 1 and at(data, start) == _DASH:
                end = start
            starts[field, row], ends[field, row] = start, end
