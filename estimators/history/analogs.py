"""Candidate forecasts from analogs: past windows that were like this one, and what followed them.

A candidate pairs one way to choose analogs, such as the same time on earlier days, with one gauge
of how busy the stream is, such as the users in the last quarter of the window. It is the mean
outcome of those analogs, scaled by the gauge now over the gauge then. Each way also gives a
candidate that repeats the analogs' whole audience, and one that scales that audience by the volume
of traffic that is forecast, over the volume that came then. The audience's projections and the
rules of thumb are candidates too.
"""

import math

import numpy as np

from estimators.compiled import kernel
from estimators.history import projection
from estimators.history.steps import DAY, Rows, State, Steps
from estimators.history.volume import Volume
from estimators.profile import Floats

NEW_USERS, AUDIENCE = 0, 1  # the outcomes: the users who arrive within a window, and the horizon
RULES = ("as last time", "yesterday", "last week", "all are new")  # the last of the candidates
DAYS = 56  # how far back analogs lie
RECENT_WINDOWS = 24
MOST_ROWS = 16384

# A gauge that is small, or small beside the outcome, says little: a quiet night does not foretell a
# quiet day. So these are added to both sides of its ratio. More is steadier, and slower to react.
PSEUDO_USERS, PSEUDO_SHARE = 2.0, 0.3
MOST_SCALING = 2.5  # as a logarithm, one window ahead; a ratio counts for less further on

# The columns of a row, after the two outcomes. The gauges run from `_ONE` to `_USERS`.
(
    _ONE,  # for no scaling
    _LATEST_AUDIENCE,  # that of the horizon which has just passed
    _STRANGERS,  # those of that audience who came only in its last window
    _QUARTER,  # the users in the last quarter of the window
    _THREE,  # the mean users of the last three windows
    _USERS,
    _OFFSET,  # of the zone
    _GAP,  # the steps since the window that was observed before
    _EARLY,  # the audience's outcome as it stood a window before the horizon
    _TOTAL,  # the users of each step so far, summed
    _VOLUME,  # the same, over the steps of the outcome. This column and the next: one an outcome.
) = range(2, 13)
_WIDTH = _VOLUME + 2
_GAUGE_SIZES = np.array([0, 0, 1, 0.35, 1, 1])  # roughly, beside one window's users

_DAYS_BACK = np.arange(1, DAYS + 1)
_WEEKDAY_OF = _DAYS_BACK % 7  # where today's is 0

# A way weighs the same time on each past day, the times half a window before and after it, and the
# recent windows.
_AROUND = np.array([[0], [-0.5], [0.5]])
_WAYS = np.zeros((5, 3 * DAYS + RECENT_WINDOWS))
_LAST_DAYS, _SAME_WEEKDAY, _LIKE_WEEKDAYS, _SAME_PART_OF_WEEK, _RECENT = range(len(_WAYS))
_WAYS[_LAST_DAYS, :DAYS] = 0.5**_DAYS_BACK
_WAYS[_SAME_WEEKDAY, :DAYS] = _WEEKDAY_OF == 0
_WAYS[_LIKE_WEEKDAYS, :DAYS] = 0.5 ** (_DAYS_BACK / 28)
_WAYS[_SAME_PART_OF_WEEK, : 3 * DAYS] = np.tile(0.5 ** (_DAYS_BACK / 14), 3)
_WAYS[_RECENT, 3 * DAYS :] = 1

# The weights at first: of each way's scaled outcomes, whole audience and audience by volume, of the
# projections, and of the rules. The last rule is only there to be scored against until another can
# be used.
PRIOR = np.array(
    [4.0, 6, 4, 4, 2, 2, 10, 14] * len(_WAYS) + [25] * projection.PROJECTIONS + [5, 5, 5, 0]
)
_PROJECTED = slice(-len(RULES) - projection.PROJECTIONS, -len(RULES))
_BY_WAYS, _BY_RULES = slice(_PROJECTED.start), slice(_PROJECTED.stop, None)


