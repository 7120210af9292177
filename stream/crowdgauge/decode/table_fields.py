"""Finds fields in the columns of an Arrow table. Each is read as the text that JSON would have.

`pyarrow.compute` is a twentieth of a start, and a column of text needs none of it. So it is
imported where it is used.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.fields import ABSENT, BOOLEAN, VALUE, Columns
from crowdgauge.decode.json_fields import JsonFields
from crowdgauge.decode.json_paths import PAIR_KEYS, PAIR_VALUES, VALUE_TYPES, parts_of
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.text import Bytes, Text, key_of

_EXACT_FLOATS = 2.0**63
_TICKS_A_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
# The types whose values lie back to back, with the type of their offsets.
_OFFSETS = {pa.string(): np.int32, pa.binary(): np.int32}
_OFFSETS |= dict.fromkeys((pa.large_string(), pa.large_binary()), np.int64)


@dataclass(frozen=True, slots=True, kw_only=True)
class TableChunk(Chunk):
    """Its records have no text of their own. They are the rows of a RecordBatch."""

    rows: Any
    paths: list[str]  # of all the table's columns, though `rows` has only those wanted


class TableFields:
    def __init__(self, names: Sequence[str], config: Counting) -> None:
        self._names, self._config = names, config
        self.paths: list[str] = []
        others = replace(config, time=None).fields
        self._only_time = None if config.time in others or config.time_of_day else config.time

    def split(self, chunk: Chunk) -> Columns:
        """A timestamp that needs no zone is written to the Chunk's times, and gets no text."""
        assert isinstance(chunk, TableChunk)
        self.paths, size = chunk.paths, len(chunk.records)
        found = Columns(chunk.outcomes.copy(), {}, {})
        for name in self._names:
            column, rest = _column(chunk.rows, parts_of(name))
            if column is None:
                found.values[name], found.kinds[name] = (
                    chunk.records,
                    np.full(size, ABSENT, np.uint8),
                )
            elif rest:
                found.values[name], found.kinds[name] = _within_json(chunk, _text(column), rest)
            else:
                kind = BOOLEAN if pa.types.is_boolean(column.type) else VALUE
                found.kinds[name] = np.full(size, kind, np.uint8)
                if name == self._only_time and self._is_instant(column.type):
                    micros = column.cast(pa.timestamp("us", column.type.tz), safe=False)
                    chunk.times[:] = np.asarray(micros.cast(pa.int64()).fill_null(0))
                    found.outcomes[np.asarray(column.is_null())] = Outcome.NO_TIME
                else:
                    found.values[name] = _text(column)
        return found

    def _is_instant(self, kind: Any) -> bool:
        return pa.types.is_timestamp(kind) and bool(kind.tz or self._config.timezone == "UTC")


def without_runs(column: Any) -> Any:
    """Return a run-end-encoded column with a value in each row, and any other as it is."""
    if not isinstance(column, pa.RunEndEncodedArray):
        return column
    rows = column.offset + np.arange(len(column))
    return column.values.take(np.searchsorted(np.asarray(column.run_ends), rows, "right"))


def _column(rows: Any, parts: list[str]) -> tuple[Any, list[str]]:
    """Follow a path into structs, lists and maps. Also return the part that lies within text."""
    column = rows
    while parts:
        kind = None if column is rows else column.type
        if kind is None or pa.types.is_struct(kind):
            names = rows.schema.names if kind is None else [field.name for field in kind]
            used = next((n for n in range(len(parts), 0, -1) if ".".join(parts[:n]) in names), 0)
            if not used:
                return None, []
            place = names.index(".".join(parts[:used]))
            column = rows.column(place) if kind is None else column.flatten()[place]
            parts = parts[used:]
        elif pa.types.is_map(kind):
            pairs = pa.ListArray.from_arrays(column.offsets, column.values)
            return _value_of(".".join(parts), pairs, 0, 1), []
        elif pa.types.is_nested(kind):
            if not parts[0].isdecimal():
                return _in_pairs(".".join(parts), column), []
            column, parts = _element(column, int(parts[0])), parts[1:]
        else:
            break
        column = without_runs(column)
    return column, parts


def _element(lists: Any, index: int) -> Any:
    import pyarrow.compute as pc

    return pc.list_element(pc.list_slice(lists, index, index + 1, 1, True), 0)


