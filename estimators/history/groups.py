"""The usual users of a stream's largest groups, and which of them are far from it."""

import math

import numpy as np
from numpy.typing import NDArray

from estimators.estimate import Estimate
from estimators.history.audience import far_from_usual, is_usual_again
from estimators.history.baseline import Baseline, Usual
from estimators.history.incidents import MOST_OPEN, Incident
from estimators.history.observation import Groups, Keys
from estimators.history.onsets import Onsets
from estimators.history.roster import Roster
from estimators.history.steps import HOUR, State, Steps
from estimators.profile import Floats

FAR_Z = 5.5  # groups are many, so each needs more evidence than the stream


class GroupUsers:
    """Each hour's users and events of each group. The columns of all their users come first."""

    def __init__(self, steps: Steps, most: int) -> None:
        self._window = steps.window
        self._roster = Roster(most, np.uint64)
        self._baseline = Baseline(steps, HOUR, 0)
        self._judged, self._onsets = -math.inf, Onsets(0)
        self._silence = np.empty(0)  # for each group, the sum of z^2 over the hours without events

    def add(self, end: float, groups: Groups) -> None:
        old = self._roster.update(end, groups.keys, np.asarray(groups.events, dtype=np.float64))
        if old is not None:
            self._select(old)
        self._baseline.add(end, self._counts(groups))

    def _select(self, old: NDArray[np.intp]) -> None:
        events = np.where(old < 0, old, old + len(self._silence))
        self._baseline.select(np.append(old, events), were_zero=False)
        self._silence = np.append(self._silence, 0)[old]
        self._onsets.select(old)

    def usual(self, end: float, keys: Keys) -> list[Estimate | None]:
        columns = self._roster.columns(keys)
        known = iter(self._baseline.usual(end).estimates(columns[columns >= 0]))
        return [next(known) if column >= 0 else None for column in columns]

    def all_usual(self, end: float) -> tuple[Keys, Floats]:
        keys = self._roster.keys
        users = self._baseline.usual(end).value[: len(keys)].astype(np.float64)
        known = ~np.isnan(users)
        return keys[known], users[known]

    def far(self, end: float, groups: Groups, stream_ratio: float) -> list[Incident]:
        """Find the groups that are far from usual, and further than the stream's ratio to it."""
        usual, counts = self._baseline.usual(end).widened_to(stream_ratio), self._counts(groups)
        held, found = len(self._roster.keys), []
        far = {kind: each[:held] for kind, each in far_from_usual(usual, counts, FAR_Z).items()}
        far["audience_drop"] |= self._fallen_silent(end, usual, counts)
        z, ratio = usual.departure(counts)
        self._onsets.note(end, z[:held])
        for kind, columns in far.items():
            named = np.flatnonzero(columns)
            gravity = np.abs(counts[held + named] - usual.value[held + named])
            for column in named[np.argsort(-gravity)][:MOST_OPEN]:
                key, span = int(self._roster.keys[column]), self._window
                figures = float(counts[column]), float(usual.value[column])
                began = self._onsets.began(kind, column, end, span, 1 - float(ratio[column]))
                found.append(Incident(kind, key, None, began, end, None, *figures, span))
        return found

    def _fallen_silent(self, end: float, usual: Usual, counts: Floats) -> NDArray[np.bool_]:
        """A group of few users is missed by its events, or by how long it has had none."""
        evidence = np.fmax(-usual.departure(counts)[0].reshape(2, -1), 0).max(axis=0) ** 2
        hours = min(max(end - self._judged, 0), self._window) / max(self._window, HOUR)
        silent = counts[len(evidence) :] == 0
        self._judged, self._silence = end, np.where(silent, self._silence + hours * evidence, 0)
        return np.asarray(silent & (evidence > 1) & (self._silence + evidence >= 1.3 * FAR_Z**2))

    def over(self, incidents: list[Incident], end: float, groups: Groups) -> list[Incident]:
        """Return those of the groups' incidents that are over, or whose group is forgotten."""
        usual, counts = self._baseline.usual(end), self._counts(groups)
        columns = self._roster.columns(np.array([each.group for each in incidents], np.uint64))
        return [
            incident
            for incident, column in zip(incidents, columns[:, None], strict=True)
            if column < 0 or is_usual_again(incident, usual.of(column), counts[column])
        ]

    def _counts(self, groups: Groups) -> Floats:
        return self._roster.spread(groups.keys, groups.users, groups.events).ravel()

    def state(self) -> State:
        return {
            "roster": self._roster.state(),
            "baseline": self._baseline.state(),
            "judged": self._judged,
            "silence": self._silence,
        } | self._onsets.state()

    def restore(self, state: State) -> None:
        self._roster.restore(state["roster"])
        self._baseline.restore(state["baseline"])
        self._judged, self._silence = state["judged"], state["silence"]
        self._onsets.restore(state, len(self._silence))
        self._select(self._roster.trim())
