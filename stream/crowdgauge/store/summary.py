"""One group in one window, in the terms that the estimators take. It is read from a snapshot."""

import sys
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cached_property, reduce
from operator import add
from typing import Any, Generic, TypeVar

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import NDArray

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND, Rate
from crowdgauge.decode.text import Ints, Keys, Rows
from crowdgauge.store import sampling
from crowdgauge.store.by_limit import limits_by_key, under_own_limits
from crowdgauge.store.columns import Rows32, sorted_by
from crowdgauge.store.groups import NO_GROUP
from crowdgauge.store.key_index import KeyIndex
from crowdgauge.store.listed import UserWeights, listed_users, spread_of_weights, weights_of
from crowdgauge.store.ranking import scores_of
from crowdgauge.store.snapshot import (
    OTHER,
    WHOLE,
    Bins,
    GroupRows,
    Patterns,
    TopUsers,
    WatchedUsers,
    WindowSnapshot,
)
from crowdgauge.store.span import Span
from estimators import Attendance, Profile, Usage
from estimators.compiled import loop
from estimators.noise import Weights
from estimators.profile import Floats
from estimators.symbols import OccludedCounters, PatternCounts

T = TypeVar("T", bound=GroupRows)

_NOBODY, _WHOLE, _OTHER = WatchedUsers(), int(WHOLE), int(OTHER)


class SampledUsers(Struct, frozen=True):
    """The users that stand for the crowd when it is not known in full."""

    rate: float
    profile: Profile
    undercount: int  # the most by which a busy user's events may be short
    cost_short_by: float  # and their cost


class ActivitySummary(Struct, frozen=True, dict=True):
    profile: Profile
    attendance: Attendance
    slots: tuple[Profile, int] | None  # with --slot: users by slots attended, and of how many
    listed: TopUsers  # the top and the watched users, costliest first; parts as in the attendance
    places: int  # so many of them may be shown
    window: float | None  # its full length in seconds; None if times are not known, or all the same
    sample: SampledUsers | None = None  # if set, the attendance is its own, the profile estimated
    weights: Weights | None = None  # with --weight; the `listed` users come last
    weight: float | None = None  # of all events
    limit: Rate | None = None  # that is set for this group, or else for everyone
    limited: WatchedUsers = _NOBODY  # what its users did in groups within it that have their own

    @cached_property
    def usage(self) -> Usage:
        """What every user cost."""
        if self.weights is None:
            return Usage.of(self.profile)
        return Usage.of(self.weights.costs, self.weights.users)

    def unlisted(self) -> tuple[Floats, Floats]:
        """Return the costs of the users who are not `listed`, and how many have each."""
        if self.weights:
            rest = len(self.weights.costs) - len(self.listed)
            return self.weights.costs[:rest], self.weights.users[:rest]
        counts, usage = self.profile.counts, self.usage
        rows = np.minimum(counts.searchsorted(self.listed.count), len(counts) - 1)
        return usage.costs, np.maximum(usage.users - np.bincount(rows, None, len(counts))[::-1], 0)


def names_of(users: TopUsers, rows: Rows) -> list[str]:
    """Return the ids in these rows. A user who is known only by their key is named after it."""
    pairs = zip(users.name[rows].strings(), users.key[rows].tolist(), strict=True)
    return [name or f"#{key:016x}" for name, key in pairs]


class SymbolSummary(Struct, frozen=True):
    """The symbols that are shown, most frequent first."""

    names: tuple[str, ...]
    counts: Ints
    patterns: PatternCounts
    overflow: str | None = None  # the name that stands for all the rest, if there are any
    transitions: dict[str, dict[str, int]] | None = None  # by the earlier symbol, then the later


class Summary(Struct, frozen=True):
    window: str
    group: str | None
    start: int | None  # of the time observed; None if nothing has been, or events have no time
    end: int | None
    partial: bool
    events: int
    activity: ActivitySummary | None
    symbols: SymbolSummary | None
    coverage: float | None = None  # among replicas: the share of partitions that are up to date
    overflow: bool = False  # it stands for all the groups that have no report of their own


