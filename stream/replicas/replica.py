"""One stream in a consumer group: counts its own partitions, and serves everyone's."""

import logging
import threading
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, closing
from dataclasses import replace

from kafka import TopicPartition
from msgspec import structs

from stream.config.model import Stream
from stream.decode.batch import Chunk
from stream.decode.decoder import Decoder
from stream.errors import UnavailableError
from stream.pipeline import Pipeline, Snapshot
from stream.refit.refitter import Refitter
from stream.refit.rejections import Rejections
from stream.replicas.coverage import UNREPORTED, UNSHARED, Coverage, coverage_of
from stream.replicas.exchange import Exchange
from stream.replicas.holding import Holding
from stream.replicas.membership import Membership
from stream.replicas.share import Heading
from stream.replicas.topics import require_group
from stream.replicas.whole import Whole
from stream.report import Records
from stream.sources.kafka.obstacles import Obstacle
from stream.sources.kafka.partition import Partition
from stream.sources.kafka.positions import Position
from stream.sources.kafka.source import KafkaSource, open_cluster
from stream.sources.source import Status, log_change
from stream.state.saver import Saver
from stream.windows.budget import Budget
from stream.windows.ring import NEVER

log = logging.getLogger(__name__)

_READ_SECONDS = 0.5
# Each partition's records take their own way through the windows, so more are let gather.
_PACE_SECONDS = 0.5
_LOOK_AROUND_SECONDS = 0.1, 0.5  # while something is missing, and at most otherwise
_TURN_SECONDS = 1.0  # for which a look waits for the records that have been fetched
_REST = 3  # times as long as posting took, so that a short period cannot starve ingest
# Each partition lists more than is shown, since a user can be near the top of all and top of none.
_MORE_LISTED = 40


