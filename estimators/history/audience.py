"""The usual users of a stream, and whether a window is far from them."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from estimators.estimate import Estimate
from estimators.history.baseline import Baseline, Usual
from estimators.history.incidents import Incident, Kind
from estimators.history.noise import root_of
from estimators.history.onsets import Onsets
from estimators.history.steps import FINEST, State, Steps
from estimators.profile import Floats

# The latest parts of a window show a change first.
JUDGED_SHARES = np.array([1 / 4, 1 / 3, 1 / 2, 1])
SURGE_Z = 4.5
# The noise of a large count changes slowly, so it has fewer chances to raise a false alarm.
DROP_Z = {100: 4.4, 400: 3.5}  # by the usual users
# A small stream can show an outage only in the longer shares, so there a count under this ratio
# needs less evidence. Less still would add false alarms, and save few minutes.
OUTAGE, OUTAGE_Z = 0.4, np.array([np.inf, np.inf, 3.9, 3.9])
DROP, SURGE = 0.6, 2.0  # a count must also be beyond this ratio to the usual
DROP_OVER, SURGE_OVER = 0.75, 1.5
RECOVERY_Z = 2.5


class StreamUsers:
    """The users in the latest parts of each window, and in the whole of it."""

    def __init__(self, steps: Steps) -> None:
        self._window = steps.window
        self.baseline = Baseline(steps, FINEST, len(JUDGED_SHARES))
        self._onsets = Onsets(len(JUDGED_SHARES))

    def usual(self, end: float) -> Estimate | None:
        return self.baseline.usual(end).estimates(np.array([-1]))[0]

    def can_judge(self, end: float) -> bool:
        return bool(np.isfinite(self.baseline.usual(end).noise[-1]))

    def far(self, end: float, users: Floats) -> list[Incident]:
        usual = self._range_at(end)
        kinds, found = far_from_usual(usual, users, SURGE_Z), []
        kinds["audience_drop"] = _dropped(usual, users)
        z, ratio = usual.departure(users)
        self._onsets.note(end, z)
        for kind, far in kinds.items():
            if far.any():
                column = int(far.argmax())
                span = float(self._window * JUDGED_SHARES[column])
                figures = float(users[column]), float(usual.value[column])
                began = self._onsets.began(kind, column, end, span, 1 - float(ratio[column]))
                found.append(Incident(kind, None, None, began, end, None, *figures, span))
        return found

    def is_over(self, incident: Incident, end: float, users: Floats) -> bool:
        return is_usual_again(incident, self._range_at(end), users)

    def _range_at(self, end: float) -> Usual:
        """Give each share the whole window's range, since its own counts may be too small."""
        usual = self.baseline.usual(end)
        scale = usual.value / (usual.value[-1] or np.nan)
        least, most = usual.least[-1] * scale, usual.most[-1] * scale
        return replace(usual, least=np.fmin(usual.least, least), most=np.fmax(usual.most, most))

    def state(self) -> State:
        return self.baseline.state() | self._onsets.state()

    def restore(self, state: State) -> None:
        self.baseline.restore(state)
        self._onsets.restore(state, len(JUDGED_SHARES))


def _dropped(usual: Usual, users: Floats) -> NDArray[np.bool_]:
    low = users < DROP * usual.least
    if not low.any():
        return low
    needed = np.interp(usual.least, list(DROP_Z), list(DROP_Z.values()))
    needed = np.where(users <= OUTAGE * usual.least, np.minimum(needed, OUTAGE_Z), needed)
    return low & (usual.shortfall(users) >= needed)


def far_from_usual(usual: Usual, counts: Floats, least_z: float) -> dict[Kind, NDArray[np.bool_]]:
    z, ratio = usual.departure(counts)
    return {
        "audience_drop": (z <= -least_z) & (ratio <= DROP),
        "audience_surge": (z >= least_z) & (ratio >= SURGE),
    }


def is_usual_again(incident: Incident, usual: Usual, counts: Floats) -> bool:
    """Tell whether all these counts are near the usual again.

    A drop is not over just because the hour is too quiet to show it. Some count must be well above
    what a drop would leave, or a silence must have ended, or the lower level must now be usual.
    """
    z, ratio = usual.departure(counts)
    if incident.kind == "audience_surge":
        return not ((ratio > SURGE_OVER) & (z > 1)).any()
    back = (root_of(counts) - root_of(DROP / 2 * usual.value)) / usual.noise >= RECOVERY_Z
    back |= (incident.observed == 0) & (counts > DROP_OVER * usual.value)
    accepted = usual.fall < DROP
    return bool((back | accepted).any() and not ((ratio < DROP_OVER) & (z < -1)).any())
