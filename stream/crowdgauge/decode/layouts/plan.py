"""Turns one layout and the wanted fields into the scanner's steps, and its spans into fields."""

from collections.abc import Sequence

import numpy as np

from crowdgauge.config.layout import PADDING, Piece, pieces_of, places_in, plain_name
from crowdgauge.decode.fields import ABSENT, VALUE, Fields
from crowdgauge.decode.layouts import scanner
from crowdgauge.decode.layouts.combined_client import find_clients, find_virtual_hosts
from crowdgauge.decode.layouts.hosts import find_hosts_in_urls
from crowdgauge.decode.layouts.known import MAY_END
from crowdgauge.decode.proxies import Networks
from crowdgauge.decode.text import Bytes, Text

_IN_HEAD = ("ip", "remote_user")
_IN_REQUEST = ("method", "path", "query")
_MAKE_A_RECORD = ("ip", "time", "status", "request")
_LISTS = ("upstream_", "http_x_forwarded_for", "proxy_add_x_forwarded_for")


class Plan:
    """`required` pieces make a line a record. By default those are all up to the last wanted one.

    In a `strict` layout, no value outside quotes has a space.
    """

    def __init__(
        self, pieces: list[Piece], wanted: Sequence[str], strict: bool, required: int | None = None
    ) -> None:
        places = self._places = places_in(pieces)
        self._headed = "head" in places and required is not None
        self._url = "request" if "request" in places else "target"
        names = [*_IN_HEAD] * self._headed + ["time"] * ("time" in places)
        names += _IN_REQUEST[self._url == "target" :] if self._url in places else ()
        # A known layout with no variable for the host may have it in its head, or in a whole URL.
        seeks_host = required is not None and "host" not in places and self._url in places
        names += [*places, *["host"] * seeks_host]
        self.names = [name for name in dict.fromkeys(names) if name != "_"]
        self.fields = [self._own_name(name) for name in wanted]
        """The wanted fields as this layout names them, with None for those that it lacks."""

        sources = {places[each] for each in self.fields if each in places}
        self._finds_host = seeks_host and "host" in self.fields
        self._splits_url = bool({*self.fields} & {*_IN_REQUEST} - {*places}) or self._finds_host
        if self._splits_url:
            sources.add(places[self._url])
        if self._headed:
            sources |= {places["head"], places["bytes"], places["agent"]}
        self._spans = {place: span for span, place in enumerate(sources)}
        last = max([*sources, *(places.get(name, 0) for name in _MAKE_A_RECORD)])
        required = last + 1 if required is None else required
        count = max(last + 1, required)
        texts = Text.of([piece.until.encode() for piece in pieces])
        steps = [
            (kind, texts.starts[i], texts.lengths[i], _within(pieces[i]), self._spans.get(i, -1))
            for i, kind in enumerate(_kinds(pieces, places, strict)[:count])
        ]
        skipped = 0 if pieces[0].until or count == 1 else 1
        self._steps = np.array(steps[skipped:], np.int64), texts.data, required - skipped

    @staticmethod
    def of_known(template: str, wanted: Sequence[str]) -> "Plan":
        pieces = pieces_of(template.replace(MAY_END, ""))
        return Plan(pieces, wanted, True, len(pieces_of(template.partition(MAY_END)[0])))

    def read(self, lines: Text, unread: Bytes, proxies: Networks, found: Fields) -> None:
        """Fill in the `unread` lines that fit the layout, and clear their marks."""
        tried = unread.copy()
        starts, ends = np.zeros((2, len(self._spans), len(lines)), np.int64)
        scanner.scan(lines.data, lines.starts, lines.ends, *self._steps, starts, ends, unread)
        values = {
            name: (starts[span], ends[span])
            for name, place in self._places.items()
            if (span := self._spans.get(place)) is not None
        }
        hosts = np.zeros((2, len(lines) * self._finds_host), np.int64)
        if self._headed:
            # What follows the agent, or the size if there is none, may be a forwarded chain.
            after = np.where(values["agent"][1], values["agent"][1] + 1, values["bytes"][1])
            after = np.where(after, np.minimum(after, lines.ends), lines.ends)
            firsts = np.stack([values["head"][0], after, after])
            lasts = np.stack([values["head"][1], lines.ends, after])
            failed = unread | (1 - tried)
            find_clients(lines.data, firsts, lasts, proxies, failed)
            unread[:] = tried & failed
            values |= {name: (firsts[i], lasts[i]) for i, name in enumerate(_IN_HEAD)}
            if self._finds_host:
                find_virtual_hosts(lines.data, values["head"][0], firsts, lasts, hosts)
        if self._splits_url:
            parts = np.empty((len(_IN_REQUEST), 2, len(lines)), np.int64)
            is_request, drops_host = self._url == "request", not self._headed
            scanner.split_requests(lines.data, *values[self._url], is_request, drops_host, parts)
            values = {name: tuple(parts[i]) for i, name in enumerate(_IN_REQUEST)} | values
            if self._finds_host and not self._headed:
                urls = np.minimum(parts[0, 1] + is_request, parts[1, 1])
                find_hosts_in_urls(lines.data, urls, parts[1, 1], hosts)
        values.setdefault("host", (hosts[0], hosts[1]))
        fitted = tried > unread
        rows = slice(None) if fitted.all() else np.flatnonzero(fitted)
        for field, name in enumerate(self.fields):
            if name:
                found.starts[field, rows] = values[name][0][rows]
                found.ends[field, rows] = values[name][1][rows]
                found.kinds[field, rows] = VALUE
            if name == "host" and self._finds_host:
                found.kinds[field, fitted & (hosts[0] == hosts[1])] = ABSENT

    def _own_name(self, name: str) -> str | None:
        """A header may be named as it is sent, such as X-Api-Key."""
        spellings = plain_name(name), f"http_{plain_name(name)}"
        return next((each for each in spellings if each in self.names), None)


def _within(piece: Piece) -> int:
    return piece.looks.count(piece.until[:1] or " ")


def _kinds(pieces: list[Piece], places: dict[str, int], strict: bool) -> list[int]:
    """Say how each piece's value ends, by what it is and by the text around it."""
    kinds, quotes = [scanner.NOTHING], pieces[0].until.count('"')
    for i, (name, until, looks) in enumerate(pieces[1:], 1):
        may_be_list = i == places.get("ip") or name.startswith(_LISTS)
        if i == places.get("status"):
            kind = scanner.STATUS
        elif name == PADDING:
            kind = scanner.PADDING
        elif quotes % 2 and until.startswith('"'):
            kind = scanner.QUOTED
        elif name == "request" and until == " ":
            kind = scanner.SPACED
        elif i == places.get("time") or (looks and name != "request"):
            kind = scanner.TIME
        elif strict and name == "extra":
            kind = scanner.EXTRA
        elif name in ("ip", "remote_addr", "server_addr") and until.startswith(":"):
            kind = scanner.ADDRESS
        elif name == "head" or until.startswith('"'):
            kind = scanner.TEXT
        elif (name == "upstream_status" or (may_be_list and not strict)) and until[:1] in " ":
            kind = scanner.LIST
        else:
            kind = scanner.WORD if strict or i == places.get("ip") else scanner.TEXT
        kinds.append(kind)
        quotes += until.count('"')
    return kinds
