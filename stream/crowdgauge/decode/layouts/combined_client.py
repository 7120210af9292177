"""Finds the client in a line of an access log.

Before its time, a line has `PREFIX PEER IDENT USER`. The prefix may be anything: a virtual host,
a syslog header or a container's name. The user is whatever the client sent, spaces included. The
ident is nearly always a dash. A forwarded chain may stand beside the peer, or follow the agent.
"""

import numpy as np

from crowdgauge.decode.addresses import COLON, OPEN_BRACKET, read_address, read_dotted
from crowdgauge.decode.json_strings import QUOTE, closing_quote
from crowdgauge.decode.layouts.hosts import end_of_host
from crowdgauge.decode.proxies import Hop, Networks, client_in
from crowdgauge.decode.search import find
from crowdgauge.decode.text import Bytes, Ints, at, same_text, trim
from estimators.compiled import loop

_SPACE, _DASH, _COMMA, _EQUALS, _BAR, _OPEN, _CLOSE = b" -,=|()"
# A prefix may touch the peer with one of these. The last is the end of a byte order mark.
_PREFIX_ENDS = tuple(b":|>]\xbf")
_SYSLOG_HEADER_WORDS = 6  # RFC 5424: the version, time, host, program, process and message id
_LOCAL_PEERS = np.frombuffer(b"- unix: localhost", np.uint8)
_CHAIN_KEYS = np.frombuffer(b"xff fwd for forwarded XFF For", np.uint8)
_SHORTEST_CHAIN = len(' "::1"')  # after the agent, where nginx writes "-" if there is none
_SHORTEST_NAME = 8  # after a prefix and with no dot, lest it be a word of the prefix


@loop
def find_clients(data: Bytes, starts: Ints, ends: Ints, proxies: Networks, failed: Bytes) -> None:
    """Give each line the spans of its client, its user and its peer, or mark it `failed`.

    The arrays are indexed [span, line]. The first two spans come in as the head of the line, and
    all that follows the agent. A dash is the format's "none", and gives an empty span.
    """
    for row in range(len(failed)):
        if failed[row]:
            continue
        line, time = starts[0, row], ends[0, row]
        peer, peer_end = line, _end_of_plain_peer(data, line, time)
        plain, user = peer_end >= 0, peer_end + len(" - ")
        if not plain:
            peer, peer_end, user = _find_peer(data, line, time)
        if peer < 0:
            failed[row] = True
            continue
        starts[2, row], ends[2, row] = peer, peer_end
        extras, end = starts[1, row], ends[1, row]
        if plain and end - extras < _SHORTEST_CHAIN:
            ends[0, row] = peer_end
        else:
            starts[0, row], ends[0, row] = _find_client(
                data, line, (peer, peer_end), extras, end, proxies
            )
        starts[1, row], ends[1, row] = trim(data, min(user, time), time)
        for span in range(2):
            if _is_dash(data, starts[span, row], ends[span, row]):
                ends[span, row] = starts[span, row]


@loop
def find_virtual_hosts(data: Bytes, lines: Ints, starts: Ints, ends: Ints, hosts: Ints) -> None:
    """Fill `hosts[0 or 1, line]` where a head has one. The spans are those of `find_clients`.

    Apache and nginx write it before the peer, and lighttpd in place of the ident.
    """
    for row in range(len(lines)):
        line, peer, client = lines[row], starts[2, row], starts[0, row]
        if peer == ends[2, row]:
            continue
        end = max(_chain_start(data, line, peer) - 1, line)
        start = _word_start(data, line, end)
        stop = end_of_host(data, start, end)
        if stop == start or start == client or _chain_start(data, line, start) < start:
            start, end = _word(data, ends[2, row], max(starts[1, row], ends[2, row]))
            stop = end_of_host(data, start, end)
        hosts[0, row], hosts[1, row] = start, stop


@loop
def _end_of_plain_peer(data: Bytes, line: int, end: int) -> int:
    """Most lines open with an IPv4 address and a dash. Return where that address ends, or -1."""
    i = read_dotted(data, line, end)[1]
    spaced = 0 <= i < end - 2 and at(data, i) == _SPACE and at(data, i + 2) == _SPACE
    return i if spaced and at(data, i + 1) == _DASH else -1


@loop
def _find_peer(data: Bytes, line: int, end: int) -> tuple[int, int, int]:
    """In the text before the time, return the peer's span and where the user begins.

    The peer is the first address that a dash follows, since a user's name can imitate a later
    one. Failing that it is the last address after the prefix, or else the host name before the
    ident. Its span starts at -1 if there is none.
    """
    start, stop = _word(data, line, end)
    if _is_syslog_version(data, start, stop, end):
        for _ in range(_SYSLOG_HEADER_WORDS):
            start, stop = _word(data, stop, end)
    opening, peer, name, user = start, (-1, -1), (-1, -1), end
    peer_has_port = False
    while start < end:
        following, after = _word(data, stop, end)
        dashed = _is_dash(data, following, after)
        first, last = _address_ending(data, start, stop)
        if first >= 0 and following < end and at(data, following) == _OPEN:
            following, after = _word(data, min(find(data, following, end, _CLOSE) + 1, end), end)
            dashed = _is_dash(data, following, after)
        if first >= 0 and dashed:
            return first, stop, after + 1
        if first >= 0 and name[0] < 0:
            peer, peer_has_port, user = (first, stop), stop > last + 1, after + 1
        elif dashed and _word(data, after, end)[0] < end:
            name, user = (start, stop), after + 1
        elif at(data, stop - 1) in (COLON, _BAR):  # A tag ends the prefix.
            peer, name = (-1, -1), (-1, -1)
        start, stop = _word(data, stop, end)
    if peer[0] >= 0 and not (peer_has_port and name[0] >= 0):
        return peer[0], peer[1], user
    if name[0] >= 0 and _can_be_peer(data, name[0], name[1], name[0] == opening):
        return name[0], name[1], user
    return -1, -1, end


