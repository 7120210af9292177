"""A Parquet file, or a pandas, polars or Arrow table, read as Chunks of the wanted columns."""

import json
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.json_paths import parts_of
from crowdgauge.decode.text import Text
from crowdgauge.errors import UserError

try:
    import pyarrow as pa
    import pyarrow.parquet as pq
except ImportError:
    raise UserError(
        "Parquet and tables need an extra; in the checkout: pip install '.[parquet]'"
    ) from None

from crowdgauge.decode.table_fields import TableChunk, without_runs

_ROWS = 2**17


class Table:
    """`source` is the path of a Parquet file, or a table in memory."""

    def __init__(self, source: Any) -> None:
        self.name = source if isinstance(source, str) else "the table"
        self._file = self._frame = self._table = None
        with self._errors():
            if isinstance(source, str):
                # Reading ahead is for remote files. Here it would only hold whole columns.
                self._file = pq.ParquetFile(source, pre_buffer=False)
                names = self._file.schema_arrow.names
            elif hasattr(source, "itertuples"):  # pandas, whose other columns Arrow may not accept
                levels = [name for name in source.index.names if name and name not in source]
                self._frame = source.reset_index(levels) if levels else source
                names = list(map(str, self._frame.columns))
            elif hasattr(source, "__arrow_c_stream__") or isinstance(source, dict):
                self._table = pa.table(source)
                names = self._table.schema.names
            else:
                raise UserError(
                    f"cannot read a {type(source).__name__}; give a path, or a pandas, polars or "
                    "Arrow table. A lazy one needs .collect() first"
                )
        self._all_names: list[str] = names
        self._names = list(dict.fromkeys(names))  # Of two columns with one name, the first is read.

    def chunks(self, fields: Sequence[str], partition: int) -> Iterator[tuple[int, Chunk]]:
        """Yield each Chunk with the bytes of the file that it stands for."""
        paths = [".".join(parts_of(field)) + "." for field in fields]
        wanted = [name for name in self._names if any(p.startswith(f"{name}.") for p in paths)]
        each_row = (
            Path(self.name).stat().st_size / max(self._file.metadata.num_rows, 1)
            if self._file
            else 0
        )
        with self._errors():
            for rows in self._batches(wanted or self._names[:1], _ROWS):
                size = rows.num_rows
                none = np.zeros(size, np.int64)
                yield (
                    round(size * each_row),
                    TableChunk(
                        Text(np.zeros(0, np.uint8), none, none),
                        np.full(size, partition, np.int32),
                        np.zeros(size, np.int64),
                        np.zeros(size, np.uint8),
                        rows=rows,
                        paths=self._names,
                    ),
                )

    def first_as_json(self, count: int) -> Chunk:
        """Return the first rows as JSON records, from which fields can be proposed."""
        with self._errors():
            first = next(iter(self._batches(self._names, count, count)), None)
            if first is None:
                return Chunk.of([])
            rows = _plain(first.to_struct_array()).to_pylist()
        return Chunk.of([json.dumps(row, default=_spelt).encode() for row in rows])

    def _batches(self, names: list[str], size: int, most: int | None = None) -> Iterable[Any]:
        if self._file is not None:
            return self._file.iter_batches(size, columns=names, use_threads=False)  # type: ignore[no-any-return]
        if self._frame is not None:
            columns = (self._frame.iloc[:most, self._all_names.index(name)] for name in names)
            table = pa.table(list(map(_from_pandas, columns)), names)
        else:
            assert self._table is not None
            table = self._table.select(list(map(self._all_names.index, names)))
        return table.to_batches(size)  # type: ignore[no-any-return]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError) as error:
            raise UserError(f"cannot read {self.name}: {str(error).splitlines()[0]}") from None


def _spelt(value: Any) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def _from_pandas(series: Any) -> Any:
    """A column of mixed types, such as ids that are numbers and words, is read as text."""
    try:
        return pa.array(series, from_pandas=True)
    except (pa.ArrowException, OverflowError, UnicodeError):
        texts = series.astype("string[python]")
        return pa.array(texts.str.encode("utf-8", "surrogateescape"), from_pandas=True)


def _plain(column: Any) -> Any:
    """Spell times, whose nanoseconds Python could not hold, and make each map a list of pairs.

    Lists of plain values are left out, since they may be long.
    """
    column = without_runs(column)
    if pa.types.is_map(column.type):
        pairs = pa.StructArray.from_arrays([column.keys, column.items], ["key", "value"])
        return pa.ListArray.from_arrays(column.offsets, _plain(pairs))
    is_list = pa.types.is_list(column.type) or pa.types.is_large_list(column.type)
    if is_list and pa.types.is_struct(column.type.value_type):
        lengths = np.asarray(column.value_lengths().fill_null(0))
        offsets = np.append(0, np.cumsum(lengths))
        return pa.LargeListArray.from_arrays(offsets, _plain(column.flatten()))
    if pa.types.is_struct(column.type) and column.type.num_fields:
        names = [field.name for field in column.type]
        return pa.StructArray.from_arrays(list(map(_plain, column.flatten())), names)
    if pa.types.is_nested(column.type):
        return pa.nulls(len(column))
    return column.cast(pa.string()) if pa.types.is_temporal(column.type) else column
