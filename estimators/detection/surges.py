"""Finds the users who are far above their own usual rate, as when a key has leaked."""

from dataclasses import replace

import numpy as np

from estimators.detection.activity import COLUMNS, Activity, Keys, rolling_peaks
from estimators.detection.cases import HOLDS_AT, Finding, findings, is_reported
from estimators.detection.usual import OwnPeaks, UsualRises
from estimators.history.steps import State
from estimators.profile import Floats, Ints

SPANS = np.array([COLUMNS // 4, COLUMNS])  # the shorter one tells sooner
MULTIPLE = 2.5  # of a user's own peak; less would name those who only have a busy day
MARGIN = 1.5  # over what ordinary users of their size reach
FEWEST_EVENTS = 12  # of the mean cost
# The peak of a user who has been in few windows says less, so such users are compared apart.
_WINDOWS_KNOWN = np.array([1, 3, 8])
_FEWEST_EXAMPLES = 100  # of users who came back; with fewer, the less known ones stand in


class Surges:
    def __init__(self, window: float) -> None:
        self.users = OwnPeaks(len(SPANS))
        self._rises = [[UsualRises(window, one_in=10) for _ in SPANS] for _ in _WINDOWS_KNOWN]

    def find(self, seen: Activity, peaks: Floats, windows: Ints, held: Keys) -> list[Finding]:
        """`peaks` and `windows` are each user's own, from `users`."""
        least = np.maximum(MULTIPLE * peaks, FEWEST_EVENTS * seen.event_cost)
        rows = np.flatnonzero((windows > 0) & (seen.totals > HOLDS_AT * least[:, 0]))
        if not len(rows):
            return []
        own, reach, usable = peaks[rows], np.full((len(rows), len(SPANS)), np.inf), None
        for fewest, rises in zip(_WINDOWS_KNOWN, self._rises, strict=True):
            if usable := rises if rises[0].examples >= _FEWEST_EXAMPLES else usable:
                known = windows[rows] >= fewest
                for span, each in enumerate(usable):
                    reach[known, span] = each.reach(own[known, span]) * each.daily.caution**0.5
        thresholds = np.maximum(least[rows], MARGIN * reach)
        strengths = (rolling_peaks(seen.costs[rows], SPANS) / thresholds).max(axis=1)
        kept = is_reported(strengths, seen.keys[rows], held)
        rows, usual = rows[kept], own[kept, -1] / seen.window
        between = np.sqrt(usual * thresholds[kept, -1] / seen.window)
        found = findings("user_surge", seen, rows, strengths[kept], seen.costs[rows], between)
        return [replace(each, usual=rate) for each, rate in zip(found, usual.tolist(), strict=True)]

    def learn(self, end: float, values: Floats, peaks: Floats, windows: Ints) -> None:
        """Add what ordinary users reached in each of the SPANS, beside their earlier peaks."""
        classes = np.searchsorted(_WINDOWS_KNOWN, windows, "right") - 1
        for known, rises in enumerate(self._rises):
            for span, each in enumerate(rises):
                each.add(end, peaks[classes == known, span], values[classes == known, span])

    def state(self) -> State:
        rises = [each.state() for row in self._rises for each in row]
        return {"users": self.users.state(), "rises": rises}

    def restore(self, state: State) -> None:
        self.users.restore(state["users"])
        for each, saved in zip(
            (e for row in self._rises for e in row), state["rises"], strict=True
        ):
            each.restore(saved)
