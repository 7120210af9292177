"""The automatic limit from one window: a cost that no ordinary member of its crowd reaches."""

import math

import numpy as np

from estimators import multiset
from estimators.attendance import Attendance
from estimators.compiled import kernel, loop
from estimators.fit import FEWEST_USERS
from estimators.profile import Floats, Ints
from estimators.tails import normal_tail, z_with_tail
from estimators.usage import Usage

# Each trades catching a smaller outlier for naming an ordinary user.
DOUBTED = 0.2  # of users, at the top, who are ordinary only if they continue the others' tail
TAIL = 0.05  # of users, at the top; alike users who are more than this are regulars
REGULARS_OF_RETURNING = 0.25  # and so are those who are this share of the users who came back
FEWEST_OUTLIERS = 3  # in a small crowd, the tail has this many users
ORDINARY_ABOVE = 0.005  # users whom a lognormal crowd is expected to have above the limit
LEAST_MULTIPLE = 2.5  # of the cost at which the tail starts; it decides where users are alike
MOST_MULTIPLE = 5.0  # of the costliest ordinary user
FEWEST_EVENTS = 12.0  # in a window; fewer cannot show whether a user keeps going
GAP = 1.5  # the least ratio between an outlier's cost and the costliest regular's
BUMP = 1.3  # an octave of costs with over so many times the users foreseen holds a bump
FEWEST_ARRIVALS, ARRIVALS_Z = 30, 5.0  # users in the same parts, beyond the usual, who are a swarm
ALIKE = 1.7  # a swarm's users cost within this factor of their mean


def outlier_cost(usage: Usage, attendance: Attendance, weight: float = 1.0) -> float | None:
    """Return a cost that no ordinary user is likely to pass, or None for a tiny crowd.

    It lies past the end of the crowd's tail, which neither outliers nor a swarm of alike users can
    stretch, and clear of the regulars, who may be a class apart. `weight` is a typical event's.
    """
    costs, users = usage.costs, usage.users
    if len(costs) and not costs[-1]:
        costs, users = costs[costs > 0], users[costs > 0]
    if (size := multiset.total(users)) < FEWEST_USERS:
        return None
    ordinary = _without_arrivals(costs, users, size, attendance)
    _flatten_bumps(costs, ordinary)
    regular = _costliest_regular(costs, users, size, attendance)
    return max(FEWEST_EVENTS * weight, _end_of_tail(costs, ordinary), GAP * regular)


def _without_arrivals(costs: Floats, users: Floats, size: float, attendance: Attendance) -> Floats:
    """Return the users, less a swarm that came within the window.

    Which users those are is not known, but the traffic that came with them tells what they cost.
    """
    arrivals, parts = _arrivals(attendance.patterns, attendance.users, attendance.parts)
    if not arrivals:
        return users.copy()
    theirs = parts >> np.arange(attendance.parts) & 1
    events, seconds = attendance.events, attendance.seconds
    if not seconds @ (1 - theirs) or not events.any():
        return users.copy()
    extra = events @ theirs - events @ (1 - theirs) * (seconds @ theirs) / (seconds @ (1 - theirs))
    arrived = size * arrivals / attendance.size
    cost = (costs @ users) * extra / events.sum() / arrived
    alike = (cost / ALIKE < costs) & (costs < cost * ALIKE)
    share = arrived / max(float(users @ alike), 1)
    return users * (1 - alike * min(share, 0.99)) if share < ALIKE else users.copy()


@kernel
def _arrivals(patterns: Ints, users: Ints, parts: int) -> tuple[float, int]:
    """Count the users beyond the usual in each run of parts, and give the union of those runs.

    What is usual for a run is the median of those of its length. Runs go round the window's ends,
    as the parts of a sliding window do.
    """
    everywhere, by_pattern, counts = (1 << parts) - 1, np.zeros(1 << parts), np.empty(parts)
    for i in range(len(patterns)):
        by_pattern[patterns[i]] += users[i]
    arrivals, union, runs = 0.0, 0, np.empty(parts, np.int64)
    for length in range(1, parts):
        for first in range(parts):
            run = ((1 << length) - 1) << first
            runs[first] = (run | run >> parts) & everywhere
            counts[first] = by_pattern[runs[first]]
        usual = 0.0
        for count in counts:  # A median by counting compiles much faster than one by sorting.
            higher = 0
            for other in counts:
                higher += int(other >= count)
            usual = max(usual, count * (2 * higher >= parts))
        for first in range(parts):
            if counts[first] - usual > FEWEST_ARRIVALS + ARRIVALS_Z * math.sqrt(usual):
                arrivals, union = arrivals + counts[first] - usual, union | int(runs[first])
    return arrivals, union


