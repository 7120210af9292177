"""The report on one group's users, from their counts and what the fits say."""

import math

from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.refit.curves import HORIZONS, discovery
from crowdgauge.refit.fits import PERCENTILES, TOP_PERCENTS, Fits
from crowdgauge.report import ActivityReport, Curves
from crowdgauge.store.sampling import TRUSTED_ABOVE
from crowdgauge.store.summary import ActivitySummary
from estimators import Estimate
from estimators.history import widened

_PERCENTILES, _TOP_PERCENTS = (tuple(map(str, each)) for each in (PERCENTILES, TOP_PERCENTS))
_DEFAULT_SLOT_SECONDS = 60
_Z_90 = 1.645


def counts_report(
    seen: ActivitySummary, events: int, seconds: float | None, config: Counting
) -> ActivityReport:
    """Report what is counted, with no estimates yet."""
    profile = seen.profile
    return ActivityReport(
        events=events,
        duration_seconds=seconds,
        users_seen=profile.users,
        profile=dict(zip(profile.counts.tolist(), profile.prevalences.tolist(), strict=True)),
        horizon_windows=config.horizon,
        sampling_rate=seen.sample.rate if seen.sample else 1.0,
        top_undercount=seen.sample.undercount if seen.sample else 0,
    )


def with_forecasts(
    report: ActivityReport, seen: ActivitySummary, fits: Fits, widening: float
) -> ActivityReport:
    """Add the forecasts and curves, scaled to all users and with their intervals widened."""
    rate, users = report.sampling_rate, report.users_seen

    def served(estimate: Estimate, certain: int) -> Estimate:
        return widened(_for_all_users(estimate, rate), certain, widening)

    audience = fits.audience and served(fits.audience, users)
    new = fits.new_users and served(fits.new_users, 0)
    curves = None
    if fits.ahead:
        horizons = zip(HORIZONS, fits.ahead, strict=True)
        ahead = [(1 + spans, served(each, users)) for spans, each in horizons if each]
        curves = Curves(list(fits.count_bins), discovery(seen.attendance, rate), ahead)
    return replace(
        report,
        audience=audience,
        new_users=new,
        pml_audience=audience,
        pml_new_users=new,
        curves=curves,
    )


def with_rates(
    report: ActivityReport, seen: ActivitySummary, fits: Fits, config: Counting
) -> ActivityReport:
    """Add the users' rates and the heavy users, in events a second."""
    seconds, (top, threshold, heavy, _) = report.duration_seconds, fits.heavy
    shares = dict(zip(_TOP_PERCENTS, fits.top_shares, strict=True)) if fits.top_shares else None
    if not seconds:  # Without times there are no rates, so nobody is judged.
        top = tuple(replace(user, heavy_probability=None, flagged=False) for user in top)
    report = replace(report, top=top, top_shares=shares)
    if fits.quantiles and seconds:
        rates = [quantile / seconds for quantile in fits.quantiles]
        slot = config.slot.seconds if config.slot else _DEFAULT_SLOT_SECONDS
        report = replace(
            report,
            rate_quantiles=dict(zip(_PERCENTILES, rates, strict=True)),
            active_users=fits.rates.active_users(slot / seconds) if slot <= seconds else None,
        )
    if threshold is None or not seconds:
        return report
    if heavy and threshold < TRUSTED_ABOVE * report.top_undercount:
        heavy = _with_sampling_error(heavy, report.sampling_rate)
    return replace(
        report,
        heavy_rate=threshold / seconds,
        heavy_rate_is_automatic=None not in config.limits,
        heavy_users=heavy,
        flagged=tuple(user for user in top if user.flagged),
        false_discovery_rate=config.false_discovery_rate,
    )


def forecasts_of(seen: ActivitySummary, fits: Fits) -> tuple[Estimate | None, Estimate | None]:
    """Return the window's own forecasts of new users and of the audience, before any widening."""
    new, audience, rate = fits.new_users, fits.audience, seen.sample.rate if seen.sample else 1
    return new and _for_all_users(new, rate), audience and _for_all_users(audience, rate)


def _for_all_users(estimate: Estimate, rate: float) -> Estimate:
    """Scale up an estimate that was made for a sample of the users."""
    if rate == 1:
        return estimate
    scaled = Estimate(estimate.value / rate, estimate.low / rate, estimate.high / rate)
    return _with_sampling_error(scaled, rate)


def _with_sampling_error(estimate: Estimate, rate: float) -> Estimate:
    """Widen an interval by the variance, n (1 - rate) / rate, of n users scaled from a sample."""
    value = estimate.value
    reach = _Z_90 * math.sqrt(max(value, 1 / rate) * (1 - rate) / rate)
    low = max(0.0, value - math.hypot(value - estimate.low, reach))
    return Estimate(value, low, value + math.hypot(estimate.high - value, reach))
