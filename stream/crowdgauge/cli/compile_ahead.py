"""Compiles the estimators in a second process, while a first start compiles its readers.

numba compiles one kernel at a time in a process, and the estimators' are half of the work. The two
processes share only the cache on disk, so whatever the second leaves undone, the first compiles.
"""

import sys
import threading
from contextlib import ExitStack, suppress
from subprocess import DEVNULL, Popen
from typing import Any

import numpy as np

import estimators
from crowdgauge.config.units import Size
from crowdgauge.cores import CORES
from estimators import Attendance, History, Noise, Observation, Profile, TrueRates, Usage
from estimators.compiled import watching_compiles
from estimators.outliers import outlier_cost

_LEAST_MEMORY = Size("1GiB")  # The second process takes a quarter of that.
# -P keeps the working folder, which may hold anyone's files, off the import path.
_COMMAND = sys.executable, "-P", "-m", __name__
_DETACHED: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), DEVNULL)
_HOUR = 3600


def compiling_ahead(memory: Size) -> ExitStack:
    """Start the second process at the first compile, if there is a core and memory to spare.

    It is ended when the stack is closed.
    """
    stack, is_due = ExitStack(), memory.bytes >= _LEAST_MEMORY.bytes and CORES > 1

    def start(is_kept: bool) -> None:
        nonlocal is_due
        if is_due and is_kept:
            is_due = False
            with suppress(OSError):
                second = stack.enter_context(Popen(_COMMAND, **_DETACHED))
                stack.callback(second.kill)
                threading.Thread(target=second.wait, daemon=True).start()  # or it stays a zombie

    stack.enter_context(watching_compiles(start))
    return stack


def use_the_estimators() -> None:
    """Forecast a growing crowd, and then do the rest of a refit backwards, to meet it halfway."""
    rng, span = np.random.default_rng(0), 12 * _HOUR
    users, times = rng.zipf(1.2, 20_000) % 5000, rng.triangular(0, span, span, 20_000)
    profile = Profile.of(np.bincount(users))
    rates, attendance = estimators.fit_poisson(profile), Attendance.of(users, times, 0, span)
    estimators.forecast(profile, attendance, rates=rates).audience(10)

    estimators.msbe(users % 5)
    history = History(_HOUR, horizon=2)
    for end in history.instants(_HOUR, span):
        history.observe(seen := Observation.of(users, times, end, _HOUR))
    history.outlook(seen)

    usage = Usage.of(profile)
    true_rates = TrueRates(usage, Noise.of(profile, attendance), rates)
    true_rates.users_above(20.0)
    outlier_cost(usage, attendance, 1.0)


if __name__ == "__main__":
    use_the_estimators()
