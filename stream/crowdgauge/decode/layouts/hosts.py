"""The host that a request was for, in a layout that has no variable for it."""

import string

import numpy as np

from crowdgauge.decode.addresses import CLOSE_BRACKET, COLON, OPEN_BRACKET
from crowdgauge.decode.json_strings import skip_digits
from crowdgauge.decode.search import find
from crowdgauge.decode.text import Bytes, Ints, at
from estimators.compiled import loop

_SLASH, _DASH = b"/-"
_IN_A_NAME = np.zeros(256, np.bool_)
_IN_A_NAME[list(f"{string.ascii_letters}{string.digits}.-_*".encode())] = True


@loop
def end_of_host(data: Bytes, start: int, end: int) -> int:
    """Return where the host ends in HOST or HOST:PORT, or `start` if the text is neither."""
    if start == end or at(data, start) == _DASH:
        return start
    i = start
    while i < end and _IN_A_NAME[np.uint64(at(data, i))]:
        i += 1
    if at(data, start) == OPEN_BRACKET and find(data, start, end, COLON) < end:
        i = find(data, start, end, CLOSE_BRACKET) + 1
    has_port = i + 1 < end and at(data, i) == COLON and skip_digits(data, i + 1, end) == end
    return i if i == end or has_port else start


@loop
def find_hosts_in_urls(data: Bytes, starts: Ints, ends: Ints, hosts: Ints) -> None:
    """Fill `hosts[0 or 1, row]` from each URL that has a host, as a proxy's and a CONNECT's do."""
    for row in range(len(starts)):
        start, end = starts[row], find(data, starts[row], ends[row], _SLASH)
        if start < end < ends[row] - 1 and at(data, end - 1) == COLON:
            start, end = end + 2, find(data, end + 2, ends[row], _SLASH)
        hosts[0, row], hosts[1, row] = start, end_of_host(data, start, end)
