"""Incremental counts of the patterns in every occluded sequence."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimators.compiled import kernel
from estimators.symbols.counters import Arrays, Column, Counters
from estimators.symbols.histories import Histories
from estimators.symbols.patterns import LENGTHS, PatternCounts
from estimators.symbols.repeats import Repeats
from estimators.symbols.switches import Switches

# A table grows with the square of the alphabet: here 17 MB for pairs, 118 MB for length 4.
MAX_SYMBOLS = 1024


class OccludedCounters:
    """Every pattern of up to `length` symbols, in the sequence occluded to each pair of symbols.

    Counts are kept in `tables` separate tables, so that a sliding window can drop its oldest. They
    do not depend on how the events are cut into batches. Disjoint patterns are phased from the
    start of each occluded sequence. One thread at a time may use an instance.

    Where the `anchor` is known beforehand, only its pairs are counted and burstiness is not, so
    that another symbol's events cost the same in any alphabet. Room for more `symbols` and
    `sequences` is made as they come.

    >>> counters = OccludedCounters(tables=1)
    >>> counters.add([0, 0, 2, 1, 0], sequences=[0] * 5, tables=[0] * 5)
    >>> counters.total().occurrences("aa", anchor=0, others=[1])  # 0010 has one 00 in three pairs
    (array([1]), array([3]))
    """

    def __init__(
        self,
        tables: int,
        length: int = 2,
        overlapping: bool = True,
        *,
        anchor: int | None = None,
        symbols: int = 0,
        sequences: int = 0,
    ) -> None:
        if length not in LENGTHS:
            raise ValueError(f"a pattern's length is 2, 3 or 4, not {length!r}")
        if tables < 1:
            raise ValueError(f"at least one table is needed, not {tables}")
        self._tables, self._overlapping = tables, overlapping
        only = -1 if anchor is None else anchor
        self._symbols, self._sequences = _within_limit(max(symbols, only + 1)), sequences
        sizes = tables, self._symbols + 1, sequences
        self._repeats = Repeats(*sizes)
        self._patterns: list[Switches | Histories] = [Switches(*sizes, only)] if overlapping else []
        if lengths := range(3 if overlapping else 2, length + 1):
            self._patterns.append(Histories(*sizes, lengths, overlapping, only))
        self._tallies: list[Counters] = [self._repeats, *self._patterns]
        self._counting = self._tallies if anchor is None else self._tallies[1:]

    @property
    def nbytes(self) -> int:
        """The memory that the counts take."""
        return sum(array.nbytes for tally in self._tallies for array in tally.arrays.values())

    def add(self, codes: ArrayLike, sequences: ArrayLike, tables: ArrayLike) -> None:
        """Count events, given in order of arrival as three columns of integers.

        Order exists only within a sequence. A pattern is counted in the table of its last event;
        an event with table -1 ends no counted pattern, but can begin one.
        """
        x, s, t = [np.ascontiguousarray(c, np.int32) for c in (codes, sequences, tables)]
        if x.ndim != 1 or not x.shape == s.shape == t.shape:
            raise ValueError("codes, sequences and tables must be columns of one length")
        lowest, top_code, top_sequence, top_table = _extremes(x, s, t)
        if lowest < 0 or top_table >= self._tables:
            raise ValueError(f"codes and sequences start at 0; tables are -1 to {self._tables - 1}")
        self._reserve(top_code + 1, top_sequence + 1)
        for tally in self._counting:
            tally.add(x, s, t)

    def clear(self, table: int | NDArray[np.integer[Any]]) -> None:
        """Empty a table, or an array of them. The order of events is still remembered."""
        if not 0 <= np.min(table, initial=0) <= np.max(table, initial=0) < self._tables:
            raise ValueError(f"tables are 0 to {self._tables - 1}, not {table}")
        cleared = np.zeros(self._tables, np.bool_)
        cleared[table] = True
        for tally in self._tallies:
            tally.clear(cleared)

    def forget(self, code: int) -> None:
        """Give a code to another symbol: its pairs lose their counts and start again from here."""
        if code < 0:
            raise ValueError(f"codes start at 0, not {code}")
        self._reserve(code + 1, 0)
        for tally in self._tallies:
            tally.forget(code)

    def total(self) -> PatternCounts:
        """The sum over all tables, as a copy."""
        pieces = [tally.patterns() for tally in self._patterns]
        patterns = pieces[0] if len(pieces) == 1 else np.concatenate(pieces, axis=2)
        return PatternCounts(self._overlapping, patterns, *self._repeats.moments())

    def state(self) -> Arrays:
        """A copy of everything that `restore` needs."""
        return {name: a.copy() for tally in self._tallies for name, a in tally.arrays.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Continue from a `state` of counters with the same settings, or raise ValueError."""
        misfit = ValueError("the saved pattern counts have other tables, length or overlap")
        names = {name for tally in self._tallies for name in tally.arrays}
        if set(state) != names or state["stretch_counts"].ndim != 3:
            raise misfit
        sequences, width, _ = state["stretch_counts"].shape
        sizes = {"s": sequences, "k": width}
        for tally in self._tallies:
            for name, array in tally.arrays.items():
                if state[name].shape != tuple(map(sizes.get, tally.axes[name], array.shape)):
                    raise misfit
        for tally in self._tallies:
            tally.arrays = {
                name: np.array(state[name], array.dtype, order="C")
                for name, array in tally.arrays.items()
            }
        self._symbols, self._sequences = width - 1, sequences

    def _reserve(self, symbols: int, sequences: int) -> None:
        more = max(_within_limit(symbols) - self._symbols, 0), max(sequences - self._sequences, 0)
        if any(more):
            for tally in self._tallies:
                tally.grow(*more, is_blank=not self._sequences)
            self._symbols += more[0]
            self._sequences += more[1]


def _within_limit(symbols: int) -> int:
    if symbols > MAX_SYMBOLS:
        raise ValueError(f"{symbols:,} symbols are more than the limit of {MAX_SYMBOLS:,}")
    return symbols


@kernel
def _extremes(codes: Column, sequences: Column, tables: Column) -> tuple[int, int, int, int]:
    """A number that is negative if any value is too low, then each column's highest value."""
    lowest, code, sequence, table = np.int32(0), np.int32(-1), np.int32(-1), np.int32(-1)
    for i in range(len(codes)):
        lowest = min(lowest, codes[i], sequences[i], np.int32(tables[i] + 1))
        code = max(code, codes[i])
        sequence = max(sequence, sequences[i])
        table = max(table, tables[i])
    return int(lowest), int(code), int(sequence), int(table)
