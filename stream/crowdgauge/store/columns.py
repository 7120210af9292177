"""Tables whose columns are arrays, and the operations that all of them need."""

from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple
from numpy.typing import NDArray

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys, Rows, Text
from estimators.compiled import loop

Rows32: TypeAlias = NDArray[np.int32]
Flags: TypeAlias = NDArray[np.bool_]
A = TypeVar("A", bound=NDArray[Any])

_ODD = np.uint64(0x9E3779B97F4A7C15)
_AT_ONCE = 2**17  # rows


class Table(Struct, frozen=True):
    """Columns of one length. Each field of a subclass is an array, a Text, or None if unused."""

    def __len__(self) -> int:
        return len(astuple(self)[0])

    def __getitem__(self, rows: Rows) -> Self:
        if isinstance(rows, np.ndarray) and rows.dtype == np.bool_:
            rows = np.flatnonzero(rows)  # A mask would be searched again for each column.
        return type(self)(*[_rows_of(each, rows) for each in astuple(self)])

    @classmethod
    def joined(cls, tables: Sequence[Self]) -> Self:
        """Return the rows of all the tables in turn, as a copy."""
        columns = zip(*map(astuple, tables), strict=True)
        return cls(*(_joined(pieces, tables) for pieces in columns))

    def reduced(self, keys: Keys, **how: np.ufunc) -> Self:
        """Return one row for each key. Columns that `how` does not name keep their first value."""
        each = distinct(keys)
        if len(each.keys) == len(keys):
            return self
        table, repeats = self[each.firsts], np.delete(np.arange(len(keys)), each.firsts)
        for name, combine in how.items():
            if (column := getattr(self, name)) is not None:
                combine.at(getattr(table, name), each.inverse[repeats], column[repeats])
        return table


def paired(keys: Keys | np.uint64, others: NDArray[Any]) -> Keys:
    """Return one key for each pair. Pairing it with `others` again gives `keys` back."""
    spread = np.multiply(others, _ODD, dtype=np.uint64, casting="unsafe")
    pairs: Keys = keys ^ spread
    return pairs


@loop
def paired_one(key: np.uint64, other: np.uint64) -> np.uint64:
    """Do what `paired` does, inside a kernel."""
    return key ^ other * _ODD


def grown(array: A, size: int) -> A:
    """Return the array if it has `size` rows, and otherwise a longer copy that ends in zeros."""
    if len(array) >= size:
        return array
    longer = np.zeros((max(size, len(array) * 5 // 4), *array.shape[1:]), array.dtype)
    longer[: len(array)] = array
    return longer  # type: ignore[return-value]


def spans(size: int) -> Iterator[slice]:
    """Yield so many rows a few at a time, which keeps the temporary arrays small."""
    return (slice(i, min(i + _AT_ONCE, size)) for i in range(0, size, _AT_ONCE))


def sorted_by(labels: Rows32, count: int) -> tuple[Ints, list[int]]:
    """Return the order that sorts labels under `count` stably, and where each label starts."""
    starts = np.append(0, np.cumsum(np.bincount(labels, minlength=count)))
    order = np.empty(len(labels), np.int64)
    _place(labels, starts.copy(), order)
    return order, starts.tolist()


def _rows_of(column: Any, rows: Rows) -> Any:
    if isinstance(column, np.ndarray) and isinstance(rows, np.ndarray):
        return column.take(rows, 0)  # Indexing is several times slower with 32 bits or two axes.
    return None if column is None else column[rows]


def _joined(columns: Sequence[Any], tables: Sequence[Table]) -> Any:
    """Join one column of the tables. Where only some of them use it, the others give zeros."""
    if (used := next((each for each in columns if each is not None), None)) is None:
        return None
    if isinstance(columns[0], Text):
        return Text.joined(columns)
    return np.concatenate(
        [
            np.zeros((len(table), *used.shape[1:]), used.dtype) if column is None else column
            for column, table in zip(columns, tables, strict=True)
        ]
    )


@loop
def _place(labels: Rows32, next_free: Ints, order: Ints) -> None:
    for row in range(len(labels)):
        order[next_free[labels[row]]] = row
        next_free[labels[row]] += 1
