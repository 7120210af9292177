"""A stream's incidents of users: it runs the detectors, and puts names to what they find."""

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import TypeAlias

import msgspec
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import Keys
from crowdgauge.quantities import Units
from crowdgauge.refit.incidents import INCIDENTS_KEPT, of_users, with_id
from crowdgauge.refit.watched import Watched
from crowdgauge.report import Incident
from crowdgauge.state.format import State
from crowdgauge.store.groups import group_key
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import WHOLE, WindowSnapshot, key_array
from estimators.detection import Case, Detector

_Place: TypeAlias = tuple[str, int, float]  # a case's subject, and when it was detected


class UserIncidents:
    """Each window has a detector for its automatic limit. Only the `judged` one's are told of."""

    def __init__(
        self, stream: str, config: Counting, rings: Mapping[str, Ring], judged: str
    ) -> None:
        self._stream, self._config, self._judged = stream, config, judged
        self._detectors = {
            name: Detector(ring.length / SECOND, None in config.limits)
            for name, ring in rings.items()
        }
        self._judged_at = dict.fromkeys(rings, 0.0)
        self._crowd_limits: dict[str, float | None] = dict.fromkeys(rings)
        self._units = Units.of(config)
        self._groups = {group_key(name): name for name in config.limits if name}
        self._told: dict[_Place, Incident] = {}
        self._names: dict[int, str] = {}  # of the users in open cases, who may have left the window

    @property
    def incidents(self) -> list[Incident]:
        return list(self._told.values())

    def limit(self, window: WindowSnapshot) -> float | None:
        """Return the window's automatic limit from history, in cost a second, if there is one."""
        detector = self._detectors[window.window]
        return detector.automatic_limit if detector.window == window.ring.length / SECOND else None

    @property
    def lowest_limit(self) -> float | None:
        """Of the automatic limits that apply now, in any window."""
        limits = (d.automatic_limit or self._crowd_limits[w] for w, d in self._detectors.items())
        return None if None in self._config.limits else min(filter(None, limits), default=None)

    def heavy_users(self) -> dict[tuple[str, str | None], set[int]]:
        """Return who has an open incident for being over a limit, by window and by group."""
        users: dict[tuple[str, str | None], set[int]] = {}
        for (_, key, _), each in self._told.items():
            if each.kind == "heavy_user" and each.ended is None:
                for group in (None, each.group):
                    users.setdefault((each.window, group), set()).add(key)
        return users

    def is_overdue(self, window: str, end: int) -> bool:
        """Tell whether no refit has looked at the stream lately, as in a backlog."""
        unjudged = end - self._judged_at[window] * SECOND
        return window == self._judged and unjudged > self._detectors[window].window * SECOND / 6

    def judge(
        self, window: WindowSnapshot, flagged: Keys, crowd_limit: float | None, turned: bool = False
    ) -> bool:
        """Look for incidents, and return whether any changed.

        `flagged` and `crowd_limit` are from the window's fit, if one was made. A window that has
        `turned` is whole, and is learned from too.
        """
        name, detector = window.window, self._detectors[window.window]
        if window.end is None or window.undated or "user" not in window.roles:
            return False
        if window.ring.origin and not self._config.window:
            return False  # It is a piece of a whole input, which has no limit to learn.
        changed: list[Case] = []
        watched, end = Watched(window, self._config), (window.end + 1) / SECOND
        self._crowd_limits[name] = crowd_limit or self._crowd_limits[name]
        # A replay has already judged a window that turns, for its report.
        is_due = end > self._judged_at[name] if turned else end >= self._judged_at[name]
        if is_due and detector.window == window.ring.length / SECOND:
            self._judged_at[name] = end
            changed = detector.judge(
                watched.activity,
                flagged,
                self._crowd_limits[name],
                lambda key: self._config.is_exempt(watched.name_of(key)),
            )
        if turned:
            sample = window.users.of_groups(key_array(WHOLE))
            detector.observe(watched.activity, sample.key, sample.cost)
        if told := bool(changed) and name == self._judged:
            self._tell(changed, watched)
        return told

    def state(self) -> State:
        return {
            "detectors": [detector.state() for detector in self._detectors.values()],
            "judged_at": self._judged_at[self._judged],
            "weight": self._config.weight,
            "told": msgspec.to_builtins(list(self._told.items())),
            "names": list(self._names.items()),
        }

    def restore(self, name: str, state: State) -> None:
        """Take one window's memory from a copy, and add the copy's incidents to ours."""
        detector = self._detectors[name]
        saved = [each for each in state["detectors"] if each["window"] == detector.window]
        if not saved or state["weight"] != self._config.weight:
            return
        detector.restore(saved[0])
        if name == self._judged:
            self._judged_at[name] = self._judged_at[name] or state["judged_at"]
            self._names = dict(state["names"]) | self._names
            self._merge(dict(msgspec.convert(state["told"], list[tuple[_Place, Incident]])))

    def _merge(self, theirs: dict[_Place, Incident]) -> None:
        """Keep one incident of those that have the same subject at the same time.

        One whose users have since been exempted ends here.
        """
        cases = {
            _place_of(each): each for each in self._detectors[self._judged].cases.open.values()
        }
        both = (theirs | self._told).items()
        spans: dict[tuple[str, int], list[tuple[float, float]]] = defaultdict(list)
        self._told, taken = {}, set[str]()
        for place, each in sorted(both, key=lambda pair: (pair[0] not in cases, pair[0][2])):
            start, end = each.detected, each.ended or math.inf
            if (end == math.inf and place not in cases) or any(
                start < until and since < end for since, until in spans[place[:2]]
            ):
                continue
            spans[place[:2]].append((start, end))
            if end == math.inf and all(map(self._config.is_exempt, each.users)):
                each = replace(each, ended=self._judged_at[self._judged])
                cases[place].announced = False
            self._told[place] = with_id(each, place[:2], taken) if each.id in taken else each
            taken.add(each.id)

    def _tell(self, changed: list[Case], watched: Watched) -> None:
        named = ((key, watched.name_of(key)) for case in changed for key in case.finding.users)
        self._names |= {key: name for key, name in named if name}
        taken = {each.id for each in self._told.values()}
        for case in changed:
            place = _place_of(case)
            before = self._told.get(place)
            if case.ended is not None:
                if before:
                    self._told[place] = replace(before, ended=case.ended)
            else:
                new = self._described(case, watched, before)
                self._told[place] = new if before else with_id(new, place[:2], taken)
        ended = sorted((each.ended, at) for at, each in self._told.items() if each.ended)
        for _, place in ended[:-INCIDENTS_KEPT]:
            del self._told[place]
        cases = self._detectors[self._judged].cases.open.values()
        users = (key for case in cases for key in case.finding.users)
        self._names = {key: self._names[key] for key in users if key in self._names}

    def _described(self, case: Case, watched: Watched, before: Incident | None) -> Incident:
        found, keys = case.finding, case.finding.users
        names = (self._names.get(key) or f"#{key:016x}" for key in keys)
        users = sorted(name for name in names if len(keys) == 1 or not self._config.is_exempt(name))
        steps = tuple(watched.symbol_names.get(key, "?") for key in found.cycle)
        cycle = min((steps[i:] + steps[:i] for i in range(len(steps))), default=())
        symbol, share = (cycle[0], 1.0) if cycle else watched.main_symbol(keys, found.began)
        group = before.group if before else self._groups.get(found.group) or watched.group_of(keys)
        incident = Incident(
            kind="cohort" if found.kind == "wave" else found.kind,
            stream=self._stream,
            window=self._judged,
            group=group,
            users=tuple(users),
            symbol=symbol,
            began=found.began,
            detected=case.detected,
            ended=None,
            summary="",
            id=before.id if before else "",
            user_count=len(users),
            rate=found.rate or None,  # Events that cost nothing have no rate to tell of.
            limit=found.limit,
            usual_rate=found.usual,
            share=found.share or None,
            cycle=cycle,
        )
        return of_users(incident, share, self._units)


def _place_of(case: Case) -> _Place:
    return *case.finding.subject, case.detected
