"""Finds a bump in the profile that history does not have, made of strangers who came together.

Strangers are counted in cells: by their events, by how many twelfths of the window they stayed
for, and by when they arrived. Ordinary ones spread over many cells, and a cohort crowds into one.
"""

import math
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from estimators.detection.activity import TWELFTHS, Activity, Bools, Keys, by_twelfth, largest_sum
from estimators.detection.cases import HOLDS_AT, Case, Finding
from estimators.detection.usual import DailyPeaks
from estimators.history.steps import DAY, WEEK, State
from estimators.profile import Floats, Ints

FEWEST_MEMBERS = 8
# A cohort is one incident. A member has one of their own only if they are over a limit that was
# set, or so many times over the automatic one.
MEMBERS_OVER = 3.0
MARGIN, FAR_Z = 1.75, 3.0  # over a cell's usual peak; less names smaller cohorts, less purely
GOES_ON = 1 / 4  # of the members, who must be in the window for a cohort to be there still
# Not all of a cohort's ids are named, so while it is open, for up to this long, no stranger is
# learned from.
NOT_LEARNED = DAY
_APART = 10  # times the cost of most members; someone above it is not like them
_UNLIKE = 3  # times that, for one who was not found with them
_FILLS_THE_WATCH = 1 / 4  # of the watched users; a cohort this large may have pushed others out
_SIZES = 32  # half octaves of a count
_ALIKE = 3  # neighbouring sizes, so the counts in a cell differ by a factor of under 3
# Users with fewer than 3 events are all alike, so their cells must be this much fuller.
_BRIEF, _BRIEF_MARGIN, _FEWEST_BRIEF = 3, 2.0, 50
_SHOW_THEIR_PACE = 9  # events each; members with fewer were picked partly for their luck
_STAYS = np.array([1, 2, 4, 7])  # the least twelfths in which a cell's users acted
_TOGETHER = (3, TWELFTHS)  # twelfths within which they arrived
_CELLS = _SIZES - _ALIKE + 1, len(_STAYS), len(_TOGETHER)


class Strangers(NamedTuple):
    """The watched users who arrived within the window, and have little or no past."""

    keys: Keys
    size: Ints
    stay: Ints  # an index into _STAYS
    arrival: Ints  # the twelfth

    @staticmethod
    def of(seen: Activity, unknown: Bools) -> "Strangers":
        rows = np.flatnonzero(unknown & (seen.first >= seen.start))
        counts = by_twelfth(seen.counts[rows])
        stay = np.searchsorted(_STAYS, np.count_nonzero(counts, axis=1), "right") - 1
        size = _size_of(counts.sum(axis=1))
        return Strangers(seen.keys[rows], size, stay.clip(0), (counts > 0).argmax(axis=1))

    def by_arrival(self) -> Floats:
        """Count them by size, by least stay, and by the twelfths before each one."""
        shape = _SIZES, len(_STAYS), TWELFTHS + 1
        places = np.ravel_multi_index((self.size, self.stay, self.arrival + 1), shape)
        users = np.bincount(places, minlength=math.prod(shape)).reshape(shape)
        users = np.sum([users[i : i + _CELLS[0]] for i in range(_ALIKE)], axis=0)
        return np.asarray(users[:, ::-1].cumsum(axis=1)[:, ::-1].cumsum(axis=2), np.float64)


