"""Finds the users who are far above their own usual rate, as when a key has leaked.

People come in visits, and one long visit can be many times their usual. So besides a user's cost,
their steady cost is compared: what is left without their few busiest twelfths of a window.
"""

from dataclasses import replace

import numpy as np

from estimators.detection.activity import COLUMNS, Activity, Bools, Keys, by_twelfth, rolling_peaks
from estimators.detection.cases import HOLDS_AT, Finding, findings, is_reported
from estimators.detection.trail import Trail
from estimators.detection.usual import OwnPeaks, UsualRises
from estimators.history.steps import DAY, State
from estimators.profile import Floats, Ints

# The measures are the cost in a quarter of the window and in all of it, and the steady cost in the
# window and in the whole trail. For each, less names smaller surges, and more ordinary users.
FEWEST_EVENTS = np.array([30, 30, 8, 10])  # of the mean cost
MARGINS = np.array([1.75, 1.75, 1.5, 1.4])  # over what ordinary users of their size reach
MULTIPLE = 2.0  # of a user's own peak
MEASURES = len(MARGINS)
_WOKEN = 4.0  # times a user's own peak
_QUARTER, WINDOW, _STEADY = range(3)
_VISIT = 2  # twelfths, since a visit can lie across the edge of one
# The peak of a user who has been in few windows says less, so such users are compared apart.
_WINDOWS_KNOWN = np.array([0, 1, 3, 8])
_FEWEST_EXAMPLES = 100  # with fewer, the users who are less known stand in
_FEWEST_WINDOWS = 12  # that show how far steady cost rises, unless fewer make a day


def measures(seen: Activity, trail: Trail, rows: Ints | slice = slice(None)) -> Floats:
    """Return the MEASURES of these users. The `trail` has costs by user."""
    by_column = seen.costs[rows]
    twelfths = by_twelfth(by_column)
    longer = trail.leading_to(seen, seen.keys[rows], twelfths)
    steady = [
        np.sort(costs, axis=1)[:, :-busiest].sum(axis=1)
        for costs, busiest in ((twelfths, _VISIT), (longer, _VISIT + 1))
    ]
    return np.column_stack([rolling_peaks(by_column, [COLUMNS // 4, COLUMNS]), *steady])


def are_strangers(seen: Activity, peaks: Floats, windows: Ints) -> Bools:
    """Tell whose past says nothing of what they do now, given their own `peaks` and `windows`.

    They have none, or so slight a one as an id that was registered in advance has.
    """
    return np.asarray((windows == 0) | (seen.totals > _WOKEN * peaks[:, WINDOW]))


class Surges:
    def __init__(self, window: float) -> None:
        self.users = OwnPeaks(MEASURES)
        self._rises = [[UsualRises(window, one_in=10) for _ in MARGINS] for _ in _WINDOWS_KNOWN]

    def find(
        self, seen: Activity, trail: Trail, peaks: Floats, windows: Ints, held: Keys, earlier: Keys
    ) -> list[Finding]:
        """`peaks` and `windows` are each user's own, from `users`.

        The `earlier` had a case within the `trail`. Once it is over, what that shows is no news.
        """
        least = np.maximum(MULTIPLE * peaks, FEWEST_EVENTS * seen.event_cost)
        # The trail counts only for those who are still at it.
        enough = np.minimum(least[:, :-1].min(axis=1), least[:, -1] / 4)
        # However steady, it is no surge while the window has less than they have had before.
        rows = np.flatnonzero((seen.totals > HOLDS_AT * enough) & (seen.totals >= peaks[:, WINDOW]))
        if not len(rows):
            return []
        reach = self._reach(peaks[rows], windows[rows])
        # Users are steadiest at the busiest time of day, so history must have seen that.
        if max(each[0].daily.seconds for each in self._rises) < DAY / 2:
            reach[:, _STEADY:] = np.inf
        # A new user is named only for being steadier than newcomers are, and not at all under a
        # limit that was set: that says how far they may go.
        reach[windows[rows] == 0, :_STEADY] = np.inf
        reach[(windows[rows] == 0) & np.isin(rows, seen.limited.user)] = np.inf
        reach[np.isin(seen.keys[rows], np.setdiff1d(earlier, held)), -1] = np.inf
        thresholds = np.maximum(least[rows], MARGINS * reach + np.sqrt(reach * seen.event_cost))
        measured = measures(seen, trail, rows)
        strengths = (measured / thresholds).max(axis=1)
        above = seen.totals[rows] / np.maximum(peaks[rows, WINDOW], 1e-9 * seen.totals[rows])
        strengths = np.minimum(strengths, above * HOLDS_AT)
        rows = rows[kept := is_reported(strengths, seen.keys[rows], held)]
        usual = peaks[rows, WINDOW] / seen.window
        between = np.sqrt(usual * 4 * measured[kept, _QUARTER] / seen.window)
        found = findings("user_surge", seen, rows, strengths[kept], seen.costs[rows], between)
        return [replace(each, usual=rate) for each, rate in zip(found, usual.tolist(), strict=True)]

    def learn(self, end: float, values: Floats, peaks: Floats, windows: Ints) -> None:
        """Add the measures of ordinary users, beside their earlier peaks."""
        classes = np.searchsorted(_WINDOWS_KNOWN, windows, "right") - 1
        for known, rises in enumerate(self._rises):
            own, reached = peaks[classes == known], values[classes == known]
            for measure, each in enumerate(rises):
                each.add(end, own[:, measure], reached[:, measure])

    def state(self) -> State:
        rises = [each.state() for row in self._rises for each in row]
        return {"users": self.users.state(), "rises": rises}

    def restore(self, state: State) -> None:
        self.users.restore(state["users"])
        rises = (each for row in self._rises for each in row)
        for each, saved in zip(rises, state["rises"], strict=True):
            each.restore(saved)

    def _reach(self, peaks: Floats, windows: Ints) -> Floats:
        """Return what is usual for users with these pasts, or infinity if that is not known."""
        reach, usable = np.full(peaks.shape, np.inf), None
        for fewest, rises in zip(_WINDOWS_KNOWN, self._rises, strict=True):
            if usable := rises if rises[0].examples >= _FEWEST_EXAMPLES else usable:
                known, daily = windows >= fewest, usable[0].daily
                own = np.column_stack([e.reach(peaks[known, i]) for i, e in enumerate(usable)])
                own *= daily.caution ** (0.5 if fewest else 1)
                # A few quiet windows show no rise in steady cost, so the less known still count.
                if daily.windows < _FEWEST_WINDOWS and daily.seconds < DAY:
                    less_known = np.nan_to_num(reach[known, _STEADY:], posinf=0)
                    own[:, _STEADY:] = np.maximum(own[:, _STEADY:], less_known)
                reach[known] = own
        return reach
