"""Finds the users who repeat one action, or one short cycle of them, as nobody else does."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from estimators.compiled import loop
from estimators.detection.activity import COLUMNS, TWELFTHS, Activity, Keys, largest_sum
from estimators.detection.cases import Finding, findings, is_reported
from estimators.detection.custom import STRAY_COST, Custom
from estimators.detection.trail import Trail
from estimators.detection.usual import OwnPeaks, UsualRises
from estimators.history.steps import State
from estimators.profile import Floats, Ints

LONGEST = 6  # actions in a cycle, each of which leads to only one other
FEWEST_REPEATS = 15  # events in a loop
MULTIPLE = 2.0  # of the longest that anyone has gone round the same cycle
MARGIN = 1.5  # over how far that is usually passed
# Until history knows the cycles, a loop must be so many times as long as all but a few others.
MULTIPLE_AT_FIRST, FEW = 10.0, 5
_FEWEST_NOTED = 3
_PAIRING = np.uint64(0x9E3779B97F4A7C15)


class Cycles(NamedTuple):
    """Each user's commonest cycle of actions, if they have one."""

    user: Ints  # their row in the Activity
    key: Keys  # the same wherever the cycle is entered
    steps: Ints  # a row of its steps, which are rows of the UserSteps, and then -1
    by_twelfth: Floats  # its events, less the cost of other steps
    repeats: Floats  # the most that a run of those adds up to, with earlier windows

    @staticmethod
    def of(seen: Activity, trail: Trail) -> "Cycles":
        """The `trail` has earlier values of `by_twelfth`, by user and cycle."""
        user, previous, action, counts = seen.steps
        # Each user's steps are chained, from the one at `heads` through `following`.
        heads, following = np.full(len(seen.keys), -1), np.empty(len(user), np.int64)
        sums = np.zeros((len(user), TWELFTHS))
        steps = np.full((len(user), LONGEST), -1)
        found = _follow(*seen.steps, counts.sum(axis=1), heads, following, steps, sums)
        kept = np.flatnonzero(largest_sum(sums[:found]).total >= _FEWEST_NOTED)
        steps, by_twelfth, rows = steps[kept], sums[kept], user[steps[kept, 0]]
        key = (previous[steps] * (action[steps] ^ _PAIRING) * (steps >= 0)).sum(1, np.uint64)
        repeats = largest_sum(trail.leading_to(seen, seen.keys[rows] ^ key, by_twelfth)).total
        return Cycles(rows, key, steps, by_twelfth, repeats)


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
        rows, steps = cycles.user[kept], cycles.steps[kept]
        start, stop, _ = largest_sum(cycles.by_twelfth[kept])
        twelfths = np.arange(COLUMNS) * TWELFTHS // COLUMNS
        during = (start[:, None] <= twelfths + 1) & (twelfths < stop[:, None])
        counts = seen.counts[rows] * during  # Events tell when it began, as they may cost nothing.
        half = counts.sum(axis=1) / ((stop - start) * seen.window / TWELFTHS) / 2
        found = findings("loop", seen, rows, strengths[kept], counts, half, seen.costs[rows])
        actions = (seen.steps.previous[each[each >= 0]].tolist() for each in steps)
        return [replace(each, cycle=tuple(c)) for each, c in zip(found, actions, strict=True)]

    def learn(self, end: float, keys: Keys, repeats: Floats, peaks: Floats | None) -> None:
        """Add ordinary users' cycles, beside the `peaks` that were known of them then, if any."""
        if peaks is not None:
            self._rises.add(end, peaks, repeats)
        longest_first = np.argsort(-repeats)
        self.cycles.add(end, keys[longest_first], repeats[longest_first, None])

    def state(self) -> State:
        return {"cycles": self.cycles.state(), "rises": self._rises.state()}

    def restore(self, state: State) -> None:
        self.cycles.restore(state["cycles"])
        self._rises.restore(state["rises"])


@loop
def _follow(
    user: Ints,
    previous: Keys,
    action: Keys,
    counts: Ints,
    totals: Ints,
    heads: Ints,
    following: Ints,
    cycles: Ints,
    sums: Floats,
) -> int:
    """Go from each user's commonest step to the commonest after it, until that closes a cycle.

    Fill a row of `cycles` and of `sums` for each user who has one, and return how many do.
    """
    for step in range(len(user) - 1, -1, -1):
        following[step], heads[user[step]] = heads[user[step]], step
    found = 0
    for head in heads:
        last, closed = -1, False
        for length in range(LONGEST):
            last = _commonest_after(last, head, following, previous, action, totals)
            cycles[found, length] = last
            closed = last >= 0 and action[last] == previous[cycles[found, 0]]
            if closed or last < 0:
                break
        if not closed:
            continue
        cycles[found, length + 1 :] = -1  # A walk that did not close may have used this row.
        step = head
        while step >= 0:
            worth = -STRAY_COST
            for own in cycles[found]:  # numba's `in` would make each start import scipy.linalg.
                worth = 1 if own == step else worth
            for twelfth in range(TWELFTHS):
                sums[found, twelfth] += worth * counts[step, twelfth]
            step = following[step]
        found += 1
    return found


@loop
def _commonest_after(
    last: int, head: int, following: Ints, previous: Keys, action: Keys, totals: Ints
) -> int:
    """Return a user's commonest step that leads on from `last`, or -1. Any leads on from -1."""
    step, best = head, -1
    while step >= 0:
        leads_on = last < 0 or previous[step] == action[last]
        if leads_on and (best < 0 or totals[step] > totals[best]):
            best = step
        step = following[step]
    return best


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
