"""The report on one group's users, from their counts and what the fits say."""

import math

from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.refit.advice import limit_advice
from crowdgauge.refit.curves import HORIZONS, discovery
from crowdgauge.refit.fits import PERCENTILES, Fits
from crowdgauge.report import ActivityReport, Curves
from crowdgauge.store.sampling import TRUSTED_ABOVE
from crowdgauge.store.summary import ActivitySummary
from estimators import Estimate
from estimators.history import widened

TOP_PERCENTS = (1, 10)
_PERCENTILES = tuple(map(str, PERCENTILES))
_DEFAULT_SLOT_SECONDS = 60
_Z_90 = 1.645


def counts_report(
    seen: ActivitySummary, events: int, seconds: float | None, config: Counting
) -> ActivityReport:
    """Report what is counted, with no estimates yet."""
    profile, usage = seen.profile, seen.usage
    shares = {str(percent): usage.top_share(percent / 100) for percent in TOP_PERCENTS}
    return ActivityReport(
        events=events,
        weight=seen.weight,
        duration_seconds=seconds,
        users_seen=profile.users,
        profile=dict(zip(profile.counts.tolist(), profile.prevalences.tolist(), strict=True)),
        horizon_windows=config.horizon,
        top_shares=None if math.isnan(shares["1"]) else shares,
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
    """Add the users' rates, the heavy users and the advice, in cost a second."""
    seconds, heavy = report.duration_seconds, fits.heavy
    if not seconds:
        return replace(report, top=heavy.top)
    if fits.quantiles:
        rates = [quantile / seconds for quantile in fits.quantiles]
        slot = config.slot.seconds if config.slot else _DEFAULT_SLOT_SECONDS
        report = replace(
            report,
            rate_quantiles=dict(zip(_PERCENTILES, rates, strict=True)),
            active_users=fits.rates.active_users(slot / seconds) if slot <= seconds else None,
        )
    estimate, threshold, sample = heavy.estimate, heavy.threshold, seen.sample
    if estimate and sample and (threshold or 0) < TRUSTED_ABOVE * sample.cost_short_by:
        estimate = _with_sampling_error(estimate, sample.rate)
    rate = heavy.rate or (threshold and threshold / seconds)
    return replace(
        report,
        top=heavy.top,
        flagged=heavy.flagged,
        heavy_rate=rate,
        heavy_rate_is_automatic=bool(rate and not seen.limit),
        heavy_users=estimate,
        false_discovery_rate=config.false_discovery_rate if rate or estimate else None,
        advice=limit_advice(seen.usage, seconds * config.sample_rate, rate, bool(fits.ahead)),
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
