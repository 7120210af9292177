"""What rate limits would have done in a window. Limits are in cost a second."""

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.report import LimitAdvice, LimitEffect
from crowdgauge.store.summary import Summary
from estimators import Usage

ONE_IN = (100, 1000, 10_000)
CURVE_POINTS = 16  # more draw a smoother curve, and make every report longer


def limit_effect(summary: Summary, limit: float, config: Counting) -> LimitEffect | None:
    """Return what this limit would have done, or None if the window has no users or no times."""
    seen, start, end = summary.activity, summary.start, summary.end
    if not seen or not seen.profile.users or start is None or end is None or start == end:
        return None
    return _effect(seen.usage, (end - start) / SECOND * config.sample_rate, limit)


def limit_advice(
    usage: Usage, seconds: float, present: float | None, with_curve: bool
) -> LimitAdvice:
    """Advise on users whose `usage` is that of so many seconds. `present` is the limit in force."""
    hitting = {str(n): cost for n in ONE_IN if (cost := usage.limit_hitting(n))}
    costs = [*hitting.values(), *(_curve(usage) if with_curve else ())]
    found = usage.effects(costs) if costs else ()
    effects = [LimitEffect(cost / seconds, *rest) for cost, *rest in found]
    one_in, curve = dict(zip(hitting, effects, strict=False)), tuple(effects[len(hitting) :])
    return LimitAdvice(curve, one_in, _effect(usage, seconds, present) if present else None)


def _effect(usage: Usage, seconds: float, limit: float) -> LimitEffect:
    # A user who is exactly at the limit is not hit, though the span lacks its last microsecond.
    exact, lenient = usage.effects([limit * seconds, limit * seconds * (1 + 1e-5)])
    return LimitEffect(limit, lenient.users_hit, exact.traffic_shed)


def _curve(usage: Usage) -> list[float]:
    """Choose costs from the median user's to the highest, evenly in logs."""
    costs = usage.costs[usage.costs > 0]
    if not len(costs):
        return []
    least = usage.limit_hitting(2) or costs[-1]
    chosen = least * (costs[0] / least) ** (np.arange(CURVE_POINTS) / (CURVE_POINTS - 1))
    chosen[-1] = costs[0]
    return sorted(set((chosen if (costs % 1).any() else chosen.round()).tolist()))