class Summaries:
    """The Summaries of a merged snapshot, by group. Each is made when it is asked for."""

    def __init__(self, window: WindowSnapshot, config: Counting) -> None:
        self._window, self._config, groups, ring = window, config, window.groups, window.ring
        self._span = span = Span.of(ring, window.start or 0, window.end or 0)
        self._by_part = groups.by_part.take(span.parts, axis=1)
        self._events, self._keys = groups.by_part.sum(axis=1).tolist(), groups.group.tolist()
        names = [name or NO_GROUP for name in groups.name.strings()]
        for row in np.flatnonzero(groups.group == OTHER).tolist():
            names[row] = _overflow_name({*names[:row], *names[row + 1 :]})
        largest_first = sorted(range(1, len(names)), key=lambda row: -self._events[row])
        # Each group's row, for the whole stream and then from the largest to the smallest.
        self.rows = {None: 0} | {names[row]: row for row in largest_first if self._events[row]}
        top, keys = listed_users(window, span.parts), KeyIndex()
        keys.add(groups.group)
        self._profile = _Sorted(window.profile, keys, window.profile.value)
        attended = span.in_time_order(window.attendance.value).astype(np.int64)
        self._attendance = _Sorted(replace(window.attendance, value=attended), keys, attended)
        self._slots = _Sorted(window.slots, keys, window.slots.value)
        self._sample = window.users.of_groups(groups.group[groups.sampled])
        self._users = _ByGroup(self._sample, keys)
        self._listed = _Sorted(top, keys, top.key, top.name.lengths == 0, -top.count, -top.cost)
        weights = weights_of(window.costs, self._listed.table) if window.weighted else UserWeights()
        self._weights, self._spread = _Sorted(weights, keys), spread_of_weights(window)
        self._costs = groups.cost.tolist()
        self._limits, limited = limits_by_key(config), under_own_limits(window.watched, config)
        self._limited = {_WHOLE: limited, _OTHER: limited[keys.find(limited.group) < 0]}
        pairs = window.transitions
        self._transitions = _Sorted(pairs, keys, pairs.key, pairs.previous, -pairs.count)
        symbols = window.symbols[window.symbols.name.lengths > 0]
        scores = scores_of(symbols.count, symbols.incumbent)
        self._symbols = _Sorted(symbols, keys, symbols.key, -scores)
        self._log = _ByGroup(window.log, keys)
        self._patterns: dict[int, list[Patterns]] = defaultdict(list)
        for each in window.patterns:
            self._patterns[each.group].append(each)

    def __iter__(self) -> Iterator[Summary]:
        return map(self.__getitem__, self.rows)

    def __getitem__(self, group: str | None) -> Summary:
        window, row = self._window, self.rows[group]
        return Summary(
            window.window,
            group,
            None if window.undated else window.start,
            window.end,
            window.partial or bool(window.groups.partial[row]),
            self._events[row],
            self._activity(row) if "user" in window.roles else None,
            self._mix(row) if "symbol" in window.roles else None,
            window.coverage,
            self._keys[row] == _OTHER,
        )

    def _activity(self, row: int) -> ActivitySummary:
        window, span, sample, slots = self._window, self._span, None, None
        groups, (attended, rows) = window.groups, self._attendance.find(row)
        patterns, users = attended.value[rows], attended.users[rows]
        profile, events = _profile(*self._profile.find(row)), self._by_part[row]
        if groups.sampled[row]:
            kept = self._sample[self._users[row]]
            level, short = int(groups.level[row]), int(groups.undercount[row])
            cost_short = short if groups.underweight is None else groups.underweight[row]
            sample = SampledUsers(0.5**level, Profile.of(kept.count), short, float(cost_short))
            profile = sampling.whole_profile(sample.profile, profile, level, short)
            events = sampling.events_of(sample.profile, events)
            patterns, users = np.unique(
                span.in_time_order(kept.marks).astype(np.int64), return_counts=True
            )
        elif window.ring.slots:
            present = _profile(*self._slots.find(row))
            if present.users == profile.users:  # It is not known of users who span partitions.
                slots = present, max(span.slots, int(present.counts.max(initial=0)))
        listed, group, weights, weight = self._listed[row], self._keys[row], None, None
        if window.weighted:
            own, weight = self._weights[row], self._costs[row]
            weights = Weights(own.weight, own.events, own.users, self._spread)
        timed = not window.undated and window.start != window.end
        return ActivitySummary(
            profile,
            Attendance(patterns, users, span.seconds, events),
            slots,
            listed,
            self._config.listed,
            window.ring.length / SECOND if timed else None,
            sample,
            weights,
            weight,
            self._limits.get(group) or self._limits.get(_WHOLE),
            self._limited.get(group, _NOBODY),
        )

    def _mix(self, row: int) -> SymbolSummary:
        top, rows = self._symbols.find(row, self._config.max_symbols)
        columns = (-top.count[rows]).tolist(), top.name[rows].strings(), top.key[rows].tolist()
        symbols, overflow = list(zip(*columns, strict=True)), None
        if rest := self._events[row] + sum(columns[0]):
            overflow = _overflow_name(columns[1])
            symbols.append((-rest, overflow, _OTHER))
        symbols.sort()
        keys, patterns = [key for _, _, key in symbols], []
        for each in self._patterns.get(self._keys[row], ()):
            codes = {key: code for code, key in enumerate(each.keys.tolist())}
            patterns.append(each.counts.select([codes.get(key, -1) for key in keys]))
        if len(logged := self._log[row]) or not patterns:
            patterns.append(self._replayed(logged, keys))
        counts = np.array([-count for count, _, _ in symbols], np.int64)
        names = tuple([name for _, name, _ in symbols])
        transitions = self._transitions_by_name(row, dict(zip(keys, names, strict=True)), overflow)
        return SymbolSummary(names, counts, reduce(add, patterns), overflow, transitions)

    def _transitions_by_name(
        self, row: int, names: dict[int, str], overflow: str | None
    ) -> dict[str, dict[str, int]] | None:
        """Take together the symbols that are not shown. The commonest transitions come first."""
        window = self._window
        if window.unordered or "user" not in window.roles or self._keys[row] == _OTHER:
            return None
        table, rows = self._transitions.find(row)
        rest = overflow or _overflow_name(names.values())
        columns = (
            table.previous[rows].tolist(),
            table.key[rows].tolist(),
            table.count[rows].tolist(),
        )
        transitions: dict[str, dict[str, int]] = {}
        for previous, key, count in zip(*columns, strict=True):
            following, name = (
                transitions.setdefault(names.get(previous, rest), {}),
                names.get(key, rest),
            )
            following[name] = following.get(name, 0) + count
        return transitions

    def _replayed(self, rows: Ints, keys: list[int]) -> PatternCounts:
        """Count the patterns in a group's log. Two tables let burstiness allow for drift."""
        log, config, tables = self._window.log, self._config, min(self._window.ring.tables, 2)
        columns, named = np.empty((4, len(rows)), np.int32), np.array(keys, np.uint64)
        other = [*keys, _OTHER].index(_OTHER)
        logged = log.key.take(rows), log.sequence.take(rows), log.pane.take(rows)
        sequences = _encode(*logged, named, other, tables, columns)
        length, overlapping = config.pattern_length, not config.disjoint
        counters = OccludedCounters(
            tables, length, overlapping, symbols=len(keys), sequences=sequences
        )
        counters.add(columns[0], columns[1], columns[2])
        total = counters.total()
        return total if total.size == len(keys) else total.select(np.arange(len(keys)))


