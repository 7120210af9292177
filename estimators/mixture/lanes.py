"""Arithmetic on short stretches of rows, eight numbers at a time.

An atom's counts fall in 8 to 32 bins, and LLVM leaves loops that short scalar. The rows here are
contiguous, and `first` and `last` are multiples of `LANES` that lie within them.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from estimators.compiled import array_memory, loop
from estimators.profile import Floats

LANES = 8
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_INDEX = ir.IntType(32)


@loop
def add_scaled(target: Floats, source: Floats, scale: float, first: int, last: int) -> None:
    """Add `scale * source[first:last]` to `target[first:last]`."""
    while first < last:
        _store_sum(target, first, (target, source), (1.0, scale))
        first += LANES


@loop
def copy(target: Floats, source: Floats, first: int, last: int) -> None:
    """Set `target[first:last]` to `source[first:last]`."""
    while first < last:
        _store_sum(target, first, (source,), (1.0,))
        first += LANES


@loop
def blend(
    target: Floats, table: Floats, row: int, scales: tuple[float, ...], first: int, last: int
) -> None:
    """Set `target[first:last]` to a weighted sum of the four rows of `table` from `row` on."""
    rows = table[row], table[row + 1], table[row + 2], table[row + 3]
    while first < last:
        _store_sum(target, first, rows, scales)
        first += LANES


@loop
def dot(left: Floats, right: Floats, first: int, last: int) -> float:
    """Return `left[first:last] @ right[first:last]`."""
    return _dot(left, right, first, last) if first < last else 0.0


def _lanes(context: Any, builder: Any, array_type: Any, array: Any, at: Any) -> Any:
    """Point at the lanes of a row that begin at index `at`."""
    data, _ = array_memory(context, builder, array_type, array)
    return builder.bitcast(builder.gep(data, [at]), _VECTOR.as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, LANES)(order))


@intrinsic  # type: ignore[untyped-decorator]
def _store_sum(_: Any, target: Any, at: Any, rows: Any, scales: Any) -> Any:
    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        into, index, sources, factors = arguments
        total = None
        for i, row_type in enumerate(rows):
            row = _lanes(context, builder, row_type, builder.extract_value(sources, i), index)
            factor = builder.extract_value(factors, i)
            factor = builder.insert_element(_VECTOR(ir.Undefined), factor, _INDEX(0))
            term = builder.fmul(
                builder.load(row, align=8),
                _shuffle(builder, factor, [0] * LANES),
                flags=["contract"],
            )
            total = term if total is None else builder.fadd(total, term, flags=["contract"])
        builder.store(total, _lanes(context, builder, target, into, index), align=8)

    return types.void(target, types.int64, rows, scales), generate


@intrinsic  # type: ignore[untyped-decorator]
def _dot(_: Any, left: Any, right: Any, first: Any, last: Any) -> Any:
    """Emit the whole loop, so that the partial sums stay in registers. It runs at least once."""

    def generate(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        *rows, start, stop = arguments
        entry, body, end = builder.block, builder.append_basic_block(), builder.append_basic_block()
        builder.branch(body)
        builder.position_at_end(body)
        index, sums = builder.phi(start.type), builder.phi(_VECTOR)
        factors = (
            builder.load(_lanes(context, builder, row_type, row, index), align=8)
            for row_type, row in zip((left, right), rows, strict=True)
        )
        total = builder.fadd(sums, builder.fmul(*factors, flags=["contract"]), flags=["contract"])
        following = builder.add(index, start.type(LANES))
        for phi, before, after in (index, start, following), (sums, _VECTOR(None), total):
            phi.add_incoming(before, entry)
            phi.add_incoming(after, body)
        builder.cbranch(builder.icmp_signed("<", following, stop), body, end)
        builder.position_at_end(end)
        for half in (4, 2, 1):
            total = builder.fadd(total, _shuffle(builder, total, [i ^ half for i in range(LANES)]))
        return builder.extract_element(total, _INDEX(0))

    return types.float64(left, right, types.int64, types.int64), generate
