"""The store of one window: its groups, users and symbols, which slide together by whole panes.

Each of the three is a `SlidingCounts`, in which a row is a group and a key and has a count in each
pane. The whole stream is the group that every event is in. Two histograms for each group follow
every change of a user's row: the profile, of users by their count, and presence, of users by the
parts of the window in which they acted.
"""

import math
from collections.abc import Collection

import numpy as np
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.state.format import State
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.columns import Rows32
from crowdgauge.store.counts import Added, SlidingCounts
from crowdgauge.store.detail import MORE_LISTED, WATCHED, Detail
from crowdgauge.store.floors import WatchFloors
from crowdgauge.store.groups import GroupTable
from crowdgauge.store.order import SymbolOrder
from crowdgauge.store.panes import MAX_ROWS
from crowdgauge.store.ring import NEVER, PARTS, Ring
from crowdgauge.store.snapshot import GroupSizes, WindowSnapshot, key_array
from crowdgauge.store.steps import StepTable
from crowdgauge.store.symbols import SymbolTable
from crowdgauge.store.trails import Steps
from crowdgauge.store.transitions import TransitionTable
from crowdgauge.store.user_snapshot import with_users
from crowdgauge.store.users import UserTable
from crowdgauge.store.watched import watched_rows, with_watched

__all__ = ["MORE_LISTED", "Detail", "WindowStore"]

