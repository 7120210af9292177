"""Decides which event times to believe as records come, and how far a stream's time has come.

Each partition is judged by its own progress, so the verdicts on a backlog do not depend on the
order in which its partitions are read. `strays.py` has the rule for dates that stand alone.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from crowdgauge.config.units import SECOND
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.text import Bytes, Ints
from crowdgauge.state.format import State
from crowdgauge.store.columns import Rows32
from crowdgauge.store.ring import NEVER
from crowdgauge.watermarks.extent import Extent
from crowdgauge.watermarks.strays import FEW, few_among, leap_of, reach_after, reach_before
from estimators.compiled import loop

# Clocks and deliveries may be this far off before anything is made of it.
TOLERANCE = 300 * SECOND
# A record that arrives up to this far ahead of our clock has a fast clock behind it, and counts as
# of now. In a backlog nothing tells when such a record arrived, so there it is rejected.
MAX_SKEW = 3600 * SECOND
# The records that follow a leap in time are its witnesses. It waits for the first few, and all
# that are in hand are asked, up to the most.
_FEWEST_WITNESSES, _MOST_WITNESSES = 3, 1000
_WITNESS_WAIT = 2 * SECOND
_LATE, _FUTURE, _HELD = int(Outcome.LATE), int(Outcome.FUTURE), 255
# What is known of each partition: its earliest time, its longest pause, the records believed, and
# the lone records that were rejected since the last of those.
_EARLIEST, _PAUSE, _BELIEVED, _DOUBTED = range(4)
_UNSET = -NEVER


class WatermarkTracker:
    """Keeps a watermark for each partition in `progress`, and rejects late and stray records."""

    def __init__(self, windows: list[int], grace: int) -> None:
        self._lateness, self._leap = max(windows) + grace, leap_of(windows)
        self._shortest, self._grace = min(windows), grace
        self.progress: Ints = np.zeros(0, np.int64)  # by partition: the newest time believed
        self.heard: Ints = np.zeros(0, np.int64)  # by partition: when its last record arrived
        self.held: Batch | None = None  # leaps that wait for witnesses, and what came after
        self._habits: Ints = np.zeros((0, 4), np.int64)

    @property
    def newest(self) -> int:
        return int(self.progress.max(initial=NEVER))

    @property
    def earliest(self) -> int:
        return int(self._habits[:, _EARLIEST].min(initial=_UNSET))

    def admit(
        self, batch: Batch, now: int, backlog: bool, vouched: tuple[int, int] = (_UNSET, NEVER)
    ) -> tuple[Batch, Ints]:
        """Return the events to count, and the number of records with each outcome.

        `vouched` has the first and last time that something besides these records bears out. An
        empty batch says that no witnesses are on their way, and so ends a wait that is over.
        """
        waiting = self.heard > now - _WITNESS_WAIT
        if len(batch):
            self._hear(batch, now)
            waiting = np.ones(len(self.heard), np.bool_)
        if self.held is not None:
            batch = Batch.join([self.held, batch])
            batch = batch[np.argsort(batch.partitions, kind="stable")]
        times, outcomes = batch.times.copy(), np.zeros(len(batch), np.uint8)
        earliest, newest = min(vouched[0], self.earliest), max(vouched[1], self.newest)
        live = not backlog and newest >= now - self._lateness
        _judge(
            *(times, batch.partitions, outcomes, self.progress, self._habits, waiting),
            *(now, TOLERANCE if backlog else MAX_SKEW, live, earliest, newest),
            *(self._leap, max(self._shortest, self._leap), self._lateness),
        )
        tally, self.held = np.zeros(len(Outcome), np.int64), None
        if not outcomes.any():
            tally[Outcome.COUNTED] = len(batch)
            return replace(batch, times=times), tally
        if (outcomes == _HELD).any():
            self.held = Batch.join([batch[outcomes == _HELD]])
        tally += np.bincount(outcomes, minlength=_HELD)[: len(Outcome)]
        return replace(batch, times=times)[outcomes == 0], tally

    def follow(self, other: "WatermarkTracker") -> None:
        """Move each partition on to where its records in another WatermarkTracker have come."""
        self._make_room(count := len(other.progress), NEVER)
        self.heard[:count] = np.maximum(self.heard[:count], other.heard)
        free = np.isin(np.arange(count), self.held.partitions if self.held else [], invert=True)
        np.maximum(self.progress[:count], other.progress, out=self.progress[:count], where=free)

    def bring_along_idle(self, now: int) -> None:
        """Move the partitions that have been silent for the grace to the newest time of all."""
        self.progress[self.heard < now - self._grace] = self.newest

    def trails(self, partitions: tuple[int, ...], time: int | None = None) -> bool:
        """Whether any of these is more than the grace behind `time`, or else the furthest."""
        due = (self.newest if time is None else time) - self._grace
        return any(p >= len(self.progress) or self.progress[p] < due for p in partitions)

    def state(self) -> State:
        return {
            "progress": self.progress.copy(),
            "heard": self.heard.copy(),
            "held": self.held.state() if self.held is not None else None,
            "habits": self._habits.copy(),
        }

    def restore(self, state: State) -> None:
        self.progress, self.heard = np.array(state["progress"]), np.array(state["heard"])
        self.held = Batch.restored(state["held"]) if state["held"] else None
        self._habits = np.array(state["habits"])

    def _hear(self, batch: Batch, now: int) -> None:
        """Note which partitions have records. A new one's first records tell where it begins."""
        heard = np.flatnonzero(np.bincount(batch.partitions))
        self._make_room(int(heard[-1]) + 1, now)
        self.heard[heard] = now
        for partition in heard[self._habits[heard, _EARLIEST] == _UNSET]:
            extent = Extent(self._leap)
            extent.add(batch.times[batch.partitions == partition][:_MOST_WITNESSES])
            bounds = extent.bounds(now)
            self._habits[partition, [_EARLIEST, _PAUSE]] = min(bounds.first, now), bounds.pause

    def _make_room(self, partitions: int, heard: int) -> None:
        if (more := partitions - len(self.progress)) > 0:
            self.progress = np.append(self.progress, np.full(more, NEVER))
            self.heard = np.append(self.heard, np.full(more, heard))
            self._habits = np.vstack([self._habits, np.tile([_UNSET, 0, 0, 0], (more, 1))])


