"""The headers that stand before a message on its line.

<PRI>1 TIME HOST APP PID ID [DATA] MESSAGE     syslog, RFC 5424
<PRI>Jan  2 09:00:00 HOST TAG: MESSAGE         syslog, RFC 3164; the time may be ISO 8601
<PRI>MESSAGE                                   systemd's prefix, and HAProxy's short formats
web-1  | MESSAGE                               docker compose logs
[pod/web-5d/app] MESSAGE                       kubectl logs --prefix
TIME MESSAGE                                   logs --timestamps, and exports from CloudWatch
TIME<tab>LEVEL<tab>...<tab>{JSON}              the console format of Caddy and zap
CreateTime:MS<tab>...<tab>MESSAGE              kafka-console-consumer with print.timestamp
TIME LEVEL ... MESSAGE                         a logging library's, which stamps.py reads
"""

from crowdgauge.decode.addresses import CLOSE_BRACKET, COLON, OPEN_BRACKET
from crowdgauge.decode.json_strings import QUOTE, after_word, closing_quote, skip_digits, word_of
from crowdgauge.decode.search import NONE_SEEN, NOTHING_ELSE, find, search
from crowdgauge.decode.text import Bytes, Ints, at, is_digit
from crowdgauge.decode.wrappers.stamps import after_stamp, iso_time_end
from estimators.compiled import loop

_SPACE, _TAB, _DASH, _BAR, _LESS, _MORE, _OPEN_OBJECT, _EQUALS = b" \t-|<>{="
_BYTE_ORDER_MARK = word_of("\ufeff")
_POD, _END_OF_COLOUR = word_of("[pod/"), word_of("\x1b[0m")
_CEE = word_of("@cee:")  # rsyslog's mark of JSON
_CREATE_TIME, _APPEND_TIME = word_of("CreateTime:"), word_of("LogAppendTime:")
_BLANK = (_SPACE, _TAB), NOTHING_ELSE
_TAG_ENDS = (COLON, QUOTE, _EQUALS), NOTHING_ELSE  # The last two show that it is no tag.
_SYSLOG_TIME, _RUNTIME_TIME = len("Jan  2 09:00:00"), len("2026-01-02T09:00:00.123456789Z")


@loop
def drop_headers(data: Bytes, starts: Ints, ends: Ints, any_prefix: bool, times: Ints) -> None:
    """Move each line's start past its header, and note the span of its time if it has none yet.

    Only with `any_prefix` is a header other than syslog's looked for.
    """
    for row in range(len(starts)):
        line, end = starts[row], ends[row]
        if any_prefix:
            line = _after_service(data, line, end)
        message, time, time_end = _after_syslog(data, line, end)
        if message < 0 and any_prefix:
            line = _after_priority(data, line, end)
            message, time, time_end = _after_time(data, line, end)
            if message < 0:
                message, time, time_end = after_stamp(data, line, end)
            if message < 0:
                message, time, time_end = _after_kafka_columns(data, line, end)
        starts[row] = max(line, message, after_word(data, message, end, _CEE))
        if message >= 0 and times[0, row] == times[1, row]:
            times[0, row], times[1, row] = time, time_end


@loop
def may_have_header(data: Bytes, i: int, end: int) -> bool:
    """A quick test, which every line with a syslog header or a CRI prefix passes."""
    if i + _SYSLOG_TIME >= end:
        return False
    spelt = at(data, i + 3) == _SPACE and at(data, i + 9) == COLON
    numbered = at(data, i) == _LESS or at(data, i + 1) == _SPACE or at(data, i + 4) == _LESS
    return spelt or numbered or at(data, i + 3) == _LESS or iso_time_end(data, i, end) >= 0


@loop
def _word_end(data: Bytes, i: int, end: int) -> int:
    return search(data, min(i, end), end, _BLANK, NONE_SEEN)[0]


@loop
def _after_service(data: Bytes, line: int, end: int) -> int:
    """Return where the message after a container's name begins, or `line` if there is none."""
    if line == end or at(data, line) == _OPEN_OBJECT:
        return line
    i = name_end = _word_end(data, line, end)
    while i < end and at(data, i) == _SPACE:
        i += 1
    if after_word(data, line, end, _POD) >= 0:
        return i
    barred = name_end < i < end - 1 and at(data, i) == _BAR and at(data, i + 1) == _SPACE
    return max(i + 2, after_word(data, i + 2, end, _END_OF_COLOUR)) if barred else line


@loop
def _after_priority(data: Bytes, i: int, end: int) -> int:
    """Return the place after a priority like <134> at i, or i if there is none."""
    if i == end or at(data, i) != _LESS:
        return i
    close = skip_digits(data, i + 1, end)
    return close + 1 if close < end and at(data, close) == _MORE else i


