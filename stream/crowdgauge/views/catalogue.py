"""Every metric, declared once. Names here lack the `crowdgauge_` prefix."""

from dataclasses import dataclass

PREFIX = "crowdgauge_"
_STREAM = ("stream",)
_WINDOW = ("stream", "window", "group")  # `group` is left off the whole stream's series


@dataclass(frozen=True, slots=True)
class Metric:
    labels: tuple[str, ...]
    help: str
    of_groups: bool = True  # a group's report can have it too


def _windowed(text: str, *labels: str) -> Metric:
    return Metric((*_WINDOW, *labels), text)


def _stream_only(text: str, *labels: str) -> Metric:
    return Metric((*_WINDOW, *labels), text, of_groups=False)


def _rates(name: str, text: str, *labels: str) -> dict[str, Metric]:
    """A stream has one of the two, so that a metric that is named for events never holds cost."""
    return {
        f"{name}_events_per_second": _windowed(text, *labels),
        f"{name}_weight_per_second": _windowed("In its place, with --weight.", *labels),
    }


CATALOGUE = {
    "records_total": Metric(
        (*_STREAM, "outcome"), "Records read, by outcome: counted, filtered, or why rejected."
    ),
    "window_events": _windowed("Events in the window."),
    "window_weight": _windowed("The sum of their weights, with --weight."),
    "window_observed_seconds": _windowed("How much of the window has been observed."),
    "window_end_timestamp_seconds": _windowed("The event time at which the window ends."),
    "window_partial": _windowed("1 while the window is not full, or records are unread or gone."),
    "window_old": _windowed("1 if the window ended too long ago to stand for now, as in a replay."),
    "window_coverage_ratio": _windowed(
        "Among replicas, the share of partitions that are up to date."
    ),
    "window_judged": _stream_only(
        "1 once history knows this time of the week, so that incidents can open."
    ),
    "incident_open": _windowed(
        "Open incidents of this kind; absent if there are none, and while the data is old.", "kind"
    ),
    "users_seen": _windowed("Distinct users in the window."),
    "usual_users": _windowed(
        "Users that the window usually has at this time of the week; with a 90% interval.", "bound"
    ),
    "audience_users": _windowed(
        "Users seen, plus those expected within the horizon; with a 90% interval.", "bound"
    ),
    "new_users": _windowed(
        "Users not seen in this window who are expected in the next; with a 90% interval.", "bound"
    ),
    "pml_audience_users": _windowed(
        "The audience from this window alone, without history.", "bound"
    ),
    "pml_new_users": _windowed("New users from this window alone, without history.", "bound"),
    "pml_heavy_users": _windowed(
        "Users whose true rate is above the heavy threshold; with a 90% interval.", "bound"
    ),
    **_rates("heavy_threshold", "The rate above which a user is heavy."),
    "heavy_threshold_automatic": _windowed("1 if that rate is automatic, not from --heavy."),
    "flagged_users": _windowed("Users who are flagged as heavy, whatever --top is."),
    "sustained_heavy_users": _windowed(
        "Top users who are flagged as heavy and were present for most of the window."
    ),
    "limit_hit_users": _windowed("Users whom a rate limit at the heavy threshold would hit."),
    "limit_shed_ratio": _windowed("The share of the traffic that it would shed."),
    **_rates("advised_limit", "The rate limit that would hit one user in so many.", "one_in"),
    **_rates("pml_user", "Percentiles of users' true rates.", "percentile"),
    "pml_top_traffic_ratio": _windowed("The busiest users' share of the traffic.", "percent"),
    "pml_active_users": _windowed("Users expected to act in one slot (a minute by default)."),
    "forecast_checks": _stream_only("Recent forecasts of new users whose outcome is known."),
    "forecast_error_ratio": _stream_only(
        "Their mean relative error (pml), and that of the best rule of thumb (naive).", "forecaster"
    ),
    "forecast_coverage_ratio": _stream_only(
        "The share of their 90% intervals that held the truth."
    ),
    "audience_forecast_checks": _stream_only(
        "Recent forecasts of the audience whose outcome is known."
    ),
    "audience_forecast_error_ratio": _stream_only(
        "Their mean relative error (served), and that of the best rule of thumb (naive).",
        "forecaster",
    ),
    "audience_forecast_coverage_ratio": _stream_only(
        "The share of their 90% intervals that held the truth."
    ),
    "user_sampling_ratio": _windowed(
        "The share of users kept; under 1 where figures come from a sample."
    ),
    "top_user_events": _windowed("Events of each of the busiest users.", "rank"),
    "top_user_weight": _windowed("Their weights, by which they are ranked with --weight.", "rank"),
    "top_user_heavy_ratio": _windowed("The probability that this user is truly heavy.", "rank"),
    "top_user_sustained": _windowed("1 if this user was present for most of the window.", "rank"),
    "top_user_flagged": _windowed("1 if this user is on the list of heavy users.", "rank"),
    "top_user_exempt": _windowed("1 if this user is a known account, never flagged.", "rank"),
    "mle_ratio": _windowed("Each symbol's share of the events.", "symbol"),
    "usual_symbol_ratio": _stream_only(
        "Each symbol's usual share at this time of the week; with a 90% interval.",
        "bound",
        "symbol",
    ),
    "msbe_ratio": _windowed("Each symbol's share as its order implies it.", "pattern", "symbol"),
    "burstiness": _windowed("A z-score: 0 for independent symbols, positive for runs."),
    "symbol_burstiness": _windowed("The same z-score, for each symbol.", "symbol"),
    "source_connected": Metric(_STREAM, "1 while the source can be read."),
    "source_lag_records": Metric(
        (*_STREAM, "topic", "partition"), "Records in a Kafka partition that are still to be read."
    ),
    "source_stalled": Metric(
        (*_STREAM, "topic", "partition", "cause"),
        "1 for each Kafka partition that cannot be read as it should be; absent otherwise.",
    ),
    "source_gaps_total": Metric(_STREAM, "Times that records were gone before they were read."),
    "state_saved_timestamp_seconds": Metric(_STREAM, "When the state was last saved."),
    "state_save_failures_total": Metric(_STREAM, "Saves that failed, as on a full disk."),
    "alertmanager_success_timestamp_seconds": Metric(
        (), "When an Alertmanager last took a post. One is made even if no incident is open."
    ),
    "alertmanager_failures_total": Metric((), "Posts that an Alertmanager did not take."),
    "refit_timestamp_seconds": Metric((), "When the estimates were last renewed."),
    "refit_duration_seconds": Metric((), "How long that took."),
    "build_info": Metric(("version",), "Always 1."),
}
