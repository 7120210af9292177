"""A stream's windows at one moment, as columns. Snapshots of its partitions can be merged.

Replicas post them to each other, so the names of the fields are a promise to users. Users, symbols
and groups are given by their keys, and parts are in the ring's order. Columns of weights are None
unless a weight is configured. A cost is the weight if there is one, and otherwise the events.
"""

from typing import Any, Self

import numpy as np
from msgspec import Struct
from msgspec.structs import astuple, replace
from numpy.typing import NDArray

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys, Text
from crowdgauge.report import Records
from crowdgauge.store.columns import Flags, Rows32, Table, paired
from crowdgauge.store.key_index import positions
from crowdgauge.store.ring import PARTS, Ring
from estimators.profile import Floats
from estimators.symbols import PatternCounts

WHOLE = np.uint64(0)  # the key of the group that every event is in
OTHER = np.uint64(1)  # the key of the groups, or symbols, that are taken together
BINS_PER_OCTAVE = 32  # of `Costs`, so that the costs in a bin differ by 2.2% at most
NO_COST = -(2**20)  # the bin of the users whose events all weigh nothing
MOST_STEPS = 24  # of one user in `UserSteps`

_KEYS, _INTS, _FLAGS = np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0, np.bool_)
_FLOATS = np.zeros(0)
_BY_PART, _TEXT = np.zeros((0, PARTS), np.int64), Text(np.zeros(0, np.uint8), _INTS, _INTS)


def key_array(*keys: int | np.uint64) -> Keys:
    return np.array(keys, np.uint64)


def _cost(weights: Floats | None, counts: Ints) -> Floats:
    return counts.astype(np.float64) if weights is None else weights


def _triples(owners: Keys, previous: Keys, symbols: Keys) -> Keys:
    """Return one key for each step. The doubling tells an owner from a symbol with the same key."""
    return paired(paired(symbols, 2 * previous + 2), 4 * owners + 1)


class GroupRows(Table, frozen=True):
    """Rows that each belong to a group."""

    group: Keys = _KEYS

    @classmethod
    def of(cls, groups: Keys) -> Self:
        """Return a row for each of these groups, with zeros and empty text in the other columns."""
        count, nothing = len(groups), np.zeros(len(groups), np.int64)
        columns = (
            Text(_TEXT.data, nothing, nothing)
            if isinstance(empty, Text)
            else None
            if empty is None
            else np.zeros((count, *empty.shape[1:]), empty.dtype)
            for empty in astuple(cls())[1:]
        )
        return cls(groups, *columns)

    def of_groups(self, groups: Keys) -> Self:
        return self[positions(self.group, groups) >= 0]


class Groups(GroupRows, frozen=True):
    """One row for each group that has events, with the whole stream first."""

    name: Text = _TEXT
    by_part: Ints = _BY_PART  # events
    partial: Flags = _FLAGS  # some of its events may have been counted under OTHER
    level: Ints = _INTS  # its UserSample has one user in 2^level
    sampled: Flags = _FLAGS  # only that sample and the busiest users are known
    undercount: Ints = _INTS  # the most by which a busy user's events may be short
    unlisted: Ints = _INTS  # the most events of a user who is not among its TopUsers
    weight_by_part: Floats | None = None
    underweight: Floats | None = None  # the most by which shedding has cut a user's weight

    @property
    def cost_by_part(self) -> Floats:
        return _cost(self.weight_by_part, self.by_part)

    @property
    def cost(self) -> Floats:
        return np.asarray(self.cost_by_part.sum(axis=1))


class GroupSizes(GroupRows, frozen=True):
    """Every group, however the rest of the snapshot takes them together.

    In a merge, a user who is in several parts counts in each.
    """

    name: Text = _TEXT
    events: Ints = _INTS
    users: Ints = _INTS
    weight: Floats | None = None

    @property
    def cost(self) -> Floats:
        return _cost(self.weight, self.events)