def least_size(seen: Activity) -> int:
    """Return the smallest size of which all users are watched."""
    if seen.users <= len(seen.keys) or not len(seen.keys):
        return 0
    cheapest = np.argpartition(seen.totals, len(seen.keys) // 20)[: len(seen.keys) // 20 + 1]
    return max(int(_size_of(np.median(seen.counts[cheapest].sum(axis=1)))) + 1, _BRIEF)


def usual_rate(seen: Activity, peaks: Floats) -> float | None:
    """Add up the members' own peaks, in cost a second. It is None if most of them are new."""
    return math.fsum(peaks) / seen.window if 2 * np.count_nonzero(peaks) > len(peaks) else None


class Cohorts:
    def __init__(self, window: float) -> None:
        self._daily = DailyPeaks(window, math.prod(_CELLS) + 2, one_in=5)  # and two of the volume

    def find(
        self, seen: Activity, strange: Bools, peaks: Floats, case: Case | None, surging: Keys
    ) -> list[Finding]:
        """Return the clearest cohort. That of an open `case` keeps its members, and gains some.

        `strange` marks the users with little or no past, and `peaks` has each one's own highest
        cost in a window. The `surging` would each be named alone.
        """
        new = Strangers.of(seen, strange)
        strength, members = self._clearest(seen, new)
        described = partial(self._described, seen, new, peaks, strength)
        if case is None:
            return [described(members)] if len(members) else []
        before, users = case.finding, np.array(case.finding.users, np.uint64)
        # While the same users draw apart from the crowd, each look tells them better than the last.
        # Many who differ from the rest are a cohort too, and stay.
        few = min(max(FEWEST_MEMBERS, len(users) / 4), len(users) / 2)
        if len(members) and strength > before.strength and (~np.isin(users, members)).sum() < few:
            return [described(members)]
        if len(members):  # New ids may be taking over from the first.
            grown = described(np.union1d(users, members))
            worst = max(grown, before, key=lambda each: each.rate)
            strength = max(strength, before.strength)
            return [replace(grown, strength=strength, rate=worst.rate, share=worst.share)]
        age = seen.end - case.detected
        left = np.isin(users, seen.keys[strange]).sum() + self._unwatched_members(seen, len(users))
        is_present = left >= GOES_ON * len(users) or np.isin(surging, users).sum() >= FEWEST_MEMBERS
        is_crowded = age < NOT_LEARNED and self._has_crowded_cell(seen, new)
        return [before] * bool((is_present and age < WEEK) or is_crowded)

    def with_stragglers(
        self, seen: Activity, cohort: Finding, case: Case | None, surging: Keys, known: Bools
    ) -> Finding:
        """Add the `surging` users who are like the cohort.

        Newcomers must have come with it or after it. Users whom history has `known` join only a
        cohort of such users, so that a swarm of new ids cannot hide a leaked key.
        """
        users = np.array(cohort.users, np.uint64)
        members, began = np.isin(seen.keys, users), (case.finding if case else cohort).began
        if not members.any():
            return cohort
        alike = seen.totals <= _UNLIKE * np.quantile(seen.totals[members], 0.75)
        came = np.where(known, known[members].mean() > 1 / 2, seen.first >= began - seen.window / 4)
        joining = np.isin(seen.keys, surging) & alike & came & ~members
        if not joining.any():
            return cohort
        cohort = replace(cohort, users=tuple(np.union1d(users, seen.keys[joining]).tolist()))
        if self._unwatched_members(seen, len(users)):
            return cohort  # Its rate is estimated for all who are like it, named or not.
        rate = cohort.rate + seen.cost_since(began, joining) / seen.seconds_since(began)
        share = seen.share(rate, seen.totals[members | joining].sum()).item()
        return replace(cohort, rate=rate, share=max(share, cohort.share))

    def learn(self, end: float, new: Strangers, users: int, least: int) -> None:
        """Add a window's ordinary strangers, and the number of all its ordinary users."""
        self._daily.add(end, np.append(_cells(new.by_arrival(), least), [users, len(new.keys)]))

    def state(self) -> State:
        return self._daily.state()

    def restore(self, state: State) -> None:
        self._daily.restore(state)

    def _has_crowded_cell(self, seen: Activity, new: Strangers) -> bool:
        """Make no allowance for a busy day, since a cohort's unnamed ids look like one."""
        cells, usual = self._cells_now(seen, new.by_arrival()), self._daily.usual[:-2]
        return bool(self._strengths(cells, usual.reshape(_CELLS)).max() >= HOLDS_AT)

    def _cells_now(self, seen: Activity, before: Floats) -> Floats:
        """If a usual day's users are all watched, a flood that is not is judged by what is."""
        return _cells(before, 0 if self._daily.usual[-2] <= len(seen.keys) else least_size(seen))

    def _strengths(self, cells: Floats, usual: Floats) -> Floats:
        margin = MARGIN * self._daily.caution**0.5
        thresholds = margin * (usual + FAR_Z * np.sqrt(usual + 1) / MARGIN)
        thresholds[:_BRIEF] = np.maximum(_BRIEF_MARGIN * thresholds[:_BRIEF], _FEWEST_BRIEF)
        return np.asarray(np.nan_to_num(cells / np.maximum(thresholds, FEWEST_MEMBERS)))

    def _clearest(self, seen: Activity, new: Strangers) -> tuple[float, Keys]:
        if len(new.keys) < FEWEST_MEMBERS or not self._daily.windows:
            return 0.0, new.keys[:0]
        before, peaks = new.by_arrival(), self._daily.usual
        cells = self._cells_now(seen, before)
        # When everyone else is more than usual too, it is a busy day and no cohort.
        busier = np.maximum(
            (seen.users - cells) / (peaks[-2] + 1), (len(new.keys) - cells) / (peaks[-1] + 3)
        )
        usual = peaks[:-2].reshape(_CELLS) * np.maximum(busier, 1)
        strengths = self._strengths(cells, usual)
        size, stay, together = map(int, np.unravel_index(strengths.argmax(), _CELLS))
        if (strength := float(strengths[size, stay, together])) < 1:
            return 0.0, new.keys[:0]
        width, arrived = _TOGETHER[together], before[size, stay]
        first = (arrived[width:] - arrived[:-width]).argmax()
        came = (first <= new.arrival) & (new.arrival < first + width)
        members = np.zeros(len(new.keys), np.bool_)
        # Chance spreads a cohort into the cells beside, which count if they are as unusual.
        for near in range(max(size - 2, 0), min(size + 3, _CELLS[0])):
            for least in range(len(_STAYS)):
                cell = came & (near <= new.size) & (new.size < near + _ALIKE) & (new.stay >= least)
                is_core = (near, least) == (size, stay)
                if is_core or cell.sum() >= 5 * (usual[near, least, together] + 1):
                    members |= cell
        # Tukey's fences, a twelfth wider, leave out the odd stranger who came well before or after.
        early, late = np.quantile(new.arrival[members], [0.25, 0.75])
        members &= np.abs(new.arrival - (early + late) / 2) <= 2 * (late - early) + 1
        return strength, new.keys[members]

    def _described(
        self, seen: Activity, new: Strangers, peaks: Floats, strength: float, members: Keys
    ) -> Finding:
        rows = np.isin(seen.keys, members)
        apart = rows & (seen.totals > _APART * np.quantile(seen.totals[rows], 0.75))
        rows, members = rows & ~apart, np.setdiff1d(members, seen.keys[apart])
        began, cost = float(np.quantile(seen.first[rows], 0.1)), float(seen.totals[rows].sum())
        if usual := usual_rate(seen, peaks[rows]):  # It began when they passed their own peaks.
            excess = seen.costs[rows].sum(axis=0, keepdims=True) - usual * seen.column_seconds
            began = max(began, seen.start + largest_sum(excess).start.item() * seen.column_seconds)
            cost = seen.cost_since(began, rows)
        seconds = max(float(seen.last[rows].max()) - max(began, seen.start), seen.column_seconds)
        if unwatched := self._unwatched_members(seen, len(members)):
            cost += (seen.cost - seen.totals.sum()) * unwatched / (seen.users - len(seen.keys))
            cost += seen.totals[np.isin(seen.keys, new.keys) & ~rows & ~apart].sum()
            rate = float(cost / seconds)
        else:
            rate = cost / seconds / _luck(seen, new, rows, began)
        share = seen.share(rate, cost).item()
        users = tuple(members.tolist())
        return Finding("cohort", users, strength, began, rate, share, usual=usual, size=float(cost))

    def _unwatched_members(self, seen: Activity, named: int) -> float:
        """Estimate how many of a cohort did not fit among the watched users.

        If it is large enough for that, they are the users beyond those and a usual day's peak.
        """
        if named < _FILLS_THE_WATCH * len(seen.keys):
            return 0.0
        return max(float(seen.users - len(seen.keys) - self._daily.usual[-2]), 0.0)


def _size_of(counts: Floats | np.floating) -> Ints:
    return np.asarray(np.minimum(2 * np.log2(np.maximum(counts, 1)), _SIZES - 1), np.int64)


def _cells(before: Floats, least: int) -> Floats:
    """Return the users in each cell, at its fullest stretch of arrivals. Small sizes are NaN."""
    cells = np.stack([(before[..., n:] - before[..., :-n]).max(axis=2) for n in _TOGETHER], axis=2)
    cells[:least] = np.nan
    return cells


def _luck(seen: Activity, new: Strangers, members: Bools, began: float) -> float:
    """Return by what factor the members have had more events than their pace would give.

    The first to be named are those who happen to have enough events already. Their pace is that
    of all who came with them, who show as more arrivals than there were before.
    """
    events, lasted = seen.counts.sum(axis=1), seen.end - began
    typical, span = np.median(events[members]), min(seen.observed - lasted, lasted)
    if typical >= _SHOW_THEIR_PACE or span <= 0:
        return 1.0
    others = np.isin(seen.keys, new.keys) & ~members & (events <= typical)
    came = others & (seen.first >= began)
    usual = (others & ~came & (seen.first >= began - span)).sum() * lasted / span
    with_them = came.sum() - usual
    if with_them <= FAR_Z * math.sqrt(usual * (1 + lasted / span)):
        return 1.0
    total = events[members].sum() + with_them * events[came].mean()
    pace = mean = total / (members.sum() + with_them)
    for _ in range(20):  # Some have had no event yet.
        pace = mean * -math.expm1(-pace)
    return float(events[members].mean() / pace)
