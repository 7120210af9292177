"""The store of one window: its groups, users and symbols, which slide together by whole panes."""

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.state.format import State
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.columns import Rows32
from crowdgauge.store.groups import GroupTable
from crowdgauge.store.order import SymbolOrder
from crowdgauge.store.panes import MAX_ROWS
from crowdgauge.store.ring import NEVER, PARTS, Ring
from crowdgauge.store.snapshot import OTHER, WHOLE, Groups, WindowSnapshot
from crowdgauge.store.symbols import SymbolTable
from crowdgauge.store.users import UserTable

_GROUP_BYTES = 512  # of a group's own row and panes, which cannot be shed, if it is in most panes
_ORDER_SHARE = 2  # pattern counters, which cannot be sampled, may take one part in so many
MORE_LISTED = 40  # than are shown, since a user can be near the top of all parts and top of none
_FEWEST_SAMPLED = 256  # users of a group
# The users of the groups that are told together are compared, to find those who are in several.
# Each takes about so many bytes meanwhile, and a sample stands for them if there is no room.
_COMPARED_BYTES = 160
_HARMLESS_UNDATED = 0.02  # the share of events that may lack a time without spoiling the rates
_TOO_SMALL_TO_SHED = 2**16  # bytes
_FEW_DRAINED = 1000  # groups, which are not worth a compaction
_UNSET = -NEVER


@dataclass(frozen=True, slots=True)
class Detail:
    """Says which groups, and how many of their users, a snapshot describes."""

    groups: Keys | None = None  # those that get rows of their own; None is all
    with_other: bool = True  # the rest are pooled as OTHER, or else left out
    sample: int = 0  # about so many users are given by their keys
    with_sizes: bool = False  # of every group
    watched: int = 0  # so many of the whole stream's costliest users are among the WatchedUsers
    # With them comes anyone whose rate over the window is above this cost a second. Where a limit
    # is set, the store works that out itself.
    watched_above: float = math.inf
    users: Keys | None = None  # these are among them too, in every group that they acted in


