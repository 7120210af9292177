"""Turns what the detectors find at each instant into cases that open once and close once."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import astuple, dataclass, replace
from itertools import chain, takewhile
from typing import Literal, TypeAlias

import numpy as np

from estimators.detection.activity import COLUMNS, Activity, Bools, Keys, largest_sum
from estimators.history.steps import DAY, HOUR, WEEK, State
from estimators.profile import Floats, Ints

Kind: TypeAlias = Literal["heavy_user", "user_surge", "cohort", "loop", "wave"]
Subject: TypeAlias = tuple[str, int]  # what a case is about: a user's rate or loop, or many users

HOLDS_AT = 0.8  # of the threshold; lower keeps a case open through longer lulls
CALM = 1 / 12  # of a window, for which nothing must be found before a case closes
MOST_OPEN = 10_000
# Someone who has done about as much for about as long twice, nearly a day apart, has a habit such
# as a nightly job.
HABIT_APART, HABIT_GROWTH, HABIT_KEPT = 20 * HOUR, 2.0, 5 * WEEK
# With cases opening in so many windows of one day, the stream itself may have grown. Those that
# are under NEAR times their threshold can then be learned from.
NOISY_WINDOWS, NEAR = 4, 2.0
_REGULARS = 3 / 4  # of its members, who must have the habit for a cohort to have it
_MOST_CLOSED = 5000
_BRIEFEST = 1 / 360  # of a window: the shortest time over which a rate is taken
_FEW = 12  # events. Fewer show no pace, so their cost is spread over as long as it stays too much.


@dataclass(frozen=True)
class Finding:
    """Rates are in cost a second, and times in epoch seconds."""

    kind: Kind
    users: tuple[int, ...]
    strength: float  # 1 is the threshold
    began: float
    rate: float
    share: float  # of the traffic, while they go at that rate
    limit: float | None = None
    is_set: bool = False  # they are over a limit that the operator chose
    group: int = 0  # whose own limit that is
    usual: float | None = None
    size: float = 0.0  # their cost in the window, or the events of a loop
    cycle: tuple[int, ...] = ()

    @property
    def is_routine(self) -> bool:
        """Whether it is a loop whose cycle passes an action twice."""
        return self.kind == "loop" and len(set(self.cycle)) < len(self.cycle)

    @property
    def subject(self) -> Subject:
        if self.kind in ("cohort", "wave"):
            return self.kind, 0
        return "loop" if self.kind == "loop" else "rate", self.users[0]


@dataclass
class Case:
    """`finding` is the gravest so far. One not `announced` is exempt, a habit or `in_wave`."""

    finding: Finding
    detected: float
    announced: bool = False
    calm_since: float | None = None
    ended: float | None = None
    size: float = 0.0  # the largest of any finding
    in_wave: bool = False

    @property
    def user(self) -> int:
        return self.finding.users[0]

    def take(self, finding: Finding) -> None:
        """Keep the finding if it is graver, or if it tells more of a cohort."""
        self.size, self.calm_since, self.in_wave = max(self.size, finding.size), None, False
        before = self.finding
        if _gravity(finding) > _gravity(before) or finding.users != before.users:
            self.finding = replace(finding, began=before.began, cycle=finding.cycle or before.cycle)
        elif finding.cycle and not before.cycle:
            self.finding = replace(before, cycle=finding.cycle)


def is_reported(strengths: Floats, keys: Keys, held: Keys) -> Bools:
    """Tell which users pass a threshold, or have an open case and are still near one."""
    reported, near = strengths >= 1, np.flatnonzero(strengths >= HOLDS_AT)
    reported[near] |= np.isin(keys[near], held)
    return reported


def findings(
    kind: Kind,
    seen: Activity,
    rows: Ints,
    strengths: Floats,
    amounts: Floats,
    rates: Floats,
    costs: Floats | None = None,
) -> list[Finding]:
    """Describe each of these users by the stretch of their `amounts` that most passes their rate.

    Those are their `costs` too, unless that is given.
    """
    if not len(rows):
        return []
    start, stop, _ = largest_sum(amounts - rates[:, None] * seen.column_seconds)
    stop, columns = np.where(stop > start, stop, COLUMNS), np.arange(COLUMNS)
    inside = (start[:, None] <= columns) & (columns < stop[:, None])
    summed = amounts, amounts if costs is None else costs, seen.counts[rows]
    amount, cost, events = ((each * inside).sum(axis=1) for each in summed)
    began = np.maximum(seen.start + start * seen.column_seconds, seen.first[rows])
    ended = np.minimum(seen.start + stop * seen.column_seconds, seen.last[rows])
    spread = amount / np.maximum(2 * rates, amount / seen.window).clip(1e-300) * (events < _FEW)
    paces = cost / np.maximum(ended - began, np.maximum(spread, _BRIEFEST * seen.window))
    shares = seen.share(paces, seen.totals[rows])
    fields = seen.keys[rows], strengths, began, paces, shares, amounts.sum(axis=1)
    return [
        Finding(kind, (key,), strength, since, pace, share, size=size)
        for key, strength, since, pace, share, size in zip(
            *(each.tolist() for each in fields), strict=True
        )
    ]


class Cases:
    def __init__(self, window: float) -> None:
        self._window, self._updated = window, np.inf
        self.open: dict[Subject, Case] = {}
        self._closed: list[Case] = []  # in the order of their closing

    def users(self, about: str, since: float = np.inf) -> Keys:
        """Return who has a case of a "rate", "loop" or "cohort" that is open, or ended since."""
        cases = (case for case in self._recent(since) if case.finding.subject[0] == about)
        return np.array([user for case in cases for user in case.finding.users], np.uint64)

    def since(self, kind: Kind, time: float) -> Iterator[Case]:
        """Give the open cases of a kind, and then those that ended since then, latest first."""
        return (case for case in self._recent(time) if case.finding.kind == kind)

    def unusual_users(self, since: float, now: float, may_be_growth: Keys) -> Keys:
        """Return the users who have had a case since then, and must not be learned from.

        On a noisy day, mild cases of cohorts and of users who `may_be_growth` are left out.
        """
        cases = [c for c in (*self.open.values(), *self._closed) if c.finding.kind != "wave"]
        recent = [case for case in cases if case.ended is None or case.ended >= since]
        day = max(DAY, NOISY_WINDOWS * self._window)
        openings = {
            case.detected // self._window
            for case in cases
            if (case.announced or case.in_wave)
            and case.detected > now - day
            and _is_near(case.finding)
        }
        if len(openings) >= NOISY_WINDOWS:
            growth = set(may_be_growth.tolist())
            recent = [
                case
                for case in recent
                if not _is_near(case.finding)
                or (case.finding.kind != "cohort" and case.user not in growth)
            ]
        recent = [case for case in recent if not _proved_ordinary(case, now)]
        return np.array([user for case in recent for user in case.finding.users], np.uint64)

    def update(
        self,
        seen: Activity,
        findings: Iterable[Finding],
        is_exempt: Callable[[int], bool],
        gather: Callable[[list[Case]], list[Finding]],
    ) -> list[Case]:
        """Take all that is found now, and return the announced cases that this changes.

        `gather` marks the cases that are `in_wave`, and returns any wave that speaks for them.
        """
        now, calm = seen.end, self._window * (1 if seen.lacks_events else CALM)
        found: dict[Subject, Finding] = {}
        for each in sorted(findings, key=_gravity, reverse=True):
            found.setdefault(each.subject, each)
        told = {subject: case.finding for subject, case in self.open.items() if case.announced}
        earlier = self._earlier(now) if found else {}
        due = [
            case
            for case in self._take(found.values(), now)
            if case.announced or not self._is_excused(case, earlier, now, is_exempt)
        ]
        waves = gather(due)
        found |= {each.subject: each for each in waves}
        changed = []
        for case in (*due, *self._take(waves, now)):
            if not case.announced and not case.in_wave:
                case.announced, case.detected = True, now
            if case.announced and told.get(case.finding.subject) != case.finding:
                changed.append(case)
        # After a whole window with no look, whatever is not found now was over long ago.
        calm_since = self._updated if now - self._updated >= self._window else now
        self._updated = now
        for subject, case in list(self.open.items()):
            if subject not in found:
                case.calm_since = calm_since if case.calm_since is None else case.calm_since
                if now - case.calm_since >= calm:
                    case.ended = case.calm_since
                    self._closed.append(self.open.pop(subject))
                    changed += [case] * case.announced
        del self._closed[:-_MOST_CLOSED]
        return changed

    def state(self) -> State:
        return {"cases": [astuple(case) for case in (*self._closed, *self.open.values())]}

    def restore(self, state: State) -> None:
        """Add a copy's cases to ours. Of two that are open, the one detected first stays."""
        cases = [
            Case(Finding(kind, tuple(users), *rest[:-1], cycle=tuple(rest[-1])), *tracked)  # type: ignore[misc]
            for (kind, users, *rest), *tracked in state["cases"]
        ]
        ended = {case.finding.subject: case.ended or 0 for case in self._closed}
        unknown = [case for case in cases if case.detected > ended.get(case.finding.subject, -1)]
        self._closed = sorted(
            [*self._closed, *(case for case in unknown if case.ended is not None)],
            key=lambda case: case.ended or 0,
        )
        for case in (case for case in unknown if case.ended is None):
            ours = self.open.get(case.finding.subject, case)
            self.open[case.finding.subject] = min(ours, case, key=lambda each: each.detected)

    def _recent(self, since: float) -> Iterator[Case]:
        closed = takewhile(lambda case: (case.ended or 0) >= since, reversed(self._closed))
        return chain(self.open.values(), closed)

    def _take(self, findings: Iterable[Finding], now: float) -> Iterator[Case]:
        """Yield the case of each finding, which opens if it is strong enough and there is room."""
        for each in findings:
            has_room = len(self.open) < MOST_OPEN or len(each.users) > 1
            if each.subject in self.open or (each.strength >= 1 and has_room):
                (case := self.open.setdefault(each.subject, Case(each, now))).take(each)
                yield case

    def _is_excused(
        self,
        case: Case,
        earlier: dict[Subject, list[Case]],
        now: float,
        is_exempt: Callable[[int], bool],
    ) -> bool:
        users = case.finding.users
        if self._is_habit(case, earlier.get(case.finding.subject, []), now):
            return True
        return 2 * sum(map(is_exempt, users)) > len(users)

    def _earlier(self, now: float) -> dict[Subject, list[Case]]:
        """Return each subject's closed cases that are recent enough to show a habit."""
        earlier: dict[Subject, list[Case]] = {}
        for case in self._closed:
            if case.detected > now - HABIT_KEPT:
                earlier.setdefault(case.finding.subject, []).append(case)
        return earlier

    def _is_habit(self, case: Case, earlier: list[Case], now: float) -> bool:
        """A limit that was set is never excused. A cohort is, if it is the same people again."""
        first: dict[int, float] = {}
        regulars: set[int] = set()
        for each in earlier:
            lasted = max((each.ended or 0) - each.detected, self._window)
            if case.size > HABIT_GROWTH * each.size or now - case.detected > HABIT_GROWTH * lasted:
                continue
            for user in each.finding.users:
                if each.detected - first.setdefault(user, each.detected) >= HABIT_APART:
                    regulars.add(user)
        users = case.finding.users
        are_regulars = len(regulars.intersection(users)) >= _REGULARS * len(users)
        return are_regulars and not case.finding.is_set


def _gravity(finding: Finding) -> tuple[bool, float]:
    return finding.kind == "heavy_user" and finding.strength >= 1, finding.strength


def _is_near(finding: Finding) -> bool:
    return finding.strength < NEAR and not finding.is_set


def _proved_ordinary(case: Case, now: float) -> bool:
    """A mild surge that is over was a busy spell. One that lasts a week is how the user is now."""
    was_mild = case.ended is not None and _is_near(case.finding)
    return case.finding.kind == "user_surge" and (was_mild or now - case.detected >= WEEK)
