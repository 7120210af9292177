"""How this project compiles a function: on first use, kept on disk, run without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime import rtsys

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def kernel(function: F) -> F:
    """Compile a function over plain arrays."""
    return cast(F, _cached(numba.njit(**_OPTIONS)(function)))


def loop(function: F) -> F:
    """Compile a kernel that allocates no array.

    Without numba's reference counting, calls between such kernels are free: the JSON scanner
    runs about five times faster.
    """
    return cast(F, _cached(numba.njit(**_OPTIONS, _nrt=False, forceinline=True)(function)))


def _cached(compiled: Any) -> Any:
    """The cache only saves time. With no folder to write to, or a full disk, numba would raise."""
    with suppress(RuntimeError, AttributeError):
        compiled.enable_caching()
        cache = compiled._cache
        save, load = cache.save_overload, cache._load_overload

        def try_to_save(*arguments: Any) -> None:
            with suppress(OSError):
                save(*arguments)

        def load_only(signature: Any, context: Any) -> Any:
            """numba would first import all that its compiler needs, which is a third of a start."""
            rtsys.initialize(context)
            with suppress(OSError):
                return load(signature, context)

        cache.save_overload, cache.load_overload = try_to_save, load_only
    return compiled
