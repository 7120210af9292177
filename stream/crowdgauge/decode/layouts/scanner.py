"""Follows a layout through each line. A step reads one value, and the fixed text after it."""

import numpy as np

from crowdgauge.decode.addresses import COLON, OPEN_BRACKET
from crowdgauge.decode.json_strings import QUOTE, closing_quote, skip_space
from crowdgauge.decode.search import NONE_SEEN, NOTHING_ELSE, find, search
from crowdgauge.decode.text import Bytes, Ints, at, is_digit
from estimators.compiled import loop

# The columns of a step: how its value ends, its fixed text, how often the first byte of that text
# occurs within the value, and which of the wanted spans the value is, or -1.
KIND, FIRST, LENGTH, WITHIN, SPAN = range(5)
(
    NOTHING,  # There is no value, only the fixed text.
    TEXT,  # It ends where all of the fixed text is found.
    QUOTED,  # The same, but a quote after a backslash does not count.
    WORD,  # It ends at a space or at the first byte of the fixed text.
    LIST,  # The same, but it goes on after ", " and " : ".
    ADDRESS,  # It is followed by a colon and a port, though it may have colons of its own.
    SPACED,  # It ends at the first byte of the fixed text, once past those that it always has.
    TIME,  # The same, and it must look like one.
    STATUS,
    EXTRA,  # It ends at the quote that opens a request, or else at the first quote.
    PADDING,  # It is any number of spaces.
) = range(11)

_SPACE, _COMMA, _DASH, _QUERY, _SLASH, _LINE_END = b" ,-?/\n"
_MOST_TRIES = 16  # for where a line's head ends; a bound keeps the work linear


@loop
def scan(
    data: Bytes,
    line_starts: Ints,
    line_ends: Ints,
    steps: Ints,
    texts: Bytes,
    required: int,
    starts: Ints,
    ends: Ints,
    unread: Bytes,
) -> None:
    """Fill the spans of the `unread` lines, and clear that mark where the required steps fit.

    A layout that opens with any text is tried wherever that text could end.
    """
    tries = _MOST_TRIES if steps[0, KIND] == TEXT else 1
    for row in range(len(line_starts)):
        line, end = line_starts[row], line_ends[row]
        beyond = line
        for _ in range(tries if unread[row] else 0):
            i, done = line, 0
            while done < len(steps):
                step = np.uint64(done)  # An unsigned index spares numba's test for a negative one.
                kind, first, length = steps[step, KIND], steps[step, FIRST], steps[step, LENGTH]
                sought = i if done else beyond
                stop = _end_of_value(
                    data, sought, end, kind, texts, first, length, steps[step, WITHIN]
                )
                fits = stop >= 0 and _is_at(data, stop, end, texts, first, length)
                if not done:
                    beyond = stop + 1
                if not fits:
                    is_last = stop >= 0 and at(texts, first) == _LINE_END
                    is_whole = is_last or (kind == STATUS and stop - i >= 3)
                    reached = skip_space(data, stop, end) if is_last else stop
                    if reached != end or (done < required and not is_whole):
                        break
                    i = end if kind == QUOTED else i  # Half of a quoted value is no value.
                if steps[step, SPAN] >= 0:
                    cell = np.uint64(steps[step, SPAN]), np.uint64(row)
                    starts[cell], ends[cell] = i, stop
                i, done = stop + length, done + 1
                if not fits:
                    break
            if done >= required:
                unread[row] = False
            if done >= required or not done:
                break


@loop
def _is_at(data: Bytes, i: int, end: int, texts: Bytes, first: int, length: int) -> bool:
    if i + length > end:
        return False
    k = 0
    while k < length and at(data, i + k) == at(texts, first + k):
        k += 1
    return k == length


