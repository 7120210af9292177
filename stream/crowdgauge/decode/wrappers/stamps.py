"""The time that a logging library puts first on a line, before its level and its message.

2026-01-02 09:00:00,123 INFO app user=ann     Python's logging and structlog, and Logback
2026/01/02 09:00:00 INFO request user=ann     Go's log and slog
I, [2026-01-02T09:00:00.123 #7]  INFO -- : user=ann     Ruby's Logger
"""

from crowdgauge.decode.addresses import CLOSE_BRACKET, COLON, OPEN_BRACKET
from crowdgauge.decode.json_strings import QUOTE, skip_digits
from crowdgauge.decode.search import NONE_SEEN, NOTHING_ELSE, search
from crowdgauge.decode.text import Bytes, at, is_digit
from estimators.compiled import loop

_SPACE, _TAB, _COMMA, _POINT, _DASH, _SLASH, _PLUS = b" \t,.-/+"
_EQUALS, _OPEN_OBJECT, _CLOSE_OBJECT = b"={}"
_MESSAGE_MARKS = (_OPEN_OBJECT, QUOTE, _EQUALS), NOTHING_ELSE
_TO_SECONDS = len("2026-01-02 09:00:00")


@loop
def after_stamp(data: Bytes, line: int, end: int) -> tuple[int, int, int]:
    """Return where a stamped line's record begins, or -1, and the span of its time.

    The record is a message in JSON, or else the whole line, since logfmt passes over other words.
    """
    if line + _TO_SECONDS + 4 >= end:
        return -1, 0, 0
    time = line + 3 * (at(data, line + 1) == _COMMA and at(data, line + 3) == OPEN_BRACKET)
    time += at(data, time) == OPEN_BRACKET
    time_end = _time_end(data, time, end)
    if time_end < 0 or at(data, time_end) not in (_SPACE, CLOSE_BRACKET):
        return -1, 0, 0
    if at(data, end - 1) == _CLOSE_OBJECT:
        mark = search(data, time_end, end - 1, _MESSAGE_MARKS, NONE_SEEN)[0]
        if at(data, mark) == _OPEN_OBJECT and at(data, mark + 1) == QUOTE:
            return mark, time, time_end
    return line, time, time_end


@loop
def iso_time_end(data: Bytes, i: int, end: int) -> int:
    """Return the place of the space or tab after a time like 2026-01-02T09:00:00Z at i, or -1."""
    stop = _time_end(data, i, end)
    if stop < 0 or at(data, i + 10) != ord("T") or at(data, i + _TO_SECONDS) == _COMMA:
        return -1  # After a comma may come the next cell of a table.
    return stop if at(data, stop) in (_SPACE, _TAB) else -1


@loop
def _time_end(data: Bytes, i: int, end: int) -> int:
    """Return the place of the byte after a date and a time of day at i, or -1 if there is none."""
    if i + _TO_SECONDS >= end:
        return -1
    dated = is_digit(at(data, i)) and at(data, i + 4) in (_DASH, _SLASH)
    if not dated or at(data, i + 13) != COLON or at(data, i + 16) != COLON:
        return -1
    i += _TO_SECONDS
    if at(data, i) in (_POINT, _COMMA):
        i = skip_digits(data, i + 1, end)
    if i < end and at(data, i) in (_PLUS, _DASH, ord("Z")):
        i = skip_digits(data, i + 1, end)
        if i < end and at(data, i) == COLON:
            i = skip_digits(data, i + 1, end)
    return i if i < end else -1