@loop
def _find_client(
    data: Bytes, line: int, peer: tuple[int, int], extras: int, end: int, proxies: Networks
) -> tuple[int, int]:
    """Return the span of the client: the peer, unless that is a proxy which names another.

    `extras` is where the fields after the agent begin.
    """
    start, stop = _chain_start(data, line, peer[0]), peer[1]  # A chain may replace the peer.
    hop = client_in(data, start, stop, proxies)
    if hop.outside:
        return hop.start, hop.end
    if hop.start < 0 and not _is_among(data, peer[0], stop, _LOCAL_PEERS):
        return peer
    forwarded = _forwarded_after(data, extras, end, proxies)
    if forwarded.start >= 0:
        return forwarded.start, forwarded.end
    bracketed = stop + 1 < end and at(data, stop + 1) == _OPEN
    if bracketed:
        first, last = stop + 2, find(data, stop, end, _CLOSE)
    else:
        first, last = _chain_start(data, line, _word_start(data, line, start - 1)), start
    beside = client_in(data, first, last, proxies)
    # What stands before the peer may be a virtual host, which is private or has a port.
    if beside.start >= 0 and (bracketed or (beside.outside and not beside.has_port)):
        return beside.start, beside.end
    return (hop.start, hop.end) if hop.start >= 0 else peer


@loop
def _forwarded_after(data: Bytes, i: int, end: int, proxies: Networks) -> Hop:
    """Read the first of the extra fields that is a forwarded chain.

    It is one if its key says so, or if it directly follows the agent, in quotes. Elsewhere a
    private address, or one with a port, is more likely the server's own or its upstream's.
    """
    usual_place = True
    while i < end:
        start, i = _word(data, i, end)
        equals = find(data, start, i, _EQUALS)
        keyed = equals < find(data, start, i, QUOTE)
        named = keyed and _is_among(data, _key_start(data, start, equals), equals, _CHAIN_KEYS)
        start = equals + 1 if keyed else start
        quoted = start < end and at(data, start) == QUOTE
        if quoted:
            start, i = start + 1, closing_quote(data, start + 1, end)
            if i == end:
                break  # The line is cut short, perhaps within an address.
        while not quoted and i < end and at(data, i - 1) == _COMMA:
            i = _word(data, i, end)[1]
        if named or not keyed:
            hop = client_in(data, start, i, proxies)
            if named or (usual_place and quoted):
                if hop.start >= 0 and (named or hop.outside or not hop.has_port):
                    return hop
            elif hop.outside and not hop.has_port:
                return hop
        i, usual_place = i + quoted, False
    return Hop(-1, -1, False, False, False)


@loop
def _is_syslog_version(data: Bytes, start: int, stop: int, end: int) -> bool:
    """Say whether a word is the "1" of RFC 5424, which follows a priority or precedes a time."""
    if stop == start or at(data, stop - 1) != ord("1"):
        return False
    if stop > start + 1:
        return at(data, stop - 2) == ord(">")
    after_date = stop + len(" YYYY-MM-DD")
    return after_date < end and at(data, after_date) == ord("T")


@loop
def _address_ending(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """Find the address that ends a word. Return where it starts, or -1, and ends before a port."""
    coloured = at(data, start) == OPEN_BRACKET  # What is left of an escape, such as "[0m".
    end -= at(data, end - 1) == QUOTE
    for i in range(start, end):
        before = at(data, i - 1) if i > start else QUOTE
        if before in _PREFIX_ENDS or before in (QUOTE, _COMMA) or (coloured and before == ord("m")):
            first, last, _ = read_address(data, i, end)
            if first >= 0:
                return start if before == _COMMA else i, last
    return -1, -1


@loop
def _can_be_peer(data: Bytes, start: int, end: int, opens_line: bool) -> bool:
    """Say whether a word may be a host's name, or the hash that replaced an address."""
    if _is_among(data, start, end, _LOCAL_PEERS):
        return True
    distinctive = end - start >= _SHORTEST_NAME or find(data, start, end, ord(".")) < end
    return (opens_line or distinctive) and find(data, start, end, COLON) == end


@loop
def _chain_start(data: Bytes, line: int, start: int) -> int:
    """Go back from the word at `start` over those that commas join to it."""
    while start - 2 > line and at(data, start - 2) == _COMMA:
        start = _word_start(data, line, start - 1)
    return start


@loop
def _word(data: Bytes, i: int, end: int) -> tuple[int, int]:
    """Return the span of the next word from i, which is empty at `end` if there is none."""
    while i < end and at(data, i) <= _SPACE:
        i += 1
    start = i
    while i < end and at(data, i) > _SPACE:
        i += 1
    return start, i


@loop
def _is_dash(data: Bytes, start: int, end: int) -> bool:
    return end == start + 1 and at(data, start) == _DASH


@loop
def _word_start(data: Bytes, line: int, i: int) -> int:
    while i > line and at(data, i - 1) > _SPACE:
        i -= 1
    return max(i, line)


@loop
def _key_start(data: Bytes, start: int, i: int) -> int:
    """Return where the last part of a key such as `x_forwarded_for` begins."""
    while i > start and ord("a") <= at(data, i - 1) | 32 <= ord("z"):
        i -= 1
    return i


@loop
def _is_among(data: Bytes, start: int, end: int, words: Bytes) -> bool:
    first, last = _word(words, 0, len(words))
    while first < last:
        if same_text(data, start, end, words, first, last):
            return True
        first, last = _word(words, last, len(words))
    return False
