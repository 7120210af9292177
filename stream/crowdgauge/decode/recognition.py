"""Tells a format from some of its records, by trying the scanners that would read them."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.csv_fields import SEPARATORS, cells_of
from crowdgauge.decode.fields import Format
from crowdgauge.decode.layouts.fields import LayoutFields
from crowdgauge.decode.layouts.known import LAYOUTS, W3C
from crowdgauge.decode.layouts.w3c import HEADER, W3cFields
from crowdgauge.decode.registry.framed_json import without_frames
from crowdgauge.decode.text import Text
from crowdgauge.decode.wrappers.stamps import after_stamp
from crowdgauge.decode.wrappers.unwrapper import Unwrapper

_JSON = re.compile(r'\s*\[?\s*\{\s*("|\}|$)')
# A logger's time and words may stand before the pairs. With an address there, it is an access log.
_WORDS = r"((?!\d+\.\d+\.\d+\.\d)[^=]){0,300}?(?<=\s)"
_PAIRS = r'[\w.@-]+=("(\\.|[^"\\])*"|[^\s,;]*),?\s+[\w.@-]+='
_LOGFMT, _AFTER_STAMP = re.compile(rf"\s*{_PAIRS}"), re.compile(f"{_WORDS}{_PAIRS}")
_CLIENT = re.compile(r"-?|unix|(?!\d{4}-).*[.:].*")  # not a mere word, nor a date
_TIME = re.compile(r"|.*:.*|\d{10}\.\d+")  # none, one with a clock, or an epoch with decimals
MESSAGE_NAME = re.compile(r"(?i)@?(log|line|message|msg|text_?payload|body|_raw|stringValue)")
_TABBED_NAMES = re.compile(r"(?:(?:[^\W\d]|@)[\w. -]*\t)+((?:[^\W\d]|@)[\w. -]*)")
_ROWS_TRIED = 200
_CHATTER = 10  # A server may write this many lines of logfmt about itself for each request.


def inner_lines(chunk: Chunk, config: Counting) -> list[str]:
    """Return the records without their wrappers. The Chunk is overwritten."""
    inner = Unwrapper("json", config.records, config.fields).unwrap(chunk).chunk
    return without_frames(inner.records)[inner.outcomes == 0].strings()


def log_format_of(lines: list[str], least: float, keys: Sequence[str] | None = None) -> str | None:
    """Return the format that reads the most lines, if that is over `least`.

    With `keys`, a line of logfmt counts only if it has one of them.
    """
    for line in lines:
        if line.startswith(HEADER):
            return "cloudfront" if "\t" in lines[-1] or "x-edge-" in line else "iis"
    counts = Counter({"json": sum(map(bool, map(_JSON.match, lines)))})
    if counts["json"] and _has_tabbed_header(lines):
        return "csv"
    rest = [line for line in lines if not _JSON.match(line)] if counts["json"] < len(lines) else []
    others = Chunk.of(list(map(str.encode, rest)))
    for name in (*LAYOUTS, *W3C):
        if 2 * max(counts.values()) <= len(lines) and rest:
            read = _count_read(name, others)
            # With no header, W3C is only words in a row, as a few lines of anything may be.
            counts[name] = 0 if name in W3C and 2 * read <= len(lines) else read
    name, count = counts.most_common(1)[0]
    if _CHATTER * count < len(lines):
        keyed = (each for each in lines if keys is None or any(f"{key}=" in each for key in keys))
        pairs = sum(map(_is_logfmt, keyed))
        name, count = ("logfmt", pairs) if pairs > _CHATTER * count else (name, count)
    return name if count > least else None


def is_table(lines: list[str]) -> bool:
    """Say whether most lines have the same number of cells, two or more, under some separator."""
    for mark in SEPARATORS:
        widths = Counter(len(cells_of(line, mark)) for line in lines[:_ROWS_TRIED])
        if any(width > 1 and 2 * count >= widths.total() for width, count in widths.items()):
            return True
    return False


def _has_tabbed_header(lines: list[str]) -> bool:
    """A table whose last column holds JSON is like a log's lines, but for the names above them.

    If that column is named as a message, the table is an export of a log.
    """
    headers = map(_TABBED_NAMES.fullmatch, takewhile(lambda line: not _JSON.match(line), lines))
    return any(header and not MESSAGE_NAME.fullmatch(header[1]) for header in headers)


def _is_logfmt(line: str) -> bool:
    text = Text.of([line.encode()])
    record, _, stamp_end = after_stamp(text.data, 0, int(text.ends[0]))
    return bool(_AFTER_STAMP.match(line, stamp_end) if record >= 0 else _LOGFMT.match(line))


def _count_read(name: str, chunk: Chunk) -> int:
    """A line counts only if its time and its client look like a time and an address."""
    fields = ["time", "ip"]
    scanner: Format
    scanner = (
        W3cFields(fields, name, None) if name in W3C else LayoutFields(fields, name, Counting())
    )
    found = scanner.split(chunk)
    read = np.flatnonzero(found.outcomes == 0)
    if name == "combined":
        return len(read)
    pairs = zip(found.text(0)[read].strings(), found.text(1)[read].strings(), strict=True)
    return sum(bool(_TIME.fullmatch(time) and _CLIENT.fullmatch(ip)) for time, ip in pairs)