def _in_pairs(key: str, lists: Any) -> Any:
    """Look a key up in lists of keys and values, as in GA4. Return None for any other list."""
    names = [each.name for each in getattr(getattr(lists.type, "value_type", None), "fields", ())]
    for key_field, value_field in product(PAIR_KEYS, PAIR_VALUES):
        if key_field in names and value_field in names:
            return _value_of(key, lists, key_field, value_field)
    return None


def _value_of(key: str, lists: Any, key_field: str | int, value_field: str | int) -> Any:
    """Return the last value that each list pairs with the key."""
    import pyarrow.compute as pc

    pairs = lists.flatten()
    keys = _text(pc.struct_field(pairs, [key_field])).keys()
    matches, places = np.flatnonzero(keys == np.uint64(key_of(key))), np.full(len(lists), -1)
    lengths = np.asarray(pc.list_value_length(lists).fill_null(0))
    places[np.searchsorted(np.cumsum(lengths), matches, "right")] = matches
    values = pc.struct_field(pairs, [value_field])
    if pa.types.is_string_view(values.type):  # Arrow cannot `take` these, which polars has.
        values = values.cast(pa.large_string())
    return values.take(pa.array(places, mask=places < 0))


def _text(column: Any) -> Text:
    column = without_runs(column)
    if isinstance(column.type, pa.BaseExtensionType):
        text = _text(column.storage)
        return _spelt_uuids(text) if column.type.extension_name == "arrow.uuid" else text
    if pa.types.is_dictionary(column.type):
        values = _text(column.dictionary)
        values = Text(values.data, np.append(values.starts, 0), np.append(values.ends, 0))
        return values[np.asarray(column.indices.cast(pa.int64()).fill_null(-1))]
    if pa.types.is_struct(column.type):  # It may hold a value under its type, as in GA4.
        text = _text(pa.nulls(len(column)))
        for field, values in zip(column.type, column.flatten(), strict=True):
            if field.name in VALUE_TYPES:
                text = text.where(text.lengths == 0, _text(values))
        return text
    if pa.types.is_nested(column.type) or pa.types.is_null(column.type):
        return Text.packed(np.zeros(0, np.uint8), np.zeros(len(column), np.int64))
    if pa.types.is_duration(column.type):
        ticks = column.cast(pa.int64()).to_numpy(zero_copy_only=False)  # NaN where it is null
        column = pa.array(ticks / _TICKS_A_SECOND[column.type.unit])
    if pa.types.is_floating(column.type):
        column = _spelt_numbers(column)
    if column.type not in _OFFSETS:
        is_binary = "binary" in str(column.type)
        column = column.cast(pa.large_binary() if is_binary else pa.large_string())
    _, offsets, data = column.buffers()
    bounds = np.frombuffer(offsets, _OFFSETS[column.type], column.offset + len(column) + 1)
    bounds = bounds[column.offset :]
    # The kernels are compiled for arrays that can be written to, and JSON is unescaped in place.
    own, bounds = (
        np.frombuffer(data or b"", np.uint8)[bounds[0] : bounds[-1]].copy(),
        np.subtract(bounds, bounds[0], dtype=np.int64),
    )
    text = Text(own, bounds[:-1], bounds[1:])
    return text.emptied(np.asarray(column.is_null())) if column.null_count else text


def _spelt_numbers(floats: Any) -> Any:
    """A whole number gets no decimals, since pandas holds integers as floats if any is missing."""
    import pyarrow.compute as pc

    numbers = pc.if_else(pc.is_finite(floats), floats.cast(pa.float64()), None)
    whole = pc.and_(pc.equal(pc.floor(numbers), numbers), pc.less(pc.abs(numbers), _EXACT_FLOATS))
    integers = pc.if_else(whole, numbers, None).cast(pa.int64())
    return pc.coalesce(integers.cast(pa.string()), numbers.cast(pa.string()))


def _spelt_uuids(values: Text) -> Text:
    """Give each value of 16 bytes the usual spelling, so that it is the id that people know."""
    digits = np.frombuffer(values.pack().tobytes().hex().encode(), np.uint8).reshape(-1, 32)
    spelt = np.insert(digits, [8, 12, 16, 20], ord("-"), axis=1)
    return Text.packed(spelt.ravel(), np.where(values.lengths > 0, spelt.shape[1], 0))


def _within_json(chunk: Chunk, texts: Text, path: list[str]) -> tuple[Text, Bytes]:
    own = Text.packed(texts.pack(), texts.lengths)  # Rows may share a dictionary's value.
    found = JsonFields([".".join(path)]).split(
        Chunk(own, chunk.partitions, chunk.times, chunk.outcomes)
    )
    return found.text(0), found.kinds[0]