class Bins(GroupRows, frozen=True):
    """How many of a group's users have each value."""

    value: Ints = _INTS
    users: Ints = _INTS

    @staticmethod
    def counting(rows: GroupRows, values: NDArray[Any]) -> "Bins":
        return Bins(rows.group, values.astype(np.int64), np.ones(len(rows), np.int64)).summed()

    def summed(self) -> Self:
        return self.reduced(paired(self.group, self.value), users=np.add)


class Costs(GroupRows, frozen=True):
    """A group's users by their weight, in logarithmic bins. It is empty if there is no weight.

    Where the group is sampled, these are already scaled up to estimates for all of its users.
    """

    bin: Ints = _INTS
    users: Ints = _INTS
    cost: Floats = _FLOATS  # of those users together
    events: Ints = _INTS  # likewise

    @staticmethod
    def bins_of(weights: Floats) -> Ints:
        with np.errstate(divide="ignore"):
            bins = np.floor(BINS_PER_OCTAVE * np.log2(weights)).clip(NO_COST)
        return np.asarray(bins, np.int64)

    @staticmethod
    def counting(groups: Keys, weights: Floats, events: Ints, users: Ints) -> "Costs":
        """Bin users, each of whom stands for so many `users`."""
        bins = Costs.bins_of(weights)
        return Costs(groups, bins, users, weights * users, events * users).summed()

    def summed(self) -> "Costs":
        each = distinct(paired(self.group, self.bin))
        sums = (
            np.bincount(each.inverse, column).astype(column.dtype)
            for column in (self.users, self.cost, self.events)
        )
        return Costs(self.group[each.firsts], self.bin[each.firsts], *sums)  # type: ignore[arg-type]


class KeyedRows(GroupRows, frozen=True):
    """Rows for a group's users or symbols, each with its events."""

    key: Keys = _KEYS
    count: Ints = _INTS

    @property
    def pairs(self) -> Keys:
        return paired(self.key, self.group)


class UserSample(KeyedRows, frozen=True):
    """The users with the lowest keys, who are the same ones in every partition."""

    marks: NDArray[np.uint16] = np.zeros(0, np.uint16)  # a bit for each part attended
    weight: Floats | None = None

    @property
    def cost(self) -> Floats:
        return _cost(self.weight, self.count)


class TopUsers(KeyedRows, frozen=True):
    """The costliest users of each group, in no order."""

    name: Text = _TEXT  # empty if only the key is known
    by_part: Ints = _BY_PART
    weight: Floats | None = None
    weight_by_part: Floats | None = None

    @property
    def cost(self) -> Floats:
        return _cost(self.weight, self.count)

    @property
    def cost_by_part(self) -> Floats:
        return _cost(self.weight_by_part, self.by_part)


class TopSymbols(KeyedRows, frozen=True):
    name: Text = _TEXT
    incumbent: Flags = _FLAGS  # its patterns are being counted


class WatchedUsers(KeyedRows, frozen=True):
    """The users whom detection looks at, and those who were asked for.

    They are the whole stream's costliest and busiest, and anyone in any group who may be near a
    limit. Each has a row for the whole stream, and for each of their groups in which they are near
    a limit, which has over half of their cost, or which has a limit of its own. None is pooled.
    """

    name: Text = _TEXT  # empty if only the key is known
    cost: Floats = _FLOATS  # the sum of the weights, or else the count
    first: Ints = _INTS  # the first event of their unbroken stay, which may be before the window
    last: Ints = _INTS
    group_name: Text = _TEXT  # in a row of the whole stream, that of a recent event of theirs


class UserPanes(KeyedRows, frozen=True):
    """What each of the WatchedUsers did in each pane in which they acted."""

    pane: Ints = _INTS  # as `Ring.pane_of` numbers it
    cost: Floats = _FLOATS


class Transitions(KeyedRows, frozen=True):
    """How often the symbol `key` directly follows `previous` within one user's events."""

    previous: Keys = _KEYS

    def summed(self) -> Self:
        return self.reduced(_triples(self.group, self.previous, self.key), count=np.add)