class Analogs:
    """The gauges and outcomes of past windows. `delays` are the steps that outcomes take."""

    def __init__(self, steps: Steps, delays: tuple[int, int]) -> None:
        self._steps, self._delays = steps, delays
        longest = max(delays) + (RECENT_WINDOWS + 1) * steps.per_window
        days = math.ceil((DAYS + 1) * DAY / steps.seconds)
        self._rows = Rows(max(min(days, MOST_ROWS), longest), _WIDTH)
        self._last, self._total = 0, 0.0
        self._windows = [delay / steps.per_window for delay in delays]
        # In steps from now, the recent windows whose outcomes are known, and those of the horizon.
        self._recent = -np.add.outer(delays, steps.per_window * np.arange(RECENT_WINDOWS))
        self._ahead = np.arange(0, delays[AUDIENCE] + steps.per_window, steps.per_window)
        # In seconds from now, a few instants from mid-window to the end of each forecast.
        self._spans = steps.window * np.linspace(-0.5, self._windows, 6).T

    def add(self, step: int, latest_users: Floats) -> None:
        """Note a window, once the outcomes that it settles are noted.

        `latest_users` are those of its last step, of its last quarter, and of all of it.
        """
        window, horizon = self._steps.per_window, self._delays[AUDIENCE]
        row, *before, settled = self._rows.take(step - np.array([0, window, 2 * window, horizon]))
        row[_ONE], row[_QUARTER], row[_USERS] = 1, *latest_users[1:]
        row[_THREE] = sum(each[_USERS] for each in (row, *before)) / 3
        row[_LATEST_AUDIENCE] = settled[_USERS] + settled[AUDIENCE]
        row[_STRANGERS] = max(settled[AUDIENCE] - settled[_EARLY], 0)
        row[_OFFSET], row[_GAP] = self._steps.offset(step * self._steps.seconds), step - self._last
        self._total += float(latest_users[0]) * min(step - self._last, window)
        row[_TOTAL] = self._total
        self._rows.put(step, row)
        self._bridge(step, slice(_ONE, _GAP))
        self._bridge(step, slice(_TOTAL, _TOTAL + 1))
        for outcome, delay in enumerate(self._delays):
            for ended in range(max(self._last, step - window) + 1, step + 1):
                start, stop = self._rows.get(ended - delay), self._rows.get(ended)
                if start is not None and stop is not None:
                    start[_VOLUME + outcome] = stop[_TOTAL] - start[_TOTAL]
        self._last = step

    def settle(self, step: int, outcome: int, users: float) -> None:
        if (row := self._rows.get(step)) is not None:
            row[outcome] = users
            self._bridge(step, slice(outcome, outcome + 1))

    def note_early(self, step: int, users: float) -> None:
        """Note the audience's arrivals since this step, when a window of its horizon is left."""
        if (row := self._rows.get(step)) is not None:
            row[_EARLY] = users

    def _bridge(self, step: int, columns: slice) -> None:
        """Interpolate these columns for the steps just skipped, if they span at most a window."""
        gap = self._rows.values[step % len(self._rows.steps), _GAP]
        if 1 < gap <= self._steps.per_window:
            steps = np.arange(step - int(gap), step + 1)
            rows = self._rows.take(steps)
            rows[:, columns] = np.linspace(rows[0, columns], rows[-1, columns], len(rows))
            self._rows.put(steps[1:-1], rows[1:-1])

    def candidates(self, end: float, latest_users: Floats, volume: Volume) -> Floats:
        """Return a row of candidates for each outcome. Those that are not known are NaN."""
        steps, offset = self._steps, self._steps.offset(end)
        position = round(end / steps.seconds, 6)
        fresh = 0 <= position - self._last <= steps.per_window
        latest = self._last if fresh else math.floor(position)
        now = self._rows.take([latest])[0]
        now[_ONE], now[_QUARTER], now[_USERS] = 1, *latest_users[1:]
        now[_VOLUME:] = volume.ahead(position, offset)
        same_time = position - np.arange(DAYS + 1) * (DAY / steps.seconds)  # today, and each day
        clock_change = offset - self._rows.take(np.floor(same_time[1:]), _OFFSET)
        same_time[1:] += np.where(np.isnan(clock_change), 0, clock_change) / steps.seconds
        days = self._rows.take((same_time[1:] + _AROUND * steps.per_window).ravel())
        recent = self._rows.take(latest + self._recent)

        like_days = _like_days(days, now)
        elasticities = 1.0, _elasticity(recent[NEW_USERS], self._windows[AUDIENCE])
        made = np.full((2, len(PRIOR)), np.nan)
        for outcome, windows in enumerate(self._windows):
            weights = _weights(like_days, end + offset + self._spans[outcome])
            rows = np.concatenate([days, recent[outcome]])
            made[outcome, _BY_WAYS] = _followed(
                weights, rows, now, outcome, windows, elasticities[outcome]
            )
            made[outcome, _BY_RULES] = self._rules(rows, now, outcome)
        made[AUDIENCE, _PROJECTED] = self._projected(same_time, latest, now)
        made[made < 0] = 0
        return made

    def _projected(self, same_time: Floats, latest: int, now: Floats) -> Floats:
        windows = np.concatenate([latest - same_time[0] - self._ahead, self._ahead[1:]])
        users = self._rows.take(np.rint(same_time[: projection.DAYS + 1, None] + windows), _USERS)
        horizon = self._windows[AUDIENCE]
        return projection.projected(users, horizon, now[_LATEST_AUDIENCE], now[_USERS])

    def _rules(self, rows: Floats, now: Floats, outcome: int) -> list[float]:
        """Repeat the latest outcome, and those of the fewest days and weeks ago that are known."""
        repeated = rows[:, outcome]
        if outcome == AUDIENCE:
            repeated = repeated + rows[:, _USERS] - now[_USERS]
        days = math.ceil(self._delays[outcome] * self._steps.seconds / DAY)
        lags = days, math.ceil(days / 7) * 7
        earlier = (repeated[lag - 1] if lag <= DAYS else np.nan for lag in lags)
        return [repeated[3 * DAYS], *earlier, self._windows[outcome] * now[_USERS]]

    def forget_audience(self) -> None:
        self._rows.values[:, [AUDIENCE, _LATEST_AUDIENCE, _STRANGERS, _EARLY]] = np.nan
        self._rows.values[:, _VOLUME + AUDIENCE] = np.nan

    def state(self) -> State:
        return {"last": self._last, "total": self._total, **self._rows.state()}

    def restore(self, state: State) -> None:
        self._last, self._total = state["last"], state["total"]
        self._rows.restore(state)


