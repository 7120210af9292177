"""Lets a kernel ask for memory some turns before it needs it, so that the waits overlap."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from estimators.compiled import array_memory

AHEAD = 16  # turns of a loop


@intrinsic  # type: ignore[untyped-decorator]
def prefetch(_: Any, array: Any, i: Any) -> Any:
    """Hint that the i-th item of a contiguous array will soon be written. Any i is harmless."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first, word = array_memory(context, builder, array, arguments[0])[0], ir.IntType(32)
        address = builder.bitcast(builder.gep(first, [arguments[1]]), ir.IntType(8).as_pointer())
        kind = ir.FunctionType(ir.VoidType(), [address.type, word, word, word])
        hint = builder.module.declare_intrinsic("llvm.prefetch", [address.type], kind)
        builder.call(hint, [address, word(1), word(3), word(1)])  # to write, to keep, and of data

    return types.none(array, types.int64), generate
