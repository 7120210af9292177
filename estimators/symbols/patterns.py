"""Patterns of an occluded sequence, and the record of how often each occurred."""

from dataclasses import dataclass
from functools import cache
from itertools import product

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimators.compiled import loop

LENGTHS = (2, 3, 4)
PATTERNS = tuple("".join(letters) for n in LENGTHS for letters in product("ab", repeat=n))


def check_pattern(pattern: str) -> str:
    """Return the pattern, or raise a ValueError that says what a pattern is."""
    if pattern not in PATTERNS:
        raise ValueError(
            f"pattern {pattern!r} is not 2 to 4 letters, each a (the anchor) or b (the other "
            'symbol), such as "aa" or "aba"'
        )
    return pattern


def slots(length: int) -> slice:
    """Return where the patterns of one length lie on the last axis of `PatternCounts.patterns`."""
    return slice(2 ** (length - 1) - 2, 2**length - 2)


Located = tuple[int, int, int, bool]
"""A pattern's index on the last axis, the range of its length's, and whether it ends in a."""


@cache
def _locate(pattern: str) -> Located:
    span, last = slots(len(pattern)), pattern[-1]
    before = int("".join("0" if letter == last else "1" for letter in pattern[:-1]), 2)
    return span.start + before, span.start, span.stop, last == "a"


@loop
def count_pattern(patterns: NDArray[np.int64], located: Located, a: int, b: int) -> tuple[int, int]:
    """Count a pattern in the sequence occluded to a and b, and all the patterns of its length.

    A code past the last symbol's is a symbol that never occurred.
    """
    index, start, stop, ends_in_a = located
    a, b, among = min(a, len(patterns) - 1), min(b, len(patterns) - 1), 0
    for each in range(start, stop):
        among += patterns[a, b, each] + patterns[b, a, each]
    return patterns[a, b, index] if ends_in_a else patterns[b, a, index], among


@dataclass(frozen=True, eq=False)
class PatternCounts:
    """What the estimates need to know about the order of K symbols.

    `patterns[x, y, slots(n)]` counts the patterns of length n that end in x, in the sequence
    occluded to x and y. They are ordered by their first n - 1 symbols, read as a binary number
    with x as 0 and y as 1. Index K stands for any symbol that never occurred: the sequence
    occluded to it and x is one run of x.

    `repeats[x]` is how many more times x directly followed itself than chance predicts, and the
    variance of that excess. `all_repeats` is the same two numbers for all symbols together.
    """

    overlapping: bool
    patterns: NDArray[np.int64]
    repeats: NDArray[np.float64]
    all_repeats: NDArray[np.float64]

    @property
    def size(self) -> int:
        """The number of symbols."""
        return len(self.repeats)

    @property
    def length(self) -> int:
        """The length of the longest patterns counted."""
        return int(self.patterns.shape[2]).bit_length()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, PatternCounts)
            and self.overlapping == other.overlapping
            and np.array_equal(self.patterns, other.patterns)
            and np.allclose(self.repeats, other.repeats)
            and np.allclose(self.all_repeats, other.all_repeats)
        )

    def __add__(self, other: "PatternCounts") -> "PatternCounts":
        """Add the counts of two sets of sequences. A code must mean the same symbol in both."""
        if (self.length, self.overlapping) != (other.length, other.overlapping):
            raise ValueError("pattern counts add only if their length and overlap are the same")
        codes = np.arange(max(self.size, other.size))
        left, right = self.select(codes), other.select(codes)
        return PatternCounts(
            self.overlapping,
            left.patterns + right.patterns,
            left.repeats + right.repeats,
            left.all_repeats + right.all_repeats,
        )

    def select(self, codes: ArrayLike) -> "PatternCounts":
        """Recode, so that symbol i is the present `codes[i]`.

        A code outside 0..K-1, such as -1, is a symbol that never occurred. `all_repeats` still
        covers the symbols left out.
        """
        index = self._index(np.concatenate([np.asarray(codes, dtype=np.int64), [-1]]))
        repeats = np.concatenate([self.repeats, np.zeros((1, 2))]).take(index[:-1], axis=0)
        patterns = self.patterns.take(index, axis=0).take(index, axis=1)
        return PatternCounts(self.overlapping, patterns, repeats, self.all_repeats)

    def occurrences(
        self, pattern: str, anchor: int, others: ArrayLike
    ) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Return n and M for each other symbol: the pattern's count, and all of its length."""
        located, a = self.locate(pattern), int(self._index(anchor))
        pairs = [count_pattern(self.patterns, located, a, b) for b in self._index(others).tolist()]
        found, among = np.array(pairs, np.int64).reshape(-1, 2).T
        return found, among

    def locate(self, pattern: str) -> Located:
        """Find where a pattern is counted, or raise a ValueError if it is not."""
        if len(check_pattern(pattern)) > self.length:
            raise ValueError(f"pattern {pattern!r} is longer than the {self.length} counted")
        return _locate(pattern)

    def _index(self, codes: ArrayLike) -> NDArray[np.int64]:
        wanted = np.asarray(codes, dtype=np.int64)
        return np.where((wanted >= 0) & (wanted < self.size), wanted, self.size)
