"""The usual mix of symbols and of the transitions between them, and whether a window is far off."""

import math
from collections import Counter
from collections.abc import Mapping
from typing import Generic, TypeAlias, TypeVar

import numpy as np

from estimators.estimate import Estimate
from estimators.history.baseline import Baseline, Usual
from estimators.history.incidents import Incident
from estimators.history.observation import Observation
from estimators.history.onsets import Onsets
from estimators.history.roster import Roster
from estimators.history.steps import HOUR, State, Steps
from estimators.profile import Floats

MOST_KEPT = 128  # symbols, and as many transitions
FAR_Z = 5.0
CHANGE, CHANGE_OVER = 0.2, 0.1  # the share of the events that must have moved to other symbols
_STIRRING = CHANGE / 10  # of the events; once so many have clearly moved, a change has begun
_RISE_TELLS = 1.5  # times as much as a fall, since what replaces an action says what went wrong

Pair: TypeAlias = tuple[str, str]
Key = TypeVar("Key", str, Pair)


class SymbolMix:
    """What users do, and in which order. A change in either is the one kind of incident."""

    def __init__(self, steps: Steps) -> None:
        self._window = steps.window
        self.symbols, self.transitions = Shares[str](steps), Shares[Pair](steps)

    def add(self, end: float, seen: Observation) -> None:
        if seen.symbols is not None:
            self.symbols.add(end, seen.symbols, seen.users)
        if seen.transitions is not None:
            self.transitions.add(end, seen.transitions, seen.users)

    def far(self, seen: Observation) -> list[Incident]:
        if seen.symbols is None:
            return []
        end, span, previous, onsets = seen.end, self._window, None, self.symbols.onsets
        change = self.symbols.compare(end, seen.symbols, seen.users)
        if (column := change.furthest(CHANGE)) is not None:
            symbol = self.symbols.keys[column]
        elif seen.transitions is None:
            return []
        else:
            # An event that changes its symbol moves two transitions, which is no change of order.
            least = max(CHANGE, 2 * change.moved() + CHANGE_OVER)
            change = self.transitions.compare(end, seen.transitions, seen.users)
            if (column := change.furthest(least)) is None:
                return []
            (previous, symbol), onsets = self.transitions.keys[column], self.transitions.onsets
        share, usual = change.shares(column)
        if abs(_share_without_the_busiest(seen, previous, symbol) - usual) < abs(share - usual) / 2:
            return []
        times = onsets.began("mix_change", 0, end, span, change.moved()), end, None
        return [Incident("mix_change", None, symbol, *times, share, usual, span, previous)]

    def is_over(self, incident: Incident, seen: Observation) -> bool:
        if incident.previous is not None and seen.transitions is not None:
            return self.transitions.compare(seen.end, seen.transitions, seen.users).is_slight()
        return self.symbols.compare(seen.end, seen.symbols or {}, seen.users).is_slight()


class Change:
    """How the `counts` of the keys on a roster, out of the `total` of all keys, are off."""

    def __init__(self, usual: Usual, counts: Floats, total: float) -> None:
        self._usual, self._counts, self._total = usual, counts, total
        self._z = np.abs(usual.departure(counts)[0])
        self._off = np.abs(counts - np.clip(counts, usual.least, usual.most)) / max(total, 1)

    def moved(self, least_z: float = 0) -> float:
        """Return the share of all events that has moved, among the keys that are so far off."""
        return float(self._off[self._z >= least_z].sum() / 2)

    def furthest(self, least: float) -> int | None:
        """Return the column that tells the most, if at least this share has clearly moved."""
        if self.moved(FAR_Z) < least / 4 or self.moved() < least:
            return None
        has_risen = self._counts > self._usual.value
        return int(np.nanargmax(self._off * np.where(has_risen, _RISE_TELLS, 1)))

    def shares(self, column: int) -> tuple[float, float]:
        """Return a column's share now, and its usual one."""
        now, usual = self._counts[column], self._usual.value[column]
        return float(now / self._total), float(usual / self._total)

    def is_slight(self) -> bool:
        """A window too small to show a change does not show that one is over."""
        return self._total >= 2 * FAR_Z**2 and self.moved(1) < CHANGE_OVER


class Shares(Generic[Key]):
    """Learns the shares of the most frequent keys.

    Counts are scaled down to what they are worth, since one user's events are much alike.
    """

    def __init__(self, steps: Steps) -> None:
        self._roster = Roster(MOST_KEPT, object)
        self._baseline = Baseline(steps, HOUR / 2, 0, shares=True)
        self.onsets = Onsets(1)

    @property
    def keys(self) -> list[Key]:
        return list(self._roster.keys)

    def add(self, end: float, events: Mapping[Key, int], users: int) -> None:
        keys, counts = np.fromiter(events, object), np.fromiter(events.values(), np.float64)
        if (old := self._roster.update(end, keys, counts * _worth(events, users))) is not None:
            self._baseline.select(old, were_zero=True)
        self._baseline.add(end, self._counts(events, users)[0])

    def usual(
        self, end: float, events: Mapping[Key, int] | None, users: int
    ) -> dict[Key, Estimate]:
        if events is None:
            return {}
        counts, total = self._counts(events, users)
        usual: Usual = self._baseline.usual(end, counts.sum() or None)
        total = total if counts.any() else float(np.nansum(usual.value))
        if not total > 0:
            return {}
        shares = np.minimum(np.array([usual.value, *usual.interval()]) / total, 1).T.tolist()
        named = zip(self.keys, shares, strict=True)
        return {key: Estimate(*share) for key, share in named if not math.isnan(share[0])}

    def compare(self, end: float, events: Mapping[Key, int], users: int) -> Change:
        counts, total = self._counts(events, users)
        change = Change(self._baseline.usual(end, counts.sum()), counts, total)
        self.onsets.note(end, np.array([change.moved(2) / _STIRRING]))
        return change

    def _counts(self, events: Mapping[Key, int], users: int) -> tuple[Floats, float]:
        """Return the counts of the keys on the roster, and the total of all keys."""
        worth = _worth(events, users)
        counts = np.array([events.get(key, 0) for key in self.keys], np.float64)
        return worth * counts, worth * sum(events.values())

    def state(self) -> State:
        parts = {"roster": self._roster.state(), "baseline": self._baseline.state()}
        return parts | self.onsets.state()

    def restore(self, state: State) -> None:
        # A pair is saved as a list.
        keys = [key if isinstance(key, str) else tuple(key) for key in state["roster"]["keys"]]
        self._roster.restore(state["roster"] | {"keys": keys})
        self._baseline.restore(state["baseline"])
        self.onsets.restore(state, 1)


def _share_without_the_busiest(seen: Observation, previous: str | None, symbol: str) -> float:
    """Return the share of a symbol, or of a transition, among all but the few busiest users.

    It is NaN if there are no others.
    """
    others = Counter[str | Pair]()
    others.update((seen.symbols if previous is None else seen.transitions) or {})
    for (before, after), count in (seen.busiest or {}).items():
        if previous is None:
            others[after] -= count
        elif before is not None:
            others[before, after] -= count
    found = others[symbol if previous is None else (previous, symbol)]
    return found / others.total() if others.total() > 0 else math.nan


def _worth(events: Mapping[Key, int], users: int) -> float:
    return math.sqrt(min(max(users, 1) / max(sum(events.values()), 1), 1))
