"""How far the figures can be trusted: the source's state, notices, and each record's outcome."""

import math
from collections.abc import Iterator, Mapping, Sequence

from crowdgauge.config.units import Duration, spell
from crowdgauge.decode.outcomes import REASONS
from crowdgauge.printable import printable
from crowdgauge.published import Deliveries
from crowdgauge.quantities import counted, percent
from crowdgauge.refit.rejections import RECENT_SECONDS
from crowdgauge.report import Records
from crowdgauge.views.api import StatusReply, StreamStatus
from crowdgauge.views.panels.parts import (
    Column,
    Figure,
    Line,
    Notice,
    Panel,
    Span,
    Subject,
    Table,
    badge,
    joined,
    muted,
)
from crowdgauge.views.wording import ago, capitalised

# The share of rejected records that gets a notice. Lower, and a healthy log would never look calm.
_NOTABLE_SHARE = 0.01
_NEARLY_FULL = 59 / 60  # of its length; a full window is short by up to a pane
_LEADS = {
    "old_data": "The data is old.",
    "idle": "No recent records.",
    "ahead": "Times are ahead.",
    "undated": "No rates yet.",
    "rejected": "Records are rejected.",
    "missing_field": "A field is missing.",
    "unreadable": "Records cannot be read.",
    "few_groups": "Memory is short.",
    "unused_limit": "A limit is unused.",
}


def state_of(status: StatusReply, source: StreamStatus, old: bool) -> tuple[Span, list[Notice]]:
    """Return the state for the page's header, and a notice that explains any but the good one."""
    problem = printable(source.problem or "")
    if status.faults or (problem and not source.ended and not source.connected):
        causes = "; ".join(filter(None, [*status.faults, problem]))
        text = f"Cause: {causes}. They return when that clears."
        return badge("No figures", "bad"), [Notice("bad", "The figures are withdrawn.", text)]
    if source.ended:
        notice = Notice("warn", "The input has ended.", "No more events will come.")
        return badge("Input ended", "warn"), [notice]
    if problem:
        notice = Notice("warn", "Part of the source cannot be read.", f"{problem}.")
        return badge("Partly unread", "warn"), [notice]
    if not source.caught_up:
        text = "The backlog is still being read, so figures may be low or old."
        return badge("Catching up", "warn"), [Notice("warn", "Catching up.", text)]
    if old or any(each.kind == "idle" for each in source.notices):
        return badge("Old data", "warn"), []
    return badge("Live", "good"), []


def source_notices(source: StreamStatus, recent: Records | None) -> list[Notice]:
    rejected = rejection_notices(recent, f" in the last {spell(RECENT_SECONDS)}") if recent else []
    return rejected + [
        Notice("warn", _LEADS.get(each.kind, "Note."), capitalised(printable(each.text)))
        for each in source.notices
        if not (rejected and each.kind == "rejected")
    ]


def rejection_notices(records: Records, when: str = "") -> list[Notice]:
    # A tombstone is how a compacted topic deletes, and no fault.
    rejected = {reason: n for reason, n in records.rejected.items() if reason != "tombstone"}
    if (share := sum(rejected.values()) / max(records.read, 1)) < _NOTABLE_SHARE:
        return []
    reason = max(rejected, key=rejected.__getitem__)
    lead = f"{percent(share)} of records were rejected{when}."
    text = (
        f"The main reason is {reason}: {REASONS[reason]}. ",
        Span("Details", to={"#": "pipeline"}),
    )
    return [Notice("bad" if share >= 0.5 else "warn", lead, text)]


def window_notices(subject: Subject) -> Iterator[Notice]:
    report = subject.report
    activity, symbols = report.activity, report.symbols
    if not activity and not symbols:
        return
    if not (activity.events if activity else symbols and symbols.counts):
        yield Notice("warn", "No events in this window.", "")
    elif report.partial:
        yield _partial(subject)
    if activity and activity.sampling_rate < 1:
        text = "The figures are scaled up, to fit in memory or because users span replicas."
        if activity.top_undercount:
            text += f" A busy user's events may be short by up to {activity.top_undercount:,}."
        yield Notice("plain", f"1 user in {1 / activity.sampling_rate:,.0f} is sampled.", text)