@loop
def _judge(
    times: Ints,
    partitions: Rows32,
    outcomes: Bytes,
    progress: Ints,
    habits: Ints,
    waiting: NDArray[np.bool_],
    now: int,
    skew: int,
    live: bool,
    earliest: int,
    newest: int,
    leap: int,
    shortest: int,
    lateness: int,
) -> None:
    """Each partition's records lie together. Once one is held, so are the rest of them.

    `earliest` and `newest` are the stream's, in all partitions. If it is `live`, a record that is
    dated about now needs no witnesses.
    """
    i = 0
    while i < len(times):
        partition, end = partitions[i], i
        while end < len(times) and partitions[end] == partition:
            end += 1
        reached, habit = progress[partition], habits[partition]
        pause, believed, doubted = habit[_PAUSE], habit[_BELIEVED], habit[_DOUBTED]
        while i < end:
            time, outcome = min(times[i], now), 0
            if times[i] > now + skew:
                outcome = _FUTURE
            elif time < reached - lateness:
                outcome = _LATE
            elif time < earliest - reach_before(pause):
                following = times[i + 1 : end][:_MOST_WITNESSES]
                along = len(following) - _count_from(following, earliest - reach_before(pause))
                outcome = _LATE if along < few_among(believed + len(following)) else 0
            elif time > reached + reach_after(0, leap) and not (live and time >= now - leap):
                reach, following = reach_after(pause, leap), times[i + 1 : end][:_MOST_WITNESSES]
                unusual = time > reached + reach
                wanted = max(_FEWEST_WITNESSES, 2 * few_among(believed) * unusual)
                fresh = reached == NEVER and time >= now - leap
                if len(following) < wanted and waiting[partition] and not fresh:
                    outcome = _HELD
                elif time > reached + shortest and _contradicted(
                    following, time - shortest, reached - lateness, unusual
                ):
                    outcome = _FUTURE
                elif unusual:
                    along = _count_from(following, time - reach)
                    few = few_among(believed + len(following)) - doubted
                    # The clock may bear it out, or another partition.
                    alone = reached > NEVER and newest + reach < time < now - MAX_SKEW
                    if along < few and (alone or 2 * along < len(following)):
                        outcome, doubted = _FUTURE, doubted + alone
            if outcome == _HELD:
                outcomes[i:end], i = _HELD, end
                break
            if outcome:
                outcomes[i] = outcome
            else:
                if reached > NEVER:
                    pause = max(pause, time - reached)
                times[i], reached, earliest = time, max(reached, time), min(earliest, time)
                believed, doubted = believed + 1, 0
            i += 1
        progress[partition], habit[_EARLIEST] = reached, min(habit[_EARLIEST], earliest)
        habit[_PAUSE], habit[_BELIEVED], habit[_DOUBTED] = pause, believed, doubted


@loop
def _count_from(times: Ints, least: int) -> int:
    count = 0
    for time in times:
        count += time >= least
    return count


@loop
def _contradicted(following: Ints, before: int, oldest: int, unusual: bool) -> bool:
    """Whether the records that follow a leap go on from `before` it, where the log was.

    Those older than `oldest` have no say. An `unusual` leap may be the first of a long run of
    strays, so it is not believed until all have been asked.
    """
    along = back = first_back = 0
    onward = False  # in a file that runs backwards, going back contradicts nothing
    for time in following:
        if time >= before:
            along += 1
        elif time >= oldest:
            first_back = first_back if back else time
            back, onward = back + 1, time >= first_back
        if onward and back > along + 1:
            return True
        if along > back + FEW and not unusual:
            return False
    return onward and back > along and oldest > NEVER
