"""Runs every detector over a stream's windows, and teaches them only what was ordinary."""

import math
from collections.abc import Callable
from typing import Protocol

import numpy as np

from estimators.detection import limits, surges, trail, waves
from estimators.detection.activity import Activity, Bools, Keys, by_twelfth, rolling_peaks
from estimators.detection.cases import Case, Cases, Finding, Kind
from estimators.detection.cohorts import MEMBERS_OVER, NOT_LEARNED, Cohorts, Strangers, least_size
from estimators.detection.cycles import Cycles
from estimators.detection.loops import Loops, with_shared_cycle
from estimators.history.steps import State
from estimators.profile import Floats, Ints

LAYOUT = 1  # of the state; a change needs a migration in `restore`
COSTLY = 3.0  # times the cost of the median user's events
FIRST_WINDOWS = 4  # are learned from after waiting for only one more, since any history beats none


class _Saved(Protocol):
    def state(self) -> State: ...

    def restore(self, state: State) -> None: ...


class Detector:
    """It has one stream's memory for one length of window, and is for one thread at a time.

    A window is learned from only after three more have ended. By then whoever was on their way to
    a threshold in it has a case, and is left out. So an attack does not move what it is judged by.
    """

    def __init__(self, window: float, is_limit_set: bool = False) -> None:
        """If `is_limit_set` for everyone, the automatic one is learned but not applied."""
        self.window, self._is_limit_set = window, is_limit_set
        self.cases = Cases(window)
        self._limit, self._surges = limits.AutomaticLimit(window), surges.Surges(window)
        self._cohorts, self._loops = Cohorts(window), Loops(window)
        self._costs, self._repeats, self._buckets = trail.Trail(), trail.Trail(), trail.Trail()
        self._waiting: list[State] = []  # the windows that have yet to be learned from
        self._observed_at = -math.inf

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
        held, cycles = self.cases.users("rate"), self._cycles(seen)
        earlier = self.cases.users("rate", since=seen.end - trail.WINDOWS * seen.window)
        found = [
            *self._over_limits(seen, flagged, crowd_limit, held),
            *self._surges.find(seen, self._costs, peaks, windows, held, earlier),
            *self._loops.find(seen, cycles, self.cases.users("loop")),
        ]
        found = self._without_the_lucky(seen, found)
        surging = np.array([e.users[0] for e in found if e.kind == "user_surge"], np.uint64)
        cohorts, members = self._find_cohort(
            seen, peaks, windows, held, np.setdiff1d(surging, held)
        )
        scripts = {
            frozenset(each.cycle) for each in found if each.cycle and each.users[0] in members
        }
        members |= {each.users[0] for each in found if frozenset(each.cycle) in scripts}
        looping = self._users_of("loop", found, seen.start)
        heavy = self._users_of("heavy_user", found, seen.start)
        found = [
            each
            for each in found
            if each.subject in self.cases.open or _is_news(each, members, looping, heavy)
        ]

        def gather(due: list[Case]) -> list[Finding]:
            found = waves.gather(seen, peaks[:, surges.WINDOW], self.cases, due)
            return [with_shared_cycle(each, seen, cycles) for each in found]

        cohorts = [with_shared_cycle(each, seen, cycles) for each in cohorts]
        return self.cases.update(seen, [*cohorts, *found], is_exempt, gather)

    def observe(self, seen: Activity, others: Keys, their_costs: Floats) -> None:
        """Take a whole window that has been judged and does not overlap the last one taken.

        `others` are any more of its users, of whom only the cost is known.
        """
        if seen.end <= self._observed_at:
            return
        self._observed_at = seen.end
        while len(self._waiting) >= (1 if self._limit.windows < FIRST_WINDOWS else trail.WINDOWS):
            oldest, *self._waiting = self._waiting
            since = oldest["end"] - self.window
            unusual = self.cases.unusual_users(since, seen.end, _may_be_growth(oldest))
            # In the first windows, the strangers who stay are the stream's regulars.
            beginning = _just_beginning(oldest, seen) & (self._limit.windows >= FIRST_WINDOWS)
            self._learn(oldest, unusual, beginning)
        peaks, windows = self._surges.users.of(seen.keys, seen.end)
        cycles = self._cycles(seen)
        newest = {
            "end": seen.end,
            "users": seen.users,
            "keys": seen.keys,
            "totals": np.stack([seen.totals, seen.counts.sum(axis=1)], axis=1),
            "plain": rolling_peaks(seen.plain_costs, limits.SPANS).astype(np.float32),
            "measures": surges.measures(seen, self._costs).astype(np.float32),
            "others": [others, their_costs.astype(np.float32)],
            "cycles": [seen.keys[cycles.user], cycles.key, cycles.repeats],
            # Until someone is known everyone is a stranger, which says nothing of later windows.
            "knew_any": len(self._surges.users) > 0,
            "peaks": peaks.astype(np.float32),
            "windows": windows.astype(np.uint8),
            "strangers": list(Strangers.of(seen, surges.are_strangers(seen, peaks, windows))),
            "least_size": least_size(seen),
            "cycle_peaks": self._loops.peaks_to_pass(cycles, seen.end),
            "knew_cycles": len(self._loops.cycles) > 0,
        }
        self._waiting = [*self._waiting, newest]
        self._costs.add(seen, seen.keys, by_twelfth(seen.costs))
        self._repeats.add(seen, seen.keys[cycles.user] ^ cycles.key, cycles.by_twelfth)
        limits.note_buckets(seen, self._buckets)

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
        self._observed_at = max((each["end"] for each in self._waiting), default=-math.inf)

    @property
    def _parts(self) -> dict[str, _Saved]:
        return {
            "cases": self.cases,
            "limit": self._limit,
            "surges": self._surges,
            "cohorts": self._cohorts,
            "loops": self._loops,
            "costs": self._costs,
            "repeats": self._repeats,
            "buckets": self._buckets,
        }

    def _users_of(self, kind: Kind, found: list[Finding], since: float) -> set[int]:
        """Return who has a finding of this kind now, or has had such a case since then."""
        earlier = (case.finding for case in self.cases.since(kind, since))
        return {each.users[0] for each in (*found, *earlier) if each.kind == kind}

    def _cycles(self, seen: Activity) -> Cycles:
        findings = (case.finding for case in self.cases.open.values())
        stuck = {each.users[0] for each in findings if each.is_routine}
        return Cycles.of(seen, self._repeats, stuck)

    def _find_cohort(
        self, seen: Activity, peaks: Floats, windows: Ints, held: Keys, surging: Keys
    ) -> tuple[list[Finding], set[int]]:
        """Return any cohort, and the users who are in it or in one that is winding down."""
        case = self.cases.open.get(("cohort", 0))
        latest = case or next(
            self.cases.since("cohort", seen.end - trail.WINDOWS * seen.window), None
        )
        strange = surges.are_strangers(seen, peaks, windows)
        # Those who have been named one by one do not make a new cohort.
        strange &= case is not None or ~np.isin(seen.keys, held)
        found = self._cohorts.find(seen, strange, peaks[:, surges.WINDOW], case, surging)
        found = [
            self._cohorts.with_stragglers(seen, each, case, surging, windows > 0) for each in found
        ]
        members = [user for each in found for user in each.users]
        if latest and latest.ended:
            # The window and the trail show what is left of a cohort for a while, which is no news.
            lasts = seen.last[np.isin(seen.keys, np.array(members, np.uint64))]
            found = found if (lasts > latest.ended).any() else []
        return found, {*members, *(latest.finding.users if latest else ())}

    def _over_limits(
        self, seen: Activity, flagged: Keys, crowd_limit: float | None, held: Keys
    ) -> list[Finding]:
        found = limits.over_set_limits(seen, self._buckets, flagged, held)
        thresholds = self._limit.thresholds
        if thresholds is None and crowd_limit is not None:
            thresholds = np.full(len(limits.SPANS), crowd_limit * seen.window)
        if thresholds is None or self._is_limit_set:
            return found
        return found + limits.over_automatic_limit(seen, thresholds, flagged, held)

    def _without_the_lucky(self, seen: Activity, found: list[Finding]) -> list[Finding]:
        """Leave out those whom one or two costly events have taken a little past a threshold."""
        if not found or (luck := self._limit.luck) == 1:
            return found
        brief = set(seen.keys[seen.counts.sum(axis=1) <= 2].tolist())
        return [
            each
            for each in found
            if each.users[0] not in brief
            or each.is_set
            or each.strength >= luck
            or each.subject in self.cases.open
        ]

    def _learn(self, window: State, unusual: Keys, beginning: Bools) -> None:
        end, kept = window["end"], ~np.isin(window["keys"], unusual)
        self._limit.learn(end, window["plain"][kept], *window["totals"][kept].T)
        measures, (others, costs), whole = window["measures"], window["others"], kept & ~beginning
        rest = ~np.isin(others, np.append(unusual, window["keys"][beginning]))
        self._surges.users.add(
            end,
            np.append(window["keys"][whole], others[rest]),
            np.concatenate([measures[whole], np.tile(costs[rest, None], surges.MEASURES)]),
        )
        users, cycles, repeats = window["cycles"]
        ordinary = ~np.isin(users, unusual)
        peaks = window["cycle_peaks"][ordinary] if window["knew_cycles"] else None
        self._loops.learn(end, cycles[ordinary], repeats[ordinary], peaks)
        if window["knew_any"]:
            self._surges.learn(end, measures[kept], window["peaks"][kept], window["windows"][kept])
        cohort = self.cases.open.get(("cohort", 0))
        had_cohort = cohort and cohort.finding.began < end < cohort.detected + NOT_LEARNED
        if window["knew_any"] and not had_cohort:
            strangers = window["strangers"]
            new = Strangers(*(column[~np.isin(strangers[0], unusual)] for column in strangers))
            self._cohorts.learn(end, new, window["users"] - (~kept).sum(), window["least_size"])


