"""What is remembered of each user's events so far: when they began and ended, and the last one."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.columns import Rows32, spans
from crowdgauge.store.prefetch import AHEAD, prefetch
from crowdgauge.store.ring import Ring
from estimators.compiled import loop

# A row has these columns of 32 bits. The first two are in ticks, and the stay is 0 in a free row.
_LAST, _STAY, _TAG, _MARK = range(4)
# A mark has the last event's pane, the partition of the latest, and whether that has ever changed.
_PANE, _PARTITION, _MOVED = 2**16 - 1, (2**15 - 1) << 16, 2**31
_FULL = 2**32 - 1
_HALF = np.uint64(32)


@dataclass(frozen=True, slots=True)
class Steps:
    """Each of some events, with the one before it among its user's."""

    pairs: Keys  # as `pair_of` makes them; the earlier tag is 0 if there is none in the window
    places: Ints  # of the earlier of the two, or -1
    doubtful: Ints  # by place: the pairs whose order is not known


def tags_of(symbols: Keys) -> Keys:
    """Return 32 bits of each symbol's key, so that a pair fits in one word. No tag is 0."""
    tags: Keys = np.maximum(symbols >> _HALF, 1)
    return tags


def pair_of(earlier: Keys, later: Keys) -> Keys:
    return earlier << _HALF | later


def tags_in(pairs: Keys) -> tuple[Keys, Keys]:
    return pairs >> _HALF, pairs & np.uint64(_FULL)


class Trails:
    """Times are kept to the millisecond, or to the second in a window of over three weeks.

    A stay of more than 2^32 of those, which is 49 days at least, counts as that long.
    """

    def __init__(self, ring: Ring, with_steps: bool) -> None:
        self._ring, self._tick = ring, 1000
        while ring.length >= 2**31 * self._tick:
            self._tick = max(SECOND, 10 * self._tick)
        self.rows: NDArray[np.uint32] = np.zeros((0, 4 if with_steps else 2), np.uint32)

    def follow(
        self,
        rows: Rows32,
        each: Rows32,
        times: Ints,
        symbols: Keys,
        partitions: Rows32,
        panes: Ints,
        oldest: int,
        in_time_order: bool,
    ) -> Steps:
        """Note events, of which event i is that of `rows[each[i]]`. Panes count from `oldest`.

        `symbols` is empty if there are none. The order of two events is doubtful if they are of
        different partitions, unless the second is later and it is the user's first such move, or
        all events come `in_time_order`.
        """
        size = len(symbols)
        pairs, places = np.empty(size, np.uint64), np.empty(size, np.int64)
        doubtful = np.zeros(self._ring.panes, np.int64)
        events = times // self._tick, tags_of(symbols), partitions, panes
        moved = 0 if in_time_order else _MOVED
        _follow(self.rows, rows, each, *events, oldest, moved, pairs, places, doubtful)
        return Steps(pairs, places, doubtful)

    def times(self, rows: Rows32 | Ints, clock: int) -> tuple[Ints, Ints]:
        """Return the first and the last time of each row, in a window that ends at `clock`."""
        last, stay = self.rows.take(rows, 0)[:, :_TAG].astype(np.int64).T
        now = clock // self._tick
        last = now - (now - last & _FULL)
        return (last - stay + 1) * self._tick, last * self._tick

    def restore(self, rows: Rows32, saved: NDArray[np.uint32]) -> None:
        """Put each saved trail in its row, unless that is -1."""
        whole = np.dtype((np.void, saved.itemsize * saved.shape[1]))  # so a row is copied at once
        for span in spans(len(rows)):
            kept = np.flatnonzero(rows[span] >= 0)
            self.rows.view(whole).put(rows[span][kept], saved[span].view(whole).take(kept))

    def set_times(self, rows: Rows32 | Ints, first: Ints, last: Ints) -> None:
        first, last = first // self._tick, last // self._tick
        self.rows[rows, _LAST], self.rows[rows, _STAY] = last & _FULL, last - first + 1


@loop
def _follow(
    trails: NDArray[np.uint32],
    rows: Rows32,
    each: Rows32,
    ticks: Ints,
    tags: Keys,
    partitions: Rows32,
    panes: Ints,
    oldest: int,
    moved: int,
    pairs: Keys,
    places: Ints,
    doubtful: Ints,
) -> None:
    """Ticks and panes are stored by their low bits, which suffice within a window."""
    size = len(doubtful)
    first_place = oldest % size
    for i in range(len(each)):
        if i + AHEAD < len(each):
            prefetch(trails, rows[np.uint32(each[i + AHEAD])] * trails.shape[1])
        row = np.uint32(rows[np.uint32(each[i])])
        stay = int(np.int64(trails[row, _STAY]))
        ahead = int(np.int64(np.int32(ticks[i] - trails[row, _LAST]))) if stay else 0
        if ahead >= 0:
            trails[row, _LAST] = ticks[i]
        trails[row, _STAY] = min(max(stay + max(ahead, 0), 1 - ahead), _FULL)
        if not len(tags):
            continue
        before, mark = np.uint64(trails[row, _TAG]), int(np.int64(trails[row, _MARK]))
        pane, partition, place = mark - oldest & _PANE, partitions[i] << 16 & _PARTITION, -1
        if before and pane < size:
            place = first_place + min(pane, panes[i])
            place -= size * (place >= size)
            if partition != mark & _PARTITION:
                doubtful[place] += ahead <= 0 or mark >= _MOVED
                mark |= moved
        else:
            before = np.uint64(0)
        if ahead < 0:
            partition = mark & _PARTITION
        trails[row, _TAG] = tags[i]
        trails[row, _MARK] = mark & _MOVED | partition | oldest + panes[i] & _PANE
        pairs[i], places[i] = before << _HALF | tags[i], place
