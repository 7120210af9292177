"""The lines that container runtimes write: Docker's json-file, and CRI as in Kubernetes.

    {"log":"MESSAGE\\n","stream":"stdout","time":"TIME"}
    TIME stdout F MESSAGE

Both split a long line into pieces. Docker's lack the line break, and CRI's have P in place of F.
"""

import numpy as np

from crowdgauge.decode.json_strings import after_word, closing_quote, unescape, value_end, word_of
from crowdgauge.decode.search import find
from crowdgauge.decode.text import Bytes, Ints, at
from crowdgauge.decode.wrappers.stamps import iso_time_end
from estimators.compiled import loop

# The bits of what is learnt about a line.
WRAPPED, STDERR, PIECE, DOCKER = 1, 2, 4, 8

_SPACE, _LF, _CR = b" \n\r"
_LOG, _STREAM, _ATTRS = map(word_of, ('{ "log" : "', '" , "stream" : "', ', "attrs" : '))
_TIME, _QUOTE, _END = map(word_of, (', "time" : "', '"', '" }'))
_STDOUT, _STDERR = word_of("stdout"), word_of("stderr")


@loop
def open_containers(
    data: Bytes, starts: Ints, ends: Ints, docker: bool, times: Ints, marks: Bytes
) -> None:
    """Narrow each such line to its message, and note the span of its time and its `marks`."""
    for row in range(len(starts)):
        line, end = starts[row], ends[row]
        start = after_word(data, line, end, _LOG) if docker else -1
        if start >= 0:
            stop = closing_quote(data, start, end)
            i, mark = _stream(data, after_word(data, stop, end, _STREAM), end)
            i = after_word(data, i, end, _QUOTE)
            attributes = after_word(data, i, end, _ATTRS)
            if attributes >= 0:
                i = value_end(data, attributes, end)
            time = after_word(data, i, end, _TIME)
            time_end = closing_quote(data, time, end) if time >= 0 else -1
            if after_word(data, time_end, end, _END) < 0:
                continue
            stop, mark = unescape(data, start, stop), mark | DOCKER
            if stop == start or at(data, stop - 1) != _LF:
                mark |= PIECE
            while not mark & PIECE and stop > start and at(data, stop - 1) in (_LF, _CR):
                stop -= 1
        else:
            time, time_end = line, iso_time_end(data, line, end)
            i, mark = _stream(data, time_end + 1 if time_end >= 0 else -1, end)
            if not 0 <= i < end - 1 or at(data, i) != _SPACE:
                continue
            if at(data, i + 1) not in (ord("F"), ord("P")):
                continue
            mark |= PIECE * (at(data, i + 1) == ord("P"))
            start, stop = min(find(data, i + 1, end, _SPACE) + 1, end), end
        starts[row], ends[row], marks[row] = start, stop, np.uint8(mark)
        times[0, row], times[1, row] = time, time_end


@loop
def _stream(data: Bytes, i: int, end: int) -> tuple[int, int]:
    """Return the place after `stdout` or `stderr` at i, or -1, and the marks that it gives."""
    after = after_word(data, i, end, _STDOUT)
    if after >= 0:
        return after, WRAPPED
    return after_word(data, i, end, _STDERR), WRAPPED | STDERR