def _is_news(finding: Finding, members: set[int], looping: set[int], heavy: set[int]) -> bool:
    """Say whether a user's finding adds to what a cohort or their other findings already tell.

    A loop is why its user is busy, so their surge is no news. Nor is a heavy user's script.
    """
    user = finding.users[0]
    if finding.is_routine and user in heavy:
        return False
    if finding.kind == "heavy_user":
        return user not in members or finding.is_set or finding.strength >= MEMBERS_OVER
    return user not in members and (finding.kind == "loop" or user not in looping)


def _just_beginning(window: State, seen: Activity) -> Bools:
    """Tell which of a window's strangers have stayed ever since, and cost more by now.

    They may have had only part of that window, so it does not show their peak.
    """
    stayers = np.flatnonzero(seen.first < window["end"])
    _, then, now = np.intersect1d(window["keys"], seen.keys[stayers], True, return_indices=True)
    has_risen = np.zeros(len(window["keys"]), np.bool_)
    has_risen[then] = seen.totals[stayers[now]] > window["totals"][then, 0]
    return np.asarray(has_risen & (window["windows"] == 0))


def _may_be_growth(window: State) -> Keys:
    """Return the known users, and the strangers whose events are costly, as downloads are.

    Strangers who are merely busy may be one attacker who keeps changing their id.
    """
    costs, events = window["totals"].T
    each = costs / np.maximum(events, 1)
    costly = each > COSTLY * (np.median(each) if len(each) else 0)
    return np.asarray(window["keys"][(window["windows"] > 0) | costly])
