"""Reports and the process's state in Prometheus's text format. What is not known is left out."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from importlib.metadata import version
from itertools import chain, compress
from typing import NamedTuple, TypeAlias

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.utils import floatToGoString

from crowdgauge.decode.outcomes import Outcome
from crowdgauge.published import ServiceStatus
from crowdgauge.report import ActivityReport, Incident, Report, SymbolReport
from crowdgauge.views.alerts import OF_USERS
from crowdgauge.views.catalogue import CATALOGUE, PREFIX
from estimators import Estimate

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

# A name from the catalogue, the value, and the values of its labels.
Series: TypeAlias = tuple[str, float | None, *tuple[str, ...]]

# A scrape is often read on a terminal. The mark is itself spelt out, so two values never merge.
_CONTROL_CHARACTERS = {
    code: f"␛{code:04x}"
    for code in (*range(0x20), *range(0x7F, 0xA0), ord("␛"))
    if chr(code) not in "\t\n"
}
_ESCAPES = _CONTROL_CHARACTERS | str.maketrans({"\\": r"\\", "\n": r"\n", '"': r"\""})
_GROUP = "\0"  # stands for the group's label in a line that many groups share; no value holds it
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
        _render([("incident_open", count, kind)], window, group)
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


def _report_series(report: Report) -> Iterator[Series]:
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


def _activity_series(activity: ActivityReport, old: bool) -> Iterator[Series]:
    """Yield the users' series. An old window flags nobody, since alerts take a flag to mean now."""
    flags = [user.flagged and not old for user in activity.top]
    per_second = f"{'events' if activity.weight is None else 'weight'}_per_second"
    yield "users_seen", activity.users_seen
    yield from _bounds("usual_users", activity.usual_users)
    yield from _bounds("audience_users", activity.audience)
    yield from _bounds("new_users", activity.new_users)
    yield from _bounds("pml_audience_users", activity.pml_audience)
    yield from _bounds("pml_new_users", activity.pml_new_users)
    yield from _bounds("pml_heavy_users", activity.heavy_users)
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
        for one_in, effect in advice.one_in.items():
            yield f"advised_limit_{per_second}", effect.limit, one_in
    for percentile, rate in (activity.rate_quantiles or {}).items():
        yield f"pml_user_{per_second}", rate, percentile
    for percent, share in (activity.top_shares or {}).items():
        yield "pml_top_traffic_ratio", share, percent
    yield "pml_active_users", activity.active_users
    yield "user_sampling_ratio", activity.sampling_rate
    for name, forecaster, record in [
        ("forecast", "pml", activity.forecast_record),
        ("audience_forecast", "served", activity.audience_record),
    ]:
        if record:
            yield f"{name}_checks", record.checked
            yield f"{name}_error_ratio", record.error, forecaster
            yield f"{name}_error_ratio", record.naive_error, "naive"
            yield f"{name}_coverage_ratio", record.coverage
    for place, user in enumerate(activity.top):
        rank = str(place + 1)
        yield "top_user_events", user.events, rank
        yield "top_user_weight", user.weight, rank
        yield "top_user_heavy_ratio", user.heavy_probability, rank
        yield "top_user_sustained", user.sustained, rank
        yield "top_user_flagged", flags[place], rank
        yield "top_user_exempt", user.exempt, rank


def _symbol_series(symbols: SymbolReport) -> Iterator[Series]:
    for symbol, share in symbols.mle.items():
        yield "mle_ratio", share, symbol
        for name, usual, bound in _bounds("usual_symbol_ratio", symbols.usual.get(symbol)):
            yield name, usual, bound, symbol
    for pattern, shares in symbols.msbe.items():
        for symbol, share in shares.items():
            yield "msbe_ratio", share, pattern, symbol
    yield "burstiness", symbols.burstiness
    for symbol, score in symbols.burstiness_by_symbol.items():
        yield "symbol_burstiness", score, symbol


def _bounds(name: str, estimate: Estimate | None) -> Iterator[tuple[str, float, str]]:
    if estimate:
        yield name, estimate.value, "value"
        yield name, estimate.low, "low"
        yield name, estimate.high, "high"


def _process_series(now: ServiceStatus) -> Iterator[Series]:
    for stream, records in now.published.records.items():
        counts = records.by_outcome()
        for outcome in Outcome:
            yield "records_total", counts.get(outcome.label, 0), stream, outcome.label
    for stream, status in now.statuses.items():
        yield "source_connected", status.connected, stream
        yield "source_gaps_total", status.gaps, stream
        for (topic, partition), lag in status.lag.items() if status.problem is None else ():
            yield "source_lag_records", lag, stream, topic, str(partition)
        for stall in status.stalls:
            yield "source_stalled", 1, stream, stall.topic, str(stall.partition), stall.cause
    for stream, saves in now.saves.items():
        yield "state_saved_timestamp_seconds", saves.last_at, stream
        yield "state_save_failures_total", saves.failures, stream
    if now.deliveries:
        yield "alertmanager_success_timestamp_seconds", now.deliveries.accepted_at
        yield "alertmanager_failures_total", now.deliveries.failures
    if now.published.made_at:
        yield "refit_timestamp_seconds", now.published.made_at
        yield "refit_duration_seconds", now.published.seconds
    yield "build_info", 1, _VERSION


def _render(
    series: Iterable[Series], window: tuple[str, ...] = (), group: str | None = None
) -> Rendered:
    """Write the series that have a value. `window` holds their stream and window, if they have any.

    The lines are written directly, since prometheus_client is too slow for thousands of groups.
    """
    label = "" if group is None else f'group="{group.translate(_ESCAPES)}",'
    families: dict[str, list[str]] = defaultdict(list)
    for each in series:
        if (value := each[1]) is not None:
            before, after = _around_group(each[0], window, each[2:])
            # The two spellings differ only from a million on, and for infinities and NaN.
            number = repr(float(value)) if -1e6 < value < 1e6 else _go_number(value)
            families[each[0]].append(f"{before}{label}{after}{number}\n")
    return Rendered(tuple(families), "\0".join(map("".join, families.values())).encode())


def heading(name: str) -> bytes:
    kind = "counter" if name.endswith("_total") else "gauge"
    return f"# HELP {PREFIX}{name} {CATALOGUE[name].help}\n# TYPE {PREFIX}{name} {kind}\n".encode()


@lru_cache(8192)
def _around_group(name: str, window: tuple[str, ...], values: tuple[str, ...]) -> tuple[str, str]:
    """Return a line's text before and after the group's label, up to the number."""
    values = (*window, _GROUP, *values) if window else values
    pairs = sorted(zip(CATALOGUE[name].labels, values, strict=True))
    labels = "".join(
        _GROUP if k == "group" else f'{k}="{v.translate(_ESCAPES)}",' for k, v in pairs
    )
    text = f"{PREFIX}{name}{{{labels.removesuffix(',')}}} " if labels else f"{PREFIX}{name} "
    before, _, after = text.partition(_GROUP)
    return before, after
