"""A stream's memory: it is fed windows, and tells what is to come and what is usual."""

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

import numpy as np
from numpy.typing import ArrayLike

from estimators.estimate import Estimate
from estimators.history.analogs import AUDIENCE, NEW_USERS, RULES, Analogs
from estimators.history.audience import JUDGED_SHARES, StreamUsers
from estimators.history.baseline import DAYS
from estimators.history.forecaster import Forecaster
from estimators.history.groups import GroupUsers
from estimators.history.incidents import Incident, Watch
from estimators.history.migration import LAYOUT, migrated
from estimators.history.mix import Pair, SymbolMix
from estimators.history.observation import Keys, Observation
from estimators.history.score import Score
from estimators.history.steps import DAY, Rows, State, Steps
from estimators.history.volume import Volume
from estimators.profile import Floats

MOST_HORIZON, MOST_GROUPS = 1000, 5000
DETAILED_WINDOWS = 300  # of a backlog, the last so many are wanted at every step
_ESTIMATES = ("usual_users", "new_users", "audience")
_COLUMNS = (
    *("users", "events", "actual_new_users", "actual_audience"),
    *(name + bound for name in _ESTIMATES for bound in ("", "_low", "_high")),
)


@dataclass(frozen=True)
class Outlook:
    """What history says of one window. None means that too little is known."""

    new_users: Estimate | None
    audience: Estimate | None
    usual_users: Estimate | None
    usual_mix: dict[str, Estimate]  # each symbol's share of the events
    judged: bool = False  # this time of the week has been seen, so incidents can open
    usual_transitions: dict[Pair, Estimate] = field(default_factory=dict)  # shares, likewise


