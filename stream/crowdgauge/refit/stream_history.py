"""A stream's memory: a history for each window, and the incidents that they have found."""

import threading
from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import msgspec
import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import Keys
from crowdgauge.refit.activity import forecasts_of
from crowdgauge.refit.audience_incidents import AudienceIncidents
from crowdgauge.refit.fits import Fits, refit
from crowdgauge.refit.incidents import judged_window
from crowdgauge.refit.observation import BUSIEST, history_time, observation_of
from crowdgauge.refit.stages import alone
from crowdgauge.refit.unused_limits import UnusedLimits
from crowdgauge.refit.user_incidents import UserIncidents
from crowdgauge.report import ForecastRecord, Incident
from crowdgauge.state.format import State
from crowdgauge.store.detail import WATCHED, Detail
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import WindowSnapshot, key_array
from crowdgauge.store.summary import Summaries, Summary
from estimators import Estimate
from estimators.history import History, Observation, Outlook, Score, fullest
from estimators.history.score import REMEMBERED

REACH = 8 * 7 * 86400 * SECOND  # a history learns nothing from further back
_GROUPS = 500  # the fewest that have a history
# A backlog is learned from in full for so many windows, which take some seconds. After that, so
# that it is still read quickly, only its last few are.
_BACKLOG_STOPS = 6000
_REPEATED = 64  # observations, which are given again to a copy that is adopted


def history_bytes(config: Counting) -> int:
    """Return about the most that the history of one window comes to hold."""
    return 10 * 2**20 + 6000 * _groups_kept(config)


def _groups_kept(config: Counting) -> int:
    return max(_GROUPS, config.max_groups) if config.group_by else 0