_GROUP_BYTES = 512  # of a group's own row and panes, which cannot be shed, if it is in most panes
_ORDER_SHARE = 2  # pattern counters, which cannot be sampled, may take one part in so many
# The users of the groups that are told together are compared, to find those who are in several.
# Each takes about so many bytes meanwhile, and a sample stands for them if there is no room.
_COMPARED_BYTES = 160
_HARMLESS_UNDATED = 0.02  # the share of events that may lack a time without spoiling the rates
_TOO_SMALL_TO_SHED = 2**16  # bytes
_FEW_DRAINED = 1000  # groups, which are not worth a compaction
_MOST_ROWS = 0.9 * MAX_ROWS  # of a table, which leaves room for the next batch
_UNSET = -NEVER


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
        in_time_order: bool = False,
    ) -> None:
        """If events come `in_time_order`, a user's order is known across partitions too."""
        self.name, self.ring, self._budget = name, ring, budget
        self.patterns = config.pattern_length, config.disjoint
        self.groups, self._in_time_order = GroupTable(ring, bool(config.weight)), in_time_order
        index, listed = self.groups.index, config.listed + MORE_LISTED
        self._floors, both = WatchFloors(ring, config, index), {"user", "symbol"} <= {*roles}
        self.users = (
            UserTable(ring, index, listed, self._floors, bool(config.weight), both)
            if "user" in roles
            else None
        )
        self._transitions = TransitionTable(ring, index) if both else None
        self._steps = StepTable(self.users) if self.users and both else None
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
        return sum(part.nbytes for part in (*self._tables, self._order) if part)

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
            for table in self._tables:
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
        self.groups.add_to_whole(by_place, places, events.weights)
        self._floors.seconds = self._seconds()
        whole = self._count(events, np.zeros(len(events), np.int32), panes[inside], places)
        if self._order:
            keys, room = batch.texts["symbol"].keys(), self._budget.even_share() // _ORDER_SHARE
            self._order.count(0, keys, batch.partitions, panes, oldest, room)
        if names := batch.texts.get("group"):
            groups = self.groups.rows_of(names, self._room // _GROUP_BYTES, self._newest)
            self.groups.add_events(names[inside], groups[inside], places, events.weights)
            self._count(events, groups[inside], panes[inside], places)
            if self.users and whole:
                self.users.note_groups(whole[0], groups[inside])
            if self._order:
                self._order.log(groups, keys, batch.partitions, panes, oldest)
            self._compact()
        if self._steps and whole:
            self._steps.add_steps(whole[0], whole[1].pairs, places, events.texts["symbol"])
        self.keep_to_budget()

    def keep_to_budget(self) -> None:
        """Shed any table that is short of rows, and then what is least missed until it fits."""
        for table in self._tables:
            if table.index.size >= _MOST_ROWS:
                self._shed(table)
        while True:
            held = self.nbytes
            self._room = self._budget.room_for(self, held)
            if held <= self._room or not self._shed_least_missed(held):
                return

    def snapshot(self, detail: Detail, complete_from: int = NEVER) -> WindowSnapshot:
        """Describe the window as it is now. Before `complete_from`, records were missed."""
        groups, labels, own = self.groups.describe(detail.groups, detail.with_other, self.oldest)
        window = replace(self._outline(complete_from), groups=groups)
        if self.users:
            pooled = self._room // _COMPARED_BYTES * (detail.groups is not None)
            costs, chosen = self.users.exact_costs(), np.zeros(0, np.int64)
            window = with_users(
                self.users, window, labels, detail.sample_sizes(groups, pooled), costs
            )
            if detail.watched:
                floors = self._floors
                floors.watched = max(floors.watched, detail.watched)
                floors.rate, floors.seconds = detail.watched_above, self._seconds()
                chosen = watched_rows(self.users, self.users.scores(costs), detail, self._room)
                if self._steps and self.users.weighted:
                    chosen = np.append(chosen, self._steps.busiest_users(detail.watched))
            window = self._with_watched(window, chosen, detail.users)
        if detail.with_sizes:
            window = replace(window, sizes=self.group_sizes())
        if self.symbols:
            window = replace(window, symbols=self.symbols.top(groups.group, labels, own))
        if self._transitions:
            window = self._transitions.describe(window, own)
        if self._order:
            window = self._order.describe(window, labels, own, self._room // _ORDER_SHARE)
        return window

    def look_up(self, users: Keys, complete_from: int = NEVER) -> WindowSnapshot:
        """Describe only these users, as watched ones, and the whole stream's row of the groups."""
        groups = self.groups.describe_whole()
        if self.users:
            groups = self.users.with_sheddings(groups, self.groups.only_whole)
        unordered = bool(self._transitions and self._transitions.is_unordered(self.oldest))
        window = replace(self._outline(complete_from), groups=groups, unordered=unordered)
        return self._with_watched(window, np.zeros(0, np.int64), users)

    def users_above(self, cost: float) -> int:
        """Return how many of the whole stream's users who are held cost more than this."""
        return self.users.above(cost) if self.users else 0

    def group_sizes(self) -> GroupSizes:
        if not self.groups.has_any:
            return GroupSizes()
        users = self.users.users_by_group() if self.users else np.zeros_like(self.groups.events)
        return self.groups.sizes_with(users)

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
            "transitions": self._transitions and self._transitions.state(oldest),
            "steps": self._steps and self._steps.saved(oldest),
            "watched": [self._floors.watched, self._floors.rate],
        }

    def restore(self, state: State) -> None:
        """If it was saved with other patterns, the order of symbols is counted afresh."""
        self.clock, self._begun_at = state["clock"], state["begun_at"]
        self._last_gone = state["last_gone"]
        for values, name in ((self._first_times, "first_times"), (self._undated, "undated")):
            for pane, value in state[name]:
                values[pane % self.ring.panes] = value
        rows = self.groups.restore_rows(state["groups"])
        self._floors.watched, self._floors.rate = state["watched"] or (WATCHED, math.inf)
        self._floors.seconds = self._seconds()
        if self.users:
            self.users.restore(state["users"], rows)
        if self.symbols:
            self.symbols.restore(state["symbols"], rows)
        if self._steps and state["steps"]:
            self._steps.restore_saved(state["steps"])
        if self._transitions and state["transitions"]:
            self._transitions.restore(state["transitions"], rows)
        elif self._transitions and self.events:
            self._transitions.begin_after(self._newest)
        if self._order and tuple(state["patterns"]) == self.patterns:
            self._order.restore(state["order"], rows, self.oldest)
        self._room = self._budget.room_for(self, self.nbytes)

    @property
    def _newest(self) -> int:
        return self.ring.pane_of(self.clock)

    @property
    def _tables(self) -> list[SlidingCounts]:
        tables = self.users, self.symbols, self._transitions, self._steps, self.groups
        return [each for each in tables if each]

    def _count(
        self, events: Batch, groups: Rows32, panes: Ints, places: Ints
    ) -> tuple[Added, Steps] | None:
        """Count events in the whole stream, or each in its group. Return what their users did."""
        symbols = key_array()
        if self.symbols:
            self.symbols.add(events.texts["symbol"], groups, places)
            symbols = events.texts["symbol"].keys()
        if not self.users:
            return None
        added = self.users.add(events.texts["user"], groups, places, events.weights)
        columns = events.times, symbols, events.partitions, panes
        steps = self.users.trails.follow(
            added.rows, added.tally.inverse, *columns, self.oldest, self._in_time_order
        )
        if self._transitions:
            self._transitions.add_steps(steps, groups)
        if self._steps:
            self._steps.admit(added, events.texts["user"])
        return added, steps

    def _shed_least_missed(self, held: int) -> bool:
        """Shed one large part, and tell if it helped.

        The groups' order goes first, then steps and pairs, then users or symbols, and last of all
        the pairs of the whole stream.
        """
        if self._order and self._order.group_bytes > held // 8:
            self._order.shed(self.groups.events, self.oldest)
            return self.nbytes < held
        tables = filter(None, (self.users, self.symbols))
        largest = max(tables, key=lambda each: each.nbytes, default=None)
        in_turn = self._steps, self._transitions, largest, self._transitions
        for turn, table in enumerate(in_turn, 1):
            if table and table.nbytes >= max(_TOO_SMALL_TO_SHED, held // 8):
                self._shed(table, is_last=turn == len(in_turn))
                if self.nbytes < held:
                    return True
        return False

    def _shed(self, table: SlidingCounts, is_last: bool = False) -> None:
        match table:
            case UserTable():
                table.shed(self._newest)
            case SymbolTable():
                self.groups.mark_partial(table.shed(self.groups.events), self._newest)
            case StepTable():
                table.shed()
            case TransitionTable() if self.symbols:
                table.shed(self.symbols.shown(), self.groups.events, self._newest, not is_last)

    def _outline(self, complete_from: int) -> WindowSnapshot:
        roles = {"user": self.users, "symbol": self.symbols, "weight": self.groups.weighted}
        return WindowSnapshot(
            window=self.name,
            ring=self.ring,
            roles=tuple(role for role, counted in roles.items() if counted),
            start=self._start() if self.clock > NEVER else None,
            end=self.clock if self.clock > NEVER else None,
            lacks_records=self.joined_late or complete_from > self.ring.start_of(self.oldest),
            undated=self.has_undated,
        )

    def _with_watched(
        self, window: WindowSnapshot, chosen: Ints, asked: Keys | None
    ) -> WindowSnapshot:
        if not self.users or (asked is None and not len(chosen)):
            return window
        window = with_watched(window, self.users, self.groups, chosen, asked)
        return (
            self._steps.describe(window, self.symbols) if self._steps and self.symbols else window
        )

    def _seconds(self) -> float:
        """Return the time observed, but at least that of a pane."""
        return max(self.clock + 1 - self._start(), self.ring.length / self.ring.panes) / SECOND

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
