"""Reports and the process's state in Prometheus's text format. What is not known is left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from importlib.metadata import version
from itertools import chain, compress
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from msgspec import json
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.utils import floatToGoString

from crowdgauge.decode.outcomes import Outcome
from crowdgauge.published import ServiceStatus
from crowdgauge.report import ActivityReport, Incident, Report, SymbolReport
from crowdgauge.views.alerts import OF_USERS
from crowdgauge.views.catalogue import CATALOGUE, PREFIX
from estimators import Estimate

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# A name from the catalogue, with its value or with a value for each label or tuple of labels.
Family: TypeAlias = tuple[str, float | dict[Any, Any] | None]

# A scrape is often read on a terminal. The mark is itself spelt out, so two values never merge.
_CONTROL_CHARACTERS = {
    code: f"␛{code:04x}"
    for code in (*range(0x20), *range(0x7F, 0xA0), ord("␛"))
    if chr(code) not in "\t\n"
}
_ESCAPES = _CONTROL_CHARACTERS | str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_GROUP = "\1"  # stands for the group's label in lines that many groups share; no value holds it
_go_number: Callable[[float], str] = floatToGoString
_VERSION = version("crowdgauge")
_PROCESS = CollectorRegistry()
ProcessCollector(registry=_PROCESS)


class Rendered(NamedTuple):
    """One report's lines. `text` holds those of each of its `families` in turn, between NULs."""

    families: tuple[str, ...]
    text: bytes

    @property
    def nbytes(self) -> int:
        return len(self.text)


def render_report(report: Report) -> Rendered:
    """Render a report's lines, which can be kept until it changes and joined with others'."""
    return _render(_report_series(report), (report.stream, report.window), report.group)


def render_incidents(incidents: Iterable[Incident], reports: Iterable[Report]) -> list[Rendered]:
    """Count those that are open, in windows whose figures are current.

    Incidents of users are counted for the whole stream, since their groups are without bound.
    """
    if not (still_open := [each for each in incidents if each.ended is None]):
        return []
    current = {
        (each.stream, each.window)
        for each in reports
        if each.group is None and not each.old and (each.activity or each.symbols)
    }
    counts = Counter(
        ((each.stream, each.window), None if each.kind in OF_USERS else each.group, each.kind)
        for each in still_open
    )
    return [
        _render([("incident_open", {kind: count})], window, group)
        for (window, group, kind), count in counts.items()
        if window in current
    ]


def join_rendered(reports: Iterable[Rendered]) -> bytes:
    """Make one exposition of rendered reports. The format wants each family in one piece."""
    alike = defaultdict(list)
    for families, text in reports:
        alike[families].append(text.split(b"\0"))
    pieces: dict[str, list[bytes]] = {}
    for families, rows in alike.items():
        for name, lines in zip(families, zip(*rows, strict=True), strict=False):
            pieces.setdefault(name, [heading(name)]).extend(lines)
    return b"".join(chain.from_iterable(pieces.values()))


def render_process(now: ServiceStatus) -> bytes:
    """Render all of a scrape but the reports."""
    incidents = render_incidents(now.published.incidents, now.published.reports)
    return join_rendered([_render(_process_series(now)), *incidents]) + generate_latest(_PROCESS)


def _report_series(report: Report) -> Iterator[Family]:
    yield "window_coverage_ratio", report.coverage
    if report.activity:
        yield "window_events", report.activity.events
        yield "window_weight", report.activity.weight
        yield from _activity_series(report.activity, report.old)
    elif report.symbols:
        yield "window_events", sum(report.symbols.counts.values())
    else:
        return
    if report.symbols:
        yield from _symbol_series(report.symbols)
    if report.start is not None and report.end is not None:
        yield "window_observed_seconds", report.end - report.start
    yield "window_end_timestamp_seconds", report.end
    yield "window_partial", report.partial
    yield "window_old", report.old
    if report.group is None:
        yield "window_judged", report.judged


def _activity_series(activity: ActivityReport, old: bool) -> Iterator[Family]:
    """Yield the users' series. An old window flags nobody, since alerts take a flag to mean now."""
    flags = [user.flagged and not old for user in activity.top]
    per_second = f"{'events' if activity.weight is None else 'weight'}_per_second"
    yield "users_seen", activity.users_seen
    yield "usual_users", _bounds(activity.usual_users)
    yield "audience_users", _bounds(activity.audience)
    yield "new_users", _bounds(activity.new_users)
    yield "pml_audience_users", _bounds(activity.pml_audience)
    yield "pml_new_users", _bounds(activity.pml_new_users)
    yield "pml_heavy_users", _bounds(activity.heavy_users)
    yield f"heavy_threshold_{per_second}", activity.heavy_rate
    if activity.heavy_rate is not None:
        yield "heavy_threshold_automatic", activity.heavy_rate_is_automatic
    if activity.heavy_rate is not None or not activity.users_seen:
        yield "flagged_users", 0 if old else len(activity.flagged)
        yield "sustained_heavy_users", sum(bool(u.sustained) for u in compress(activity.top, flags))
    if advice := activity.advice:
        if advice.present:
            yield "limit_hit_users", advice.present.users_hit
            yield "limit_shed_ratio", advice.present.traffic_shed
        yield f"advised_limit_{per_second}", {n: each.limit for n, each in advice.one_in.items()}
    yield f"pml_user_{per_second}", activity.rate_quantiles
    yield "pml_top_traffic_ratio", activity.top_shares
    yield "pml_active_users", activity.active_users
    yield "user_sampling_ratio", activity.sampling_rate
    for name, forecaster, record in [
        ("forecast", "pml", activity.forecast_record),
        ("audience_forecast", "served", activity.audience_record),
    ]:
        if record:
            yield f"{name}_checks", record.checked
            yield f"{name}_error_ratio", {forecaster: record.error, "naive": record.naive_error}
            yield f"{name}_coverage_ratio", record.coverage
    ranked = dict(enumerate(activity.top, 1)).items()
    yield "top_user_events", {rank: user.events for rank, user in ranked}
    yield "top_user_weight", {rank: user.weight for rank, user in ranked}
    yield "top_user_heavy_ratio", {rank: user.heavy_probability for rank, user in ranked}
    yield "top_user_sustained", {rank: user.sustained for rank, user in ranked}
    yield "top_user_flagged", dict(enumerate(flags, 1))
    yield "top_user_exempt", {rank: user.exempt for rank, user in ranked}


