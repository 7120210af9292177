"""Finds the short cycle of actions that each user goes round, from the counts of their steps."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from estimators.compiled import loop
from estimators.detection.activity import TWELFTHS, Activity, Bools, Keys, UserSteps, largest_sum
from estimators.detection.custom import STRAY_COST
from estimators.detection.trail import Trail
from estimators.profile import Floats, Ints

LONGEST = 8  # actions in a cycle
_FEWEST_NOTED = 3
_FEWEST_ROUNDS = 8  # of a routine; in fewer, chance keeps the counts of its steps as even
_STRAYS = 0.1  # of a user's steps, which may be no part of their routine
_PAIRING = np.uint64(0x9E3779B97F4A7C15)


class Cycles(NamedTuple):
    """Each user's commonest cycle of actions, if they have one."""

    user: Ints  # their row in the Activity
    key: Keys  # the same wherever the cycle is entered
    steps: Ints  # a row of its steps, which are rows of the UserSteps, and then -1
    by_twelfth: Floats  # its events, less the cost of other steps
    repeats: Floats  # the most that a run of those adds up to, with earlier windows
    is_routine: Bools  # it was told by its counts keeping in step, as chance can make a few do

    @staticmethod
    def of(seen: Activity, trail: Trail, stuck: Collection[int] = ()) -> "Cycles":
        """The `trail` has earlier values of `by_twelfth`, by user and cycle.

        The users with the keys `stuck` have been shown to follow a routine already.
        """
        user, previous, action, counts = seen.steps
        # Each user's steps are chained, from the one at `heads` through `following`.
        heads, following = np.full(len(seen.keys), -1), np.empty(len(user), np.int64)
        sums = np.zeros((len(user), TWELFTHS))
        steps = np.full((len(user), LONGEST), -1)
        totals = counts.sum(axis=1)
        routines = _routines(seen, totals, stuck)
        found = _follow(*seen.steps, totals, routines, heads, following, steps, sums)
        kept = np.flatnonzero(largest_sum(sums[:found]).total >= _FEWEST_NOTED)
        steps, by_twelfth, rows = steps[kept], sums[kept], user[steps[kept, 0]]
        key = (previous[steps] * (action[steps] ^ _PAIRING) * (steps >= 0)).sum(1, np.uint64)
        repeats = largest_sum(trail.leading_to(seen, seen.keys[rows] ^ key, by_twelfth)).total
        return Cycles(rows, key, steps, by_twelfth, repeats, routines[rows, 0] >= 0)

    def actions(self, seen: Activity, which: int) -> tuple[int, ...]:
        """Return the actions of one of the cycles, in order."""
        return tuple(seen.steps.previous[(steps := self.steps[which])[steps >= 0]].tolist())


def _routines(seen: Activity, totals: Ints, stuck: Collection[int]) -> Ints:
    """Return a row for each user, with the steps of any cycle that passes an action twice.

    An example is a call, its retry and then a login. Someone who picks among those at will takes
    the same steps, so the counts must have kept to whole ratios throughout the window.
    """
    steps, users = seen.steps, len(seen.keys)
    found = np.full((users, LONGEST), -1)
    events = np.bincount(steps.user, totals, users)
    main = np.flatnonzero(totals >= np.maximum(events[steps.user] / (2 * LONGEST), _FEWEST_ROUNDS))
    user, rounds = steps.user[main], np.full(users, np.inf)
    np.minimum.at(rounds, user, totals[main].astype(np.float64))
    each_round = np.rint(totals[main] / rounds[user]).astype(np.int64)
    lengths = np.bincount(user, each_round, users)
    strays = events - np.bincount(user, totals[main], users)
    distinct = np.unique(steps.previous[main] * _PAIRING + seen.keys[user], return_index=True)[1]
    passes_twice = lengths > np.bincount(user[distinct], minlength=users)
    for who in np.flatnonzero(passes_twice & (lengths <= LONGEST) & (STRAY_COST * strays < events)):
        rows, times = main[user == who], each_round[user == who]
        if int(seen.keys[who]) in stuck or _keeps_in_step(steps.counts[rows], times, strays[who]):
            tour = _tour(steps, np.repeat(rows, times).tolist())
            found[who, : len(tour)] = tour
    return found


def _keeps_in_step(counts: Ints, times: Ints, strays: float) -> bool:
    """Say whether each step was taken so many `times` in every round, but for a few `strays`."""
    if strays > _STRAYS * counts.sum():
        return False
    so_far = counts.cumsum(axis=1)
    rounds = so_far.sum(axis=0) / times.sum()
    least, most = np.outer(times, np.floor(rounds)), np.outer(times, np.ceil(rounds))
    return bool(np.abs(so_far - so_far.clip(least, most)).max() <= np.sqrt(strays) / 2)


def _tour(steps: UserSteps, rows: list[int]) -> list[int]:
    """Order the steps so as to go round them all, by Hierholzer's method, or return none."""
    previous, action = steps.previous, steps.action
    if sorted(previous[rows]) != sorted(action[rows]):
        return []
    path, tour = [rows.pop()], []
    while path:
        onward = [row for row in rows if previous[row] == action[path[-1]]]
        if onward:
            rows.remove(onward[0])
            path.append(onward[0])
        else:
            tour.append(path.pop())
    return [] if rows else tour[::-1]


@loop
def _follow(
    user: Ints,
    previous: Keys,
    action: Keys,
    counts: Ints,
    totals: Ints,
    routines: Ints,
    heads: Ints,
    following: Ints,
    cycles: Ints,
    sums: Floats,
) -> int:
    """Go from each user's commonest step to the commonest after it, until that closes a cycle.

    A user who has a row of `routines` has that cycle instead. Fill a row of `cycles` and of `sums`
    for each user who has a cycle, and return how many do.
    """
    for step in range(len(user) - 1, -1, -1):
        following[step], heads[user[step]] = heads[user[step]], step
    found = 0
    for head in heads:
        if head < 0:
            continue
        for length in range(LONGEST):
            cycles[found, length] = routines[user[head], length]
        last, closed = -1, cycles[found, 0] >= 0
        for length in range(0 if closed else LONGEST):
            last = _commonest_after(last, head, following, previous, action, totals)
            cycles[found, length] = last
            closed = last >= 0 and action[last] == previous[cycles[found, 0]]
            if closed or last < 0:
                break
        if not closed:
            continue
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
