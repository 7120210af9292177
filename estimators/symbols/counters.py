"""What the parts of `OccludedCounters` share: named arrays that grow on demand."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
from numpy.typing import NDArray

Column = NDArray[np.int32]
Arrays = dict[str, NDArray[Any]]


class Counters(ABC):
    """Counts kept for each table, and what each sequence must remember to continue them.

    `axes` gives each array a letter for each axis: t for tables, s for sequences, k for symbols,
    and a dot for a fixed size. A k axis has one entry more than there are symbols. That last one
    is a symbol that has not occurred, so a new symbol starts as a copy of it.
    """

    axes: dict[str, str]
    arrays: Arrays

    @abstractmethod
    def add(self, codes: Column, sequences: Column, tables: Column) -> None:
        """Count events whose codes, sequences and tables are known to be in range."""

    @abstractmethod
    def forget(self, code: int) -> None:
        """Drop all that is known of a symbol, and start each of its pairs afresh."""

    def clear(self, tables: NDArray[np.bool_]) -> None:
        for name, axes in self.axes.items():
            if axes[0] == "t":
                self.arrays[name][tables] = 0

    def grow(self, symbols: int, sequences: int, is_blank: bool) -> None:
        """Make room for this many more symbols and sequences."""
        more = {"k": symbols, "s": sequences}
        for name, axes in self.axes.items():
            array = self.arrays[name]
            if is_blank:
                shape = [
                    size + more.get(axis, 0) for axis, size in zip(axes, array.shape, strict=True)
                ]
                self.arrays[name] = np.zeros(shape, array.dtype)
                continue
            for axis in (i for i, letter in enumerate(axes) if symbols and letter == "k"):
                array = array.take(np.arange(array.shape[axis] + symbols), axis, mode="clip")
            if sequences and axes[0] == "s":
                array = np.concatenate(
                    [array, np.zeros((sequences, *array.shape[1:]), array.dtype)]
                )
            self.arrays[name] = array