class Replica:
    """`status`, `caught_up` and `replaying` are for other threads, and are of the whole stream."""

    def __init__(self, config: Stream, budget: Budget, period: float, worker: int = 0) -> None:
        """`worker` numbers the processes that share one config."""
        self.name, self.config = config.name, config
        # Repartitioning keeps each user twice more: as last sent, and as received.
        self._budget, self._period = budget.split(1 + config.repartition), period
        self._format = config.format or "json"
        self._decoder = Decoder(config, self._format)
        self._stale_after = 3 * period + config.grace.seconds + 5
        with ExitStack() as stack:
            cluster = stack.enter_context(closing(open_cluster(config)))
            cluster.net.run(require_group(cluster, config))
            self._source = KafkaSource(config, cluster, {}, _PACE_SECONDS)
            self._membership = Membership(cluster, str(config.consumer_group), worker)
            stack.callback(self._membership.close)  # once our last Shares have been written
            self._exchange = Exchange(cluster, config, self._stale_after)
            stack.callback(self._exchange.close)
            self._resources = stack.pop_all()
        self._whole = Whole(config, self._stale_after)
        self._holdings: dict[TopicPartition, Holding] = {}
        self._assigned: frozenset[TopicPartition] = frozenset()
        self._partitions = self._source.partitions.existing
        self._coverage = Coverage({}, frozenset(), waits=False)
        self._told: dict[TopicPartition, tuple[Obstacle, bool]] = {}  # the stalls last posted
        self._post_due = self._look_due = 0.0
        self.refitter = Refitter(config.name, config)
        self.saver: Saver | None = None  # the log holds its state
        self.rejections = Rejections(config.name, Records.from_outcomes({}))
        self.stop = threading.Event()
        self.status, self.caught_up, self.replaying = Status("joining its group"), False, True
        self.beat = time.monotonic()

    def run(self, on_change: Callable[[], None]) -> None:
        while not self.stop.is_set():
            losses = self._source.losses
            if taken := self._source.read_one(_READ_SECONDS):
                self._holdings[taken[0].cursor.tp].losses += self._source.losses - losses
                if not self._feed(*taken):
                    return
            # A partition whose records are only waiting their turn must not be posted as behind.
            if time.monotonic() >= self._look_due + _TURN_SECONDS * self._source.has_more:
                before = self.status
                self._look_around()
                pause = min(_LOOK_AROUND_SECONDS[self.caught_up], self._period)
                self._look_due = time.monotonic() + pause
                if (self.status.trouble, self.status.partial) != (before.trouble, before.partial):
                    self._log_change(before)
                    on_change()
            self.beat = time.monotonic()
        self._post(self._holdings)  # so that the next owners' figures go on from here

    def snapshot(self, status: Status) -> Snapshot:
        partitions, lacking = self._partitions, self._coverage.lacking
        shares = self._exchange.shares(partitions)
        notices = {n.kind: n for each in self._holdings.values() for n in each.pipeline.notices}
        merged = self._whole.snapshot(shares, len(partitions), time.time(), lacking)
        return replace(merged, notices=tuple(notices.values()))

    def close(self) -> None:
        self._resources.close()

    def _feed(self, part: Partition, before: Position, chunk: Chunk) -> bool:
        """Count the Chunk, waiting for a schema registry if need be. Return False if stopped first.

        Nothing may be posted meanwhile, since the source's position is already past the Chunk.
        """
        holding = self._holdings[part.cursor.tp]
        while not self.stop.is_set():
            try:
                holding.feed(chunk, (before, part.position), time.time_ns() // 1000)
                return True
            except UnavailableError as error:
                self.status, self.beat = replace(self.status, problem=str(error)), time.monotonic()
                self.stop.wait(1)
        return False

    def _look_around(self) -> None:
        source, membership = self._source, self._membership
        self._partitions = source.partitions.existing
        for board in self._exchange.boards:
            board.check()
        if self._exchange.summaries.caught_up:  # so we know where each partition's owner was
            membership.attend(self._partitions)
            self._follow_assignment()
        stalls = {tp: (each, source.lacks(tp)) for tp, each in source.obstacles().items()}
        news = [
            tp
            for tp, part in source.partitions.followed.items()
            if self._told.get(tp) != stalls.get(tp)
            or self._holdings[tp].has_rebuilt(part.position.offset, part.lag)
        ]
        self._told, began = stalls, time.monotonic()
        if began >= self._post_due:
            self._post(self._holdings)
            ended = time.monotonic()
            self._post_due = ended + max(self._period, _REST * (ended - began))
        else:
            self._post(news)
        headings = {tp: self._exchange.headings(tp) for tp in self._partitions}
        self._coverage = coverage_of(headings, time.time() - self._stale_after)
        self.status = self._assess()
        self.caught_up = not self.status.problem
        self.replaying &= not self.caught_up

    def _assess(self) -> Status:
        """Describe the whole stream, with what keeps us from hearing the others or being heard."""
        own, obstacles = self._holdings, dict(self._coverage.obstacles)
        if trouble := self._membership.problem:
            outside = UNREPORTED._replace(detail=f"we cannot join the group: {trouble}")
            obstacles |= {tp: outside for tp in obstacles if obstacles[tp] == UNREPORTED}
        for board in self._exchange.boards:
            if unread := board.obstacle:
                deaf = UNREPORTED._replace(
                    detail=f"cannot read topic {board.name}: {unread.detail}"
                )
                obstacles |= {tp: deaf for tp in self._partitions if tp not in own}
            if unwritten := board.writer.obstacle:
                mute = Obstacle(UNSHARED, f"cannot write to topic {board.name}: {unwritten.detail}")
                obstacles = dict.fromkeys(own, mute) | obstacles
        headings = [share.heading for share in self._exchange.shares(self._partitions)]
        lag = {TopicPartition(each.topic, each.partition): each.lag for each in headings}
        lag |= {tp: n for tp, n in self._source.status.lag.items() if not own[tp].rebuilding}
        status = self._coverage.status(obstacles, len(self._partitions), starting=self.replaying)
        return replace(status, lag=lag, gaps=sum(each.reached.losses for each in headings))

    def _log_change(self, before: Status) -> None:
        if self.replaying and not self.status.stalls:  # waiting is part of any start
            log.info("stream %s: %s", self.name, self.status.problem)
        else:
            log_change(self.name, before, self.status)

    def _follow_assignment(self) -> None:
        """Take on what we are given. What is taken away is counted until its new owner is ready."""
        assigned, now = self._membership.assigned, time.monotonic()
        if assigned != self._assigned:
            log.info("stream %s: now counting %d partitions", self.name, len(assigned))
            self._assigned = assigned
        kept, existing = set(assigned), set(self._partitions)
        for tp, holding in self._holdings.items():
            holding.revoked_at = None if tp in assigned else holding.revoked_at or now
            if holding.revoked_at and not holding.rebuilding and tp in existing:
                kept |= set() if self._exchange.is_taken_over(tp, holding.revoked_at) else {tp}
        if kept != self._holdings.keys():
            budget = self._budget.split(max(len(kept), 1))
            self._holdings = {tp: self._holdings.get(tp) or self._take(tp, budget) for tp in kept}
            for holding in self._holdings.values():
                holding.pipeline.share_out(budget)
            starts = {tp: h.start.position if h.start else None for tp, h in self._holdings.items()}
            self._source.own(starts, {tp: h.read_before for tp, h in self._holdings.items()})
        self._exchange.follow_shards(kept, self._partitions)

    def _take(self, tp: TopicPartition, budget: Budget) -> Holding:
        config = structs.replace(self.config, top=self.config.top + _MORE_LISTED)
        pipeline = Pipeline(config, self._format, budget, self._decoder)
        last = next(iter(self._exchange.shares([tp])), None)
        return Holding(tp, pipeline, last.heading if last else None)

    def _post(self, partitions: Collection[TopicPartition]) -> None:
        """Post these partitions' Shares, with all windows at the newest time of any replica."""
        if not (partitions := sorted(set(partitions).intersection(self._partitions))):
            return
        now, parts = time.time_ns() // 1000, self._source.partitions.followed
        overdue = set(filter(self._source.is_overdue, parts))
        waits = self._coverage.waits or bool(overdue)
        for tp in partitions:
            if parts[tp].lag == 0:
                self._holdings[tp].pipeline.rest(now, behind=(0,) if waits else ())
        clocks = [share.heading.clock for share in self._exchange.shares(self._partitions)]
        clock = max(*clocks, *(h.pipeline.windows[0].clock for h in self._holdings.values()), NEVER)
        for tp in partitions:
            self._holdings[tp].pipeline.advance(clock)
            heading = self._heading(tp, tp in overdue)
            self._exchange.post(self._holdings[tp], heading, self._partitions)
        self._membership.positions = {tp: part.position for tp, part in parts.items()}

    def _heading(self, tp: TopicPartition, overdue: bool) -> Heading:
        """Add to the Holding's own account what the source knows of the partition."""
        holding, part = self._holdings[tp], self._source.partitions.followed[tp]
        identity, now = self._exchange.identity, time.time()
        heading = holding.heading(identity, part.position, part.lag, now, overdue)
        if not overdue:
            heading = structs.replace(
                heading, delay=max(heading.delay, self._source.unseen_for(tp))
            )
        if stall := self._told.get(tp):
            lag, trailing = heading.lag + part.withheld, heading.trailing or stall[1]
            heading = structs.replace(heading, obstacle=stall[0], lag=lag, trailing=trailing)
        return heading
