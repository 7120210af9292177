"""How often one symbol directly follows another within a user's events, in every group."""

import numpy as np
from msgspec.structs import asdict, replace

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints
from crowdgauge.state.format import State
from crowdgauge.store.columns import Flags, Rows32, paired
from crowdgauge.store.counts import SlidingCounts
from crowdgauge.store.key_index import KeyIndex, positions
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import (
    OTHER,
    WHOLE,
    GroupRows,
    TopSymbols,
    Transitions,
    WindowSnapshot,
)
from crowdgauge.store.tally import tally_of
from crowdgauge.store.trails import Steps, pair_of, tags_in, tags_of

# If more of the pairs than this are in doubtful order, none is reported. A higher share would bear
# more strays, and let more wrong pairs into the counts.
HARMLESS_DOUBT = 0.01


class _Losses(GroupRows, frozen=True):
    """The groups whose pairs were dropped. They are whole again once `pane` expires."""

    pane: Ints = np.zeros(0, np.int64)


class TransitionTable(SlidingCounts):
    """A key is a pair of tags. A pair is counted in the pane of its earlier event."""

    def __init__(self, ring: Ring, group_index: KeyIndex) -> None:
        super().__init__(ring, group_index, 0)
        self._pairs, self._doubtful = np.zeros((2, ring.panes), np.int64)  # by place
        self._losses = _Losses()

    def add_steps(self, steps: Steps, groups: Rows32) -> None:
        """Count the steps of the whole stream, or those within groups."""
        events = steps.pairs, groups, steps.places
        if len(real := np.flatnonzero(steps.places >= 0)) < len(groups):
            events = steps.pairs.take(real), groups.take(real), steps.places.take(real)
        tally = self._count(tally_of(*events, self.group_index.keys)).tally
        if not groups[:1].any():
            np.add.at(self._pairs, tally.places, tally.counts)
            self._doubtful += steps.doubtful

    def expire(self, places: Ints) -> None:
        super().expire(places)
        self._pairs[places] = self._doubtful[places] = 0

    def shed(self, named: TopSymbols, events: Ints, newest: int, spare_whole: bool) -> None:
        """Take the symbols that are not `named` together as OTHER.

        If that frees little, the groups with the fewest `events` lose their pairs. The whole
        stream does so last, and never if asked to `spare_whole`.
        """
        before, used = self.nbytes, slice(self.index.rows_used)
        tags = np.append(tags_of(named.key), np.uint64(0))
        self.rekey(pair_of(*(tags[at] for at in self._among(used, named))))
        if 4 * self.nbytes < 3 * before:
            return
        sizes = np.bincount(self.groups[self.counts > 0], minlength=len(events))
        smallest_first = np.lexsort((-np.arange(len(events)), events))
        last = np.searchsorted(np.cumsum(sizes[smallest_first]), sizes.sum() / 2)
        lost = smallest_first[: last + 1][sizes[smallest_first[: last + 1]] > 0]
        lost = lost[lost > 0] if lost.any() or spare_whole else lost
        new = _Losses(self.group_index.keys[lost], np.full(len(lost), newest))
        both = _Losses.joined([new, self._losses[self._losses.pane > newest - self.ring.panes]])
        self._losses = both.reduced(both.group)
        self.keep_only(~np.isin(self.groups, lost))

    def is_unordered(self, oldest: int) -> bool:
        lost = WHOLE in self._losses.group[self._losses.pane >= oldest]
        return lost or bool(self._doubtful.sum() > HARMLESS_DOUBT * self._pairs.sum())

    def describe(self, window: WindowSnapshot, own: Flags) -> WindowSnapshot:
        """Add the pairs of each group that has a row of its `own`, once it has its symbols."""
        if self.is_unordered(oldest := self.ring.oldest_at(window.end or 0)):
            return replace(window, unordered=True)
        if len(lost := self._losses.group[self._losses.pane >= oldest]):
            own = own & (positions(self.group_index.keys[: len(own)], lost) < 0)
        rows = np.flatnonzero((self.counts > 0) & own[self.groups])
        keys = np.append(window.symbols.key, OTHER)
        previous, following = (keys[at] for at in self._among(rows, window.symbols))
        groups, counts = self.group_index.keys[self.groups[rows]], self.counts[rows]
        transitions = Transitions(groups, following, counts.astype(np.int64), previous)
        return replace(window, transitions=transitions.summed())

    def state(self, oldest: int) -> State:
        return super().state(oldest) | {
            "by_place": np.array([self._pairs, self._doubtful]),
            "losses": asdict(self._losses),
        }

    def restore(self, state: State, groups: Rows32, keep: Flags | None = None) -> Rows32:
        self._pairs, self._doubtful = np.array(state["by_place"])
        self._losses = _Losses.joined([_Losses(**state["losses"])])
        return super().restore(state, groups, keep)

    def begin_after(self, pane: int) -> None:
        """Note that the pairs up to this pane were never counted."""
        self._losses = _Losses(np.array([WHOLE]), np.array([pane]))

    def _among(self, rows: Ints | slice, symbols: TopSymbols) -> list[Ints]:
        """Return where each row's two symbols are among those of its group, or -1."""
        groups = self.group_index.keys[self.groups[rows]]
        known = distinct(paired(tags_of(symbols.key), symbols.group))
        at = np.append(known.firsts, -1)
        return [at[positions(paired(t, groups), known.keys)] for t in tags_in(self.keys(rows))]