class UserSteps(Table, frozen=True):
    """The transitions of single users, counted since each became one of the busiest.

    `previous` is OTHER for an event that follows nothing that is known, and for the steps past a
    user's commonest. So each user's rows add up to their events, for each symbol that is given.
    """

    user: Keys = _KEYS
    previous: Keys = _KEYS
    symbol: Keys = _KEYS
    by_age: Ints = _BY_PART  # events in each twelfth of the window, the newest last

    def shortened(self) -> "UserSteps":
        """Add up equal rows, and keep each user's `MOST_STEPS` commonest steps and symbols."""
        steps = self._summed()
        for column in ("previous", "symbol"):
            rows = np.flatnonzero((steps.previous == OTHER) == (column == "symbol"))
            users = distinct(steps.user[rows])
            if len(rows := rows[users.counts[users.inverse] > MOST_STEPS]):
                many, users = steps[rows], distinct(steps.user[rows])
                ties = _triples(many.user, many.previous, many.symbol)
                order = np.lexsort((ties, -many.by_age.sum(axis=1), users.inverse))
                starts = np.cumsum(users.counts) - users.counts
                rank = np.arange(len(rows)) - starts[users.inverse[order]]
                keys = getattr(steps, column).copy()
                keys[rows[order[rank >= MOST_STEPS]]] = OTHER
                steps = replace(steps, **{column: keys})._summed()
        return steps

    def _summed(self) -> "UserSteps":
        return self.reduced(_triples(self.user, self.previous, self.symbol), by_age=np.add)


class SymbolNames(Table, frozen=True):
    key: Keys = _KEYS
    name: Text = _TEXT


class SymbolLog(GroupRows, frozen=True):
    """The symbols of the groups that are too small for pattern counters, in order of arrival."""

    key: Keys = _KEYS
    sequence: Rows32 = np.zeros(0, np.int32)  # order exists only within one
    pane: Rows32 = np.zeros(0, np.int32)  # from the window's oldest; -1 is before it


class Patterns(Struct, frozen=True):
    """The pattern counts of one group, and the key of the symbol that has each code."""

    group: int
    keys: Keys
    counts: PatternCounts


class WindowSnapshot(Struct, frozen=True, kw_only=True, omit_defaults=True):
    window: str
    ring: Ring
    roles: tuple[str, ...] = ()  # which of "user", "symbol" and "weight" are counted
    start: int | None = None  # of the time observed; None if nothing has been
    end: int | None = None
    lacks_records: bool = False
    undated: bool = False  # it holds events whose times are not known
    coverage: float | None = None  # among replicas: the share of partitions that are up to date
    groups: Groups = Groups.of(key_array(WHOLE))
    sizes: GroupSizes = GroupSizes()
    profile: Bins = Bins()  # by count
    attendance: Bins = Bins()  # by the parts attended
    slots: Bins = Bins()  # by the number of slots attended
    costs: Costs = Costs()
    users: UserSample = UserSample()
    top: TopUsers = TopUsers()
    symbols: TopSymbols = TopSymbols()
    log: SymbolLog = SymbolLog()
    patterns: tuple[Patterns, ...] = ()
    watched: WatchedUsers = WatchedUsers()
    user_panes: UserPanes = UserPanes()
    user_steps: UserSteps = UserSteps()
    step_names: SymbolNames = SymbolNames()  # of the symbols in `user_steps`
    transitions: Transitions = Transitions()
    # The order of users' events is not known, as when they span partitions. It has no transitions.
    unordered: bool = False

    @property
    def events(self) -> int:
        return int(self.groups.by_part[:1].sum())

    @property
    def weighted(self) -> bool:
        return "weight" in self.roles

    @property
    def partial(self) -> bool:
        """Whether the window is not yet full, or lacks records or their times, in any group."""
        if self.start is None or self.end is None:
            return True
        young = self.ring.pane_of(self.start) > self.ring.oldest_at(self.end)
        return young or self.lacks_records or self.undated


class Snapshot(Struct, frozen=True):
    records: Records
    windows: tuple[WindowSnapshot, ...]
    # Of the whole stream alone, each as it was at one of the instants that a history observes.
    closed: tuple[WindowSnapshot, ...] = ()
