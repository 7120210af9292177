"""The order of a window's symbols, in the whole stream and in every group.

Pattern counters take tens of kilobytes however few events they hold. So a group's events are only
appended to a log, which is replayed when the group is reported. Once its entries take as
much room as counters would, compaction folds them into counters of its own.
"""

import math
from collections.abc import Iterable
from functools import partial
from itertools import takewhile

import numpy as np
from msgspec.structs import asdict, astuple, replace

from crowdgauge.config.model import Counting
from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.state.format import State
from crowdgauge.store.columns import Flags, Rows32, Table, paired, sorted_by
from crowdgauge.store.key_index import positions
from crowdgauge.store.pattern_counters import PatternCounters
from crowdgauge.store.ring import NEVER
from crowdgauge.store.snapshot import SymbolLog, WindowSnapshot, key_array
from crowdgauge.store.symbols import SymbolTable
from estimators.compiled import loop
from estimators.symbols.histories import PERIOD

_ENTRY_BYTES = 20
_FEWEST_FOLDED = 2048  # events of a group: more spread a fold's fixed cost, and lengthen the log
_SHORTEST_COMPACTED = 2**19  # events in the log
_JOINED_EVERY, _LONG_PIECE = 128, 2**14  # pieces, after which the short ones at the end are joined


class _Log(Table, frozen=True):
    group: Rows32 = np.zeros(0, np.int32)
    key: Keys = np.zeros(0, np.uint64)
    partition: Rows32 = np.zeros(0, np.int32)
    pane: Rows32 = np.zeros(0, np.int32)  # the low bits of its number