@loop
def _after_syslog(data: Bytes, i: int, end: int) -> tuple[int, int, int]:
    """Return where a syslog line's message begins, or -1, and the span of its time."""
    counted = skip_digits(data, i, end)  # Over TCP, a message follows its length.
    if i < counted < end - 1 and at(data, counted) == _SPACE and at(data, counted + 1) == _LESS:
        i = counted + 1
    i = _after_priority(data, i, end)
    versioned = i + 2 < end and at(data, i) == ord("1") and at(data, i + 1) == _SPACE
    time = i + 2 * versioned
    time_end = iso_time_end(data, time, end)
    if versioned and (time_end >= 0 or at(data, time) == _DASH):
        i = time_end = max(time_end, time)
        i += time_end == time
        for _ in range(4):
            i = _word_end(data, i + 1, end)
        return _after_structured_data(data, min(i + 1, end), end), time, time_end
    if time_end < 0:
        if time + _SYSLOG_TIME >= end or at(data, time + 3) != _SPACE:
            return -1, 0, 0
        if at(data, time + 9) != COLON or at(data, time + 12) != COLON:
            return -1, 0, 0
        time_end = _word_end(data, time + _SYSLOG_TIME, end)
    i = time_end
    for _ in range(2):  # The tag is the first or second word. Its one colon is at its end.
        stop = _word_end(data, i + 1, end)
        colon = search(data, min(i + 1, end), stop, _TAG_ENDS, NONE_SEEN)[0]
        if colon < stop and at(data, colon) != COLON:
            break
        if colon == stop - 1 or (colon < stop and at(data, colon + 1) == _OPEN_OBJECT):
            return min(colon + 1 + (colon == stop - 1), end), time, time_end
        i = stop
    return -1, 0, 0


@loop
def _after_structured_data(data: Bytes, i: int, end: int) -> int:
    """Heroku leaves the data out, so a message that opens with a time in brackets is not taken."""
    if i + 1 < end and at(data, i) == _DASH and at(data, i + 1) == _SPACE:
        i += 1
    while i + 1 < end and at(data, i) == OPEN_BRACKET and not is_digit(at(data, i + 1)):
        while i < end and at(data, i) != CLOSE_BRACKET:
            i = (closing_quote(data, i + 1, end) if at(data, i) == QUOTE else i) + 1
        i += 1
    while i < end and at(data, i) == _SPACE:  # rsyslog keeps the space after an older header's tag.
        i += 1
    i = min(i, end)
    return max(i, after_word(data, i, end, _BYTE_ORDER_MARK))


@loop
def _opens_record(data: Bytes, time: int, time_end: int, end: int) -> bool:
    """Say whether a record follows a time that is not its own, as a Classic Load Balancer's is.

    Container runtimes write nanoseconds. Otherwise the record must open with a pair, with a time or
    an address and its port, or with a word and then a time.
    """
    start = time_end + 1
    stop = _word_end(data, start, end)
    if find(data, start, stop, _EQUALS) < stop:
        return True
    if at(data, time_end) != _SPACE or stop == end:
        return False
    if time_end - time == _RUNTIME_TIME and at(data, time_end - 1) == ord("Z"):
        return True
    return find(data, start, stop, COLON) < stop or iso_time_end(data, stop + 1, end) >= 0


@loop
def _after_time(data: Bytes, line: int, end: int) -> tuple[int, int, int]:
    """Return where the record after a time and any tabbed columns begins, or -1, and that time."""
    if line == end or not is_digit(at(data, line)):
        return -1, 0, 0
    time_end = iso_time_end(data, line, end)
    if time_end < 0:
        time_end = find(data, line, end, _TAB)
    elif _opens_record(data, line, time_end, end):
        return time_end + 1, line, time_end
    i = time_end
    while i + 1 < end and at(data, i + 1) != _OPEN_OBJECT and at(data, i) == _TAB:
        i = find(data, i + 1, end, _TAB)
    return i + 1 if i + 1 < end and at(data, i + 1) == _OPEN_OBJECT else -1, line, time_end


@loop
def _after_kafka_columns(data: Bytes, line: int, end: int) -> tuple[int, int, int]:
    """Return where a dumped record's value begins, or -1, and the span of its timestamp.

    The value is the last column, since the key before it may be JSON too.
    """
    time = max(after_word(data, line, end, _CREATE_TIME), after_word(data, line, end, _APPEND_TIME))
    value, tab = -1, find(data, line, end, _TAB) if time >= 0 else end
    time_end = tab
    while tab < end:
        value, tab = tab + 1, find(data, tab + 1, end, _TAB)
    return value, time, time_end
