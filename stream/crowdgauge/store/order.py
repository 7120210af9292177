"""The order of a window's symbols, in the whole stream and in every group.

Pattern counters take tens of kilobytes however few events they hold. So a group's events are only
appended to a log, which is replayed when the group is reported. Once its entries take as
much room as counters would, compaction folds them into counters of its own.
"""

import math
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
_MOST_PIECES = 128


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
        if len(self._pieces) > _MOST_PIECES:
            # A piece that is longer than all the later ones stays, so no entry is copied often.
            lengths = np.array([len(each) for each in self._pieces])
            first = int(np.argmax(lengths <= self._logged - np.cumsum(lengths)))
            self._pieces[first:] = [_Log.joined(self._pieces[first:])]

    def compact(self, oldest: int, room: int, gone: Rows32) -> None:
        """Shorten the log, and forget the groups that are `gone`."""
        widths = self._symbols.alphabet_sizes()
        sizes = self._sizes(len(widths), oldest)
        cost = (widths.clip(max=self._config.max_symbols) + 2) ** 2 * self._pair_bytes
        cost[list(self._counters)] = 0
        self._fold((sizes >= _FEWEST_FOLDED) & (sizes * _ENTRY_BYTES >= cost), oldest, room)
        if len(gone):
            self._forget(np.isin(np.arange(len(widths)), gone))
        self._replace_log(self._without_history(self._whole_log(), oldest))
        self._compact_at = max(2 * self._logged, _SHORTEST_COMPACTED)

    def shed(self, events: Ints, oldest: int) -> None:
        """Drop expired entries. If they are few, the groups with fewest `events` start afresh."""
        before = self.group_bytes
        self._replace_log(self._without_history(self._whole_log(), oldest))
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
        # What an earlier fold left seldom has anything due, and is then not copied again.
        untouched = list(takewhile(lambda each: not _has_any(each.group, due), self._pieces))
        if len(untouched) == len(self._pieces):
            return
        del self._pieces[: len(untouched)]
        sizes, length = self._sizes(len(due)) * due, sum(map(len, self._pieces))
        sizes[0] = length - sizes.sum()  # The rest stay in their order, before all of these.
        ends, log = np.cumsum(sizes), _Log(*(np.empty(length, c.dtype) for c in astuple(_Log())))
        next_free = ends - sizes
        while self._pieces:
            each, into = self._pieces.pop(0), astuple(log)
            _sort_out(each.group, each.key, each.partition, each.pane, due, next_free, *into)
        panes, left = self._panes(log, oldest), [log[: ends[0]]]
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
        self._replace_log(*untouched, _Log.joined(left))

    def _sizes(self, groups: int, since: int | None = None) -> Ints:
        """Return each group's entries, or those of them in the window whose oldest pane this is."""
        sizes = np.zeros(groups, np.int64)
        for each in self._pieces:
            inside = slice(None) if since is None else self._panes(each, since) >= 0
            np.add.at(sizes, each.group[inside], 1)
        return sizes

    def _forget(self, groups: Flags) -> None:
        self._counters = {row: each for row, each in self._counters.items() if not groups[row]}
        self._replace_log((log := self._whole_log())[~groups[log.group]])
        self._measure_counters()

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
    """Copy each entry to its group's next free row if the group is `due`, and else to group 0's."""
    for i in range(len(group)):
        label = np.uint32(group[i] * due[np.uint32(group[i])])
        to = np.uint64(next_free[label])
        groups[to], keys[to], partitions[to], panes[to] = group[i], key[i], partition[i], pane[i]
        next_free[label] += 1
