"""Who is over a limit: those who are far over it, and of the rest the heavy but not the lucky."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimators.attendance import Attendance, parts_in
from estimators.compiled import loop
from estimators.noise import FEWEST_SLOTS, Noise, busy_parts
from estimators.profile import Floats, Ints

Bools = NDArray[np.bool_]

# Each trades flagging a burst sooner for flagging a user who had an unusually long visit.
FAR = 2.0  # times what a limit allows; less is never far over it
ALWAYS_FAR = 3.0  # so many times is far over it, however noisy the crowd
FAR_Z = 4.0  # between the two, it takes so many standard deviations
FEWEST_EVENTS = 12.0  # a window that allows only a few cannot show that a longer period is overrun

SLOTS = 6
BURST_Z = 3.5  # about one steady user in a hundred has a busiest stretch this far above their mean


class Allowance(NamedTuple):
    """What a limit of `rate` a second, set over `period` seconds, allows in a `window` of seconds.

    `seconds` of the window have been observed.

    >>> Allowance(500 / 3600, period=3600, window=3600, seconds=3600).far(Noise())
    1000.0
    >>> Allowance(500 / 3600, period=3600, window=3600, seconds=60).far(Noise())
    500.0
    """

    rate: float
    period: float
    window: float
    seconds: float

    @property
    def allowed(self) -> float:
        """The cost that it allows in the time observed."""
        return self.rate * self.seconds

    @property
    def least(self) -> float:
        """The cost that it allows in its own period, or in the window if that is shorter."""
        return self.rate * min(self.period, self.window)

    def far(self, noise: Noise, sample_rate: float = 1.0) -> float:
        """Return the cost seen in the window above which a user is far over the limit."""
        allowed = self.allowed * sample_rate
        by_luck = noise.costs((math.sqrt(noise.counts(allowed)) + FAR_Z / 2) ** 2)
        few = min(noise.costs(FEWEST_EVENTS / noise.excess), self.rate * self.period)
        at_most = max(ALWAYS_FAR * allowed, few)
        return max(FAR * allowed, min(by_luck, at_most), self.least * sample_rate)


class Conduct(NamedTuple):
    """How some users spread their events over a window.

    A user is `sustained` who was present in two thirds of the window's sixths. That is None if too
    few sixths had anyone to tell. A user has `stopped` who is absent from the latest parts.
    `steady` is the share of each user's cost that is no burst on top of a sustained activity.
    """

    sustained: Bools | None
    stopped: Bools
    steady: Floats


def conduct(by_part: Ints, attendance: Attendance, dispersion: float = 1.0) -> Conduct:
    """Judge each user by their row of events in the attendance's parts."""
    users, present = len(by_part), attendance.present()
    sustained, stopped = np.empty(users, np.bool_), np.empty(users, np.bool_)
    steady = np.ones(users)
    known = _judge(by_part, attendance.events, present, dispersion, sustained, stopped, steady)
    return Conduct(sustained if known else None, stopped, steady)


@loop
def _judge(
    by_part: Ints,
    events: Ints,
    present: Ints,
    dispersion: float,
    sustained: Bools,
    stopped: Bools,
    steady: Floats,
) -> bool:
    """Fill in a `Conduct`, and return whether `sustained` is known.

    A part or a sixth in which nobody acted does not count.
    """
    parts = len(events)
    live = sixths = first = next_to_last = last = 0
    for part in range(parts):
        if events[part]:
            sixths |= 1 << part * min(parts, SLOTS) // parts
            first, next_to_last, last, live = first if live else part, last, part, live + 1
    known = parts_in(sixths) >= FEWEST_SLOTS
    for user in range(len(by_part)):
        row, attended, count = by_part[user], 0, 0
        for part in range(parts):
            count += row[part]
            if events[part] and row[part]:
                attended |= 1 << part * min(parts, SLOTS) // parts
        sustained[user] = known and 3 * parts_in(attended) >= 2 * parts_in(sixths)
        if sustained[user]:
            steady[user] = _without_burst(row, count, present, dispersion) / count
        # The last part of a sliding window may also hold its oldest events. So presence there
        # counts only for a user absent from the first, or one who left would seem to come back.
        goes_on = row[next_to_last] > 0 or (row[last] > 0 and row[first] == 0)
        stopped[user] = live >= FEWEST_SLOTS and not goes_on
    return known


@loop
def _without_burst(row: Ints, count: int, present: Ints, dispersion: float) -> int:
    """Return a user's count, less a burst on top of their usual activity.

    A burst fits in two neighbouring parts. Where the busiest two hold more than chance explains,
    the count is what the other parts imply for the whole window.
    """
    (busy, total), peak, rest = busy_parts(present), BURST_Z, count
    for part in range(1, len(row)):
        share, pair = (present[part] + present[part - 1]) / total, row[part] + row[part - 1]
        if busy < SLOTS or share > 1 / 2:
            return count
        surprise = (pair - count * share) / math.sqrt(dispersion * count * share * (1 - share) + 1)
        if surprise > peak:
            peak, rest = surprise, round((count - pair) / (1 - share))
    return rest


def discoveries(probabilities: ArrayLike, false_discovery_rate: float) -> Bools:
    """Mark the longest list, likeliest first, whose expected share of mistakes is within the rate.

    Nobody is listed who is more likely a mistake than not, whatever room the others leave.

    >>> discoveries([0.9, 1.0, 0.6, 0.99], 0.05).tolist()
    [True, True, False, True]
    """
    chances = np.asarray(probabilities, np.float64)
    listed = chances > 0.5
    if len(likely := listed.nonzero()[0]):
        likely = likely[np.argsort(-chances[likely], kind="stable")]
        mistakes = (1 - chances[likely]).cumsum()
        listed[likely] = mistakes <= false_discovery_rate * np.arange(1, len(likely) + 1)
    return listed
