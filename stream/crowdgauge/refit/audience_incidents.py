"""A stream's incidents of audience and mix: it puts names to what its history finds."""

import math
from dataclasses import replace

import msgspec
import numpy as np

from crowdgauge.refit.incidents import INCIDENTS_KEPT, described, with_id
from crowdgauge.refit.observation import steps_of_the_busiest
from crowdgauge.report import Incident
from crowdgauge.state.format import State
from crowdgauge.store.groups import NO_GROUP
from crowdgauge.store.key_index import positions
from crowdgauge.store.snapshot import WindowSnapshot
from estimators.history import History, Observation


class AudienceIncidents:
    def __init__(self, stream: str, window: str, timezone: str, groups: int) -> None:
        """Only this `window` is judged. The history follows so many of the largest `groups`."""
        self._stream, self._window, self._timezone, self._groups = stream, window, timezone, groups
        self._judged_at = -math.inf
        self.names: dict[int, str] = {}  # of groups that have been among the largest, by key
        self.incidents: tuple[Incident, ...] = ()

    def judge(self, history: History, window: WindowSnapshot, seen: Observation) -> bool:
        """Look for incidents, and return whether any changed."""
        if window.window != self._window or seen.end <= self._judged_at or window.ring.origin:
            return False
        self._judged_at, before = seen.end, self.incidents
        self._remember_names(history, window)
        for found in history.judge(replace(seen, busiest=steps_of_the_busiest(window))):
            key = found.group
            group = None if key is None else self.names.get(key, f"#{key:016x}")
            new = described(found, self._stream, self._window, group, self._timezone)
            same = new.kind, new.group, None
            others = [e for e in self.incidents if (e.kind, e.group, e.ended) != same]
            new = with_id(new, (new.kind, new.group), {each.id for each in others})
            self.incidents = tuple(sorted([*others, new], key=Incident.turn)[-INCIDENTS_KEPT:])
        return self.incidents is not before

    def restore(self, saved: list[State]) -> None:
        """Take a copy's incidents in place of ours."""
        taken: set[str] = set()
        self.incidents = tuple(
            with_id(each, (each.kind, each.group), taken)
            for each in msgspec.convert(saved, list[Incident])
        )

    def _remember_names(self, history: History, window: WindowSnapshot) -> None:
        """A group that falls silent leaves the window, and its name with it."""
        largest = window.sizes[np.argsort(-window.sizes.events)[: self._groups]]
        known = np.fromiter(self.names, np.uint64, len(self.names))
        new = largest[positions(largest.group, known) < 0]
        self.names |= zip(
            new.group.tolist(), (name or NO_GROUP for name in new.name.strings()), strict=True
        )
        if len(self.names) > 20 * self._groups:
            usual = history.usual_users_of(list(self.names), self._judged_at)
            kept = {
                *largest.group.tolist(),
                *(key for key, each in zip(self.names, usual, strict=True) if each),
            }
            self.names = {key: name for key, name in self.names.items() if key in kept}
