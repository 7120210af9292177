"""One stream in a consumer group: counts its own partitions, and serves everyone's."""

import logging
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import replace
from functools import partial

from kafka import TopicPartition

from crowdgauge.config.model import Stream
from crowdgauge.decode.batch import Chunk
from crowdgauge.errors import UnavailableError
from crowdgauge.replicas.coverage import UNREPORTED, UNSHARED, Coverage, coverage_of
from crowdgauge.replicas.exchange import Exchange
from crowdgauge.replicas.membership import Membership
from crowdgauge.replicas.owned import OwnedPartitions
from crowdgauge.replicas.shards import parts_to_merge
from crowdgauge.replicas.topics import require_group
from crowdgauge.report import Notice, Records
from crowdgauge.sources.kafka.obstacles import Obstacle
from crowdgauge.sources.kafka.partition import Partition
from crowdgauge.sources.kafka.positions import Position
from crowdgauge.sources.kafka.source import KafkaSource, open_cluster
from crowdgauge.sources.source import Status, log_change
from crowdgauge.state.format import State
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import Snapshot, WindowSnapshot
from crowdgauge.store.window import Detail
from crowdgauge.tasks.look_up import Answer
from crowdgauge.tasks.runner import Runner

log = logging.getLogger(__name__)

_READ_SECONDS = 0.5
# Each partition's records take their own way through the windows, so more are let gather.
_PACE_SECONDS = 0.5
_LOOK_AROUND_SECONDS = 0.1, 0.5  # while something is missing, and at most otherwise
_TURN_SECONDS = 1.0  # for which a look waits for the records that have been fetched
_REST = 3  # times as long as posting took, so that a short period cannot starve ingest


