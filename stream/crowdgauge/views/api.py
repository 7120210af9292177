"""The JSON API: Reports in the shape that `analyze --json` shares, and the service's health."""

import time
from collections.abc import Iterable, Iterator

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.published import ServiceStatus
from crowdgauge.report import Incident, Notice, Records, Report, Step
from crowdgauge.sources.source import Stall
from crowdgauge.state.saver import Saves
from crowdgauge.views.incident_list import IncidentList


class StreamStatus(Struct, frozen=True):
    name: str
    problem: str | None  # why the source, or a part of it, cannot be read now
    connected: bool  # some of it can be
    ended: bool
    stalled: tuple[Stall, ...]
    caught_up: bool
    lag: int | None  # in records; only Kafka tells it
    gaps: int
    records: Records | None
    rejected_at: dict[str, float]  # by reason, when one was last noticed
    saves: Saves | None
    notices: tuple[Notice, ...]  # what is amiss with the records
    groups_pending: int  # whose reports are still of an earlier refit, or yet to come


class StatusReply(Struct, frozen=True):
    """The body of /api/v1/status. Times are epoch seconds, and `time` is the service's clock."""

    time: float
    ready: bool
    faults: tuple[str, ...]
    refit_at: float | None
    refit_seconds: float
    streams: list[StreamStatus]


class EstimatesReply(Struct, frozen=True):
    """Without the token, each `user` is null and each `users` is empty."""

    reports: list[Report]
    incidents: list[Incident]


def render_json(reports: Iterable[Report], with_ids: bool, incidents: Iterable[Incident]) -> bytes:
    # One call for each report, since a call holds the GIL and thousands would hold up a scrape.
    encoded = (msgspec.json.encode(r if with_ids else without_ids(r)) for r in reports)
    shown = IncidentList(incidents, with_ids).shown
    return msgspec.json.encode({"reports": list(map(msgspec.Raw, encoded)), "incidents": shown})


def steps_as_json(steps: Iterable[Step], is_replay: bool = True) -> Iterator[bytes]:
    """Yield the same shape in pieces. A replay has a report on each line, and then incidents."""
    separator, step = (line_end := b"\n" * is_replay), None
    yield b'{"reports":['
    for step in steps:
        for report in step.reports:
            yield separator + msgspec.json.encode(report)
            separator = b"," + line_end
    incidents = b',"incidents":%b' % msgspec.json.encode(step.listed if step else [])
    yield b"%b]%b}\n" % (line_end, incidents * is_replay)


def status_of(now: ServiceStatus) -> StatusReply:
    published = now.published
    streams = [
        StreamStatus(
            name=name,
            problem=status.trouble,
            connected=status.connected,
            ended=status.ended,
            stalled=status.stalls,
            caught_up=name in published.caught_up and not status.problem,
            lag=sum(status.lag.values()) if status.lag and not status.problem else None,
            gaps=status.gaps,
            records=published.records.get(name),
            rejected_at=published.rejected_at.get(name, {}),
            saves=now.saves.get(name),
            notices=published.notices.get(name, ()),
            groups_pending=published.groups_pending.get(name, 0),
        )
        for name, status in now.statuses.items()
    ]
    ready = not now.not_ready
    return StatusReply(
        time.time(), ready, now.faults, published.made_at, published.seconds, streams
    )


def without_ids(report: Report) -> Report:
    if report.activity is None:
        return report
    top = tuple(replace(user, user=None) for user in report.activity.top)
    flagged = tuple(replace(user, user=None) for user in report.activity.flagged)
    return replace(report, activity=replace(report.activity, top=top, flagged=flagged))