class History:
    """At least five weeks of one stream, in bounded memory. It is for one thread at a time.

    `window` is in seconds, `horizon` in windows, and `timezone` is a name such as Europe/Paris.
    The past of the `max_groups` largest groups is kept too.
    """

    def __init__(
        self, window: float, horizon: float = 10, timezone: str = "UTC", max_groups: int = 500
    ) -> None:
        if not 0 < window < math.inf:
            raise ValueError(f"window must be a positive number of seconds, not {window}")
        if not 0 < horizon <= MOST_HORIZON:
            raise ValueError(f"horizon must be above 0 and at most {MOST_HORIZON}, not {horizon}")
        if not 0 <= max_groups <= MOST_GROUPS:
            raise ValueError(f"max_groups must be from 0 to {MOST_GROUPS}, not {max_groups}")
        try:
            zone = ZoneInfo(timezone)
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f'timezone "{timezone}" is not known') from None
        self.window, self.horizon, self.timezone = float(window), float(horizon), timezone
        steps = self._steps = Steps(self.window, zone)
        self._forecasters = Forecaster(steps, 1), Forecaster(steps, horizon)
        delays = steps.per_window, self._forecasters[AUDIENCE].delay
        self._analogs, self._volume = Analogs(steps, delays), Volume(steps, delays)
        self._users, self._groups = StreamUsers(steps), GroupUsers(steps, max_groups)
        self._mix, self._watch = SymbolMix(steps), Watch(self.window)
        rows = max(math.ceil(DAYS * DAY / (steps.seconds * steps.stride)), 1024)
        self._journal = Rows(rows, len(_COLUMNS))
        self._last: int | None = None

    @property
    def step(self) -> float:
        """The seconds between observations: a quarter of the window, or a twelfth from 12h up."""
        return self._steps.seconds

    @property
    def last_end(self) -> float | None:
        """The end of the latest window observed."""
        return None if self._last is None else self._last * self.step

    def instants(self, after: float, until: float) -> Floats:
        """List the ends of the windows to observe, with `after < end <= until`.

        They are the multiples of `step`. In a long backlog of short windows, all but the last few
        hundred windows are wanted only about every five minutes.
        """
        first, last = (math.floor(round(time / self.step, 6)) for time in (after, until))
        detailed = math.ceil((DETAILED_WINDOWS + self.horizon) * self._steps.per_window)
        stride, split = self._steps.stride, max(first, last - detailed) + 1
        sparse = np.arange((first // stride + 1) * stride, split, stride)
        return np.append(sparse, np.arange(split, last + 1)).astype(np.float64) * self.step

    def observe(self, seen: Observation) -> None:
        """Learn from a window, whose end is taken to be the nearest multiple of `step`.

        One that is not whole, or is no later than the last, is ignored.
        """
        step = round(seen.end / self.step)
        if not seen.whole or (self._last is not None and step <= self._last):
            return
        self._last, end = step, step * self.step
        latest = self._gauges(seen)
        if seen.learn:
            self._settle(step, seen)
            self._analogs.add(step, latest)
            self._volume.add(step, latest[0])
        forecasts = self._forecasts(end, seen, latest, step if seen.learn else None)
        if step % self._steps.stride == 0:
            estimates = (self._users.usual(end), *forecasts)
            bounds = (
                x for e in estimates for x in ((e.value, e.low, e.high) if e else [np.nan] * 3)
            )
            row = (seen.users, seen.events, np.nan, np.nan, *bounds)
            self._journal.put(step // self._steps.stride, row)
        if seen.learn:
            self._users.baseline.add(end, seen.users_in_latest(JUDGED_SHARES))
            self._mix.add(end, seen)
            if seen.groups is not None:
                self._groups.add(end, seen.groups)

    def outlook(self, seen: Observation) -> Outlook:
        """Tell what is to come and what is usual, for a window that ends at any instant.

        It learns nothing. A window that is not whole keeps its own forecasts.
        """
        forecasts = [seen.new_users, seen.audience]
        if seen.whole:
            forecasts = self._forecasts(seen.end, seen, self._gauges(seen), None)
        mix = self._mix.symbols.usual(seen.end, seen.symbols, seen.users)
        order = self._mix.transitions.usual(seen.end, seen.transitions, seen.users)
        usual, judged = self._users.usual(seen.end), self._users.can_judge(seen.end)
        return Outlook(forecasts[NEW_USERS], forecasts[AUDIENCE], usual, mix, judged, order)

    def usual_users_of(self, groups: ArrayLike, end: float) -> list[Estimate | None]:
        """Return the usual users of the groups with these keys, in the window that ends then."""
        return self._groups.usual(end, np.asarray(groups, dtype=np.uint64))

    def usual_groups(self, end: float) -> tuple[Keys, Floats]:
        """Return the ascending keys and the usual users of all groups that have a history.

        Those that are silent in the window that ends then are among them.
        """
        return self._groups.all_usual(end)

    def judge(self, seen: Observation) -> list[Incident]:
        """Compare a window with what is usual, and return the incidents that this opens or closes.

        Call it in time order, as often as alerts should be checked.
        """
        if not seen.whole:
            return []
        end, users = seen.end, seen.users_in_latest(JUDGED_SHARES)
        far, open_now = self._users.far(end, users), self._watch.open()
        of_stream = [each for each in open_now if each.group is None]
        over = [
            each
            for each in of_stream
            if (
                self._mix.is_over(each, seen)
                if each.kind == "mix_change"
                else self._users.is_over(each, end, users)
            )
        ]
        far += self._mix.far(seen)
        if seen.groups is not None:
            usual = self._users.usual(end)
            ratio = (seen.users + 1) / (usual.value + 1) if usual else 1.0
            explained = {each.kind for each in far + of_stream}
            named = self._groups.far(end, seen.groups, ratio)
            far += [each for each in named if each.kind not in explained]
            if of_groups := [each for each in open_now if each.group is not None]:
                over += self._groups.over(of_groups, end, seen.groups)
        return self._watch.update(end, far, over)

    def open_incidents(self) -> list[Incident]:
        return self._watch.open()

    def scores(self) -> tuple[Score | None, Score | None]:
        """Tell how the latest forecasts of new users, and of the audience, fared."""
        new_users, audience = self._forecasters
        return new_users.checks.score(), audience.checks.score()

    def add_check(
        self, new_users: float, served: Estimate, own: Estimate, as_last_time: float | None
    ) -> None:
        """Add to the score a forecast of new users that was made and checked elsewhere."""
        rules = [as_last_time if rule == "as last time" else None for rule in RULES]
        checks = self._forecasters[NEW_USERS].checks
        checks.add(new_users, np.array(astuple(served)), np.array(rules, np.float64))
        checks.add_own(new_users, np.array(astuple(own)))

    def widening(self, new_users: Estimate | None) -> float:
        """Return the factor that a window's own interval needs, judging by earlier ones.

        Forecasts that have no history, such as a group's, can be `widened` by it.
        """
        return self._forecasters[NEW_USERS].checks.widening(new_users) if new_users else 1.0

    def table(self) -> dict[str, Floats]:
        """Return the past as columns: what was seen, usual and forecast, and what then happened.

        Rows are at least five minutes apart, and what is not known is NaN.
        """
        rows = self._journal.state()
        ends = rows["steps"] * self._steps.stride * self.step
        return {"end": ends, **dict(zip(_COLUMNS, rows["values"].T, strict=True))}

    def _settle(self, step: int, seen: Observation) -> None:
        if seen.keys is None:
            return
        keys = np.sort(seen.keys)
        for outcome, forecaster in enumerate(self._forecasters):
            for then, arrived in forecaster.arrivals.add(step, keys, seen.level):
                self._analogs.settle(then, outcome, arrived)
                forecaster.settle(then, arrived)
                place, beyond = divmod(then, self._steps.stride)
                if not beyond and (row := self._journal.get(place)) is not None:
                    row[2 + outcome] = arrived + (outcome == AUDIENCE) * row[0]
        audience = self._forecasters[AUDIENCE]
        nearly_due = step - audience.delay + self._steps.per_window
        self._analogs.note_early(nearly_due, audience.arrivals.so_far(nearly_due))

    def _gauges(self, seen: Observation) -> Floats:
        """Count the users of the window's last step, of its last quarter, and of all of it."""
        share = 1 / self._steps.per_window
        users = seen.users_in_latest(np.array([share, 1 / 4, 1]))
        users[0] = share * seen.users if math.isnan(users[0]) else users[0]
        return users

    def _forecasts(
        self, end: float, seen: Observation, latest: Floats, step: int | None
    ) -> list[Estimate | None]:
        candidates = self._analogs.candidates(end, latest, self._volume)
        new_users, audience = self._forecasters
        return [
            new_users.forecast(end, seen.new_users, 0, candidates[NEW_USERS], step),
            audience.forecast(
                end, seen.audience, seen.users, candidates[AUDIENCE], step, new_users.form()
            ),
        ]

    def state(self) -> State:
        """Return all that is known, as plain values and arrays that later calls do not change."""
        return {
            "layout": LAYOUT,
            "window": self.window,
            "horizon": self.horizon,
            "timezone": self.timezone,
            "last": self._last,
            "forecasters": [forecaster.state() for forecaster in self._forecasters],
            "analogs": self._analogs.state(),
            "volume": self._volume.state(),
            "journal": self._journal.state(),
            "users": self._users.state(),
            "groups": self._groups.state(),
            "mix": self._mix.symbols.state(),
            "transitions": self._mix.transitions.state(),
            "watch": self._watch.state(),
        }

    def restore(self, state: State) -> None:
        """Fill a new history with as much of a state as fits its settings.

        Another window keeps nothing. Another horizon forgets the audience, and another time zone
        forgets what is usual.
        """
        state = migrated(state)
        if state["window"] != self.window:
            return
        self._last = state["last"]
        self._analogs.restore(state["analogs"])
        self._journal.restore(state["journal"])
        self._watch.restore(state["watch"])
        self._forecasters[NEW_USERS].restore(state["forecasters"][NEW_USERS])
        if state["horizon"] == self.horizon:
            self._forecasters[AUDIENCE].restore(state["forecasters"][AUDIENCE])
        else:
            self._analogs.forget_audience()
            self._journal.values[:, ["audience" in name for name in _COLUMNS]] = np.nan
        if state["timezone"] == self.timezone:
            if state["volume"]:
                self._volume.restore(state["volume"])
            self._users.restore(state["users"])
            self._groups.restore(state["groups"])
            self._mix.symbols.restore(state["mix"])
            if state["transitions"]:
                self._mix.transitions.restore(state["transitions"])


def fullest(states: Iterable[State]) -> State:
    """Choose among copies of one stream's history: the one that saw most of the last five weeks."""
    copies = list(states)

    def ends(state: State) -> Floats:
        steps = Steps(state["window"], ZoneInfo("UTC"))
        return np.asarray(state["journal"]["steps"] * steps.stride * steps.seconds)

    since = max(ends(state).max(initial=-math.inf) for state in copies) - DAYS * DAY
    return max(copies, key=lambda state: (int((ends(state) > since).sum()), state["last"] or 0))
