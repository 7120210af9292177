"""The table that a window keeps of users, of symbols and of groups: exact counts that slide."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.text import Ints, Keys, Rows, Text
from crowdgauge.state.format import State
from crowdgauge.store.columns import Flags, Rows32, grown, paired, spans
from crowdgauge.store.key_index import KeyIndex
from crowdgauge.store.names import Names
from crowdgauge.store.panes import Panes, entries
from crowdgauge.store.prefetch import AHEAD, prefetch
from crowdgauge.store.ranking import busiest
from crowdgauge.store.ring import PARTS, Ring
from crowdgauge.store.tally import Tally, tally_of
from estimators.compiled import loop
from estimators.profile import Floats

# In each group. It is far more than are shown, so that those who rise as others expire have one.
NAMES_KEPT = 1000
_FEW_ROWS = 4096  # so many may stay free, so that a small table is not rebuilt again and again


class Added(NamedTuple):
    """Where a batch's events went. For each entry of the tally, it has the row and its score."""

    tally: Tally
    rows: Rows32
    scores: NDArray[Any]


class SlidingCounts:
    """A row for each group and key, with its count in each pane and over the whole window.

    A group is a row of `group_index`, in which row 0 is the whole stream. A pane is given by its
    place in the ring. A Batch goes in by a few kernel calls, whatever groups and panes it holds.
    """

    def __init__(
        self,
        ring: Ring,
        group_index: KeyIndex | None,
        shown: int,
        weighted: bool = False,
        names_kept: int = NAMES_KEPT,
    ) -> None:
        """`shown` is how many of a group's busiest rows must have their names."""
        self.ring, self.weighted, self._kept = ring, weighted, names_kept + shown
        self._empty()
        self.group_index = group_index or self.index

    @property
    def nbytes(self) -> int:
        parts = self.index, self.counts, self.groups, self.names, self.panes
        return sum(part.nbytes for part in parts)

    def keys(self, rows: Rows) -> Keys:
        return paired(self.index.keys[rows], self.group_index.keys.take(self.groups[rows]))

    def find(self, keys: Keys, groups: Rows32) -> Rows32:
        return self.index.find(paired(keys, self.group_index.keys.take(groups)))

    def add(
        self, texts: Text, groups: Rows32, places: Ints, weights: Floats | None = None
    ) -> Added:
        """Count columns of events."""
        added = self._count(tally_of(texts.keys(), groups, places, self.group_index.keys, weights))
        self._name(added, texts, added.tally.firsts)
        return added

    def expire(self, places: Ints) -> None:
        words, weights = self.panes.words(places)
        if len(words):
            rows, counts = entries(words)
            left = self._take_out(rows, self.groups.take(rows), places, counts, weights)
            self._retire(rows[left == 0])

    def busiest(self, labels: Rows32, limits: Ints, scores: NDArray[Any] | None = None) -> Ints:
        """Return the busiest rows of each label. Groups with one label are ranked together."""
        used = slice(self.index.rows_used)
        columns = self._ranked(used, self.counts[used] if scores is None else scores)
        return busiest(columns, self.group_index.keys, labels, limits)

    def highest(self, scores: NDArray[Any], rows: Ints, count: int) -> Ints:
        """Return the `count` of these rows that score most, whatever their groups."""
        columns, labels = self._ranked(rows, scores[rows]), np.zeros(len(self._floors), np.int32)
        limits = np.array([min(count, len(rows))])
        return rows[busiest(columns, self.group_index.keys, labels, limits)]

    def entries_of(self, rows: Ints) -> tuple[Rows32, Ints, Ints, Floats | None]:
        """Return these rows' entries: which of them each is of, its place, count and weight."""
        return self.panes.picked(rows, self.counts[rows].clip(max=self.ring.panes).sum())

    def by_part(self, rows: Ints, parts: Ints | None = None) -> tuple[Ints, Floats | None]:
        """Return these rows' events, and weights, by part. `parts` may give each place another."""
        at, places, counts, weights = self.entries_of(rows)
        cells = at * PARTS + (self.ring.ranges(PARTS) if parts is None else parts)[places]

        def added(values: NDArray[Any]) -> Floats:
            return np.bincount(cells, values, len(rows) * PARTS).reshape(-1, PARTS).astype(float)

        return added(counts).astype(np.int64), None if weights is None else added(weights)

    def state(self, oldest: int) -> State:
        used, named = slice(self.index.rows_used), np.flatnonzero(self.names.numbers)
        places, names = np.flatnonzero(self.panes.sizes), self.names.of(named)
        words, weights = self.panes.words(places)
        return {
            "keys": self.keys(used),
            "groups": self.groups[used].copy(),
            "panes": oldest + (places - oldest) % self.ring.panes,
            "pane_sizes": self.panes.sizes[places],
            "entries": words,
            "weights": weights,
            "named": named,
            "names": [names.data, names.lengths],
        }

    def restore(self, state: State, groups: Rows32, keep: Flags | None = None) -> Rows32:
        """Add saved rows, or those to `keep`, and return the row that each has now, or -1.

        `groups` gives each saved group's row now.
        """
        rows = self._admit_saved(state, groups, keep)
        places, ends = state["panes"] % self.ring.panes, np.cumsum(state["pane_sizes"])
        for span in spans(len(state["entries"])):
            saved, counts = entries(state["entries"][span])
            at = np.repeat(places, np.diff(ends.clip(span.start, span.stop), prepend=span.start))
            kept = slice(None) if keep is None else np.flatnonzero(keep[saved])
            weights = state["weights"][span][kept] if self.weighted else None
            own = rows.take(saved[kept])
            self._put_in(own, self.groups.take(own), at[kept], counts[kept], weights)
        named = rows[state["named"]]
        self.names.give(named[named >= 0], Text.packed(*map(np.array, state["names"]))[named >= 0])
        self._prune_names()
        return rows

    def keep_only(self, keep: Flags) -> None:
        """Rebuild the table from the rows to `keep`, so that the rest give their memory back."""
        self._rebuild(self.state(0), keep)

    def rekey(self, keys: Keys) -> None:
        """Rebuild the table with a new key for each row, adding up those that become equal."""
        self._rebuild(self.state(0) | {"keys": keys}, None)
        self.keep_only(self.counts > 0)  # since room was made for each of the old rows

    def _admit_saved(self, state: State, groups: Rows32, keep: Flags | None) -> Rows32:
        """Give a row to each saved one that has events and is kept. Room is made only once."""
        rows, wanted = np.full(len(state["keys"]), -1, np.int32), np.zeros(len(state["keys"]), bool)
        for span in spans(len(state["entries"])):
            wanted[entries(state["entries"][span])[0]] = True
        wanted &= True if keep is None else keep[: len(wanted)]
        self.index.reserve(int(np.count_nonzero(wanted)))
        for span in spans(len(rows)):
            salts = self.group_index.keys[groups[state["groups"][span][wanted[span]]]]
            keys = paired(state["keys"][span][wanted[span]], salts)
            rows[span][wanted[span]] = self.index.add(keys)
        self._make_room()
        for span in spans(len(rows)):
            self.groups[rows[span][wanted[span]]] = groups[state["groups"][span][wanted[span]]]
        return rows

    def _rebuild(self, state: State, keep: Flags | None) -> None:
        self._empty()
        self.restore(state, np.arange(self.group_index.rows_used, dtype=np.int32), keep)

    def _empty(self) -> None:
        self.index, self.names = KeyIndex(), Names()
        self.panes = Panes(self.ring.panes, self.weighted)
        self.counts: NDArray[Any] = np.zeros(1, np.int32)  # widened before a sum could overflow
        self.groups: Rows32 = np.zeros(1, np.int32)
        self._floors: Floats = np.zeros(0)  # by group: a score above this earns a name
        self._total, self._prune_at = 0, 2 * self._kept

    def _make_room(self) -> None:
        size = self.index.rows_used
        self.counts, self.groups = grown(self.counts, size), grown(self.groups, size)
        self.names.numbers = grown(self.names.numbers, size)
        self._floors = grown(self._floors, self.group_index.rows_used)

    def _count(self, tally: Tally) -> Added:
        rows = self.index.add(tally.keys)
        self._make_room()
        self._put_in(rows, tally.groups, tally.places, tally.counts, tally.weights)
        return Added(tally, rows, self._scores(rows))

    def _put_in(
        self, rows: Rows32, groups: Rows32, places: Ints, counts: Ints, weights: Floats | None
    ) -> Flags:
        """Add the counts, and return which rows are new to their panes."""
        self._shift(rows, groups, counts)
        return self.panes.add(rows, places, counts, weights)

    def _take_out(
        self, rows: Rows32, groups: Rows32, places: Ints, counts: Ints, weights: Floats | None
    ) -> Ints:
        """Remove whole panes, whose entries these are. Return each row's count after its entry."""
        self.panes.clear(places)
        return self._shift(rows, groups, -counts)

    def _shift(self, rows: Rows32, groups: Rows32, by: Ints) -> Ints:
        """Change the rows' counts in turn, and return each count just after its change."""
        self._total += int(by.sum())
        if self._total >= 2**31:
            self.counts = self.counts.astype(np.int64, copy=False)
        after = np.empty(len(rows), np.int64)
        _shift(self.counts, self.groups, rows, groups, by, after)
        return after

    def _retire(self, rows: Rows32) -> None:
        """Free the rows whose last event has expired, and shrink a table that is mostly free."""
        self._free(rows)
        self._prune_names()
        if self.index.rows_used > 4 * self.index.size + _FEW_ROWS:
            self.keep_only(self.counts > 0)

    def _free(self, rows: Rows32) -> None:
        self.index.remove(rows)
        self.names.numbers[rows] = self.groups[rows] = 0

    def _ranked(
        self, rows: Rows, scores: NDArray[Any]
    ) -> tuple[NDArray[Any], Rows32, Keys, Rows32]:
        return scores, self.names.numbers[rows], self.index.keys[rows], self.groups[rows]

    def _scores(self, rows: Rows32 | Ints) -> NDArray[Any]:
        """Return what rows earn their names by. It is above 0 in a row that has events."""
        return self.counts.take(rows)

    def _naming(self) -> tuple[Ints, Floats]:
        """Return, by group, how many names are kept, and a score above which all are."""
        return np.full(len(self._floors), self._kept), np.full(len(self._floors), np.inf)

    def _name(self, added: Added, texts: Text, firsts: Ints) -> None:
        """Name those of the rows that have earned it. `texts[firsts]` are their names."""
        due = np.flatnonzero(added.scores > self._floors.take(added.tally.groups))
        due = due[self.names.numbers.take(added.rows.take(due)) == 0]
        if len(due):
            self.names.give(added.rows[due], texts[firsts[due]])
            if self.names.stored > self._prune_at:
                self._prune_names()

    def _prune_names(self) -> None:
        """Keep each group's busiest names, and note the count that a new one must now beat."""
        named = np.flatnonzero(self.names.numbers != 0)  # Flags are searched far faster.
        kept, safe = self._naming()
        crowded = np.bincount(self.groups[named], minlength=len(kept)) >= kept
        rivals = named[crowded[self.groups[named]]]
        labels, limits = np.arange(len(kept), dtype=np.int32), crowded * kept
        scores = self._scores(rivals)
        best = busiest(self._ranked(rivals, scores), self.group_index.keys, labels, limits)
        dropped = scores <= safe[self.groups[rivals]]
        dropped[best] = False
        self.names.numbers[rivals[dropped]] = 0
        self._floors[:] = 0
        self._floors[crowded] = scores[best[(np.cumsum(limits) - limits)[crowded]]]
        self.names.compact(named := named[self.names.numbers[named] > 0])
        self._prune_at = self.names.stored + max(len(named), self._kept)


@loop
def _shift(
    counts: NDArray[Any], row_groups: Rows32, rows: Rows32, groups: Rows32, by: Ints, after: Ints
) -> None:
    """A row takes its group with its first events."""
    for i in range(len(rows)):
        prefetch(counts, np.int64(rows[min(i + AHEAD, len(rows) - 1)]))
        row = np.uint32(rows[i])
        if not counts[row]:
            row_groups[row] = groups[i]
        counts[row] += by[i]
        after[i] = counts[row]
