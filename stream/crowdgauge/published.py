"""What the service last worked out, and what of it may be served now."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from crowdgauge.config.model import Stream
from crowdgauge.report import Incident, LimitEffect, Notice, Records, Report
from crowdgauge.sources.source import Status
from crowdgauge.state.saver import Saves
from crowdgauge.store.snapshot import WHOLE, WindowSnapshot, key_array
from crowdgauge.tasks.look_up import UserTrace
from estimators import Estimate

# By stream and window, the columns of `estimators.History.table`.
Past: TypeAlias = dict[tuple[str, str], dict[str, NDArray[np.float64]]]
# By stream and window, what a rate limit would have done.
Effects: TypeAlias = dict[tuple[str, str], LimitEffect | None]


@dataclass(frozen=True, eq=False)
class Census:
    """What is kept of a window between refits, to rank any group or user by."""

    stream: str
    window: WindowSnapshot  # with every group's size, and the whole stream's costs and top users
    usual: dict[int, tuple[str, Estimate]]  # by a group's key: its name and its usual users

    @staticmethod
    def of(stream: str, window: WindowSnapshot, usual: dict[int, tuple[str, Estimate]]) -> "Census":
        whole = key_array(WHOLE)
        kept = WindowSnapshot(
            window=window.window,
            ring=window.ring,
            roles=window.roles,
            groups=window.groups.of_groups(whole),
            sizes=window.sizes,
            costs=window.costs.of_groups(whole),
            top=window.top.of_groups(whole),
            unordered=window.unordered,
        )
        return Census(stream, kept, usual)


@dataclass(frozen=True, eq=False)
class PublishedReports:
    """The latest reports of every stream. The dictionaries are by the stream's name."""

    reports: tuple[Report, ...] = ()
    report_metrics: bytes = b""  # rendered here, so that a scrape computes nothing
    records: dict[str, Records] = field(default_factory=dict)
    caught_up: frozenset[str] = frozenset()  # streams whose backlog had been read by then
    made_at: float | None = None
    seconds: float = 0.0
    rejected_at: dict[str, dict[str, float]] = field(default_factory=dict)  # and by reason
    notices: dict[str, tuple[Notice, ...]] = field(default_factory=dict)
    groups_pending: dict[str, int] = field(default_factory=dict)  # reports that are still to come
    incidents: tuple[Incident, ...] = ()  # open and recent
    censuses: tuple[Census, ...] = ()
    newest: dict[str, float] = field(default_factory=dict)  # the time of the newest record
    recent_records: dict[str, Records] = field(default_factory=dict)  # of the last few minutes

    def report(self, stream: str, window: str) -> Report:
        """Return the report on the whole of a window that is known to exist."""
        return next(r for r in self.reports if (r.stream, r.window) == (stream, window))


@dataclass(frozen=True, slots=True)
class Deliveries:
    """How posts to the Alertmanagers have gone, all taken together."""

    failures: int
    accepted_at: float | None


@dataclass(frozen=True, slots=True)
class ServiceStatus:
    """The published reports, and the state of the process at the moment of a request."""

    published: PublishedReports
    statuses: dict[str, Status]
    faults: tuple[str, ...]  # why the process is not healthy
    saves: dict[str, Saves] = field(default_factory=dict)  # of streams that keep state
    configs: dict[str, Stream] = field(default_factory=dict)
    deliveries: Deliveries | None = None  # if an Alertmanager is named
    fit_group: Callable[[str], list[Report]] = lambda _: []  # for each window that has the group
    past: Callable[[], Past] = dict  # it may wait for a history that is learning
    # Given an id as it was typed, and some streams. It may wait for other replicas.
    look_up: Callable[[bytes, Collection[str]], list[UserTrace]] = lambda *_: []
    try_limit: Callable[[float, str | None], Effects] = lambda *_: {}  # on a group, or on everyone

    @property
    def not_ready(self) -> list[str]:
        return self.not_ready_for(self.statuses)

    def not_ready_for(self, streams: Collection[str]) -> list[str]:
        waits = [
            f"stream {name}: {status.trouble or 'reading its backlog'}"
            for name, status in self.statuses.items()
            if name in streams and not (status.connected and name in self.published.caught_up)
        ]
        return [*self.faults, *waits]

    def reports_on(self, group: str) -> list[Report]:
        """Return a group's reports, fitting now those that are not published. It may be slow."""
        return self.fit_group(group) or [r for r in self.published.reports if r.group == group]
