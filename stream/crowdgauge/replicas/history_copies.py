"""Passes copies of a stream's history among the members of its group, on the summaries topic.

Every replica builds the history from the closed windows in the snapshots, and only the owner of the
first partition fills it from the log. One member posts a copy after that fill, every hour and when
a replica starts, and each posts one as it stops. A replica takes a copy that has seen more than
its own.
"""

import math
import random
import time
import uuid
from collections.abc import Callable

from crowdgauge.refit.stream_history import StreamHistory
from crowdgauge.replicas.partition_snapshot import HISTORY, Heading, Mark, PartitionSnapshot

_REQUEST = 2  # in place of a partition. Copies take turns at 0 and 1.
_PERIOD_SECONDS = 3600.0
_ANSWER_SECONDS = 2.0  # Each member waits up to so long, so that mostly only the first answers.
_EXPECTED_SECONDS = 120.0  # for which a new member expects the answer


class HistoryCopies:
    """Any thread may hand it what has been posted. The stream's own thread does the rest.

    A copy never takes the key of the last whole one, which therefore survives compaction if the
    new one is cut off, or is mixed with another member's.
    """

    def __init__(
        self,
        history: StreamHistory,
        identity: int,
        post: Callable[[PartitionSnapshot], None],
        serves: bool,
    ) -> None:
        """A member that `serves` no reports learns nothing, and has a copy only of its own fill."""
        self._history, self._identity, self._post, self._serves = history, identity, post, serves
        self._owner = uuid.uuid4().hex
        self._latest: PartitionSnapshot | None = None  # until it has been restored
        self._place, self._copied_at = 0, -math.inf  # of the last copy, ours or another's
        self._joined_at: float | None = None
        self._answer_at = math.inf
        self._shared = 0  # how many windows are filled in the last copy

    @property
    def is_expected(self) -> bool:
        return self._joined_at is None or time.monotonic() < self._joined_at + _EXPECTED_SECONDS

    def receive(self, posted: PartitionSnapshot) -> None:
        heading = posted.heading
        if heading.partition != _REQUEST:
            self._place, self._copied_at = heading.partition, heading.made_at
            if heading.owner != self._owner:
                self._latest, self._answer_at = posted, math.inf
        elif heading.owner != self._owner and self._joined_at is not None and self._serves:
            # One that has itself just joined may have only an old copy, so it lets others go first.
            delay = (random.random() + self.is_expected) * _ANSWER_SECONDS
            self._answer_at = min(self._answer_at, time.monotonic() + delay)

    def exchange(self) -> None:
        """Take the latest copy, and post ours if one is due. Call it once the topic is read."""
        if latest := self._latest:
            self._history.restore(state := latest.unpacked())
            self._shared = len(state["filled"])
            self._latest = None if self._latest is latest else self._latest
        if self._joined_at is None:
            self._joined_at = time.monotonic()
            if self._serves:
                self._post(PartitionSnapshot.of(self._heading(_REQUEST), {}))
        old = self._serves and time.time() > self._copied_at + _PERIOD_SECONDS
        if old or len(self._history.filled) > self._shared or time.monotonic() > self._answer_at:
            self._post_copy()

    def leave(self) -> None:
        """Post a last copy, for a group that may be stopping altogether."""
        if self._serves and self._joined_at is not None:
            self._post_copy()

    def _post_copy(self) -> None:
        self._shared, self._answer_at = len(self._history.filled), math.inf
        self._copied_at = time.time()
        self._post(PartitionSnapshot.of(self._heading(1 - self._place), self._history.state()))

    def _heading(self, place: int) -> Heading:
        nowhere = Mark(0, {})
        return Heading(
            identity=self._identity,
            topic=HISTORY,
            partition=place,
            owner=self._owner,
            made_at=time.time(),
            reached=nowhere,
            restart=nowhere,
            clock=0,
            lag=0,
            rebuilding=False,
            trailing=False,
        )
