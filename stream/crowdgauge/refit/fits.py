"""What the fits say of one window and group, and where the next fits start."""

import hashlib
from collections import deque
from typing import Any

from msgspec import Struct
from numpy.typing import NDArray

import estimators
from crowdgauge.config.model import Counting
from crowdgauge.refit.curves import HORIZONS, count_bins
from crowdgauge.refit.heavy import HeavyUsers, heavy_users
from crowdgauge.refit.stages import Stages
from crowdgauge.state.format import State
from crowdgauge.store.summary import ActivitySummary
from estimators import Estimate, Fit, Noise, TrueRates, warm_start, warm_state

PERCENTILES = (10, 50, 90, 99)
_LEVELS = [percentile / 100 for percentile in PERCENTILES]
_NOBODY = HeavyUsers()
_LENT = 32  # fits; more would spare few searches


class Fits(Struct, frozen=True):
    """Compact fits, with the answers that were drawn from them while they were whole.

    Time is in observed spans, so a window that only grows older needs no refit. If users are
    sampled, the forecasts are for the sample alone.
    """

    rates: Fit  # of the counts of events
    forecast: Fit  # the one behind the forecasts, which is often `rates` itself
    digest: bytes = b""  # of all that the answers depend on
    new_users: Estimate | None = None  # in the next window
    audience: Estimate | None = None
    ahead: tuple[Estimate | None, ...] = ()  # the audience at each of the curves' horizons
    count_bins: tuple[tuple[int, int, float, float], ...] = ()
    quantiles: tuple[float, ...] = ()  # at `PERCENTILES`; empty if the fit is not reliable
    heavy: HeavyUsers = _NOBODY
    true_rates: Fit | None = None  # behind those two; it is `rates` if users are Poisson

    def state(self) -> State:
        return {"rates": warm_state(self.rates), "forecast": warm_state(self.forecast)}

    @staticmethod
    def restored(state: State) -> "Fits | None":
        """Return fits that are good only to start from, or None if this release cannot use them."""
        rates, forecast = warm_start(state["rates"]), warm_start(state["forecast"])
        return Fits(rates, forecast) if rates and forecast else None


class Lenders:
    """The latest fits of any groups, from which others can start in a fifth of the time.

    A fit's search is reused only for a profile that could be another window of the same crowd.
    """

    def __init__(self, most: int = _LENT) -> None:
        self._fits: deque[Fit] = deque(maxlen=most)

    def after(self, own: Fit | None) -> list[Fit]:
        """Return the fits to start from: a group's own last one, and then the others."""
        return [own, *self._fits] if own else [*self._fits]

    def keep(self, fit: Fit) -> Fit:
        """Return the fit in its compact form, which is also lent from now on."""
        self._fits.appendleft(compact := fit.compact())
        return compact


NO_LENDERS = Lenders(0)


def refit(
    seen: ActivitySummary,
    config: Counting,
    warm: Fits | None,
    with_curves: bool = True,
    limit: float | None = None,
    lenders: Lenders = NO_LENDERS,
) -> Stages[Fits]:
    """Fit a window that has users, starting from `warm`, which is returned if nothing changed.

    `limit` is the automatic limit from history, in cost a second. A limit that is set overrides it.
    """
    digest = _digest(seen, limit)
    if warm and warm.digest == digest:
        return warm
    method, sample_rate = config.method, config.sample_rate
    own = (warm.rates, warm.forecast, warm.true_rates) if warm else (None, None, None)
    rates = estimators.fit_poisson(seen.profile, 1.0, method, lenders.after(own[0]), sample_rate)
    kept = lenders.keep(rates)
    yield
    forecast = estimators.forecast(
        seen.sample.profile if seen.sample else seen.profile,
        seen.attendance,
        rates=None if seen.sample else rates,
        slot_profile=seen.slots,
        method=method,
        sample_rate=sample_rate,
        warm=lenders.after(own[1]),
    )
    kept_forecast = kept if forecast.fit is rates else lenders.keep(forecast.fit)
    yield
    new_users, audience, *ahead = forecast.at_horizons(
        [1], [config.horizon, *HORIZONS * with_curves]
    )
    yield
    model = _true_rates(seen, rates, lenders.after(own[2]))
    kept_model = (kept if model.fit is rates else lenders.keep(model.fit)) if model else None
    yield
    heavy, model = heavy_users(seen, model, limit, config)
    yield
    return Fits(
        kept,
        kept_forecast,
        digest,
        new_users,
        audience,
        tuple(ahead),
        count_bins(rates) if with_curves else (),
        tuple(model.quantiles(_LEVELS).tolist()) if model and rates.reliable else (),
        heavy,
        kept_model,
    )


def _true_rates(seen: ActivitySummary, rates: Fit, warm: list[Fit]) -> TrueRates | None:
    """Allow for visits and weights. There are no rates without times, or if all is free."""
    if seen.window is None or not (len(costs := seen.usage.costs) and costs[0]):
        return None
    profile = seen.sample.profile if seen.sample else seen.profile
    noise = Noise.of(profile, seen.attendance, seen.weights, seen.listed.by_part)
    if seen.weights is None and noise.excess == 1:
        return TrueRates(seen.usage, noise, rates)
    return TrueRates.of(seen.usage, noise, rates.method, warm, rates.sample_rate)


def _digest(seen: ActivitySummary, limit: float | None) -> bytes:
    profile, attendance, listed = seen.profile, seen.attendance, seen.listed
    arrays: list[NDArray[Any]] = [profile.counts, profile.prevalences, attendance.patterns]
    arrays += attendance.users, attendance.events, listed.key, listed.by_part, listed.name.lengths
    arrays += seen.limited.group, seen.limited.key, seen.limited.cost
    if seen.weights:
        arrays += seen.weights.costs, seen.weights.users
    digest = hashlib.sha256(b"".join([array.tobytes() for array in arrays]))
    seconds = attendance.span if limit or seen.limit or len(seen.limited) else None
    digest.update(repr((limit, seen.limit, seconds, seen.window)).encode())
    return digest.digest()
