"""Runs every detector over a stream's windows, and teaches them only what was ordinary."""

from collections.abc import Callable

import numpy as np

from estimators.detection import limits, surges
from estimators.detection.activity import Activity, Keys, rolling_peaks
from estimators.detection.cases import Case, Cases, Finding
from estimators.detection.cohorts import Cohorts, Strangers, least_size
from estimators.detection.loops import Cycles, Loops
from estimators.history.steps import State
from estimators.profile import Floats

LAYOUT = 1  # of the state; a change needs a migration in `restore`
# A cohort is one incident. A member has one of their own only if they are over a limit that was
# set, or so many times over the automatic one.
MEMBERS_OVER = 3.0


class Detector:
    """It has one stream's memory for one length of window, and is for one thread at a time.

    A window is learned from only after the next has ended. By then whoever was on their way to a
    threshold in it has a case, and is left out. So an attack does not move what it is judged by.
    """

    def __init__(self, window: float, plain_limit: float | None = None) -> None:
        """`plain_limit` is the cost a second that was set for all with no limit of their own."""
        self.window, self._plain_limit = window, plain_limit
        self.cases = Cases(window)
        self._limit, self._surges = limits.AutomaticLimit(window), surges.Surges(window)
        self._cohorts, self._loops = Cohorts(window), Loops(window)
        self._waiting: State | None = None  # the last whole window

    @property
    def automatic_limit(self) -> float | None:
        """In cost a second. It is None until a window has been learned from."""
        return self._limit.rate

    def judge(
        self,
        seen: Activity,
        flagged: Keys,
        crowd_limit: float | None,
        is_exempt: Callable[[int], bool],
    ) -> list[Case]:
        """Look at a window, and return the cases that open, change or close. Keep to time order.

        `flagged` are the users whom a model of this window puts over their limit. `crowd_limit` is
        the limit that this window alone suggests, which is used until history has one.
        """
        peaks, windows = self._surges.users.of(seen.keys, seen.end)
        case = self.cases.open.get(("cohort", 0))
        cohorts = self._cohorts.find(seen, Strangers.of(seen, windows == 0), case)
        held = self.cases.users("rate")
        found = [
            *self._over_limits(seen, flagged, crowd_limit, held),
            *self._surges.find(seen, peaks, windows, held),
            *self._loops.find(seen, Cycles.of(seen), self.cases.users("loop")),
        ]
        members = {user for each in cohorts for user in each.users}
        found = [
            each
            for each in found
            if each.users[0] not in members
            or each.subject in self.cases.open
            or (each.kind == "heavy_user" and (each.is_set or each.strength >= MEMBERS_OVER))
        ]
        return self.cases.update(seen.end, [*cohorts, *found], is_exempt)

    def observe(self, seen: Activity, others: Keys, their_costs: Floats) -> None:
        """Take a whole window that has been judged and does not overlap the last one taken.

        `others` are any more of its users, of whom only the cost is known.
        """
        if self._waiting:
            if seen.end <= self._waiting["end"]:
                return
            since = self._waiting["end"] - self.window
            self._learn(self._waiting, self.cases.unusual_users(since, seen.end))
        peaks, windows = self._surges.users.of(seen.keys, seen.end)
        cycles, knows_any = Cycles.of(seen), len(self._surges.users) > 0
        self._waiting = {
            "end": seen.end,
            "users": seen.users,
            "keys": seen.keys,
            "totals": np.stack([seen.totals, seen.counts.sum(axis=1)], axis=1),
            "plain": rolling_peaks(seen.plain_costs, limits.SPANS),
            "values": rolling_peaks(seen.costs, surges.SPANS),
            "peaks": peaks,
            "windows": windows,
            "others": [others, their_costs],
            # Until someone is known everyone is a stranger, which says nothing of later windows.
            "strangers": list(Strangers.of(seen, windows == 0)) if knows_any else None,
            "least_size": least_size(seen),
            "cycles": [seen.keys[cycles.user], cycles.key, cycles.repeats],
            "cycle_peaks": self._loops.cycles.of(cycles.key, seen.end)[0][:, 0]
            if knows_any
            else None,
        }

    def state(self) -> State:
        """Return all that is known, as plain values and arrays that later calls do not change."""
        parts = {name: part.state() for name, part in self._parts.items()}
        return parts | {"layout": LAYOUT, "window": self.window, "waiting": self._waiting}

    def restore(self, state: State) -> None:
        """Take a copy's memory in place of ours, and add its cases to ours."""
        if state["layout"] != LAYOUT:
            raise ValueError(f"this detector has layout {state['layout']}; {LAYOUT} is readable")
        for name, part in self._parts.items():
            part.restore(state[name])
        self._waiting = state["waiting"]

    @property
    def _parts(self) -> dict[str, Cases | limits.AutomaticLimit | surges.Surges | Cohorts | Loops]:
        return {
            "cases": self.cases,
            "limit": self._limit,
            "surges": self._surges,
            "cohorts": self._cohorts,
            "loops": self._loops,
        }

    def _over_limits(
        self, seen: Activity, flagged: Keys, crowd_limit: float | None, held: Keys
    ) -> list[Finding]:
        found, thresholds = limits.over_set_limits(seen, flagged, held), self._limit.thresholds
        if self._plain_limit is not None:
            if thresholds is None:
                return found
            return found + limits.heading_for_limit(seen, thresholds, self._plain_limit, held)
        if thresholds is None and crowd_limit is not None:
            thresholds = np.full(len(limits.SPANS), crowd_limit * seen.window)
        if thresholds is None:
            return found
        return found + limits.over_automatic_limit(seen, thresholds, flagged, held)

    def _learn(self, window: State, unusual: Keys) -> None:
        end, kept = window["end"], ~np.isin(window["keys"], unusual)
        cost, events = window["totals"][kept].sum(axis=0)
        self._limit.learn(end, window["plain"][kept], cost / max(events, 1))
        values, (others, costs) = window["values"][kept], window["others"]
        self._surges.learn(end, values, window["peaks"][kept], window["windows"][kept])
        rest = ~np.isin(others, unusual)
        self._surges.users.add(
            end,
            np.append(window["keys"][kept], others[rest]),
            np.concatenate([values, np.tile(costs[rest, None], len(surges.SPANS))]),
        )
        if strangers := window["strangers"]:
            new = Strangers(*(column[~np.isin(strangers[0], unusual)] for column in strangers))
            self._cohorts.learn(end, new, window["users"] - (~kept).sum(), window["least_size"])
        users, cycles, repeats = window["cycles"]
        kept, peaks = ~np.isin(users, unusual), window["cycle_peaks"]
        self._loops.learn(end, cycles[kept], repeats[kept], None if peaks is None else peaks[kept])
