"""The limit that applies, and the verdict on each of the listed users."""

from collections.abc import Callable, Collection
from itertools import repeat
from typing import NamedTuple

import numpy as np
from msgspec import structs

from crowdgauge.config.model import Counting
from crowdgauge.config.units import Rate
from crowdgauge.decode.text import Ints, Keys, Rows
from crowdgauge.report import ActivityReport, TopUserReport
from crowdgauge.store.by_limit import limits_by_key, rest_of
from crowdgauge.store.columns import Flags
from crowdgauge.store.key_index import positions
from crowdgauge.store.snapshot import key_array
from crowdgauge.store.summary import ActivitySummary, names_of
from estimators import Estimate, TrueRates, Usage
from estimators.compiled import loop
from estimators.heavy import FAR, Allowance, Conduct, conduct, discoveries
from estimators.outliers import outlier_cost
from estimators.profile import Floats

AUTOMATIC_PERIOD = 3600.0  # seconds; a shorter one flags sooner in a young window, and on less


class Verdicts(NamedTuple):
    """A value for each of a summary's listed users."""

    conduct: Conduct
    chances: Floats | None  # None if there is no limit to judge by
    flagged: Flags
    is_exempt: Callable[[str], bool]


class HeavyUsers(NamedTuple):
    top: tuple[TopUserReport, ...] = ()
    flagged: tuple[TopUserReport, ...] = ()
    keys: Keys = key_array()  # of the flagged users, in the same order
    threshold: float | None = None  # the cost that the limit allows in the time observed
    rate: float | None = None  # that limit in cost a second, unless it comes from this window
    estimate: Estimate | None = None  # the sum of everyone's chances
    verdicts: Verdicts | None = None


def heavy_users(
    seen: ActivitySummary, rates: TrueRates | None, automatic: float | None, config: Counting
) -> tuple[HeavyUsers, TrueRates | None]:
    """Judge the listed users. Also return the model, which has looked closer near the limit.

    The limit is the one that is set, or else the `automatic` one from history, or else comes from
    the crowd. A tiny crowd gives none, and then its users are listed but not flagged.
    """
    listed, estimate, threshold = seen.listed, None, None
    rate = seen.limit.per_second if seen.limit else automatic
    acted = conduct(listed.by_part, seen.attendance, rates.noise.dispersion if rates else 1.0)
    verdicts = Verdicts(acted, None, np.zeros(len(listed), np.bool_), config.is_exempt)
    if rates:
        if limit := _limit_of(seen, config, automatic):
            threshold = limit.allowed
            rates = rates.near(threshold, limit.far(rates.noise, config.sample_rate))
        if limit or len(seen.limited):
            verdicts, estimate = _judged(seen, rates, limit, acted, config)
    first = _reports(seen, verdicts, slice(seen.places))
    flagged, rows = tuple([user for user in first if user.flagged]), verdicts.flagged.nonzero()[0]
    if len(flagged) < len(rows):
        flagged += _reports(seen, verdicts, rows[len(flagged) :])
    top, keys = _within(first, config.top), listed.key[rows]
    return HeavyUsers(top, flagged, keys, threshold, rate, estimate, verdicts), rates