class StreamHistory:
    """It listens to a task's windows as they close. Any thread may use it."""

    detail = Detail(key_array(), with_other=False, sample=2**15, with_sizes=True, watched=WATCHED)

    def __init__(self, stream: str, config: Counting, rings: Mapping[str, Ring]) -> None:
        self._stream, self._config, self._rings = stream, config, rings
        self._groups = _groups_kept(config)
        self._histories = {name: self._blank(name) for name in rings}
        self._judged = judged_window({name: ring.length for name, ring in rings.items()})
        self._fits: dict[str, Fits] = {}  # of the last window that closed
        self._recent = {name: deque[Observation](maxlen=_REPEATED) for name in rings}
        self._postponed = {name: deque[WindowSnapshot](maxlen=REMEMBERED + 1) for name in rings}
        self._present: int | None = None
        self.stops_left: float = _BACKLOG_STOPS
        self._of_audience = AudienceIncidents(stream, self._judged, config.timezone, self._groups)
        self._of_users = UserIncidents(stream, config, rings, self._judged)
        self.incidents: tuple[Incident, ...] = ()  # of both, in the order of their detection
        self.heavy_users = self._of_users.heavy_users()  # replaced whole, like `incidents`
        self.unused_limits = UnusedLimits(config)
        self.filled: set[str] = set()  # windows whose past has been read; replaced whole
        self.expects_copy = False  # a fuller one may be restored, so recent windows are kept
        self.lock = threading.RLock()

    @property
    def nbytes(self) -> int:
        """About the most that it holds."""
        each = 8 * self.detail.sample + 24 * self._groups  # of the recent observations
        recent = each * sum(map(len, self._recent.values()))
        waiting = [window for windows in self._postponed.values() for window in list(windows)]
        recent += sum(40 * len(each.user_panes) + 120 * len(each.user_steps) for each in waiting)
        return len(self._rings) * history_bytes(self._config) + recent

    @property
    def unfilled(self) -> dict[str, Ring]:
        """The windows for which the log's past has yet to be read."""
        return {name: ring for name, ring in self._rings.items() if name not in self.filled}

    def note_present(self, now: int, caught_up: bool) -> None:
        """Learn the time at which a backlog will end, and whether one is being read."""
        self._present = now
        if caught_up:
            self.stops_left = _BACKLOG_STOPS

    def instants(self, window: str, after: int, until: int) -> list[int]:
        """Return the times at which the window is to be observed, with `after < time <= until`."""
        ring, history = self._rings[window], self._histories[window]
        present = self._present if self._present and 0 < self._present - until < REACH else until
        first, last, end = (
            history_time(ring, t) for t in (max(after, until - REACH), until, present)
        )
        if first // history.step == last // history.step:
            return []
        times = (
            np.rint(history.instants(first - history.step, end) * SECOND).astype(np.int64)
            + ring.origin % ring.length
        )
        return times[(after < times) & (times <= until)].tolist()  # type: ignore[no-any-return]

    def stops(self, window: str, after: int, until: int) -> list[int]:
        """Return its instants while those can be afforded, or else its last few turns."""
        if self.stops_left > 0:
            return self.instants(window, after, until)
        length, origin = self._rings[window].length, self._rings[window].origin
        first, last = (after - origin) // length + 1, (until - origin) // length
        return [origin + n * length for n in range(max(first, last - REMEMBERED), last + 1)]

    def detail_at(self, window: str, stop: int) -> Detail:
        """Watched users are slow to describe, so ask only for those who will be judged."""
        if _turns(self._rings[window], stop) or self._of_users.is_overdue(window, stop - 1):
            return self.detail
        judges_the_mix = window == self._judged and self._config.symbol
        return replace(self.detail, watched=BUSIEST if judges_the_mix else 0)

    def on_close(self, window: WindowSnapshot) -> None:
        with self.lock:
            self._postponed[window.window].append(window)
            if self.stops_left > 0:
                self.stops_left -= 1
                self.catch_up()

    def catch_up(self) -> None:
        """Learn from the windows that closed while there was no time to."""
        with self.lock:
            for postponed in self._postponed.values():
                while postponed:
                    self.learn(postponed.popleft())

    def learn(self, window: WindowSnapshot, with_fit: bool = True) -> None:
        """Observe a window that has closed. Its own forecasts are made once for each length."""
        name, ring, whole = window.window, window.ring, Summaries(window, self._config)[None]
        history, users = self._histories[name], whole.activity
        seen = observation_of(window, self._config, history.last_end, whole)
        turned = _turns(ring, (window.end or 0) + 1)
        limit, fits = self._of_users.limit(window), None
        # Until history has a limit, only a fit can tell whom it must not learn from.
        with_fit |= limit is None and None not in self._config.limits
        if with_fit and turned and seen.whole and users and users.profile.users:
            fits = alone(refit(users, self._config, self._fits.get(name), False, limit))
            self._fits[name] = fits
            new_users, audience = forecasts_of(users, fits)
            seen = replace(seen, new_users=new_users, audience=audience)
        self._judge(window, seen)
        if turned or self._of_users.is_overdue(name, window.end or 0):
            self.judge_users(window, whole, fits, turned and seen.whole)
        history.observe(seen)
        if self.expects_copy:
            self._recent[name].append(seen)
        else:
            self._recent[name].clear()

    def limit(self, window: WindowSnapshot) -> float | None:
        """Return the automatic limit in cost a second, once history has one."""
        with self.lock:
            return self._of_users.limit(window)

    def judge_users(
        self, window: WindowSnapshot, whole: Summary, fits: Fits | None, turned: bool = False
    ) -> None:
        """Open and close the incidents of users. `fits` are the whole stream's, if any."""
        flagged, crowd_limit = key_array(), None
        if fits and whole.activity and fits.heavy.threshold:
            seconds = float(whole.activity.attendance.seconds.sum())
            flagged, crowd_limit = fits.heavy.keys, fits.heavy.threshold / seconds
        with self.lock:
            self.unused_limits.note(window)
            if self._of_users.judge(window, flagged, crowd_limit, turned):
                self._list_incidents()
            if limit := self._of_users.lowest_limit:
                self.detail = replace(self.detail, watched_above=limit / 2)

    def outlook(
        self, window: WindowSnapshot, whole: Summary, own: tuple[Estimate | None, Estimate | None]
    ) -> Outlook:
        """Judge the window, and tell what is usual and what is to come, given its `own` view."""
        with self.lock:
            history = self._histories[window.window]
            seen = observation_of(window, self._config, history.last_end, whole)
            seen = replace(seen, keys=None, new_users=own[0], audience=own[1])
            self._judge(window, seen)
            if window.ring.length != self._rings[window.window].length or not seen.whole:
                return Outlook(None, None, None, {})
            return history.outlook(seen)

    def usual_users(self, window: WindowSnapshot) -> dict[int, Estimate]:
        """Return the usual users of each group in the snapshot that has a history, by key."""
        with self.lock:
            return self._usual_users_of(window, window.groups.group[1:])

    def usual_groups(self, window: WindowSnapshot) -> dict[int, tuple[str, Estimate]]:
        """Return the name and the usual users of every group that has a history, by key."""
        with self.lock:
            names = dict(self._of_audience.names)
            usual = self._usual_users_of(window, key_array(*names))
        return {key: (names[key], each) for key, each in usual.items()}

    def widening(self, window: str, new_users: Estimate | None) -> float:
        with self.lock:
            return self._histories[window].widening(new_users)

    def records(self, window: str, widening: float) -> list[ForecastRecord | None]:
        """Tell how the forecasts of new users, and of the audience, have fared."""
        with self.lock:
            return [
                _record(each, widening) if each else None
                for each in self._histories[window].scores()
            ]

    def tables(self) -> dict[str, dict[str, np.typing.NDArray[np.float64]]]:
        """Return each window's past as columns: what was seen, usual and forecast."""
        with self.lock:
            return {name: history.table() for name, history in self._histories.items()}

    def state(self) -> State:
        """Histories are saved by their window's length, whatever it is called."""
        with self.lock:
            return {
                "histories": [history.state() for history in self._histories.values()],
                "filled": [self._rings[name].length for name in self.filled],
                "incidents": msgspec.to_builtins(self._of_audience.incidents),
                "users": self._of_users.state(),
                "names": list(self._of_audience.names.items()),
                "limited_groups": self.unused_limits.state(),
            }

    def restore(self, state: State) -> None:
        """Take each saved history that has seen more than ours, and tell it what we saw since."""
        with self.lock:
            for saved in state["histories"]:
                for name, ring in self._rings.items():
                    if saved["window"] == ring.length / SECOND:
                        self._adopt(name, saved, state)
            self._of_audience.names = dict(state["names"]) | self._of_audience.names
            self.unused_limits.restore(state.get("limited_groups", ()))

    def take_over(self, records: State) -> None:
        """Go on from the forecast checks of checkpoints up to version 2, which had no history."""
        for name in records.keys() & self._rings.keys():
            history, pending = self._histories[name], records[name]["pending"]
            for check in records[name]["checks"]:
                served, own = Estimate(**check["served"]), Estimate(**check["model"])
                history.add_check(
                    check["actual"], served, own, None if check["first"] else check["naive"]
                )
            if pending:
                period, keys, level, model, *_ = pending
                users, end = len(keys) << level, (period + 1) * history.window
                history.observe(
                    Observation(
                        end,
                        users,
                        users,
                        None,
                        np.array(keys),
                        level,
                        new_users=model and Estimate(**model),
                    )
                )

    def _usual_users_of(self, window: WindowSnapshot, keys: Keys) -> dict[int, Estimate]:
        ring, history = window.ring, self._histories[window.window]
        if not len(keys) or window.end is None or ring.length != self._rings[window.window].length:
            return {}
        usual = history.usual_users_of(keys, history_time(ring, window.end + 1))
        return {key: each for key, each in zip(keys.tolist(), usual, strict=True) if each}

    def _list_incidents(self) -> None:
        both = *self._of_audience.incidents, *self._of_users.incidents
        self.incidents = tuple(sorted(both, key=Incident.turn))
        self.heavy_users = self._of_users.heavy_users()

    def _blank(self, window: str) -> History:
        config = self._config
        return History(
            self._rings[window].length / SECOND, config.horizon, config.timezone, self._groups
        )

    def _adopt(self, name: str, saved: State, state: State) -> None:
        ours = self._histories[name]
        if ours.last_end is None or fullest([ours.state(), saved]) is saved:
            history = self._histories[name] = self._blank(name)
            history.restore(saved)
            for seen in self._recent[name]:
                history.observe(seen)
            if name == self._judged:
                self._of_audience.restore(state["incidents"])
            if "users" in state:  # which checkpoints up to version 3 lack
                self._of_users.restore(name, state["users"])
            self._list_incidents()
        if self._rings[name].length in state["filled"]:
            self.filled = self.filled | {name}

    def _judge(self, window: WindowSnapshot, seen: Observation) -> None:
        if self._of_audience.judge(self._histories[self._judged], window, seen):
            self._list_incidents()


def _turns(ring: Ring, stop: int) -> bool:
    """Tell whether the window that closes at this time lies end to end with the last that did."""
    return (stop - ring.origin) % ring.length == 0


def _record(score: Score, widening: float) -> ForecastRecord:
    return ForecastRecord(
        score.checked, score.error, score.rule_error, score.coverage, widening, score.rule
    )