class Replica(Runner):
    """`status`, `caught_up` and `replaying` are for other threads, and are of the whole stream."""

    def __init__(
        self, config: Stream, budget: MemoryBudget, period: float, worker: int = 0
    ) -> None:
        """`worker` numbers the processes that posted one config."""
        super().__init__(config, config.format or "json", budget)
        self._period, self._budget, self._worker = period, budget, worker
        self._stale_after = 3 * period + config.grace.seconds + 5
        with ExitStack() as stack:
            cluster = stack.enter_context(closing(open_cluster(config)))
            cluster.net.run(require_group(cluster, config))
            self._source = KafkaSource(config, cluster, {}, _PACE_SECONDS)
            self._membership = Membership(cluster, str(config.consumer_group), worker)
            stack.callback(self._membership.close)  # once our last snapshots have been written
            self._exchange = Exchange(
                cluster, config, self._stale_after, self.refitter.history, not worker
            )
            stack.callback(self._exchange.close)
            self._owned = OwnedPartitions(
                config, budget, self._source, self._exchange, self.refitter.history
            )
            # It owns nothing until the topic's old questions have been read, and so answers none.
            self._exchange.look_ups.tasks = lambda: self._owned.tasks
            self._resources = stack.pop_all()
        self._assigned: frozenset[TopicPartition] = frozenset()
        self._partitions = self._source.partitions.existing
        self._coverage = Coverage({}, frozenset(), waits=False)
        self._post_due = self._look_due = 0.0
        self._abandoned = False  # a Chunk that was read has not been counted
        self.status, self.replaying = Status("joining its group"), True

    @property
    def settled(self) -> bool:
        return not self._abandoned

    @property
    def notices(self) -> tuple[Notice, ...]:
        tasks = (each.task for each in self._owned.tasks.values())
        return tuple({notice.kind: notice for task in tasks for notice in task.notices}.values())

    def run(self, on_change: Callable[[], None]) -> None:
        super().run(on_change)
        if self.settled:
            self._post(self._owned.tasks)  # so that the next owners' figures go on from here
        self._exchange.histories.leave()

    def step(self) -> bool:
        losses, before = self._source.losses, self.status
        if taken := self._source.read_one(_READ_SECONDS):
            self._owned.tasks[taken[0].cursor.tp].losses += self._source.losses - losses
            self._abandoned = not self._feed(*taken)
        # A partition whose records are only waiting their turn must not be posted as behind.
        due = self._look_due + _TURN_SECONDS * self._source.has_more
        if self._abandoned or time.monotonic() < due:
            return False
        self._look_around()
        self._look_due = time.monotonic() + min(_LOOK_AROUND_SECONDS[self.caught_up], self._period)
        changed = (self.status.trouble, self.status.partial) != (before.trouble, before.partial)
        if changed:
            self._log_change(before)
        return changed

    def snapshot(self, status: Status, detail: Detail | None = None) -> Snapshot:
        partitions, now = self._partitions, time.time()
        headings = [each.heading for each in self._exchange.best_of(partitions)]
        up_to_date = self._coverage.up_to_date(headings, now, self._stale_after)
        coverage, posted = up_to_date / max(len(partitions), 1), self._exchange.everything()
        if self._exchange.has_many_groups:
            parts = self.merger.narrowed(lambda: (each.body.snapshot for each in posted), detail)
        else:
            parts = parts_to_merge([each.body for each in posted], now - self._stale_after)
        empty = (WindowSnapshot(window=w, ring=r) for w, r in Ring.of_windows(self.config).items())
        nothing = Snapshot(Records.from_outcomes({}), tuple(empty))
        return self.merger.merged(parts or [nothing], detail, coverage < 1, coverage)

    def look_up(self, key: int) -> tuple[list[Answer], bool]:
        return self._exchange.look_ups.look_up(key, self._partitions)

    def state(self) -> State:
        return super().state() | {"partitions": self._owned.state()}

    def close(self) -> None:
        self._resources.close()
        self.fill.close()

    def _lags(self) -> bool:
        return self._source.has_more

    def _tend_history(self) -> None:
        """The owner of the first partition fills the history for all, up to where each has come."""
        self.refitter.history.expects_copy = (
            self.fill.is_awaited or self._exchange.histories.is_expected
        )
        if self._assigned.isdisjoint(self._partitions[:1]):
            self.fill.cancel()
        elif self.fill.is_due and self.caught_up and not self._coverage.obstacles:
            headings = [each.heading for each in self._exchange.best_of(self._partitions)]
            rows = [[h.topic, h.partition, i, *h.reached.position] for i, h in enumerate(headings)]
            reread = partial(self._source.reread, {"positions": rows})
            self.fill.start(self.config.format or "json", reread, max(h.clock for h in headings))

    def _cluster_id(self) -> str | None:
        return self._source.cluster.id

    def _position(self) -> State:
        return self._source.position()

    def _restore(self, state: State) -> None:
        self._membership.claim(self._owned.restore(state["partitions"]))

    def _feed(self, part: Partition, before: Position, chunk: Chunk) -> bool:
        """Count the Chunk, waiting for a schema registry if need be. Return False if stopped first.

        Nothing may be posted meanwhile, since the source's position is already past the Chunk.
        """
        held = self._owned.tasks[part.cursor.tp]
        while not self.stop.is_set():
            try:
                held.feed(chunk, (before, part.position), time.time_ns() // 1000)
                return True
            except UnavailableError as error:
                self.status, self.beat = replace(self.status, problem=str(error)), time.monotonic()
                self.stop.wait(1)
        return False

    def _look_around(self) -> None:
        self._partitions = self._source.partitions.existing
        for topic in self._exchange.topics:
            topic.check()
        if self._exchange.summaries.caught_up:  # so we know where each partition's owner was
            self._exchange.histories.exchange()
            self._membership.attend(self._partitions)
            self._follow_assignment()
        news, began = self._owned.news(), time.monotonic()
        if began >= self._post_due:
            self._post(self._owned.tasks)
            ended = time.monotonic()
            self._post_due = ended + max(self._period, _REST * (ended - began))
        else:
            self._post(news)
        headings = {tp: self._exchange.headings(tp) for tp in self._partitions}
        self._coverage = coverage_of(headings, time.time() - self._stale_after)
        sent = sum(each.outbox.nbytes for each in self._owned.tasks.values())
        history = self.refitter.history.nbytes if self._worker else 0  # else the Monitor does
        self._budget.charge(self, self._exchange.nbytes + sent + history)
        self.status = self._assess()
        self.caught_up = not self.status.problem
        self.replaying &= not self.caught_up

    def _assess(self) -> Status:
        """Describe the whole stream, with what keeps us from hearing the others or being heard."""
        own, obstacles = self._owned.tasks, dict(self._coverage.obstacles)
        if trouble := self._membership.problem:
            outside = UNREPORTED._replace(detail=f"we cannot join the group: {trouble}")
            obstacles |= {tp: outside for tp in obstacles if obstacles[tp] == UNREPORTED}
        for topic in self._exchange.topics:
            if unread := topic.obstacle:
                why = f"cannot read topic {topic.name}: {unread.detail}"
                deaf = UNREPORTED._replace(detail=why)
                obstacles |= {tp: deaf for tp in self._partitions if tp not in own}
            if unwritten := topic.writer.obstacle:
                mute = Obstacle(UNSHARED, f"cannot write to topic {topic.name}: {unwritten.detail}")
                obstacles = dict.fromkeys(own, mute) | obstacles
        headings = [posted.heading for posted in self._exchange.best_of(self._partitions)]
        lag = {TopicPartition(each.topic, each.partition): each.lag for each in headings}
        lag |= {tp: n for tp, n in self._source.status.lag.items() if not own[tp].rebuilding}
        everything = self._exchange.everything()
        status = self._coverage.status(obstacles, len(self._partitions), starting=self.replaying)
        return replace(
            status, lag=lag, gaps=sum(each.heading.reached.losses for each in everything)
        )

    def _log_change(self, before: Status) -> None:
        if not (before.stalls or self.status.stalls):  # waiting is part of any start
            log.info("stream %s: %s", self.name, self.status.problem or "all is covered")
        else:
            log_change(self.name, before, self.status)

    def _follow_assignment(self) -> None:
        if (assigned := self._membership.assigned) != self._assigned:
            log.info("stream %s: now counting %d partitions", self.name, len(assigned))
            self._assigned = assigned
        self._owned.follow(assigned, self._partitions)

    def _post(self, partitions: Collection[TopicPartition]) -> None:
        """Post these partitions' snapshots, and have how far we have read committed."""
        if partitions:
            self._owned.post(partitions, self._partitions, self._coverage.waits)
            parts = self._source.partitions.followed
            self._membership.positions = {tp: part.position for tp, part in parts.items()}
