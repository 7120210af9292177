"""Says that kernels are being compiled, so that a first start does not look like a hang."""

import logging
import sys
from contextlib import AbstractContextManager

from estimators.compiled import watching_compiles

log = logging.getLogger(__name__)

COMPILING = "compiling for this machine, which can take half a minute"
_KEPT = "the result is kept for later starts"
_NOT_KEPT = "every start will do so, until NUMBA_CACHE_DIR names a folder that can be written to"


def announcing_compiles(as_log: bool) -> AbstractContextManager[object]:
    """Give one line on stderr if any kernel has to be compiled: a log line, or a plain one."""
    said = False

    def say(is_kept: bool) -> None:
        nonlocal said
        level, outlook = (logging.INFO, _KEPT) if is_kept else (logging.WARNING, _NOT_KEPT)
        if said or not log.isEnabledFor(level):
            return
        said = True
        if as_log:
            log.log(level, "%s; %s", COMPILING, outlook)
        else:
            print(f"crowdgauge: {COMPILING}; {outlook}", file=sys.stderr, flush=True)

    return watching_compiles(say)
