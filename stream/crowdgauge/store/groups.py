"""A window's groups: the row that stands for each in the other tables, its name and its events."""

import numpy as np
from msgspec.structs import replace

from crowdgauge.decode.distinct import distinct, sums_by
from crowdgauge.decode.text import Ints, Keys, Text, key_of
from crowdgauge.state.format import State
from crowdgauge.store.columns import Flags, Rows32, grown
from crowdgauge.store.counts import SlidingCounts
from crowdgauge.store.histogram import MAX_GROUPS
from crowdgauge.store.key_index import positions
from crowdgauge.store.ring import NEVER, PARTS, Ring
from crowdgauge.store.snapshot import OTHER, WHOLE, Groups, GroupSizes, key_array
from crowdgauge.store.tally import tally_of
from estimators.profile import Floats

NO_GROUP = "(none)"  # an empty label would be the whole stream's series
NO_GROUP_NAME = Text.of([NO_GROUP.encode()])
_FIXED_ROWS = 2  # the whole stream, and the groups for which there was no room


def group_key(name: str) -> int:
    """Return the key of the group that is reported under this name."""
    return key_of("" if name == NO_GROUP else name)


class GroupTable(SlidingCounts):
    """A group keeps its row when its last event expires, until `forget` is called."""

    def __init__(self, ring: Ring, weighted: bool) -> None:
        super().__init__(ring, None, MAX_GROUPS, weighted)
        self._none_spelled, self._none = key_array(key_of(NO_GROUP), group_key(NO_GROUP))
        self._partial_until: Ints = np.zeros(0, np.int64)  # the pane, less NEVER
        self._admit(key_array(WHOLE, OTHER))

    @property
    def nbytes(self) -> int:
        return super().nbytes + self._partial_until.nbytes

    @property
    def events(self) -> Ints:
        """The events of each row."""
        return self.counts[: self.index.rows_used].astype(np.int64)

    @property
    def has_any(self) -> bool:
        return self.index.size > _FIXED_ROWS

    @property
    def only_whole(self) -> Rows32:
        """Labels that tell the whole stream, and leave out every group."""
        labels = np.full(self.index.rows_used, -1, np.int32)
        labels[0] = 0
        return labels

    @property
    def drained(self) -> Rows32:
        """The rows of the groups that have no event left."""
        rows = self.index.rows()[_FIXED_ROWS:]
        return np.compress(self.counts[rows] == 0, rows)

    def sizes(self) -> tuple[Keys, Ints]:
        """Return the key and the events of each group that has any."""
        rows = self._live
        return self.index.keys[rows], self.counts[rows].astype(np.int64)

    def sizes_with(self, users: Ints) -> GroupSizes:
        """Describe each group that has events, given the users in every row."""
        rows = self._live
        weights = self.panes.weights_by_row(self.index.rows_used)[rows] if self.weighted else None
        return GroupSizes(
            self.index.keys[rows], self.names.of(rows), self.events[rows], users[rows], weights
        )

    def describe(
        self, told: Keys | None, with_other: bool, oldest: int
    ) -> tuple[Groups, Rows32, Flags]:
        """Return a snapshot's groups, and for each of our rows a label and a flag.

        The label is the snapshot's row that counts it, or -1. The flag says that no other group is
        counted there. Those not among `told` are pooled as OTHER, if it is `with_other`.
        """
        keys, live = self.index.keys[: self.index.rows_used], self.events > 0
        own = live.copy() if told is None else live & (positions(keys, told) >= 0)
        own[0] = live[0] = True
        pooled = live & ~own & with_other
        own[int(OTHER)] |= pooled[int(OTHER)] and pooled.sum() == 1
        rows = np.flatnonzero(own | pooled)
        each = distinct(np.where(own, keys, OTHER)[rows])
        labels = np.full(len(keys), -1, np.int32)
        labels[rows] = each.inverse
        lacking = own & (self._partial_until[: len(keys)] + NEVER >= oldest)
        partial = np.bincount(each.inverse, lacking[rows]) > 0
        by_part, weights = self.panes.sums(
            labels + 1, self.ring.ranges(PARTS), (len(each.keys), PARTS)
        )
        groups = replace(
            Groups.of(each.keys),
            name=self.names.of(rows[each.firsts]),
            by_part=by_part,
            partial=partial,
            weight_by_part=weights,
        )
        return groups, labels, own

    def describe_whole(self) -> Groups:
        """Return only the whole stream's row, whatever the number of groups."""
        by_part, weights = self.by_part(np.zeros(1, np.int64))
        return replace(Groups.of(key_array(WHOLE)), by_part=by_part, weight_by_part=weights)

    def add_to_whole(self, events_by_place: Ints, places: Ints, weights: Floats | None) -> None:
        held = np.flatnonzero(events_by_place)
        sums = None if weights is None else sums_by(places, weights, len(events_by_place))[held]
        whole = np.zeros(len(held), np.int32)
        self._put_in(whole, whole, held, events_by_place[held], sums)

    def add_events(self, names: Text, groups: Rows32, places: Ints, weights: Floats | None) -> None:
        """Count events in the groups that `rows_of` gave them."""
        tally = tally_of(np.zeros(len(groups), np.uint64), groups, places, self.index.keys, weights)
        rows = tally.groups
        self._put_in(rows, np.zeros_like(rows), tally.places, tally.counts, tally.weights)
        new = np.flatnonzero((self.names.numbers.take(rows) == 0) & (rows >= _FIXED_ROWS))
        if len(new):
            self.names.give(rows[new], names[tally.firsts[new]])

    def mark_partial(self, rows: Rows32 | Ints, until: int | Ints) -> None:
        self._partial_until[rows] = until - NEVER

    def rows_of(self, values: Text, room: int, newest: int) -> Rows32:
        """Return each event's group. Past `room` groups, new ones are counted as OTHER."""
        keys = values.keys()
        keys = np.where(keys == self._none_spelled, self._none, keys)
        rows = self.index.find(keys)
        if len(unknown := np.flatnonzero(rows < 0)):
            new = distinct(keys[unknown])
            free = min(room, MAX_GROUPS) + _FIXED_ROWS - self.index.size
            admitted = self._admit(new.keys[np.argsort(-new.counts, kind="stable")[: max(free, 0)]])
            self.mark_partial(admitted, newest if self.counts[int(OTHER)] else NEVER)
            rows[unknown] = self.index.find(keys[unknown]).clip(int(OTHER))
        return rows

    def forget(self, rows: Rows32) -> None:
        """Free the rows of groups that have drained, and their names."""
        self._free(rows)
        self.names.compact(np.flatnonzero(self.names.numbers))

    def state(self, oldest: int) -> State:
        rows = self.index.rows()
        return super().state(oldest) | {"rows": rows, "partial": self._partial_until[rows] + NEVER}

    def restore_rows(self, state: State) -> Rows32:
        """Restore the groups, and return the row that each saved row has now."""
        rows = np.zeros(len(state["keys"]), np.int32)
        rows[state["rows"]] = admitted = self._admit(state["keys"][state["rows"]])
        self.mark_partial(admitted, state["partial"])
        self.restore(state, rows)
        return rows

    @property
    def _live(self) -> Ints:
        return _FIXED_ROWS + np.flatnonzero(self.counts[_FIXED_ROWS:])

    def _admit(self, keys: Keys) -> Rows32:
        rows = self.index.add(keys)
        self._make_room()
        self._partial_until = grown(self._partial_until, self.index.rows_used)
        return rows

    def _retire(self, rows: Rows32) -> None:
        """Keep a drained group's row, since the order of its symbols goes on if it comes back."""
