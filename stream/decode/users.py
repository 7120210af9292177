"""Turns the text of the user field into the id that is counted.

A placeholder is no user. An address, or a chain of them, becomes the client's address in one
spelling. Any other id is left exactly as it is.
"""

from collections.abc import Sequence

import numpy as np

from estimators.compiled import loop
from stream.config.model import Counting
from stream.decode.addresses import COLON, DOT, LONGEST_SPELLING, read_address, spell
from stream.decode.placeholders import is_placeholder
from stream.decode.proxies import Networks, client_in, holds_addresses, proxy_networks
from stream.decode.search import find
from stream.decode.text import Bytes, Ints, Text, at

# The JSON logs of nginx, Caddy, Traefik and Envoy keep the peer and its header in these fields.
_PEERS = (
    *("remote_addr", "remote_ip", "request.remote_ip", "request.remote_addr"),
    *("ClientAddr", "downstream_remote_address"),
)
_HEADERS = (
    *("http_x_forwarded_for", "x_forwarded_for", "x-forwarded-for", "forwarded_for", "xff"),
    *("request.headers.X-Forwarded-For", "request_X-Forwarded-For"),
)
# These may also name a server's address, so they stand for the peer only if they are the user.
_LIKE_PEERS = ("ip", "client_ip", "request.client_ip", "ClientHost")

# What a value is: an id like any other, the address of a proxy or private host, or another address.
_OPAQUE, _INSIDE, _OUTSIDE = range(3)
_SIGN_WITHIN = len("[2001:")  # Every address has a dot or a colon this early.


class UserReader:
    def __init__(self, config: Counting, format_name: str) -> None:
        field = config.roles(format_name).get("user", "")
        self._proxies = proxy_networks(config.proxy)
        self._by_name = holds_addresses(field)
        self._is_header = field in _HEADERS
        self.companions: Sequence[str] = ()
        """The fields that hold the rest of a record's chain of addresses, if it has them."""
        if format_name == "json" and field in (*_HEADERS, *_PEERS, *_LIKE_PEERS):
            self.companions = _PEERS if self._is_header else _HEADERS

    def read(self, users: Text, companions: Sequence[Text] = ()) -> Text:
        """Return each record's id, which is empty if the record names no user."""
        ids, kinds = self._clients(users)
        for companion in companions:
            if not companion.lengths.any():
                continue
            others, other_kinds = self._clients(companion)
            # Only a peer that is a proxy is believed about whom it forwards for.
            if self._is_header:
                taken = (other_kinds == _OUTSIDE) | ((other_kinds == _INSIDE) & (kinds == _OPAQUE))
            else:
                taken = (kinds != _OUTSIDE) & (other_kinds != _OPAQUE)
            ids.starts[taken], ids.ends[taken] = others.starts[taken], others.ends[taken]
            kinds[taken] = other_kinds[taken]
        return _in_one_spelling(ids, kinds) if kinds.any() else ids

    def _clients(self, values: Text) -> tuple[Text, Bytes]:
        """Narrow each value to its client's address, if it has one, and say what each value is."""
        starts, ends = values.starts.copy(), values.ends.copy()
        kinds = np.zeros(len(values), np.uint8)
        # Two steps, so that a stream of plain ids never compiles or runs the second.
        if _screen(values.data, starts, ends, kinds) or self._by_name:
            _narrow(values.data, starts, ends, kinds, self._proxies, self._by_name)
        return Text(values.data, starts, ends), kinds


def _in_one_spelling(ids: Text, kinds: Bytes) -> Text:
    """Dotted IPv4 has one spelling already, so the ids are copied only if there is IPv6."""
    hexadecimal = np.zeros(len(ids), np.uint8)
    count = _mark_hexadecimal(ids.data, ids.starts, ids.ends, kinds, hexadecimal)
    if not count:
        return ids
    out = np.empty(ids.lengths.sum() + count * LONGEST_SPELLING, np.uint8)
    _respell(ids.data, ids.starts, ids.ends, hexadecimal, out)
    return Text(out, ids.starts, ids.ends)


@loop
def _screen(data: Bytes, starts: Ints, ends: Ints, suspects: Bytes) -> bool:
    """Empty the placeholders, and mark what begins like an address. Say whether anything does."""
    found = False
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        if is_placeholder(data, start, end):
            ends[row] = start
        elif start < end and at(data, start) <= ord("f"):
            for i in range(start, min(end, start + _SIGN_WITHIN)):
                if at(data, i) in (DOT, COLON):
                    suspects[row], found = 1, True
    return found


@loop
def _narrow(
    data: Bytes, starts: Ints, ends: Ints, kinds: Bytes, proxies: Networks, by_name: bool
) -> None:
    """`kinds` comes in with the suspects marked. `by_name` makes every value a suspect."""
    for row in range(len(starts)):
        if by_name or kinds[row]:
            hop = client_in(data, starts[row], ends[row], proxies)
            kinds[row] = _OPAQUE
            if hop.start >= 0 and (by_name or hop.plain):
                starts[row], ends[row] = hop.start, hop.end
                kinds[row] = _OUTSIDE if hop.outside else _INSIDE


@loop
def _mark_hexadecimal(data: Bytes, starts: Ints, ends: Ints, kinds: Bytes, marks: Bytes) -> int:
    count = 0
    for row in range(len(starts)):
        if kinds[row] != _OPAQUE and find(data, starts[row], ends[row], COLON) < ends[row]:
            marks[row] = 1
            count += 1
    return count


@loop
def _respell(data: Bytes, starts: Ints, ends: Ints, marks: Bytes, out: Bytes) -> None:
    """Copy the values to `out`, spelling the marked ones anew, and point the spans there."""
    size = 0
    for row in range(len(starts)):
        start, end = starts[row], ends[row]
        starts[row] = size
        if marks[row]:
            size = spell(read_address(data, start, end)[2], out, size)
        else:
            for i in range(start, end):
                out[np.uint64(size)] = at(data, i)
                size += 1
        ends[row] = size
