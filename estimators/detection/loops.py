"""Finds the users who repeat one action, or one short cycle of them, as nobody else does."""

from dataclasses import replace

import numpy as np

from estimators.detection.activity import COLUMNS, TWELFTHS, Activity, Keys, largest_sum
from estimators.detection.cases import Finding, findings, is_reported
from estimators.detection.custom import Custom
from estimators.detection.cycles import Cycles
from estimators.detection.usual import OwnPeaks, UsualRises
from estimators.history.steps import State
from estimators.profile import Floats, Ints

FEWEST_REPEATS = 15  # events in a loop
MULTIPLE = 2.0  # of the longest that anyone has gone round the same cycle
MARGIN = 1.5  # over how far that is usually passed
# Until history knows the cycles, a loop must be so many times as long as all but a few others.
MULTIPLE_AT_FIRST, FEW = 10.0, 5


class Loops:
    def __init__(self, window: float) -> None:
        self.cycles, self._rises = OwnPeaks(1), UsualRises(window, one_in=5)

    def find(self, seen: Activity, cycles: Cycles, held: Keys) -> list[Finding]:
        if not len(cycles.user):
            return []
        if self._rises.examples:
            peaks = self.cycles.of(cycles.key, seen.end)[0][:, 0]
            usual = np.maximum(MULTIPLE * peaks, MARGIN * self._rises.reach(peaks))
            thresholds = usual * self._rises.daily.caution**0.5
        else:
            others = np.sort(np.append(cycles.repeats, np.full(FEW + 1, 4)))[-FEW - 1]
            thresholds = np.full(len(cycles.user), MULTIPLE_AT_FIRST * others)
        strengths = cycles.repeats / np.maximum(thresholds, FEWEST_REPEATS)
        reported = np.flatnonzero(is_reported(strengths, seen.keys[cycles.user], held))
        kept = _unlike_the_crowd(seen, cycles, reported)
        rows = cycles.user[kept]
        start, stop, _ = largest_sum(cycles.by_twelfth[kept])
        twelfths = np.arange(COLUMNS) * TWELFTHS // COLUMNS
        during = (start[:, None] <= twelfths + 1) & (twelfths < stop[:, None])
        counts = seen.counts[rows] * during  # Events tell when it began, as they may cost nothing.
        half = counts.sum(axis=1) / ((stop - start) * seen.window / TWELFTHS) / 2
        found = findings("loop", seen, rows, strengths[kept], counts, half, seen.costs[rows])
        return [replace(e, cycle=cycles.actions(seen, i)) for e, i in zip(found, kept, strict=True)]

    def peaks_to_pass(self, cycles: Cycles, now: float) -> Floats:
        """Return what is known of these cycles, for `learn`. It is NaN for a routine.

        Even the briefest routine is long, so it would make any new cycle look ordinary.
        """
        return np.where(cycles.is_routine, np.nan, self.cycles.of(cycles.key, now)[0][:, 0])

    def learn(self, end: float, keys: Keys, repeats: Floats, peaks: Floats | None) -> None:
        """Add ordinary users' cycles, beside the `peaks` that were known of them then, if any."""
        if peaks is not None:
            self._rises.add(end, peaks[known := ~np.isnan(peaks)], repeats[known])
        longest_first = np.argsort(-repeats)
        self.cycles.add(end, keys[longest_first], repeats[longest_first, None])

    def state(self) -> State:
        return {"cycles": self.cycles.state(), "rises": self._rises.state()}

    def restore(self, state: State) -> None:
        self.cycles.restore(state["cycles"])
        self._rises.restore(state["rises"])


def with_shared_cycle(cohort: Finding, seen: Activity, cycles: Cycles) -> Finding:
    """Add the cycle that most members go round, if any. Only the busiest have their steps known."""
    members = np.isin(seen.keys, np.array(cohort.users, np.uint64))
    stuck = np.flatnonzero(members[cycles.user] & (cycles.repeats >= FEWEST_REPEATS))
    _, firsts, users = np.unique(cycles.key[stuck], return_index=True, return_counts=True)
    if 2 * users.max(initial=0) <= members[np.unique(seen.steps.user)].sum():
        return cohort
    return replace(cohort, cycle=cycles.actions(seen, stuck[firsts[users.argmax()]]))


def _unlike_the_crowd(seen: Activity, cycles: Cycles, suspects: Ints) -> list[int]:
    """Keep the suspects whose repeats are not explained by what everyone does at the time."""
    kept: list[int] = []
    start, stop, _ = largest_sum(cycles.by_twelfth[suspects])
    for key in np.unique(cycles.key[suspects]):
        alike = np.flatnonzero(cycles.key[suspects] == key)
        if len(alike) > max(seen.users / 2, FEW):
            continue
        steps = (steps := cycles.steps[suspects[alike[0]]])[steps >= 0]
        custom = Custom(seen, steps, cycles.user[suspects])
        for i, which in zip(alike, suspects[alike].tolist(), strict=True):
            if not custom.explains(cycles.repeats[which], start[i], stop[i]):
                kept.append(which)
    return sorted(kept)