@loop
def _encode(
    key: Keys,
    sequence: Rows32,
    pane: Rows32,
    named: Keys,
    other: int,
    tables: int,
    columns: Rows32,
) -> int:
    """Fill `columns` with the codes, sequences and tables of the events in a log.

    Sequences are numbered from 0 as they appear, and the fourth column lists them. Returns how
    many there are. Linear searches suffice, as logs are short and common symbols come first.
    """
    sequences = number = 0
    for i in range(len(key)):
        code = 0
        while code < len(named) and named[code] != key[i]:
            code += 1
        if not sequences or columns[3, number] != sequence[i]:
            number, columns[3, sequences] = 0, sequence[i]
            while columns[3, number] != sequence[i]:
                number += 1
            sequences += number == sequences
        columns[0, i], columns[1, i] = code if code < len(named) else other, number
        columns[2, i] = min(pane[i], pane[i] & tables - 1)
    return sequences


class _ByGroup:
    """A table's row numbers, sorted by the row of their group and then as `np.lexsort` would."""

    def __init__(self, rows: GroupRows, groups: KeyIndex, *order: NDArray[Any]) -> None:
        labels = groups.find(rows.group)
        by_order = np.lexsort(order) if order else slice(None)
        by_group, self.starts = sorted_by(labels[by_order], groups.size)
        self.rows = by_group if isinstance(by_order, slice) else by_order[by_group]

    def __getitem__(self, group: int) -> Ints:
        return self.rows[self.starts[group] : self.starts[group + 1]]


class _Sorted(Generic[T]):
    """A copy of a table in the order of `_ByGroup`, so that a group's rows are a slice."""

    def __init__(self, table: T, groups: KeyIndex, *order: NDArray[Any]) -> None:
        by_group = _ByGroup(table, groups, *order)
        self.table, self._starts = table[by_group.rows], by_group.starts

    def __getitem__(self, group: int) -> T:
        table, rows = self.find(group)
        return table[rows]

    def find(self, group: int, most: int = sys.maxsize) -> tuple[T, slice]:
        """Return the whole table, and where a group's first rows are in it."""
        start = self._starts[group]
        return self.table, slice(start, min(self._starts[group + 1], start + most))


def _profile(bins: Bins, rows: slice) -> Profile:
    return Profile(bins.value[rows], bins.users[rows])


def _overflow_name(taken: Collection[str]) -> str:
    """Return "other", in as many brackets as it takes to differ from every real name."""
    name = "other"
    while name in taken:
        name = f"({name})"
    return name