def with_flags(
    report: ActivityReport, seen: ActivitySummary, keys: Collection[int], heavy: HeavyUsers
) -> ActivityReport:
    """Flag the users with these keys too, if the summary lists them and they are not exempt.

    They are known to have passed a limit, so their chance becomes 1, and the count follows.
    `heavy` is what the report was made from.
    """
    if not len(keys) or heavy.verdicts is None or not report.duration_seconds:
        return report
    acted, known, flagged, is_exempt = heavy.verdicts
    held = np.isin(seen.listed.key, np.fromiter(keys, np.uint64, len(keys))) & ~flagged
    held[_exempt(seen, held, is_exempt)] = False
    if not held.any():
        return report
    before, estimate = np.zeros(len(held)) if known is None else known, report.heavy_users
    verdicts = Verdicts(acted, np.where(held, 1.0, before), flagged | held, is_exempt)
    if estimate:
        value = estimate.value + (gain := float((1 - before[held]).sum()))
        low = max(estimate.low + gain // 1, float(np.count_nonzero(verdicts.chances == 1)))
        estimate = Estimate(value, min(low, value), max(float(round(estimate.high + gain)), value))
    top = tuple(
        structs.replace(user, flagged=True, heavy_probability=1.0) if is_held else user
        for user, is_held in zip(report.top, held.tolist(), strict=False)
    )
    everyone = _reports(seen, verdicts, verdicts.flagged.nonzero()[0])
    return structs.replace(report, top=top, flagged=everyone, heavy_users=estimate)


def _limit_of(seen: ActivitySummary, config: Counting, automatic: float | None) -> Allowance | None:
    if seen.limit:
        return _in_window(seen, seen.limit.per_second, seen.limit.period)
    if not automatic and (cost := outlier_cost(seen.usage, seen.attendance, _typical_weight(seen))):
        automatic = cost / (seen.attendance.span * config.sample_rate)
    return _in_window(seen, automatic, AUTOMATIC_PERIOD) if automatic else None


def _typical_weight(seen: ActivitySummary) -> float:
    """Return the median user's cost over the median user's events, which no outlier moves."""
    if seen.weights is None:
        return 1.0
    return (seen.usage.limit_hitting(2) or 0) / (Usage.of(seen.profile).limit_hitting(2) or 1)


def _in_window(seen: ActivitySummary, rate: float, period: float) -> Allowance:
    seconds = seen.attendance.span
    return Allowance(rate, period, seen.window or seconds, seconds)


def _judged(
    seen: ActivitySummary,
    rates: TrueRates,
    limit: Allowance | None,
    acted: Conduct,
    config: Counting,
) -> tuple[Verdicts, Estimate | None]:
    """Judge what each user did in groups with their own limit by those, and the rest by `limit`."""
    listed, (unlisted, users) = len(seen.listed), seen.unlisted()
    # There is a row for each listed user, and then for each cost that the others have.
    rest = np.concatenate([seen.listed.cost, unlisted])
    chances, sample_rate = np.zeros(len(rest)), config.sample_rate
    far, over = np.zeros(len(rest), np.bool_), np.zeros(len(rest), np.bool_)

    def judge(rows: Ints, costs: Floats, by: Allowance, far_above: float) -> None:
        allowed, steady = by.allowed, costs.copy()
        _take_off_bursts(rows, acted.steady, FAR * allowed * sample_rate, steady)
        enough = allowed if acted.sustained is not None else max(allowed, by.least)
        bounds, own = (float(far_above), enough * sample_rate), rates.chances(steady, allowed)
        _record(rows, costs, own, *bounds, chances, far, over)

    for rate, rows, costs in _limited(seen, config):
        by = _in_window(seen, rate.per_second, rate.period)
        judge(rows, costs, by, by.far(rates.noise, sample_rate))
        rest = rest_of(rest, rows, costs)
    estimate = None
    if limit:
        judge(np.arange(len(rest)), rest, limit, rates.far)
        users = np.concatenate([np.ones(listed), users])
        estimate = rates.users_above(limit.allowed, chances, users)
    chances, far, over = chances[:listed], far[:listed], over[:listed]

    # Near a limit, a burst's cost says little about the user's rate, so it puts nobody on the list.
    near = over & ~far & ~acted.stopped & (acted.sustained is None or acted.sustained)
    if config.exempt:
        exempt = _exempt(seen, far | near, config.is_exempt)
        far[exempt] = near[exempt] = False
    if np.count_nonzero(near):
        far |= discoveries(chances * near, config.false_discovery_rate)
    return Verdicts(acted, chances, far, config.is_exempt), estimate


@loop
def _take_off_bursts(rows: Ints, steady: Floats, near_up_to: float, costs: Floats) -> None:
    """Keep only the steady share of each listed user's cost, where that is near the limit."""
    for i in range(len(rows)):
        if rows[i] < len(steady) and costs[i] <= near_up_to:
            costs[i] *= steady[rows[i]]


@loop
def _record(
    rows: Ints,
    costs: Floats,
    own: Floats,
    far_above: float,
    over_above: float,
    chances: Floats,
    far: Flags,
    over: Flags,
) -> None:
    """Add what one limit says of these rows, whose `own` chances are of being over that one."""
    for i in range(len(rows)):
        row, chance = rows[i], 1.0 if costs[i] > far_above else own[i]
        # The chance of being over at least one limit. It is exactly 1 if either is.
        chances[row] = chance + (1 - chance) * chances[row]
        far[row] |= costs[i] > far_above
        over[row] |= costs[i] > over_above


def _exempt(seen: ActivitySummary, among: Flags, is_exempt: Callable[[str], bool]) -> Ints:
    """Return the rows of the exempt users among these."""
    rows = among.nonzero()[0]
    return rows[np.fromiter(map(is_exempt, names_of(seen.listed, rows)), np.bool_, len(rows))]


def _limited(seen: ActivitySummary, config: Counting) -> list[tuple[Rate, Ints, Floats]]:
    """Return each group's own limit, the rows of the listed users who acted in it, and costs."""
    if not len(limited := seen.limited):
        return []
    rows, limits = positions(limited.key, seen.listed.key).astype(np.int64), limits_by_key(config)
    inside = {group: (limited.group == group) & (rows >= 0) for group in np.unique(limited.group)}
    return [(limits[int(group)], rows[each], limited.cost[each]) for group, each in inside.items()]


def _reports(seen: ActivitySummary, verdicts: Verdicts, rows: Rows) -> tuple[TopUserReport, ...]:
    """Report on these rows of the listed users."""
    users, (sustained, stopped, _) = seen.listed, verdicts.conduct
    names, flagged = names_of(users, rows), verdicts.flagged[rows].tolist()
    exempt = [not flag and verdicts.is_exempt(n) for n, flag in zip(names, flagged, strict=True)]
    return tuple(
        map(
            TopUserReport,
            names,
            users.count[rows].tolist(),
            repeat(None) if verdicts.chances is None else verdicts.chances[rows].tolist(),
            repeat(None) if sustained is None else sustained[rows].tolist(),
            flagged,
            exempt,
            stopped[rows].tolist(),
            repeat(None) if users.weight is None else users.weight[rows].tolist(),
        )
    )


def _within(users: tuple[TopUserReport, ...], places: int) -> tuple[TopUserReport, ...]:
    """Keep the first users who fill so many places. Exempt ones are shown, but take none."""
    for shown, user in enumerate(users):
        if not places:
            return users[:shown]
        places -= not user.exempt
    return users
