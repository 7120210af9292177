"""What the fits say of one window and group, and where the next fits start."""

import hashlib
from dataclasses import dataclass

import estimators
from crowdgauge.config.model import Counting
from crowdgauge.refit.curves import HORIZONS, count_bins
from crowdgauge.refit.heavy import HeavyUsers, heavy_users
from crowdgauge.state.format import State
from crowdgauge.store.summary import ActivitySummary
from estimators import Estimate, Fit, warm_start, warm_state

PERCENTILES = (10, 50, 90, 99)
TOP_PERCENTS = (1, 10)
_LEVELS = [percentile / 100 for percentile in PERCENTILES]
_NOBODY = HeavyUsers(())


@dataclass(frozen=True, slots=True)
class Fits:
    """Compact fits, with the answers that were drawn from them while they were whole.

    Time is in observed spans, so a window that only grows older needs no refit. If users are
    sampled, the forecasts are for the sample alone.
    """

    rates: Fit
    forecast: Fit  # the one behind the forecasts, which is often `rates` itself
    digest: bytes = b""  # of all that the answers depend on
    new_users: Estimate | None = None  # in the next window
    audience: Estimate | None = None
    ahead: tuple[Estimate | None, ...] = ()  # the audience at each of the curves' horizons
    count_bins: tuple[tuple[int, int, float, float], ...] = ()
    quantiles: tuple[float, ...] = ()  # at `PERCENTILES`; empty if the fit is not reliable
    top_shares: tuple[float, ...] = ()  # of `TOP_PERCENTS`, likewise
    heavy: HeavyUsers = _NOBODY

    def state(self) -> State:
        return {"rates": warm_state(self.rates), "forecast": warm_state(self.forecast)}

    @staticmethod
    def restored(state: State) -> "Fits | None":
        """Return fits that are good only to start from, or None if this release cannot use them."""
        rates, forecast = warm_start(state["rates"]), warm_start(state["forecast"])
        return Fits(rates, forecast) if rates and forecast else None


def refit(
    seen: ActivitySummary,
    config: Counting,
    warm: Fits | None,
    with_curves: bool = True,
    limit: float | None = None,
) -> Fits:
    """Fit a window that has users, starting from `warm`, which is returned if nothing changed.

    `limit` is the automatic limit from history, in cost a second. A limit that is set overrides it.
    """
    rate = config.limits.get(None)
    limit = rate.per_second if rate else limit
    limit = limit and limit * float(seen.attendance.seconds.sum())
    digest = _digest(seen, limit)
    if warm and warm.digest == digest:
        return warm
    method, sample_rate = config.method, config.sample_rate
    rates = estimators.fit_poisson(
        seen.profile, method=method, warm=warm.rates if warm else None, sample_rate=sample_rate
    )
    forecast = estimators.forecast(
        seen.sample.profile if seen.sample else seen.profile,
        seen.attendance,
        rates=None if seen.sample else rates,
        slot_profile=seen.slots,
        method=method,
        sample_rate=sample_rate,
        warm=warm.forecast if warm else None,
    )
    new_users, audience, *ahead = forecast.at_horizons(
        [1], [config.horizon, *HORIZONS * with_curves]
    )
    kept, reliable = rates.compact(), rates.reliable
    return Fits(
        kept,
        kept if forecast.fit is rates else forecast.fit.compact(),
        digest,
        new_users,
        audience,
        tuple(ahead),
        count_bins(rates) if with_curves else (),
        tuple(rates.rate_quantiles(_LEVELS).tolist()) if reliable else (),
        tuple([rates.top_share(percent / 100) for percent in TOP_PERCENTS]) if reliable else (),
        heavy_users(seen, rates, limit, config),
    )


def _digest(seen: ActivitySummary, limit: float | None) -> bytes:
    profile, attendance = seen.profile, seen.attendance
    arrays = profile.counts, profile.prevalences, attendance.patterns, attendance.users
    digest = hashlib.sha256(b"".join([array.tobytes() for array in (*arrays, attendance.events)]))
    busiest = tuple([(busy.user, busy.by_part) for busy in seen.busiest])
    digest.update(b"%d" % hash((limit, busiest)))
    return digest.digest()
