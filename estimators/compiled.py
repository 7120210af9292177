"""How this project compiles a function: on first use, kept on disk, run without the GIL."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
from numba.core.runtime import rtsys
from numba.extending import is_jitted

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
            cache._cache_file._source_stamp = _sources(compiled)
            with suppress(OSError):
                return load(signature, context)

        cache.save_overload, cache.load_overload = try_to_save, load_only
    return compiled


def _sources(compiled: Any) -> tuple[Any, ...]:
    """What a kernel is made from. numba watches only its own file, so would outlive an upgrade."""
    function = compiled.py_func
    used = [function.__globals__.get(name) for name in function.__code__.co_names]
    return (
        compiled._cache._impl.locator.get_source_stamp(),
        *(_sources(each) for each in used if is_jitted(each) and each is not compiled),
        *(repr(each) for each in used if isinstance(each, int | float | tuple)),
    )