def _partial(subject: Subject) -> Notice:
    """A window that is still filling is no fault. One that has lost records may hide one."""
    report = subject.report
    if report.start is None or report.end is None:
        return Notice("plain", "Partial window.", "The times of some of its events are not known.")
    span = report.end - report.start
    if span < _NEARLY_FULL * Duration(report.window).seconds and report.coverage in (None, 1):
        return Notice("plain", "Partial window.", f"It spans only {spell(round(span))}.")
    text = "It is not quite full, or some of its records are unread or gone."
    return Notice("warn" if subject.now and not report.group else "plain", "Partial window.", text)


def elsewhere_notices(
    status: StatusReply, stream: str, recent: Mapping[str, Records]
) -> list[Notice]:
    """Name the other streams whose own view has a warning about their records."""
    troubled = [
        Span(printable(each.name), to={"stream": each.name})
        for each in status.streams
        if each.name != stream and (each.problem or source_notices(each, recent.get(each.name)))
    ]
    notice = Notice("plain", "Other streams have notices:", joined(troubled, ", "))
    return [notice] if troubled else []


def input_panel(records: Records, files: Sequence[str]) -> Panel:
    table = _outcomes(records, None, {})
    return Panel("pipeline", "Input", ", ".join(files), _brief(records), tables=[table])


def pipeline_panel(
    status: StatusReply, source: StreamStatus, recent: Records | None, alerts: Deliveries | None
) -> Panel:
    records = source.records or Records.from_outcomes({})
    ages = {reason: status.time - time for reason, time in source.rejected_at.items()}
    return Panel(
        "pipeline",
        "Pipeline health",
        "Every record is counted, filtered out, or rejected with a reason.",
        _brief(records),
        figures=list(_service_figures(status, source, alerts)),
        tables=[_outcomes(records, recent, ages)],
    )


def _brief(records: Records) -> str:
    rejected = f"{sum(records.rejected.values()):,}" if records.rejected else "none"
    return f"{counted(records.read, 'record')} read, {rejected} rejected"


def _service_figures(
    status: StatusReply, source: StreamStatus, alerts: Deliveries | None
) -> Iterator[Figure]:
    if source.lag is not None:
        yield Figure("Lag", counted(source.lag, "record"), "still to be read")
    if source.gaps:
        yield Figure("Gaps", f"{source.gaps:,}", "times that records were gone unread", "warn")
    if status.refit_at is not None:
        took = f"which took {1000 * status.refit_seconds:,.0f} ms"
        yield Figure("Figures worked out", ago(status.time - status.refit_at), took)
    if alerts:
        last = "not yet" if alerts.accepted_at is None else ago(status.time - alerts.accepted_at)
        failed = f"{counted(alerts.failures, 'post')} failed" if alerts.failures else ""
        yield Figure("Alertmanager answered", last, failed, "warn" if failed else "")
    if not (saves := source.saves):
        yield Figure("State saved", "never", "--state-dir keeps it through a restart")
    else:
        last = "not yet" if saves.last_at is None else ago(status.time - saves.last_at)
        failed = f"{counted(saves.failures, 'save')} failed" if saves.failures else ""
        yield Figure("State saved", last, failed, "warn" if failed else "")


def _outcomes(records: Records, recent: Records | None, ages: Mapping[str, float]) -> Table:
    meanings = {"counted": "went into the figures", "filtered": "left out by a filter", **REASONS}
    counts, lately = records.by_outcome(), recent.by_outcome() if recent else {}
    rejected = sorted(records.rejected, key=lambda each: (ages.get(each, math.inf), -counts[each]))
    rows: list[list[Line]] = [
        [
            badge(outcome, "warn" if outcome in rejected else "plain"),
            muted(meanings[outcome]),
            f"{counts[outcome]:,}",
            percent(counts[outcome] / records.read) if records.read and not recent else "",
            percent(lately.get(outcome, 0) / recent.read) if recent and recent.read else "",
            ago(ages[outcome]) if outcome in ages else "",
        ]
        for outcome in ("counted", *["filtered"] * bool(records.filtered), *rejected)
    ]
    columns = (
        Column("Outcome", 16),
        Column("Meaning", minor=True),
        Column("Records", 13, number=True),
        Column("Share", 6, number=True),
        Column(f"Last {spell(RECENT_SECONDS)}", 8, number=True),
        Column("Latest", 12, number=True, minor=True),
    )
    return Table(columns, rows, shown=len(rows)).without_empty_columns()