@kernel
def _followed(
    weights: Floats, rows: Floats, now: Floats, outcome: int, windows: float, elasticity: float
) -> Floats:
    """Give each way's outcome scaled by each gauge, its audience, and that scaled by the volume.

    The users seen are taken off the last two.
    """
    made = np.empty(len(weights) * (len(_GAUGE_SIZES) + 2))
    most, place = MOST_SCALING / math.sqrt(windows), 0
    for way in range(len(weights)):
        for gauge in range(_ONE, _USERS + 1):
            total = followed = then = 0.0
            for row in range(len(rows)):
                if weights[way, row] and not math.isnan(rows[row, outcome] + rows[row, gauge]):
                    total += weights[way, row]
                    followed += weights[way, row] * rows[row, outcome]
                    then += weights[way, row] * rows[row, gauge]
            followed, then = followed / total, then / total
            share = PSEUDO_SHARE * windows**-0.3 * _GAUGE_SIZES[gauge - _ONE]
            pseudo = PSEUDO_USERS + share * followed
            scaling = math.log((now[gauge] + pseudo) / (then + pseudo))
            made[place] = followed * math.exp(most * math.tanh(scaling / most))
            place += 1
        made[place] = followed + then - now[_USERS]  # The last gauge was the users.
        total = audience = volume = 0.0
        for row in range(len(rows)):
            users, came = rows[row, _USERS], rows[row, _VOLUME + outcome]
            if weights[way, row] and not math.isnan(rows[row, outcome] + users + came):
                total += weights[way, row]
                audience += weights[way, row] * (users + rows[row, outcome])
                volume += weights[way, row] * (users + came)
        ratio = (now[_USERS] + now[_VOLUME + outcome] + PSEUDO_USERS) / (
            volume / total + PSEUDO_USERS
        )
        made[place + 1] = audience / total * ratio**elasticity - now[_USERS]
        place += 2
    return made


