"""A window's users in every group: their counts, and the profile and presence that follow."""

from collections.abc import Iterator
from typing import Any, TypeAlias

import numpy as np
from msgspec.structs import asdict, replace
from numpy.typing import NDArray

from crowdgauge.decode.text import Ints, Keys, Text
from crowdgauge.state.format import State
from crowdgauge.store import sampling
from crowdgauge.store.columns import Flags, Rows32, grown, paired, spans
from crowdgauge.store.counts import Added, SlidingCounts
from crowdgauge.store.floors import WatchFloors
from crowdgauge.store.histogram import Histogram
from crowdgauge.store.key_index import KeyIndex
from crowdgauge.store.panes import entries
from crowdgauge.store.presence import Presence
from crowdgauge.store.ranking import TRACE
from crowdgauge.store.ring import NEVER, PARTS, Ring
from crowdgauge.store.snapshot import (
    OTHER,
    GroupRows,
    Groups,
)
from crowdgauge.store.trails import Trails
from estimators.compiled import loop
from estimators.profile import Floats

Scores: TypeAlias = NDArray[Any]  # counts or weights, by row

# Users are named from a little lower than they are watched from, since a running weight is rough
# and the watched rate changes between snapshots.
_ROUGHNESS, _RATE_MAY_FALL = 1e-3, 0.5
_DOUBT, _MOST_CLOSE = 1e-5, 64  # in a rank: a share of the cost, and the users within it


class Sheddings(GroupRows, frozen=True):
    """When each group lost users, by quarters of the window. It is exact once `pane` expires."""

    pane: Ints = np.zeros(0, np.int64)
    level: Ints = np.zeros(0, np.int64)  # one user in 2^level was kept
    largest_dropped: Ints = np.zeros(0, np.int64)
    costliest_dropped: Floats | None = None


