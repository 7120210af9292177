"""A Report with every field filled in by hand, for testing the views."""

from crowdgauge.refit.fits import refit
from crowdgauge.refit.stages import alone
from crowdgauge.report import (
    ActivityReport,
    ForecastRecord,
    Incident,
    Records,
    Report,
    SymbolReport,
    TopUserReport,
)
from crowdgauge.views.metrics import join_rendered, render_process, render_report

from estimators import Estimate

RECORDS = Records(read=1003, counted=1000, filtered=1, rejected={"malformed": 2})
ACTIVITY = ActivityReport(
    events=1000,
    duration_seconds=3600,
    users_seen=410,
    profile={1: 250, 2: 80},
    audience=Estimate(1200, 950, 1600),
    horizon_windows=10,
    new_users=Estimate(190, 160, 225),
    pml_audience=Estimate(1500, 1000, 2100),
    pml_new_users=Estimate(210, 170, 250),
    usual_users=Estimate(400, 340, 470),
    heavy_rate=0.025,
    heavy_rate_is_automatic=True,
    heavy_users=Estimate(3.1, 3, 4),
    false_discovery_rate=0.05,
    top=(
        TopUserReport("user-burst", 150, 1.0, False),
        TopUserReport("user-scraper", 140, 0.98, True, flagged=True),
        TopUserReport("user-probe", 120, 0.97, True, exempt=True),
        TopUserReport("user-gone", 90, 0.5, True, stopped=True),
    ),
    rate_quantiles={"10": 0.0001, "50": 0.0002, "90": 0.001, "99": 0.02},
    top_shares={"1": 0.4, "10": 0.6},
    active_users=12.5,
    forecast_record=ForecastRecord(8, 0.12, 0.3, 0.75, 1.5),
    audience_record=ForecastRecord(5, 0.2, 0.25, 0.8, 1.5, "yesterday"),
    sampling_rate=0.25,
    top_undercount=3,
)
SYMBOLS = SymbolReport(
    counts={"view": 700, 'b"u\ny': 300},
    anchor="view",
    mle={"view": 0.7, 'b"u\ny': 0.3},
    msbe={"aa": {"view": 0.75, 'b"u\ny': 0.25}},
    msbe_fallbacks={"aa": 0},
    burstiness=5.5,
    burstiness_by_symbol={"view": 5.5, 'b"u\ny': 5.5},
    usual={"view": Estimate(0.65, 0.6, 0.7), "gone": Estimate(0.1, 0.05, 0.15)},
)
INCIDENT = Incident(
    kind="audience_drop",
    stream="shop",
    window="1h",
    group="silent",
    symbol=None,
    began=1.7e9,
    detected=1.7e9 + 600,
    ended=None,
    summary="silent had 0 users in 1h against a usual 20, since Tue 22:13 UTC",
)
REPORT = Report("shop", "1h", None, RECORDS, 1.7e9, 1.7e9 + 3600, False, ACTIVITY, SYMBOLS)


def fits_of(*arguments, **options):
    return alone(refit(*arguments, **options))


def metrics_of(reports):
    return join_rendered(map(render_report, reports))


def scrape_of(now):
    return render_process(now) + now.published.report_metrics
