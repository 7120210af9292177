"""Settings of the interpreter, which the command may make and a library must not."""

import atexit
import ctypes
import gc
import os
import sys
from contextlib import suppress

_M_ARENA_MAX = -8  # in glibc's malloc.h


def tune_interpreter() -> None:
    """Set BLAS threads, malloc, garbage collection and GIL switching, before numpy is imported."""
    # The fits' matrices are tiny, so more threads would only spin.
    for library in ("OPENBLAS", "MKL"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")
    # With a heap for each thread, each keeps the most that it has ever used, and those add up.
    with suppress(AttributeError):  # Other C libraries have no such setting.
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    # Imports make many objects and no garbage, so sweeping them would only slow the start and exit.
    gc.set_threshold(200_000, 50, 50)
    atexit.register(gc.freeze)
    # A scrape waits this long for the GIL at each of its system calls.
    sys.setswitchinterval(0.0002)


def skip_teardown() -> None:
    """End with status 0 once the threads have, without freeing the modules and kernels one by one.

    That would be a tenth of a short run. All output must have been flushed.
    """
    atexit.register(os._exit, 0)