class UserTable(SlidingCounts):
    """With weights, each row has a rough running sum, which only decides whom to name and follow.

    Whatever is reported is added up afresh from the panes, and that also sets the rough sums right.
    """

    _latest_groups: Rows32  # by row of the whole stream; it is only a hint, and is never saved

    def __init__(
        self,
        ring: Ring,
        group_index: KeyIndex,
        listed: int,
        floors: WatchFloors,
        weighted: bool,
        with_steps: bool,
    ) -> None:
        self.floors, self._with_steps = floors, with_steps
        super().__init__(ring, group_index, listed, weighted)
        self.listed, self._sheddings = listed, Sheddings()

    @property
    def nbytes(self) -> int:
        by_row = self.trails.rows.nbytes + self._rough.nbytes + self._latest_groups.nbytes
        presences = sum(each.nbytes for each in self.presences)
        return super().nbytes + self.profile.nbytes + presences + by_row

    @property
    def costs(self) -> Scores:
        """Each row's events, or its rough weight."""
        return self._rough if self.weighted else self.counts

    def forget_sheddings(self, oldest: int) -> None:
        self._sheddings = self._sheddings[self._sheddings.pane >= oldest]

    def users_by_group(self) -> Ints:
        """Return the users in each row of the groups, scaled up from its sample if it was shed."""
        count = self.group_index.rows_used
        if not len(self._sheddings):
            groups, _, users = self.profile.bins()
            return np.bincount(groups, users, count).astype(np.int64)
        rows, levels = np.flatnonzero(self.counts), self._levels()
        return _scaled_up(self.keys(rows), self.groups[rows], levels)

    def exact_costs(self) -> Scores:
        """Return the cost of each row in use, which for weights is added up afresh."""
        if not self.weighted:
            return self.counts[: self.index.rows_used]
        weights = self.panes.weights_by_row(self.index.rows_used)
        self._rough[: len(weights)] = weights
        return weights

    def entries_of(self, rows: Ints) -> tuple[Rows32, Ints, Ints, Floats | None]:
        at, places, counts, weights = super().entries_of(rows)
        if weights is not None:
            self._rough[rows] = np.bincount(at, weights, len(rows))
        return at, places, counts, weights

    def scores(self, costs: Scores) -> Scores:
        """Return the `exact_costs`, with a trace for those whose events all weigh nothing."""
        if not self.weighted or np.count_nonzero(costs) == self.index.size:
            return costs
        return np.maximum(costs, TRACE, out=costs.copy(), where=self.counts[: len(costs)] > 0)

    def above(self, cost: float) -> int:
        """Return how many of the whole stream's users cost more than this.

        Weights that are too close to tell by their rough sums are added up afresh. If very many
        are that close, they are taken to be the same.
        """
        doubt, close = cost * _DOUBT * self.weighted, np.empty(_MOST_CLOSE + 1, np.int64)
        used = slice(self.index.rows_used)
        clearly, size = _count_above(self.costs[used], self.groups, cost, doubt, close)
        at, _, _, weights = self.entries_of(close[:size])
        return clearly + int(np.count_nonzero(np.bincount(at, weights) > cost))

    def near_a_limit(self) -> Ints:
        return np.flatnonzero(self.costs > self.floors.by_group()[self.groups])

    def spans(self) -> Iterator[slice]:
        """Yield the rows in use, a few at a time."""
        return spans(self.index.rows_used)

    def note_groups(self, whole: Added, groups: Rows32) -> None:
        """Take the group of each of the events that were just added to the whole stream."""
        self._latest_groups = grown(self._latest_groups, self.index.rows_used)
        self._latest_groups.put(whole.rows, groups.take(whole.tally.firsts))

    def rows_in_groups(self, keys: Keys, rows: Ints) -> tuple[Ints, Rows32]:
        """Given distinct users and their `rows`, return their rows in real groups, and whose.

        Most users have all their events in their latest group, and are looked for nowhere else.
        """
        self._latest_groups = grown(self._latest_groups, self.index.rows_used)
        there = self.find(keys, latest := self._latest_groups[rows])
        settled = (latest > int(OTHER)) & (there >= 0) & (self.groups[there] == latest)
        settled &= (self.counts[there] == self.counts[rows]) & (not len(self._sheddings))
        rest = np.flatnonzero(~settled)
        found, whose = self._search_groups(keys[rest])
        owners = np.append(np.flatnonzero(settled), rest[whose]).astype(np.int32)
        return np.append(there[settled], found), owners

    def shed(self, newest: int) -> None:
        """Drop most users of the largest groups, which hold half of all rows or more."""
        rows = np.flatnonzero(self.counts)
        groups, keys, levels = self.groups[rows], self.keys(rows), self._levels()
        sizes = np.bincount(groups, minlength=len(levels))
        by_size = np.sort(sizes)
        large = sizes >= max(by_size[np.searchsorted(np.cumsum(by_size), len(rows) / 2)], 1)
        users = _scaled_up(keys, groups, levels)
        levels = (
            np.maximum(levels, sampling.level_for(users, sizes * sampling.SAMPLE_SHARE)) * large
        )
        dropped = ~sampling.in_sample(keys, levels[groups])
        measures = [self.counts[rows], *([self.exact_costs()[rows]] if self.weighted else [])]
        for each in measures:
            dropped &= each <= sampling.busy_above(each[large[groups]])
        most = [np.zeros(len(sizes), each.dtype) for each in measures]
        for largest, each in zip(most, measures, strict=True):
            np.maximum.at(largest, groups[dropped], each[dropped])
        keep, shed = np.ones(len(self.counts), np.bool_), np.flatnonzero(most[0])
        keep[rows[dropped]] = False
        del rows, groups, keys, dropped, measures, each  # before the table is copied
        when = self.group_index.keys[shed], np.full(len(shed), newest), levels[shed]
        both = Sheddings.joined([self._sheddings, Sheddings(*when, *(m[shed] for m in most))])
        self._sheddings = both.reduced(
            paired(both.group, both.pane * 4 // self.ring.panes),
            pane=np.maximum,
            level=np.maximum,
            largest_dropped=np.add,
            costliest_dropped=np.add,
        )
        self.keep_only(keep)

    def with_sheddings(self, groups: Groups, labels: Rows32) -> Groups:
        """Tell how groups have been shed. `labels` gives each of ours its row among them, or -1."""
        level, undercount, underweight = self._shed_so_far(labels, len(groups))
        return replace(
            groups,
            level=level,
            sampled=undercount > 0,
            undercount=undercount,
            underweight=underweight if self.weighted else None,
        )

    def state(self, oldest: int) -> State:
        trails = self.trails.rows[: self.index.rows_used].copy()
        return super().state(oldest) | {"sheddings": asdict(self._sheddings), "trails": trails}

    def restore(self, state: State, groups: Rows32, keep: Flags | None = None) -> Rows32:
        """The profile and presence follow from the panes, so they are rebuilt and never stored.

        Where no trails were saved, a user's times are taken to be the starts of their panes.
        """
        rows = super().restore(state, groups, keep)
        self._sheddings = Sheddings.joined([Sheddings(**state["sheddings"])])
        if state["trails"] is not None:
            self.trails.restore(rows, state["trails"])
            return rows
        first, last = np.full(len(rows), -NEVER), np.full(len(rows), NEVER)
        starts = np.array([self.ring.start_of(pane) for pane in state["panes"].tolist()], np.int64)
        saved, times = entries(state["entries"])[0], np.repeat(starts, state["pane_sizes"])
        np.minimum.at(first, saved, times)
        np.maximum.at(last, saved, times)
        self.trails.set_times(rows[rows >= 0], first[rows >= 0], last[rows >= 0])
        return rows

    def _search_groups(self, keys: Keys) -> tuple[Ints, Rows32]:
        groups = np.arange(int(OTHER) + 1, self.group_index.rows_used, dtype=np.int32)
        if len(keys) * len(groups) < self.index.rows_used:  # Then asking beats reading every row.
            found = self.find(np.repeat(keys, len(groups)), np.tile(groups, len(keys)))
            at = np.flatnonzero(found >= 0)
            at = at[self.groups[found[at]] == groups[at % len(groups)]]  # A free row has no key.
            return found[at].astype(np.int64), (at // len(groups)).astype(np.int32)
        index, rows, whose = KeyIndex(), [], []
        index.add(keys)
        for span in self.spans():
            found = index.find(self.keys(span))
            theirs = np.flatnonzero((found >= 0) & (self.groups[span] > int(OTHER)))
            rows.append(span.start + theirs)
            whose.append(found.take(theirs))
        return np.concatenate(rows), np.concatenate(whose)

    def _levels(self) -> Ints:
        count = self.group_index.rows_used
        return self._shed_so_far(np.arange(count), count)[0]

    def _shed_so_far(self, labels: Rows32 | Ints, count: int) -> tuple[Ints, Ints, Floats]:
        """Return the level of sampling, the undercount and the underweight of `count` labels."""
        level, undercount = np.zeros((2, count + 1), np.int64)  # the last is for those left out
        shed, underweight = self._sheddings, np.zeros(count + 1)
        at = np.append(labels, -1)[self.group_index.find(shed.group)]
        np.maximum.at(level, at, shed.level)
        np.add.at(undercount, at, shed.largest_dropped)
        if shed.costliest_dropped is not None:
            np.add.at(underweight, at, shed.costliest_dropped)
        return level[:-1], undercount[:-1], underweight[:-1]

    def _scores(self, rows: Rows32 | Ints) -> Scores:
        costs = self.costs.take(rows)
        return np.maximum(costs, TRACE, dtype=float) if self.weighted else costs

    def _naming(self) -> tuple[Ints, Floats]:
        kept, safe = super()._naming()
        kept[:1] += self.floors.watched * 3 // 2
        floors = self.floors.by_group(_RATE_MAY_FALL)[: len(safe)]
        safe[: len(floors)] = floors * (1 - _ROUGHNESS)
        return kept, safe

    def _name(self, added: Added, texts: Text, firsts: Ints) -> None:
        np.minimum(self._floors, self._naming()[1], out=self._floors)
        super()._name(added, texts, firsts)

    def _empty(self) -> None:
        super()._empty()
        self.profile, self.presences = Histogram(), [Presence(self.ring, PARTS, by_number=False)]
        if self.ring.slots:
            self.presences.append(Presence(self.ring, self.ring.slots, by_number=True))
        self.trails, self._rough = Trails(self.ring, self._with_steps), np.zeros(1, np.float32)
        self._latest_groups = np.zeros(0, np.int32)

    def _make_room(self) -> None:
        super()._make_room()
        for presence in self.presences:
            presence.marks = grown(presence.marks, self.index.rows_used)
        self.trails.rows = grown(self.trails.rows, self.index.rows_used)
        self._rough = grown(self._rough, self.index.rows_used * self.weighted)

    def _put_in(
        self, rows: Rows32, groups: Rows32, places: Ints, counts: Ints, weights: Floats | None
    ) -> Flags:
        new = super()._put_in(rows, groups, places, counts, weights)
        if weights is not None:
            np.add.at(self._rough, rows, weights.astype(np.float32))
        for presence in self.presences:
            presence.enter(rows, groups, places, new)
        return new

    def _take_out(
        self, rows: Rows32, groups: Rows32, places: Ints, counts: Ints, weights: Floats | None
    ) -> Ints:
        left = super()._take_out(rows, groups, places, counts, weights)
        if weights is not None:
            np.subtract.at(self._rough, rows, weights.astype(np.float32))
        for presence in self.presences:
            presence.leave(rows, groups, places, self.panes)
        return left

    def _free(self, rows: Rows32) -> None:
        super()._free(rows)
        self.trails.rows[rows] = 0
        if self.weighted:
            self._rough[rows] = 0

    def _shift(self, rows: Rows32, groups: Rows32, by: Ints) -> Ints:
        after = super()._shift(rows, groups, by)
        self.profile.move(groups, after - by, after)
        return after


@loop
def _count_above(
    costs: Scores, groups: Rows32, cost: float, doubt: float, close: Ints
) -> tuple[int, int]:
    """Count the whole stream's rows that are clearly above, and list the first that are `close`."""
    clearly = near = size = 0
    for row in range(len(costs)):  # It has no branch, so that it vectorises.
        ours = groups[row] == 0  # A free row is in that group too, but costs nothing.
        clearly += ours & (costs[row] > cost + doubt)
        near += ours & (costs[row] > cost - doubt)
    for row in range(len(costs)):
        if size == min(near - clearly, len(close) - 1):
            break
        close[size] = row
        if cost - doubt < costs[row] <= cost + doubt:
            size += groups[row] == 0
    return clearly, size


def _scaled_up(keys: Keys, groups: Rows32, levels: Ints) -> Ints:
    """Return the users of each group, from those of its rows that are in its sample."""
    sampled = groups[sampling.in_sample(keys, levels[groups])]
    return np.bincount(sampled, minlength=len(levels)) << levels
