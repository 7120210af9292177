"""Finds keys in logfmt, whose lines are pairs such as `user=ann msg="signed in"`."""

import re
from collections.abc import Sequence

from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.fields import VALUE, Fields
from crowdgauge.decode.json_paths import shown_key
from crowdgauge.decode.json_strings import QUOTE, closing_quote, unescape
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.search import NONE_SEEN, NOTHING_ELSE, search
from crowdgauge.decode.text import Bytes, Ints, Text, at, same_text
from estimators.compiled import loop

_SPACE, _TAB, _EQUALS, _COMMA = b" \t=,"
_MARKS = (_SPACE, _TAB, _EQUALS), NOTHING_ELSE
_MALFORMED = int(Outcome.MALFORMED)


class LogfmtFields:
    def __init__(self, names: Sequence[str]) -> None:
        self._keys = Text.of([name.encode(errors="replace") for name in names])

    def split(self, chunk: Chunk) -> Fields:
        found, lines, keys = Fields.blank(chunk, len(self._keys)), chunk.records, self._keys
        _scan(
            *(lines.data, lines.starts, lines.ends, keys.data, keys.starts, keys.ends),
            *(found.starts, found.ends, found.kinds, found.outcomes),
        )
        return found


def keys_in(record: bytes) -> list[str]:
    """List a line's keys, to choose from. One that looks like an id is shown as KEY."""
    pairs = re.findall(
        r'(?<!\S)([^\s="]+)=(?:"(?:\\.|[^"\\])*"|\S*)', record.decode(errors="replace")
    )
    return list(map(shown_key, pairs))


@loop
def _scan(
    data: Bytes,
    line_starts: Ints,
    line_ends: Ints,
    keys: Bytes,
    key_starts: Ints,
    key_ends: Ints,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
    outcomes: Bytes,
) -> None:
    """A line is a record if it has a pair. Other words are passed over.

    A key's last value wins. A quoted value that is never closed is no value. A comma before the
    next pair, as in `a=1, b=2`, is no part of a value.
    """
    lengths = 0  # Bit n says that a wanted key may have n bytes.
    for field in range(len(key_starts)):
        lengths |= 1 << ((key_ends[field] - key_starts[field]) & 63)
    for row in range(len(line_starts)):
        i, end, seen, paired = line_starts[row], line_ends[row], NONE_SEEN, False
        while i < end and not outcomes[row]:
            key = i
            i, seen = search(data, i, end, _MARKS, seen)
            key_end, start, i = i, i + 1, i + 1
            if key_end == end or key_end == key or at(data, key_end) != _EQUALS:  # noqa: SIM109
                continue
            quoted = start < end and at(data, start) == QUOTE
            if quoted:
                start += 1
                i = closing_quote(data, start, end)
                if i == end:
                    break
            else:
                i, seen = search(data, i, end, _MARKS, seen)
                while i < end and at(data, i) == _EQUALS:
                    i, seen = search(data, i + 1, end, _MARKS, seen)
            for field in range(len(key_starts) if lengths >> ((key_end - key) & 63) & 1 else 0):
                if same_text(data, key, key_end, keys, key_starts[field], key_ends[field]):
                    comma = start < i < end and at(data, i - 1) == _COMMA
                    stop = unescape(data, start, i) if quoted else i - comma
                    starts[field, row], ends[field, row], kinds[field, row] = start, stop, VALUE
            i, paired = i + 1, True
        if not paired and not outcomes[row]:
            outcomes[row] = _MALFORMED
