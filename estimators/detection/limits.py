"""Finds the users who are over a limit, and learns the limit for streams that set none."""

from dataclasses import replace

import numpy as np

from estimators.detection.activity import COLUMNS, Activity, Keys, largest_sum, rolling_peaks
from estimators.detection.cases import HOLDS_AT, Finding, findings, is_reported
from estimators.detection.trail import Trail
from estimators.detection.usual import DailyPeaks
from estimators.history.steps import State
from estimators.profile import Floats

SPANS = np.array([1, 2, 4, 8, 15, 30, COLUMNS])  # in columns; the short ones catch bursts early
MARGIN = 1.5  # over an ordinary day's peak; less catches weaker attacks, and pages more often
FEWEST_EVENTS = 12  # of the mean cost; so few are never over an automatic limit
FEWEST_EXAMPLES = 50  # users in windows, before there is an automatic limit
# A limit such as 5/s is not meant for a page that loads 30 files, so bursts are judged over this.
SHORTEST_PERIOD = 600.0
_TAIL_USERS = 10  # of each window, whose events' costs show how uneven those are
_HEAVIEST_TAIL = 1.5  # At this index, the limit after an hour is already 125 times what was seen.
_MOST_LUCK = 4.0


class AutomaticLimit:
    """For each span of time, the cost that no ordinary user of the stream comes near."""

    def __init__(self, window: float) -> None:
        self._window, self._examples = window, 0
        self._daily = DailyPeaks(window, len(SPANS) + 1, one_in=10)  # and the cost of an event
        self._tail = np.zeros(2)  # the sum of `_log_excesses` so far, and their number

    @property
    def thresholds(self) -> Floats | None:
        *peaks, event_cost = self._daily.usual
        if self._examples < FEWEST_EXAMPLES or not event_cost > 0:
            return None
        allowed = np.maximum(MARGIN * self.caution * np.array(peaks), FEWEST_EVENTS * event_cost)
        return np.asarray(np.maximum(allowed, allowed[-1] * SPANS / COLUMNS))

    @property
    def caution(self) -> float:
        """The factor for having seen little, which is more if a few events cost most of all.

        The highest of n values grows as n to the tail's index.
        """
        return float(self._daily.caution ** np.clip(2 * self._tail_index, 1, 2 * _HEAVIEST_TAIL))

    @property
    def luck(self) -> float:
        """The factor by which one or two events can pass a threshold by chance, as a download can.

        It is 1 while what an event costs has a variance, and the most once it has no mean either.
        """
        return float(_MOST_LUCK ** np.clip(2 * self._tail_index - 1, 0, 1))

    @property
    def windows(self) -> int:
        """How many it has learned from."""
        return self._daily.windows

    @property
    def rate(self) -> float | None:
        """The cost a second that is allowed over a whole window."""
        return None if (allowed := self.thresholds) is None else float(allowed[-1]) / self._window

    def learn(self, end: float, peaks: Floats, costs: Floats, events: Floats) -> None:
        """Add a window's ordinary users. `peaks` has their highest cost in each of the SPANS."""
        if len(peaks):
            self._daily.add(end, np.append(peaks.max(axis=0), costs.sum() / max(events.sum(), 1)))
            excesses = _log_excesses(costs / np.maximum(events, 1))
            self._tail = np.add(self._tail, (excesses.sum(), len(excesses)))
            self._examples += len(peaks)

    def state(self) -> State:
        return self._daily.state() | {"examples": self._examples, "tail": self._tail}

    def restore(self, state: State) -> None:
        self._daily.restore(state)
        self._examples, self._tail = state["examples"], state["tail"]

    @property
    def _tail_index(self) -> float:
        """Hill's (1975) estimate, for what an event costs."""
        return float(self._tail[0] / max(self._tail[1], _TAIL_USERS))


def _log_excesses(values: Floats) -> Floats:
    """Return the logarithm of each of the few highest values, over that of the next."""
    highest = np.sort(values[values > 0])[::-1]
    count = min(_TAIL_USERS, len(highest) // 5)
    return np.asarray(np.log(highest[:count] / highest[count : count + 1]))


def note_buckets(seen: Activity, trail: Trail) -> None:
    """Add to the trail the costs of those who put more in a bucket than leaks in a column."""
    user, group, costs, rate, _ = seen.limited
    rows = np.flatnonzero(costs.sum(axis=1) > rate * seen.column_seconds)
    trail.add(seen, (seen.keys[user] ^ group)[rows], costs[rows])


def over_set_limits(seen: Activity, trail: Trail, flagged: Keys, held: Keys) -> list[Finding]:
    """Find those who overflow a leaky bucket, and those whom a model has `flagged` as over.

    The bucket holds what the limit allows in its period. When events came within a column is not
    known, so nothing leaks in the first column of a burst. What the `trail` put in it counts only
    for those who are over the limit still, so it keeps no case open. For them, nothing leaks in the
    last column either.
    """
    user, group, costs, rate, period = seen.limited
    shortest = max(SHORTEST_PERIOD, 2 * seen.column_seconds)
    capacity = rate * np.minimum(np.maximum(period, shortest), seen.window)
    totals, leak = costs.sum(axis=1), rate * seen.column_seconds
    used, near = totals / (rate * seen.window), np.flatnonzero(totals >= HOLDS_AT * capacity)
    levels = np.zeros(len(user))
    levels[near] = (largest_sum(costs[near] - leak[near, None]).total + leak[near]) / capacity[near]
    over = np.flatnonzero(used > 1)
    longer = trail.leading_to(seen, (seen.keys[user] ^ group)[over], costs[over])
    latest = (longer - leak[over, None])[:, ::-1].cumsum(axis=1).max(axis=1) + 2 * leak[over]
    levels[over] = np.maximum(levels[over], (latest / capacity[over]).clip(max=1))
    is_flagged = np.isin(seen.keys[user], flagged) & (used >= HOLDS_AT)
    # Merely using up the window's allowance holds a case, and leaves opening it to the model.
    strengths = np.maximum(levels, np.where(is_flagged, used.clip(1), used.clip(max=0.99)))
    rows = np.flatnonzero(is_reported(strengths, seen.keys[user], held))
    found = findings("heavy_user", seen, user[rows], strengths[rows], costs[rows], rate[rows])
    return [
        replace(each, limit=limit, is_set=True, group=of_group)
        for each, limit, of_group in zip(
            found, rate[rows].tolist(), group[rows].tolist(), strict=True
        )
    ]


def over_automatic_limit(
    seen: Activity, thresholds: Floats, flagged: Keys, held: Keys
) -> list[Finding]:
    """Find those who pass the threshold of any span, and those whom a model has `flagged`."""
    limit = float(thresholds[-1]) / seen.window
    rows = np.flatnonzero(seen.totals >= HOLDS_AT * thresholds.min())
    if not len(rows):
        return []
    keys, costs = seen.keys[rows], seen.plain_costs[rows]
    strengths = (rolling_peaks(costs, SPANS) / thresholds).max(axis=1)
    strengths[np.isin(keys, flagged) & (strengths >= HOLDS_AT) & (strengths < 1)] = 1
    kept = is_reported(strengths, keys, held)
    found = findings(
        "heavy_user", seen, rows[kept], strengths[kept], costs[kept], np.full(kept.sum(), limit)
    )
    return [replace(each, limit=limit) for each in found]