@loop
def _end_of_tail(costs: Floats, users: Floats) -> float:
    """Find where a lognormal through two quantiles of the users has `ORDINARY_ABOVE` left.

    The costliest users are set aside at first, and let back in for as long as they turn out to be
    below the end that the others imply.
    """
    top, below, undoubted = len(costs), 0.0, (1 - DOUBTED) * multiset.total(users)
    while below < undoubted:
        top, below = top - 1, below + users[top - 1]
    while True:
        size = max(below, 2.0 * FEWEST_OUTLIERS)
        anchor = z_with_tail(max(TAIL, FEWEST_OUTLIERS / size))
        lower = _log_cost_at(costs, users, top, size * normal_tail(1 - anchor))
        upper = _log_cost_at(costs, users, top, size * normal_tail(-anchor))
        reach = (upper - lower) * (z_with_tail(ORDINARY_ABOVE / size) - anchor)
        most = math.log(costs[top]) + math.log(MOST_MULTIPLE)
        end = math.exp(min(upper + max(reach, math.log(LEAST_MULTIPLE)), most))
        if not top or costs[top - 1] > end:
            return end
        while top and costs[top - 1] <= end:
            top, below = top - 1, below + users[top - 1]


@kernel
def _log_cost_at(costs: Floats, users: Floats, top: int, rank: float) -> float:
    """Interpolate the log cost that has `rank` users below it. It is at most that of row `top`."""
    rank -= users[-1] / 2
    for j in range(len(costs) - 1, top, -1):
        step = (users[j] + users[j - 1]) / 2
        if rank < step:
            share = float(max(rank, 0.0) / step)
            return math.log(costs[j]) + share * math.log(costs[j - 1] / costs[j])
        rank -= step
    return math.log(costs[top])


@loop
def _flatten_bumps(costs: Floats, users: Floats) -> None:
    """Above the median, thin each octave of costs to what the fall of the two before foresees."""
    start = multiset.at_rank(costs, users, multiset.total(users) / 2)
    j, most, before = len(costs), math.inf, 0.0
    while j and costs[j - 1] <= start:
        j -= 1
    while j:
        start, stop, size = 2 * start, j, 0.0
        while j and costs[j - 1] <= start:
            j, size = j - 1, size + users[j - 1]
        for i in range(j, stop if size > most else j):
            users[i] *= most / size
        size = min(size, most)
        most, before = size * min(BUMP * size / max(before, 1), 1) + FEWEST_OUTLIERS, size


def _costliest_regular(costs: Floats, users: Floats, size: float, attendance: Attendance) -> float:
    """Return the cost at which the users who are too many to be outliers end, or else 0.

    Regulars are there all the time, so the window's quiet parts must have room for their traffic.
    A swarm that arrived within the window does not fit.
    """
    returning = 1 - attendance.visited_once() / max(attendance.size, 1)
    rank = max(size * min(TAIL, REGULARS_OF_RETURNING * returning), FEWEST_OUTLIERS)
    parts = zip(attendance.events.tolist(), attendance.seconds.tolist(), strict=True)
    paces = sorted([events / seconds for events, seconds in parts if events and seconds]) or [1]
    quiet = paces[len(paces) // 4] * len(paces) / sum(paces)
    return _climb(costs, users, rank, quiet * float(costs.dot(users)))


@loop
def _climb(costs: Floats, users: Floats, rank: float, room: float) -> float:
    """Go up from the user of this rank, until a `GAP` or until those passed have filled `room`."""
    start, alike, j = multiset.at_rank(costs, users, rank), 0.0, 0
    for i in range(len(costs)):
        alike, j = (
            alike + users[i] * (start / GAP <= costs[i] <= start * GAP),
            j + (costs[i] > start),
        )
    if alike <= FEWEST_OUTLIERS or rank * start > room:
        return 0.0
    while j and costs[j - 1] <= GAP * costs[j] and users[j - 1] * costs[j - 1] <= room:
        j, room = j - 1, room - users[j - 1] * costs[j - 1]
    return float(costs[j])