@kernel
def _elasticity(recent: Floats, horizon: float) -> float:
    """Return the power of the volume by which an audience grows: 1 if no user returns, or less.

    It is what the last window adds to an audience, over what the average one does.
    """
    strangers = audience = 0.0
    for row in recent:
        if not math.isnan(row[_STRANGERS] + row[_LATEST_AUDIENCE]):
            strangers, audience = strangers + row[_STRANGERS], audience + row[_LATEST_AUDIENCE]
    return min((horizon + 1) * strangers / audience, 1.0) if audience else 1.0


@kernel
def _weights(like_days: Floats, clocks: Floats) -> Floats:
    """Weigh the analogs of each way, for a forecast that spans these local times.

    A day is in the same part of the week as far as it agrees with them on being at a weekend.
    """
    weights = _WAYS.copy()
    for day in range(DAYS):
        differences = 0
        for clock in clocks:
            weekday = int(clock // DAY) + 3  # The epoch was a Thursday.
            differences += (weekday % 7 >= 5) != ((weekday - _DAYS_BACK[day]) % 7 >= 5)
        weights[_LIKE_WEEKDAYS, day] *= like_days[0, day] * like_days[1, day]
        for row in range(day, 3 * DAYS, DAYS):
            weights[_SAME_PART_OF_WEEK, row] *= like_days[0, day] * math.exp(-differences)
    return weights


@kernel
def _like_days(days: Floats, now: Floats) -> Floats:
    """Tell how like today each day was at this time, and how like today's its weekday has been."""
    sums, seen = np.zeros((7, _USERS + 1)), np.zeros((7, _USERS + 1))
    for day in range(DAYS):
        for column in (NEW_USERS, AUDIENCE, _USERS):
            if not math.isnan(days[day, column]):
                sums[_WEEKDAY_OF[day], column] += days[day, column]
                seen[_WEEKDAY_OF[day], column] += 1
    likeness = np.empty((2, DAYS))
    for day in range(DAYS):
        weekday, of_day, of_weekday = _WEEKDAY_OF[day], 0.0, 0.0
        for column in (_QUARTER, _THREE, _USERS):
            of_day += _distance(days[day, column], now[column], 2.0)
        for column in (NEW_USERS, AUDIENCE, _USERS):
            its, todays = seen[weekday, column], seen[0, column]
            means = sums[weekday, column] / its, sums[0, column] / todays
            of_weekday += _distance(means[0], means[1], 1 / its + 1 / todays)
        likeness[0, day], likeness[1, day] = (1 + of_day / 8) ** -4, (1 + of_weekday / 8) ** -4
    return likeness


@kernel
def _distance(count: float, other: float, noise: float) -> float:
    """Square a difference, against `noise` times the Poisson variance and 15%. NaN gives 0."""
    size = (count + other) / 2
    return (
        0.0
        if math.isnan(size)
        else (count - other) ** 2 / (noise * (size + 1) + (0.15 * size) ** 2)
    )
