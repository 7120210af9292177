"""How often a symbol directly follows itself, against what shuffling would give.

Each sequence is cut into stretches, and each stretch is compared with its own shuffles. So neither
sequences with different mixes nor a mix that drifts from table to table looks like order. Where a
stretch ends depends on the tables alone, never on the symbols, which keeps the moments exact.
"""

import numpy as np
from numpy.typing import NDArray

from estimators.compiled import kernel
from estimators.profile import Floats, Ints
from estimators.symbols.counters import Column, Counters

# A stretch ends at the first event in another table once it has this many. Longer stretches see
# longer runs; shorter ones follow a drifting mix, and lose less when their first table expires.
SHORTEST_STRETCH = 128


class Repeats(Counters):
    """
    repeats[t, x]         the excess of repeats of x and its variance, over the finished stretches
                          that began in table t
    all_repeats[t]        the same for all symbols together
    stretches[s]          the open stretch of sequence s: its size, first table and last symbol
    stretch_counts[s, x]  the arrivals and the repeats of x in it

    A stretch expires with the table that it began in.
    """

    def __init__(self, tables: int, width: int, sequences: int) -> None:
        self.axes = {
            "repeats": "tk.",
            "all_repeats": "t.",
            "stretches": "s.",
            "stretch_counts": "sk.",
        }
        self.arrays = {
            "repeats": np.zeros((tables, width, 2)),
            "all_repeats": np.zeros((tables, 2)),
            "stretches": np.zeros((sequences, 3), np.int64),
            "stretch_counts": np.zeros((sequences, width, 2), np.int64),
        }

    def add(self, codes: Column, sequences: Column, tables: Column) -> None:
        _count(codes, sequences, tables, *self.arrays.values())

    def clear(self, tables: NDArray[np.bool_]) -> None:
        super().clear(tables)
        _, _, stretches, counts = self.arrays.values()
        expired = tables[stretches[:, 1]]
        stretches[expired] = counts[expired] = 0

    def forget(self, code: int) -> None:
        _finish_all(*self.arrays.values())
        self.arrays["repeats"][:, code] = 0

    def moments(self) -> tuple[Floats, Floats]:
        """`repeats` and `all_repeats` over all tables, the open stretches included."""
        repeats, all_repeats, stretches, counts = [a.copy() for a in self.arrays.values()]
        _finish_all(repeats, all_repeats, stretches, counts)
        return np.add.reduce(repeats)[:-1], np.add.reduce(all_repeats)


@kernel
def _count(
    codes: Column,
    sequences: Column,
    tables: Column,
    repeats: Floats,
    all_repeats: Floats,
    stretches: Ints,
    counts: Ints,
) -> None:
    """Events that are counted nowhere are in no stretch."""
    i = 0
    while i < len(codes):
        s, t = sequences[i], tables[i]
        if t < 0:
            i += 1
            continue
        if stretches[s, 0] >= SHORTEST_STRETCH and stretches[s, 1] != t:
            _finish(np.int64(s), repeats, all_repeats, stretches, counts)
        if stretches[s, 0] == 0:
            stretches[s, 1], stretches[s, 2] = t, -1
        start, last = i, stretches[s, 2]
        stop = len(codes)
        if stretches[s, 1] != t:
            stop = min(stop, i + SHORTEST_STRETCH - stretches[s, 0])
        while i < stop and sequences[np.uint64(i)] == s and tables[np.uint64(i)] == t:
            x = np.uint32(codes[np.uint64(i)])
            counts[np.uint32(s), x, 0] += 1
            counts[np.uint32(s), x, 1] += x == last
            last = x
            i += 1
        stretches[s, 0] += i - start
        stretches[s, 2] = last


@kernel
def _finish_all(repeats: Floats, all_repeats: Floats, stretches: Ints, counts: Ints) -> None:
    for s in range(len(stretches)):
        _finish(s, repeats, all_repeats, stretches, counts)


@kernel
def _finish(
    s: int | np.int64, repeats: Floats, all_repeats: Floats, stretches: Ints, counts: Ints
) -> None:
    """Move a stretch into its table.

    In a shuffle of n events, the repeats of a symbol that occurs m times are hypergeometric, with
    mean m (m - 1) / n. The repeats of all symbols are n less the number of runs, whose variance
    for two symbols is that of the Wald-Wolfowitz test.
    """
    n, t = float(stretches[s, 0]), stretches[s, 1]
    squares = spread = 0.0
    for x in range(counts.shape[1]):
        m = float(counts[s, x, 0])
        if m > 1:
            excess = counts[s, x, 1] - m * (m - 1) / n
            variance = m * (m - 1) * (n - m) * (n - m + 1) / (n * n * (n - 1))
            repeats[t, x, 0] += excess
            repeats[t, x, 1] += variance
            all_repeats[t, 0] += excess
            # The repeats of two symbols have covariance m (m - 1) m' (m' - 1) / (n^2 (n - 1)).
            spread += variance + 2 * squares * m * (m - 1) / (n * n * (n - 1))
            squares += m * (m - 1)
        counts[s, x, 0] = counts[s, x, 1] = 0
    all_repeats[t, 1] += spread
    stretches[s, 0] = 0