def _symbol_series(symbols: SymbolReport) -> Iterator[Family]:
    usual = {name: _bounds(symbols.usual[name]) for name in symbols.mle if name in symbols.usual}
    yield "mle_ratio", symbols.mle
    yield "usual_symbol_ratio", {(b, s): x for s, each in usual.items() for b, x in each.items()}
    yield "msbe_ratio", {(p, s): x for p, each in symbols.msbe.items() for s, x in each.items()}
    yield "burstiness", symbols.burstiness
    yield "symbol_burstiness", symbols.burstiness_by_symbol


def _bounds(estimate: Estimate | None) -> dict[str, float]:
    return {"value": estimate.value, "low": estimate.low, "high": estimate.high} if estimate else {}


def _process_series(now: ServiceStatus) -> Iterator[Family]:
    statuses, saves = now.statuses.items(), now.saves.items()
    counts = {stream: each.by_outcome() for stream, each in now.published.records.items()}.items()
    records = {(s, o.label): each.get(o.label, 0) for s, each in counts for o in Outcome}
    lags = {
        (s, *tp): n for s, each in statuses if each.problem is None for tp, n in each.lag.items()
    }
    stalls = [(s, x.topic, x.partition, x.cause) for s, each in statuses for x in each.stalls]
    yield "records_total", records
    yield "source_connected", {stream: each.connected for stream, each in statuses}
    yield "source_gaps_total", {stream: each.gaps for stream, each in statuses}
    yield "source_lag_records", lags
    yield "source_stalled", dict.fromkeys(stalls, 1)
    yield "state_saved_timestamp_seconds", {stream: each.last_at for stream, each in saves}
    yield "state_save_failures_total", {stream: each.failures for stream, each in saves}
    if now.deliveries:
        yield "alertmanager_success_timestamp_seconds", now.deliveries.accepted_at
        yield "alertmanager_failures_total", now.deliveries.failures
    if now.published.made_at:
        yield "refit_timestamp_seconds", now.published.made_at
        yield "refit_duration_seconds", now.published.seconds
    yield "build_info", {_VERSION: 1}


def _render(
    families: Iterable[Family], window: tuple[str, ...] = (), group: str | None = None
) -> Rendered:
    """Write the series that have a value. `window` holds their stream and window, if they have any.

    The lines are written directly, since prometheus_client is too slow for thousands of groups.
    """
    lines, numbers = {}, list[float]()
    for name, values in families:
        if isinstance(values, dict):
            if None in values.values():
                values = {labels: each for labels, each in values.items() if each is not None}
            if values:
                lines[name] = _lines(name, window, *values)
                numbers += values.values()
        elif values is not None:
            lines[name] = _lines(name, window, ())
            numbers.append(values)
    label = "" if group is None else f'group="{group.translate(_ESCAPES)}",'
    text = b"\0".join(lines.values()) % _spelt(numbers)
    return Rendered(tuple(lines), text.replace(_GROUP.encode(), label.encode()))


def _spelt(numbers: list[float]) -> tuple[bytes, ...]:
    """Spell numbers as JSON does, which is quickest. It has no infinities or NaN."""
    values = np.array(numbers, np.float64)
    texts = json.encode(values.tolist())[1:-1].split(b",")
    for at in np.flatnonzero(~np.isfinite(values)):
        texts[at] = _go_number(values[at]).encode()
    return tuple(texts[: len(numbers)])


def heading(name: str) -> bytes:
    kind = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {PREFIX}{name} {CATALOGUE[name].help}\n# TYPE {PREFIX}{name} {kind}\n".encode()


@lru_cache(512)
def _lines(name: str, window: tuple[str, ...], *labels: object) -> bytes:
    """Return a family's lines, with %b in place of each number."""
    return b"".join([_line(name, window, each) for each in labels])


@lru_cache(8192)
def _line(name: str, window: tuple[str, ...], own: object) -> bytes:
    values = *window, *[_GROUP] * bool(window), *(own if isinstance(own, tuple) else [own])
    pairs = sorted(zip(CATALOGUE[name].labels, map(str, values), strict=True))
    labels = "".join(
        _GROUP if k == "group" else f'{k}="{v.translate(_ESCAPES)}",' for k, v in pairs
    )
    text = f"{PREFIX}{name}{{{labels.removesuffix(',')}}}" if labels else f"{PREFIX}{name}"
    return text.replace("%", "%%").encode() + b" %b\n"