@loop
def _end_of_value(
    data: Bytes, i: int, end: int, kind: int, texts: Bytes, first: int, length: int, within: int
) -> int:
    """Return where the value at i ends, or -1 if it is not of its kind."""
    start, mark = i, at(texts, first) if length else _SPACE
    if kind == TEXT or kind == QUOTED:  # noqa: SIM109
        while length and i < end:
            i = closing_quote(data, i, end) if kind == QUOTED else find(data, i, end, mark)
            if _is_at(data, i, end, texts, first, length):
                return i
            i += 1
        return end
    if kind == WORD or kind == LIST:  # noqa: SIM109
        while True:
            i = search(data, i, end, ((mark, _SPACE), NOTHING_ELSE), NONE_SEEN)[0]
            if kind == WORD or not _joins_list(data, start, i, end):
                return i
            i += 1
    if kind == TIME or kind == SPACED:  # noqa: SIM109
        i -= 1
        for _ in range(within + 1):
            marks = mark, OPEN_BRACKET if kind == TIME else mark
            i = search(data, min(i + 1, end), end, (marks, NOTHING_ELSE), NONE_SEEN)[0]
        timely = i > start and (is_digit(at(data, start)) or find(data, start, i, COLON) < i)
        return i if timely or kind == SPACED else -1
    if kind == STATUS:
        while i < end and (is_digit(at(data, i)) or (i == start and at(data, i) == _DASH)):
            i += 1
        # Where there was no reply, servers write -, -1 or 0.
        return i if i - start == 3 or (0 < i - start < 3 and at(data, start) <= ord("0")) else -1
    if kind == EXTRA:
        i = start = find(data, i, end, QUOTE)
        while i < end and not _opens_request(data, i + 1, end):
            i = find(data, i + 1, end, QUOTE)
        return i if i < end else start
    if kind == ADDRESS:
        i = search(data, i, end, ((QUOTE, _COMMA, ord("|")), _SPACE + 1), NONE_SEEN)[0] - 1
        while i >= start and at(data, i) != COLON:
            i -= 1
        return i if i >= start else -1
    return skip_space(data, i, end) if kind == PADDING else i


@loop
def _opens_request(data: Bytes, start: int, end: int) -> bool:
    i = start
    while i < end and ord("A") <= at(data, i) <= ord("Z"):
        i += 1
    return start + 3 <= i < end and at(data, i) == _SPACE


@loop
def _joins_list(data: Bytes, start: int, i: int, end: int) -> bool:
    """Say whether i is a space of ", " or " : ", with which nginx joins the values of retries."""
    if not start < i < end or at(data, i) != _SPACE:
        return False
    before = i - 1 > start and at(data, i - 1) == COLON and at(data, i - 2) == _SPACE
    after = i + 2 < end and at(data, i + 1) == COLON and at(data, i + 2) == _SPACE
    return at(data, i - 1) == _COMMA or before or after


@loop
def split_requests(
    data: Bytes, firsts: Ints, lasts: Ints, has_method: bool, drops_host: bool, spans: Ints
) -> None:
    """Fill `spans[part, 0 or 1, row]` with the method, path and query of each request or URL."""
    for row in range(len(firsts)):
        i, end = firsts[row], lasts[row]
        space = find(data, i, end, _SPACE) if has_method else i
        spans[0, 0, row], spans[0, 1, row] = i, space
        if has_method:
            i = min(space + 1, end)
            end = find(data, i, end, _SPACE)
        query = find(data, i, end, _QUERY)
        spans[1, 0, row] = path_start(data, i, query) if drops_host else i
        spans[1, 1, row] = query
        spans[2, 0, row], spans[2, 1, row] = min(query + 1, end), end


@loop
def path_start(data: Bytes, start: int, end: int) -> int:
    """Return the place of the slash that follows a URL's host, or `start` if there is none."""
    i = find(data, start, end, _SLASH)
    if start < i < end - 1 and at(data, i - 1) == COLON and at(data, i + 1) == _SLASH:
        i = find(data, i + 2, end, _SLASH)
    return i if i < end else start