class WindowStore:
    """Holds the events from the start of its oldest pane up to `clock`."""

    def __init__(
        self,
        name: str,
        ring: Ring,
        config: Counting,
        roles: Collection[str],
        budget: MemoryBudget,
        with_order: bool = True,
    ) -> None:
        self.name, self.ring, self._budget = name, ring, budget
        self.patterns = config.pattern_length, config.disjoint
        self.groups = GroupTable(ring)
        index, listed = self.groups.index, config.listed + MORE_LISTED
        self.users = UserTable(ring, index, listed) if "user" in roles else None
        self.symbols = SymbolTable(ring, index, config.max_symbols) if "symbol" in roles else None
        self._order = SymbolOrder(self.symbols, config) if self.symbols and with_order else None
        self.clock = NEVER
        self.retires_at: int | None = None  # set if the settings no longer name it
        self._begun_at = NEVER  # if it was added to a stream, the stream's time then
        self._last_gone = NEVER  # the newest pane before the window that had an event
        # By place in the ring: the time of the first event, and the events of a backlog.
        self._first_times, self._undated = np.full(ring.panes, _UNSET), np.zeros(ring.panes, int)
        self._room = budget.room_for(self, 0)

    @property
    def oldest(self) -> int:
        return self.ring.oldest_at(self.clock)

    @property
    def events(self) -> int:
        return int(self.groups.counts[0])

    @property
    def nbytes(self) -> int:
        parts = self.groups, self.users, self.symbols, self._order
        return sum(part.nbytes for part in parts if part)

    @property
    def has_undated(self) -> bool:
        """Whether it holds events whose times are not known, so that it can give no rates."""
        return bool(self._undated.sum() > _HARMLESS_UNDATED * self.events)

    @property
    def joined_late(self) -> bool:
        """Whether it lacks events because it was added to the stream less than its length ago."""
        return self._begun_at > max(self.ring.start_of(self.oldest), NEVER)

    def begin_at(self, clock: int) -> None:
        """Join a stream that has come this far, without the events that it has had."""
        self._begun_at = clock
        self.advance(clock)

    def expect_undated(self, time: int, events: int) -> None:
        """Note that events are coming which happened at any time up to this one."""
        long_span = time - self.clock > self.ring.length // PARTS
        if (long_span or self._undated.any()) and self.ring.pane_of(time) >= self.oldest:
            self.advance(time)
            self._undated[self.ring.pane_of(time) % self.ring.panes] += events

    def advance(self, clock: int) -> None:
        before, self.clock = self.oldest, max(self.clock, clock)
        if gone := min(self.oldest - before, self.ring.panes):
            places = (before % self.ring.panes + np.arange(gone)) % self.ring.panes
            if len(held := np.flatnonzero(self._first_times[places] != _UNSET)):
                self._last_gone = before + int(held[-1])
            self._first_times[places], self._undated[places] = _UNSET, 0
            for table in filter(None, (self.users, self.symbols, self.groups)):
                table.expire(places)
            if self.users:
                self.users.forget_sheddings(self.oldest)

    def add(self, batch: Batch) -> None:
        """Slide to the newest event, and count. Events from before the window count for order."""
        if not len(batch):
            return
        self.advance(int(batch.times.max()))
        oldest, inside = self.oldest, slice(None)
        panes, places, by_place = self.ring.locate(batch.times, oldest, self._first_times)
        if by_place.sum() < len(batch):
            self._last_gone = max(self._last_gone, oldest + int(panes[panes < 0].max()))
            panes, inside = panes.clip(-1), panes >= 0  # type: ignore[assignment]
        events, places = batch[inside], places[inside]
        self.groups.add_to_whole(by_place)
        self._count(events, np.zeros(len(events), np.int32), places, places)
        if self._order:
            keys, room = batch.texts["symbol"].keys(), self._budget.even_share() // _ORDER_SHARE
            self._order.count(0, keys, batch.partitions, panes, oldest, room)
        if names := batch.texts.get("group"):
            groups = self.groups.rows_of(names, self._room // _GROUP_BYTES, self._newest)
            cells = groups[inside] * np.int64(self.ring.panes) + places
            self.groups.add_events(groups[inside], places, cells, names[inside])
            self._count(events, groups[inside], places, cells)
            if self._order:
                self._order.log(groups, keys, batch.partitions, panes, oldest)
            self._compact()
        self.keep_to_budget()

    def keep_to_budget(self) -> None:
        """Shed what is least missed until it fits: the groups' order, then the largest table."""
        tables = [each for each in (self.users, self.symbols) if each]
        while tables:
            held = self.nbytes
            self._room = self._budget.room_for(self, held)
            if held <= self._room and all(each.index.size < 0.9 * MAX_ROWS for each in tables):
                return
            table = max(tables, key=lambda each: each.nbytes)
            if self._order and self._order.group_bytes > held // 8:
                self._order.shed(self.groups.events, self.oldest)
            elif table.nbytes < max(_TOO_SMALL_TO_SHED, held // 8):
                return
            elif isinstance(table, UserTable):
                table.shed(self._newest)
            else:
                self.groups.mark_partial(table.shed(self.groups.events), self._newest)
            if self.nbytes >= held:
                return

    def snapshot(self, detail: Detail, complete_from: int = NEVER) -> WindowSnapshot:
        """Describe the window as it is now. Before `complete_from`, records were missed."""
        window = WindowSnapshot(
            window=self.name,
            ring=self.ring,
            roles=("user",) * bool(self.users) + ("symbol",) * bool(self.symbols),
            start=self._start() if self.clock > NEVER else None,
            end=self.clock if self.clock > NEVER else None,
            lacks_records=self.joined_late or complete_from > self.ring.start_of(self.oldest),
            undated=self.has_undated,
        )
        groups, labels, own = self.groups.describe(detail.groups, detail.with_other, self.oldest)
        window = replace(window, groups=groups)
        if self.users:
            pooled = self._room // _COMPARED_BYTES * (detail.groups is not None)
            window = self.users.describe(window, labels, sample_sizes(groups, detail, pooled))
        if detail.with_sizes and self.groups.has_any:
            users = self.users.users_by_group() if self.users else np.zeros(len(labels), np.int64)
            window = replace(window, sizes=self.groups.sizes_with(users))
        if self.symbols:
            window = replace(window, symbols=self.symbols.top(groups.group, labels, own))
        if self._order:
            window = self._order.describe(window, labels, own, self._room // _ORDER_SHARE)
        return window

    def state(self) -> State:
        oldest = self.oldest
        return {
            "ring": [self.ring.length, self.ring.slots],
            "patterns": self.patterns,
            "clock": self.clock,
            "retires_at": self.retires_at,
            "begun_at": self._begun_at,
            "last_gone": self._last_gone,
            "first_times": self._by_pane(self._first_times, _UNSET),
            "undated": self._by_pane(self._undated, 0),
            "groups": self.groups.state(oldest),
            "users": self.users and self.users.state(oldest),
            "symbols": self.symbols and self.symbols.state(oldest),
            "order": self._order and self._order.state(),
        }

    def restore(self, state: State) -> None:
        """If it was saved with other patterns, the order of symbols is counted afresh."""
        self.clock, self._begun_at = state["clock"], state["begun_at"]
        self._last_gone = state["last_gone"]
        for values, name in ((self._first_times, "first_times"), (self._undated, "undated")):
            for pane, value in state[name]:
                values[pane % self.ring.panes] = value
        rows = self.groups.restore_rows(state["groups"])
        if self.users:
            self.users.restore(state["users"], rows)
        if self.symbols:
            self.symbols.restore(state["symbols"], rows)
        if self._order and tuple(state["patterns"]) == self.patterns:
            self._order.restore(state["order"], rows, self.oldest)
        self._room = self._budget.room_for(self, self.nbytes)

    @property
    def _newest(self) -> int:
        return self.ring.pane_of(self.clock)

    def _count(self, events: Batch, groups: Rows32, places: Ints, cells: Ints) -> None:
        for table, role in ((self.users, "user"), (self.symbols, "symbol")):
            if table:
                table.add(events.texts[role].keys(), groups, places, cells, events.texts[role])

    def _compact(self) -> None:
        """Forget the groups that have left, once they are most of them or the log is long."""
        held, room = self.groups.index.size, self._room // _GROUP_BYTES
        left = held - np.count_nonzero(self.groups.counts)
        crowded = left > max(held // 2, _FEW_DRAINED) or (held >= room and left > held // 16 + 1)
        if crowded or (self._order and self._order.needs_compaction):
            drained = self.groups.drained
            if self._order:
                self._order.compact(self.oldest, self._room // _ORDER_SHARE, drained)
            self.groups.forget(drained)

    def _start(self) -> int:
        """Return where the time observed begins. After a silent window, the stream begins anew."""
        opens, first = self.ring.start_of(self.oldest), int(self._first_times.min())
        if self.joined_late:
            return min(self._begun_at, first)
        running = self._last_gone >= self.oldest - self.ring.panes
        return opens if running or first == _UNSET else first

    def _by_pane(self, values: Ints, unset: int) -> list[tuple[int, int]]:
        oldest, panes = self.oldest, self.ring.panes
        places = np.flatnonzero(values != unset).tolist()
        return [(oldest + (place - oldest) % panes, int(values[place])) for place in places]


def sample_sizes(groups: Groups, detail: Detail, pooled: int = 0) -> Ints:
    """Return about how many users of each group a snapshot gives by their keys."""
    each = detail.sample and max(detail.sample // len(groups), _FEWEST_SAMPLED)
    return np.select(
        [groups.group == WHOLE, groups.group == OTHER], [detail.sample, max(each, pooled)], each
    )
