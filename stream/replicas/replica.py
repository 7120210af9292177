"""One stream in a consumer group: counts its own partitions, and serves everyone's."""

import logging
import threading
import time
from collections.abc import Callable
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
from stream.replicas.exchange import Exchange
from stream.replicas.holding import Holding
from stream.replicas.membership import Membership
from stream.replicas.whole import Whole
from stream.report import Records
from stream.sources.kafka.source import KafkaSource
from stream.sources.source import Status
from stream.state.saver import Saver
from stream.windows.budget import Budget
from stream.windows.ring import NEVER

log = logging.getLogger(__name__)

_READ_SECONDS = 0.5
# Each partition's records take their own way through the windows, so more are let gather.
_PACE_SECONDS = 0.5
_LOOK_AROUND_SECONDS = 0.1, 0.5  # while something is missing, and at most otherwise
_REST = 3  # times as long as posting took, so that a short period cannot starve ingest
# Each partition lists more than is shown, since a user can be near the top of all and top of none.
_MORE_LISTED = 40


class Replica:
    """`status`, `caught_up` and `replaying` are for other threads, and are of the whole stream."""

    def __init__(self, config: Stream, budget: Budget, period: float) -> None:
        self.name, self.config = config.name, config
        # Repartitioning keeps each user twice more: as last sent, and as received.
        self._budget, self._period = budget.split(1 + config.repartition), period
        self._decoder = Decoder(config, config.format or "json")
        self._stale_after = 3 * period + config.grace.seconds + 5
        with ExitStack() as stack:
            self._source = stack.enter_context(closing(KafkaSource(config, {}, _PACE_SECONDS)))
            self._exchange = stack.enter_context(closing(Exchange(config, self._stale_after)))
            self._membership = stack.enter_context(closing(Membership(config)))
            self._resources = stack.pop_all()
        self._whole = Whole(config, self._stale_after)
        self._holdings: dict[TopicPartition, Holding] = {}
        self._partitions: list[TopicPartition] = []
        self._post_due = self._look_due = 0.0
        self.refitter = Refitter(config.name, config)
        self.saver: Saver | None = None  # the log holds its state
        self.rejections = Rejections(config.name, Records.from_outcomes({}))
        self.stop = threading.Event()
        self.status, self.caught_up, self.replaying = Status("joining its group"), False, True
        self.beat = time.monotonic()

    def run(self, on_change: Callable[[], None]) -> None:
        self._membership.join()
        while not self.stop.is_set():
            if taken := self._source.read_one(_READ_SECONDS):
                self._feed(*taken)
            if time.monotonic() >= self._look_due and not self.stop.is_set():
                before = self.status.problem
                self._look_around()
                pause = min(_LOOK_AROUND_SECONDS[self.caught_up], self._period)
                self._look_due = time.monotonic() + pause
                if self.status.problem != before:
                    log.info("stream %s: %s", self.name, self.status.problem or "all is covered")
                    on_change()
            self.beat = time.monotonic()

    def snapshot(self, status: Status) -> Snapshot:
        partitions = self._partitions
        return self._whole.snapshot(self._exchange.shares(partitions), len(partitions), time.time())

    def close(self) -> None:
        self._resources.close()

    def _feed(self, tp: TopicPartition, span: tuple[int, int], chunk: Chunk) -> None:
        """Until it is fed nothing is posted, since the source is already past it."""
        while not self.stop.is_set():
            try:
                self._holdings[tp].feed(chunk, span, time.time_ns() // 1000)
                return
            except UnavailableError as error:
                self.status, self.beat = replace(self.status, problem=str(error)), time.monotonic()
                self.stop.wait(1)

    def _look_around(self) -> None:
        self._partitions = self._source.partitions.existing
        if self._exchange.caught_up:
            self._follow_assignment()
        own, shares = self._source.status, self._exchange.shares(self._partitions)
        early = own.caught_up and any(holding.rebuilding for holding in self._holdings.values())
        if self._holdings and not own.problem and (early or time.monotonic() >= self._post_due):
            self._post(max((share.heading.clock for share in shares), default=NEVER))
            shares = self._exchange.shares(self._partitions)
        missing = len(self._partitions) - sum(not share.heading.rebuilding for share in shares)
        problem = own.problem
        if missing and not problem:
            problem = f"{missing} of {len(self._partitions)} partitions are not yet covered"
        elif (
            not problem and max(s.heading.made_at for s in shares) < time.time() - self._stale_after
        ):
            problem = "no replica is posting summaries"
        lag = {(s.heading.topic, s.heading.partition): s.heading.lag for s in shares} | own.lag
        self.status = Status(problem, not problem, lag, own.gaps)
        self.caught_up, self.replaying = not problem, bool(missing)

    def _follow_assignment(self) -> None:
        assigned = self._membership.assigned
        if assigned != self._holdings.keys():
            log.info("stream %s: now counting %d partitions", self.name, len(assigned))
            budget = self._budget.split(max(len(assigned), 1))
            self._holdings = {
                tp: self._holdings.get(tp) or self._take(tp, budget) for tp in assigned
            }
            for holding in self._holdings.values():
                holding.pipeline.share_out(budget)
            self._source.own(
                {tp: h.start.offset if h.start else None for tp, h in self._holdings.items()}
            )
        self._exchange.follow_shards(assigned, self._partitions)

    def _take(self, tp: TopicPartition, budget: Budget) -> Holding:
        config = structs.replace(self.config, top=self.config.top + _MORE_LISTED)
        pipeline = Pipeline(config, self._source.format, budget, self._decoder)
        last = next(iter(self._exchange.shares([tp])), None)
        return Holding(tp, pipeline, last.heading if last else None)

    def _post(self, clock: int) -> None:
        """All windows move to the newest time that any replica has reached."""
        began, now = time.monotonic(), time.time_ns() // 1000
        places = self._source.partitions.followed
        for tp, place in places.items():
            if place.lag == 0:
                self._holdings[tp].pipeline.rest(now)
        clock = max(clock, *(h.pipeline.windows[0].clock for h in self._holdings.values()))
        for tp, place in places.items():
            self._holdings[tp].pipeline.advance(clock)
            self._exchange.post(self._holdings[tp], place.offset, place.lag, self._partitions)
        ended = time.monotonic()
        self._post_due = ended + max(self._period, _REST * (ended - began))
