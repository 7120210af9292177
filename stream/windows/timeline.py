"""Decides which event times to believe, and how far a live stream's time has come.

Each partition is judged by its own progress, so the verdicts on a backlog do not depend on the
order in which its partitions are read.
"""

import numpy as np

from estimators.compiled import loop
from stream.config.units import SECOND
from stream.decode.batch import Batch
from stream.decode.outcomes import Outcome
from stream.decode.text import Bytes, Ints
from stream.state.format import State
from stream.windows.key_index import Rows32
from stream.windows.ring import NEVER

# A record up to this far ahead of our clock has a fast clock behind it, and counts as of now.
MAX_SKEW = 3600 * SECOND
# A leap forward in old data is believed unless most of this many next records go back again.
WITNESSES = 3
_LEAST_LEAP = 60 * SECOND
_WITNESS_WAIT = 2 * SECOND
_LATE, _FUTURE, _HELD = int(Outcome.LATE), int(Outcome.FUTURE), 255


class Timeline:
    def __init__(self, windows: list[int], grace: int) -> None:
        self._lateness, self._leap = max(windows) + grace, max(min(windows), _LEAST_LEAP)
        self._grace = grace
        self.progress: Ints = np.zeros(0, np.int64)  # by partition: the newest time believed
        self.heard: Ints = np.zeros(0, np.int64)  # by partition: when its last record arrived
        self.held: Batch | None = None  # leaps that wait for witnesses, and what came after

    def admit(self, batch: Batch, now: int) -> tuple[Batch, Ints]:
        """The events to count, and the number of records with each outcome."""
        if len(batch):
            if (more := int(batch.partitions.max()) + 1 - len(self.progress)) > 0:
                self.progress = np.append(self.progress, np.full(more, NEVER))
                self.heard = np.append(self.heard, np.full(more, now))
            self.heard[np.flatnonzero(np.bincount(batch.partitions))] = now
        if self.held is not None:
            batch = Batch.join([self.held, batch])
            batch = batch[np.argsort(batch.partitions, kind="stable")]
        times, outcomes = batch.times.copy(), np.zeros(len(batch), np.uint8)
        waiting = self.heard > now - _WITNESS_WAIT
        _judge(
            times,
            batch.partitions,
            self.progress,
            waiting,
            now,
            self._leap,
            self._lateness,
            outcomes,
        )
        tally, self.held = np.zeros(len(Outcome), np.int64), None
        if not outcomes.any():
            tally[Outcome.COUNTED] = len(batch)
            return Batch(times, batch.partitions, batch.texts), tally
        if (outcomes == _HELD).any():
            self.held = Batch.join([batch[outcomes == _HELD]])
        tally += np.bincount(outcomes, minlength=_HELD)[: len(Outcome)]
        return Batch(times, batch.partitions, batch.texts)[outcomes == 0], tally

    def trails(self, partitions: tuple[int, ...], time: int | None = None) -> bool:
        """Whether any of these is more than the grace behind `time`, or else the furthest."""
        due = (self.progress.max(initial=NEVER) if time is None else time) - self._grace
        return any(p >= len(self.progress) or self.progress[p] < due for p in partitions)

    def state(self) -> State:
        held = self.held.state() if self.held is not None else None
        return {"progress": self.progress.copy(), "heard": self.heard.copy(), "held": held}

    def restore(self, state: State) -> None:
        self.progress, self.heard = np.array(state["progress"]), np.array(state["heard"])
        self.held = Batch.restored(state["held"]) if state["held"] else None

    def quiet_clock(self, now: int) -> int:
        """For a stream that is connected and caught up: after the grace, time passes without it.

        It passes from the newest event, not from our clock, so a replay of old data drains as
        live data would. Partitions that have been silent for the grace move along with it.
        """
        if not len(self.progress):
            return NEVER
        newest = int(self.progress.max())
        self.progress[self.heard < now - self._grace] = newest
        return min(now, newest + max(0, now - int(self.heard.max()) - self._grace))


@loop
def _judge(
    times: Ints,
    partitions: Rows32,
    progress: Ints,
    waiting: np.typing.NDArray[np.bool_],
    now: int,
    leap: int,
    lateness: int,
    outcomes: Bytes,
) -> None:
    """Each partition's records lie together. Once one is held, so are the rest of them."""
    for i in range(len(times)):
        time, partition = times[i], partitions[i]
        if i and outcomes[i - 1] == _HELD and partitions[i - 1] == partition:
            outcomes[i] = _HELD
        elif time > now + MAX_SKEW:
            outcomes[i] = _FUTURE
        elif time < progress[partition] - lateness:
            outcomes[i] = _LATE
        else:
            if progress[partition] + leap < time < now - leap:
                asked = back = 0
                while asked < WITNESSES and i + asked + 1 < len(times):
                    if partitions[i + asked + 1] != partition:
                        break
                    asked += 1
                    back += progress[partition] - lateness <= times[i + asked] < time - leap
                if asked < WITNESSES and waiting[partition]:
                    outcomes[i] = _HELD
                elif 2 * back > asked:
                    outcomes[i] = _FUTURE
            if not outcomes[i]:
                times[i] = min(time, now)
                progress[partition] = max(progress[partition], times[i])
