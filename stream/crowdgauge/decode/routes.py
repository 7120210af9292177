"""Turns URL paths into routes, so that /v1/items/15408 and /v1/items/7 are one symbol."""

import re
from collections.abc import Sequence

import numpy as np

from crowdgauge.decode.addresses import read_address
from crowdgauge.decode.layouts.scanner import path_start
from crowdgauge.decode.search import NONE_SEEN, NOTHING_ELSE, find, search
from crowdgauge.decode.text import Bytes, Ints, Text, at, hex_value, is_digit, move, same_text
from estimators.compiled import loop

_PATH_NAME = re.compile(r"(path|pathname|ur[il]|uri.stem|route|endpoint|target)$", re.IGNORECASE)
_SLASH, _DOT, _DASH, _COLON, _BRACE, _STAR, _PERCENT, _AT_SIGN = b"/.-:{*%@"
_PATH_ENDS = tuple(b"?#;"), NOTHING_ELSE
_ID = np.frombuffer(bytearray(b":id"), np.uint8)
# An id is told from a word by a run of digits, or by digits in a long hexadecimal or random token.
_DIGIT_RUN, _SHORTEST_HEX, _SHORTEST_TOKEN = 5, 8, 16
_DIGIT, _OTHER, _AT = 1, 2, 4
_CLASSES = np.full(256, _OTHER, np.uint8)
_CLASSES[list(b"0123456789")], _CLASSES[_AT_SIGN] = _DIGIT, _AT


def holds_paths(field: str) -> bool:
    """Say whether a field's name, such as `request_uri`, shows that it holds URLs or paths."""
    return bool(_PATH_NAME.search(field))


def routes_of(paths: Text, templates: Sequence[str]) -> Text:
    """Return the first template that each path fits, or else the path with `:id` for its ids.

    A query and a host are dropped. A value that is no path or URL stays as it is, unless it is an
    address, as the target of a CONNECT is, or an email.
    """
    own = Text.of([template.encode(errors="replace") for template in templates])
    longest = int(own.lengths.max(initial=0))
    out = np.empty(3 * int(paths.lengths.sum()) + longest * len(paths), np.uint8)
    ends = np.empty(len(paths), np.int64)
    _write_all(
        *(paths.data, paths.starts, paths.ends, own.data, own.starts, own.ends),
        *(out, ends),
    )
    return Text(out, np.append(0, ends)[:-1], ends)


@loop
def _write_all(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    templates: Bytes,
    template_starts: Ints,
    template_ends: Ints,
    out: Bytes,
    out_ends: Ints,
) -> None:
    size = 0
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        i, stop = start, search(data, start, end, _PATH_ENDS, NONE_SEEN)[0]
        if i < stop and at(data, i) | 32 == ord("h"):
            colon = find(data, i, stop, _COLON)
            i = path_start(data, i, stop) if 4 <= colon - i <= 5 and colon < stop else i
        if i < stop and at(data, i) == _SLASH:
            k = 0
            while k < len(template_starts) and not _fits(
                data, i, stop, templates, template_starts[k], template_ends[k]
            ):
                k += 1
            if k < len(template_starts):
                size = move(templates, template_starts[k], template_ends[k], out, size)
            else:
                size = _write_route(data, i, stop, out, size)
        elif read_address(data, i, stop)[0] >= 0 or find(data, start, end, _AT_SIGN) < end:
            size = move(_ID, 0, len(_ID), out, size)
        else:
            size = move(data, start, end, out, size)
        out_ends[row] = size


@loop
def _fits(data: Bytes, i: int, end: int, template: Bytes, k: int, last: int) -> bool:
    """`:name` and `{name}` stand for one segment, and `*` for all the rest. Both are at a slash."""
    while k < last and i < end:
        stop, part_end = find(data, i + 1, end, _SLASH), find(template, k + 1, last, _SLASH)
        opener = at(template, k + 1) if k + 1 < last else 0
        if opener == _STAR:
            return True
        stands_for = opener in (_COLON, _BRACE) and stop > i + 1
        if not (stands_for or same_text(data, i, stop, template, k, part_end)):
            return False
        i, k = stop, part_end
    return k == last and i >= end - 1


@loop
def _write_route(data: Bytes, i: int, end: int, out: Bytes, size: int) -> int:
    """Copy a path to `out` with `:id` for each segment that is an id, up to any extension."""
    while i < end:
        start, first, classes = i + 1, size + 1, 0
        out[np.uint64(size)] = _SLASH
        i, size = start, first
        while i < end and at(data, i) != _SLASH:
            out[np.uint64(size)] = at(data, i)
            classes |= _CLASSES[np.uint64(at(data, i))]
            i, size = i + 1, size + 1
        if classes & (_DIGIT | _AT):
            stop = i if classes == _DIGIT or classes & _AT else _id_end(data, start, i)
            if stop > start:
                size = move(data, stop, i, out, move(_ID, 0, len(_ID), out, first))
    return size


@loop
def _id_end(data: Bytes, start: int, end: int) -> int:
    """Return where the id that opens a segment ends, or `start` if the segment is a word."""
    stem = end
    while stem > start and ord("a") <= at(data, stem - 1) | 32 <= ord("z"):
        stem -= 1
    stem = stem - 1 if start + 1 < stem < end and at(data, stem - 1) == _DOT else end
    digits = run = longest = dashes = dots = others = 0
    for i in range(start, stem):
        byte = at(data, i)
        run = run + 1 if is_digit(byte) else 0
        digits, longest = digits + (run > 0), max(longest, run)
        dashes, dots = dashes + (byte in (_DASH, ord("_"))), dots + (byte in (_DOT, _PERCENT))
        others += hex_value(byte) < 0 and byte not in (_DASH, _DOT)
        if byte == _PERCENT and i + 2 < end and (at(data, i + 1), at(data, i + 2)) == (52, 48):
            return end  # %40 is the @ of an email address.
    if (dots > 2 or others > 1) and read_address(data, start, stem)[0] >= 0:
        return stem
    size = stem - start
    hexadecimal = not others and size >= _SHORTEST_HEX
    random = size >= _SHORTEST_TOKEN and not dots and dashes <= 2 and digits > longest
    is_id = digits == size or longest >= _DIGIT_RUN or hexadecimal or random
    return stem if digits and is_id else start
