"""The W3C extended format of IIS and CloudFront, where a `#Fields:` line gives the layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from crowdgauge.config.layout import Piece, plain_name
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.fields import NOT_A_RECORD, Fields
from crowdgauge.decode.layouts.fields import paths_of
from crowdgauge.decode.layouts.known import W3C
from crowdgauge.decode.layouts.plan import Plan
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.proxies import proxy_networks
from crowdgauge.decode.text import Ints

HEADER = "#Fields:"
_LONGEST_HEADER = 10_000


@dataclass(frozen=True, slots=True)
class Sections:
    """The layouts of one Chunk, each with the row from which it applies."""

    plans: list[tuple[int, Plan]]
    directives: Ints  # the rows that begin with #

    def split(self, chunk: Chunk) -> Fields:
        found = Fields.blank(chunk, len(self.plans[0][1].fields))
        found.outcomes[self.directives] = NOT_A_RECORD
        ends = [*(first for first, _ in self.plans[1:]), len(chunk.records)]
        for (first, plan), end in zip(self.plans, ends, strict=True):
            part = found.rows(slice(first, end))
            unread = (part.outcomes == 0).view(np.uint8)
            plan.read(chunk.records[first:end], unread, _NO_PROXIES, part)
            part.outcomes[unread.view(np.bool_)] = Outcome.MALFORMED
        return found


class W3cFields:
    """A server may change its fields within a file, so Chunks must come to `follow` in order."""

    def __init__(self, names: Sequence[str], format_name: str, columns: str | None) -> None:
        self._names, (self._separator, usual) = tuple(names), W3C[format_name]
        self._usual = columns.replace(",", " ") if columns else usual
        self.headers: dict[int, str] = {}  # the latest of each file, by its partition

    @property
    def paths(self) -> list[str]:
        return paths_of([self._plan(each) for each in [*self.headers.values()] or [self._usual]])

    def follow(self, chunk: Chunk) -> Sections:
        """Note a Chunk's headers, and return what splits it."""
        lines = chunk.records
        file = int(chunk.partitions[0]) if len(lines) and chunk.keys is None else -1
        plans = [(0, self._plan(self.headers.get(file, self._usual)))]
        filled = np.flatnonzero(lines.lengths)
        directives = filled[lines.data[lines.starts[filled]] == ord("#")]
        for row, line in zip(directives.tolist(), lines[directives].strings(), strict=True):
            if line.startswith(HEADER) and (header := line[len(HEADER) : _LONGEST_HEADER].strip()):
                self.headers[file] = header
                if self._plan(header) is not plans[-1][1]:
                    plans.append((row, self._plan(header)))
        return Sections(plans, directives)

    def split(self, chunk: Chunk) -> Fields:
        return self.follow(chunk).split(chunk)

    def _plan(self, header: str) -> Plan:
        return _plan(header, self._separator, self._names)


_NO_PROXIES = proxy_networks(())  # Only the head of a combined line needs them.


@lru_cache(64)
def _plan(header: str, separator: str, wanted: tuple[str, ...]) -> Plan:
    pieces = [Piece("", "")]
    for name in map(plain_name, header.split()):
        if (pieces[-1].name, name) == ("date", "time"):
            pieces[-1] = Piece("time", separator, looks=separator)
        else:
            pieces.append(Piece(name, separator))
    pieces[-1] = pieces[-1]._replace(until="")
    return Plan(pieces, wanted, strict=separator == " ")