class SymbolOrder:
    """Holds the log, and the pattern counters of the whole stream and of the large groups.

    Panes are counted from `oldest`, and -1 is before it. `room` is the bytes for counters.
    """

    def __init__(self, symbols: SymbolTable, config: Counting) -> None:
        self._symbols, self._ring, self._config = symbols, symbols.ring, config
        self._pair_bytes = 8 * self._ring.tables * ((1 << config.pattern_length) - 2)
        self._counters = {0: PatternCounters(self._ring, config, NEVER)}  # by group
        self._pieces = [_Log()]  # of the log; none is ever changed
        self._logged, self._compact_at, self._counter_bytes = 0, _SHORTEST_COMPACTED, 0

    @property
    def nbytes(self) -> int:
        return self._counters[0].nbytes + self.group_bytes

    @property
    def group_bytes(self) -> int:
        """The part of `nbytes` that is for groups, and can be shed."""
        return self._logged * _ENTRY_BYTES + self._counter_bytes

    @property
    def needs_compaction(self) -> bool:
        return self._logged > self._compact_at

    def count(
        self,
        group: int,
        keys: Keys,
        partitions: Rows32,
        panes: Rows32 | Ints,
        oldest: int,
        room: int,
    ) -> None:
        """Give events, which the table of symbols has counted, to a group that has counters."""
        most = min(
            self._config.max_symbols, max(1, math.isqrt(max(room, 0) // self._pair_bytes) - 2)
        )
        codes = self._counters[group].give_codes(
            keys, most, partial(self._symbols.counts_in, group)
        )
        self._counters[group].add(codes, partitions, panes, oldest)

    def log(self, groups: Rows32, keys: Keys, partitions: Rows32, panes: Ints, oldest: int) -> None:
        self._pieces.append(_Log(groups, keys, partitions, (oldest + panes).astype(np.int32)))
        self._logged += len(keys)
        if len(self._pieces) % _JOINED_EVERY == 0:
            short = takewhile(lambda each: len(each) < _LONG_PIECE, reversed(self._pieces))
            if count := len(list(short)):
                self._pieces[-count:] = [_Log.joined(self._pieces[-count:])]

    def compact(self, oldest: int, room: int, gone: Rows32) -> None:
        """Shorten the log, and forget the groups that are `gone`."""
        widths = self._symbols.alphabet_sizes()
        sizes = self._sizes(len(widths), oldest)
        cost = (widths.clip(max=self._config.max_symbols) + 2) ** 2 * self._pair_bytes
        cost[list(self._counters)] = 0
        self._fold((sizes >= _FEWEST_FOLDED) & (sizes * _ENTRY_BYTES >= cost), oldest, room)
        if len(gone):
            self._forget(np.isin(np.arange(len(widths)), gone))
        self._drop_history(oldest)
        self._compact_at = max(2 * self._logged, _SHORTEST_COMPACTED)

    def shed(self, events: Ints, oldest: int) -> None:
        """Drop expired entries. If they are few, the groups with fewest `events` start afresh."""
        before = self.group_bytes
        self._drop_history(oldest)
        if 4 * self.group_bytes < 3 * before:
            return
        nbytes = self._sizes(len(events)) * _ENTRY_BYTES
        nbytes[list(self._counters)] += [each.nbytes for each in self._counters.values()]
        nbytes[0], smallest_first = 0, np.argsort(events, kind="stable")
        last = np.searchsorted(np.cumsum(nbytes[smallest_first]), nbytes.sum() / 2)
        self._forget(np.isin(np.arange(len(events)), smallest_first[: last + 1]) & (nbytes > 0))

    def describe(
        self, window: WindowSnapshot, labels: Rows32, own: Flags, room: int
    ) -> WindowSnapshot:
        """Add the order of symbols to a snapshot, for each group that has a row of its `own`."""
        keys, oldest = window.groups.group, self._ring.oldest_at(window.end or 0)
        counted, log = own & np.isin(np.arange(len(own)), list(self._counters)), _Log()
        if own[1:].any():
            self._fold(counted, oldest, room)
            theirs = (each for each in self._pieces if _has_any(each.group, own))
            log = _Log.joined([log, *(each[own[each.group]] for each in theirs)])
            log = self._without_history(log, oldest)
        patterns = tuple(
            self._counters[group].patterns(int(keys[labels[group]]), oldest)
            for group in np.flatnonzero(counted).tolist()
        )
        coded = np.concatenate([paired(each.keys, key_array(each.group)) for each in patterns])
        return replace(
            window,
            symbols=replace(window.symbols, incumbent=positions(window.symbols.pairs, coded) >= 0),
            log=SymbolLog(
                keys[labels[log.group]], log.key, log.partition, self._panes(log, oldest)
            ),
            patterns=patterns,
        )

    def state(self) -> State:
        counted = [[group, counters.state()] for group, counters in self._counters.items()]
        return {"log": asdict(self._whole_log()), "counted": counted}

    def restore(self, state: State, groups: Rows32, oldest: int) -> None:
        """Go on from a saved state. `groups` gives each saved group's row now."""
        for group, saved in state["counted"]:
            self._counters[int(groups[group])] = PatternCounters(self._ring, self._config, oldest)
            self._counters[int(groups[group])].restore(saved)
        log = _Log.joined([_Log(**state["log"])])
        self._replace_log(replace(log, group=groups[log.group]))
        self._measure_counters()

    def _fold(self, due: Flags, oldest: int, room: int) -> None:
        """Move these groups' events from the log to their counters, as far as there is room."""
        having = [i for i, each in enumerate(self._pieces) if _has_any(each.group, due)]
        if not having:
            return
        sizes = self._sizes(len(due), pieces=[self._pieces[i] for i in having]) * due
        sizes[0] = 1  # Entries that are not due all overwrite this one.
        ends = np.cumsum(sizes)
        log, next_free = _Log(*(np.zeros(ends[-1], c.dtype) for c in astuple(_Log()))), ends - sizes
        for i in having:
            each, into = self._pieces[i], astuple(log)
            _sort_out(each.group, each.key, each.partition, each.pane, due, next_free, *into)
            self._pieces[i] = each[~due[each.group]]
        panes, left = self._panes(log, oldest), [_Log()]
        for group in (np.flatnonzero(sizes[1:]) + 1).tolist():
            held = self._counters[group].nbytes if group in self._counters else 0
            span, free = slice(*ends[group - 1 : group + 1]), room - self._counter_bytes + held
            if held or free > sizes[group] * _ENTRY_BYTES:
                if not held:
                    self._counters[group] = PatternCounters(self._ring, self._config, oldest)
                self.count(group, log.key[span], log.partition[span], panes[span], oldest, free)
                self._counter_bytes += self._counters[group].nbytes - held
            else:
                left.append(log[span])
        self._replace_log(*filter(len, self._pieces), _Log.joined(left))

    def _sizes(self, groups: int, since: int | None = None, pieces: Iterable[_Log] = ()) -> Ints:
        """Return each group's entries, or those of them in the window whose oldest pane this is."""
        sizes, panes = np.zeros(groups, np.int64), 2**32 if since is None else self._ring.panes
        for each in pieces or self._pieces:
            _tally(each.group, each.pane, since or 0, panes, sizes)
        return sizes

    def _forget(self, groups: Flags) -> None:
        self._counters = {row: each for row, each in self._counters.items() if not groups[row]}
        for i, each in enumerate(self._pieces):
            if _has_any(each.group, groups):
                self._pieces[i] = each[~groups[each.group]]
        self._replace_log(*self._pieces)
        self._measure_counters()

    def _drop_history(self, oldest: int) -> None:
        """Only the pieces up to the window's first event are copied."""
        past = takewhile(lambda each: (self._panes(each, oldest) < 0).all(), self._pieces)
        count = len(list(past)) + 1
        early = self._without_history(_Log.joined(self._pieces[:count]), oldest)
        self._replace_log(early, *self._pieces[count:])

    def _without_history(self, log: _Log, oldest: int) -> _Log:
        """Of the events before the window's first, keep only those that can begin a pattern.

        Those are the last few of each symbol that is still in the window. Disjoint patterns also
        depend on how many came before, modulo `PERIOD`.
        """
        old = log[: int(np.append(self._panes(log, oldest) >= 0, True).argmax())]
        if not len(old):
            return log
        each = distinct(paired(old.key, old.group.astype(np.int64) << 32 | old.partition))
        order, from_last = sorted_by(each.inverse, len(each.keys))[0], np.empty(len(old), np.int64)
        from_last[order] = np.cumsum(each.counts)[each.inverse[order]] - np.arange(len(old))
        least = self._config.pattern_length - 1
        needed = least + (each.counts - least) % (PERIOD if self._config.disjoint else 1)
        kept = (from_last <= needed[each.inverse]) & (self._symbols.find(old.key, old.group) >= 0)
        return _Log.joined([old[kept], log[len(old) :]])

    def _panes(self, log: _Log, oldest: int) -> Rows32:
        panes = log.pane - np.int64(oldest).astype(np.int32)
        return np.where((panes >= 0) & (panes < self._ring.panes), panes, np.int32(-1))

    def _whole_log(self) -> _Log:
        if len(self._pieces) > 1:
            self._pieces = [_Log.joined(self._pieces)]
        return self._pieces[0]

    def _replace_log(self, *pieces: _Log) -> None:
        self._pieces, self._logged = list(pieces), sum(map(len, pieces))

    def _measure_counters(self) -> None:
        self._counter_bytes = sum(each.nbytes for row, each in self._counters.items() if row)


@loop
def _has_any(groups: Rows32, wanted: Flags) -> bool:
    found = False
    for i in range(len(groups)):
        found |= wanted[np.uint32(groups[i])]
    return found


@loop
def _tally(groups: Rows32, panes: Rows32, oldest: int, span: int, sizes: Ints) -> None:
    for i in range(len(groups)):
        sizes[np.uint32(groups[i])] += np.uint32(panes[i] - oldest) < span


@loop
def _sort_out(
    group: Rows32,
    key: Keys,
    partition: Rows32,
    pane: Rows32,
    due: Flags,
    next_free: Ints,
    groups: Rows32,
    keys: Keys,
    partitions: Rows32,
    panes: Rows32,
) -> None:
    """Copy each entry to its group's next free row if the group is `due`, and else to row 0."""
    for i in range(len(group)):
        label = np.uint32(group[i] * due[np.uint32(group[i])])
        to = np.uint64(next_free[label])
        groups[to], keys[to], partitions[to], panes[to] = group[i], key[i], partition[i], pane[i]
        next_free[label] += label > 0
