"""Works out what is usual on a day from the five weeks before it, for many columns at once.

Arrays of the past are indexed by age (yesterday is 0), slot of the day and column, and hold NaN
where nothing is known. Every step takes a median, so an outage is outvoted though nobody marked
it, and a change that lasts wins the vote in the end.
"""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[np.floating[Any]]

LEVEL_DAYS = 7  # the level is their median, so a new one is accepted after four days
DRIFT_DAYS = 3  # their median is used instead while it is alike, to keep up with a trend
POOLED_DAYS = 14
ALIKE = 1.3  # sizes and levels are alike within this factor
ALIKE_WEEKEND = 1.1  # the same for weekends and working days, which are several days each
SATURDAY, MIDWEEK = 5, (1, 2, 3)  # A weekend can begin on Friday, and reach into Monday.
SILENT, LEAST_TO_MISS = 0.05, 5  # a silence is under this share of a count of at least so many
LEEWAY = 1.5  # Poisson errors, within which a difference may be chance and is smoothed away
SMOOTHING_PASSES = 4  # More steadies small counts, and blurs what is sharp.
FORGOTTEN = 4.0  # a day at a level this many times lower than today's tells nothing of today


def quantile(values: Array, share: float | Array = 0.5) -> Array:
    """Take a quantile of the known values along the first axis, far faster than `nanquantile`."""
    ordered = np.sort(values, axis=0)
    rank = (share * np.maximum(np.count_nonzero(~np.isnan(values), axis=0) - 1, 0))[None]
    below = np.take_along_axis(ordered, np.floor(rank).astype(int), 0)
    above = np.take_along_axis(ordered, np.ceil(rank).astype(int), 0)
    return np.asarray((below + (above - below) * (rank % 1).astype(values.dtype))[0])


def size_against(counts: Array, reference: Array) -> Array:
    """Divide a day's counts by a reference's, over the slots where both are known.

    Slots that are far out of line with the rest of the day are pulled in, so that an incident of a
    few hours hardly changes the day's size.
    """
    known = ~np.isnan(counts + reference)
    counts, reference = np.where(known, counts, 0), np.where(known, reference, 0)
    slots = known.sum(axis=-2, dtype=np.float32)
    pseudo = np.where(slots > 0, 0.02 * slots, np.nan)
    total, pulled_in = reference.sum(axis=-2) + pseudo, counts
    for _ in range(3):
        expected = reference * ((pulled_in.sum(axis=-2) + pseudo) / total)[..., None, :]
        leeway = _leeway(expected)
        pulled_in = np.clip(counts, expected - leeway, expected + leeway) * known
    return np.asarray((pulled_in.sum(axis=-2) + pseudo) / total)


def size_without_incidents(counts: Array, usual: Array) -> Array:
    """Divide a day's counts by its own usual ones, leaving out the slots that are far out of line.

    Merely pulled in, an outage across midnight would lower two days, and so the level.
    """
    size = size_against(counts, usual)
    for _ in range(2):
        expected = size * usual
        far = 2 * _leeway(expected)
        # A small count can be far out only upwards, and leaving out just those would be a bias.
        ordinary = np.abs(counts - expected) < np.where(far < expected, far, np.inf)
        without = size_against(np.where(ordinary, counts, np.nan), usual)
        size = np.where(2 * ordinary.sum(axis=0) > (counts + usual >= 0).sum(axis=0), without, size)
    return size


def _leeway(expected: Array) -> Array:
    return np.asarray(0.1 * expected + 2 * np.sqrt(expected + 1))


def alike(sizes: Array, size: Array | float, within: float = ALIKE) -> NDArray[np.bool_]:
    """Tell which sizes are alike. One that is not known is given the benefit of the doubt."""
    return np.asarray(~(np.maximum(sizes / size, size / sizes) > within))


def level_now(levels: Array) -> Array:
    """Return today's level, from the level that each past day implied."""
    latest = np.take_along_axis(levels, np.argsort(np.isnan(levels), axis=0, kind="stable"), 0)
    settled, drifting = quantile(latest[:LEVEL_DAYS]), quantile(latest[:DRIFT_DAYS])
    return np.nan_to_num(np.where(alike(drifting, settled), drifting, settled), nan=1.0)


def at_level(counts: Array, levels: Array, level: Array) -> Array:
    """Scale each past day from its own running level to this one."""
    around = np.arange(len(levels)) + np.arange(LEVEL_DAYS)[:, None] - LEVEL_DAYS // 2
    around += np.maximum(-around[0], 0) - np.maximum(around[-1] - len(levels) + 1, 0)
    factor = np.nan_to_num(level / quantile(levels[around]), nan=1.0)
    return np.asarray(counts * np.where(factor < FORGOTTEN, factor, np.nan)[:, None])


def usual_day(counts: Array, weekday: int, overnight: int) -> tuple[Array, Array, Array]:
    """Return today's usual counts, a second opinion, and the number of days behind the first.

    The second opinion is NaN where this weekday has not been seen. Monday is `weekday` 0. The first
    `overnight` slots are those whose window begins the day before.
    """
    weekdays = (weekday - 1 - np.arange(len(counts))) % 7
    any_day, seen_then = quantile(counts[:POOLED_DAYS]), quantile(counts[6::7])
    counts = _without_first_outages(counts, any_day, weekdays)
    recent, weekly = counts[:POOLED_DAYS], counts[6::7]
    same_weekday = quantile(weekly)
    early = np.arange(counts.shape[1])[:, None] < overnight
    pool = np.where(_like_days(counts, any_day, weekdays, early), recent, np.nan)
    weeks, days = (np.count_nonzero(~np.isnan(each), axis=0) for each in (weekly, pool))
    pooled = np.where(days > 0, quantile(pool), same_weekday)
    # Like days give a steadier figure, but what this weekday clearly showed twice overrules them.
    odd_one_out, leeway = (
        np.where(weeks > 3, 0.25, 0),
        LEEWAY * np.sqrt(pooled / np.maximum(weeks, 1)),
    )
    least, most = quantile(weekly, odd_one_out), quantile(weekly, 1 - odd_one_out)
    bounded = np.clip(pooled, least, most)
    usual = np.where((weeks > 1) & (np.abs(bounded - pooled) > leeway), bounded, pooled)

    dissents = (weeks != 2) & (np.abs(same_weekday - usual) > np.abs(pooled - usual))
    second = np.where(dissents, same_weekday, pooled)
    # A day that is like no other may have been an incident from start to end.
    alone = (weeks <= 2) & (days == 1)
    other = np.where(weeks == 1, any_day, np.maximum(2 * same_weekday - usual, 0))
    second = np.where(alone, other, second)
    # On a working day that is the likelier, but for Monday's first windows, which hold Sunday.
    if weekday < SATURDAY:
        doubted = alone & (weeks == 1) & ~(early & (weekday == 0))
        usual, second = np.where(doubted, second, usual), np.where(doubted, usual, second)
        days = np.where(doubted, np.count_nonzero(~np.isnan(recent), axis=0), days)
    if weekday not in MIDWEEK:  # A silence may have been part of the weekend.
        second = np.where(seen_then < same_weekday, seen_then, second)
    # Like days stand in for a few hours that this weekday is missing.
    seen = (weeks > 0) | (~early & ((weeks > 0).mean(axis=0) > 0.5))
    behind = np.maximum(np.maximum(days, weeks), 1).astype(np.float32)
    return _smoothed(usual, behind), np.where(seen, second, np.nan), behind


def _without_first_outages(counts: Array, any_day: Array, weekdays: NDArray[np.int_]) -> Array:
    """Fill the silences that no other week can outvote, from days in the same part of the week.

    A silence is far below the quietest time of other days. So a stream that closes at night has
    none, and may well close for a day.
    """
    quietest = np.fmin.reduce(any_day)
    silent = (counts < SILENT * quietest) & (quietest >= LEAST_TO_MISS)
    if not silent.any():
        return counts
    times_seen = np.array([(~np.isnan(counts[age::7])).sum(axis=0) for age in range(7)])
    filled = np.where(silent & (times_seen[np.arange(len(counts)) % 7] == 1), np.nan, counts)
    gaps = np.isnan(filled) & silent
    for part in (weekdays < SATURDAY, weekdays >= SATURDAY):
        filled[part] = np.where(gaps[part], quantile(filled[part]), filled[part])
    return filled


def _like_days(
    counts: Array, any_day: Array, weekdays: NDArray[np.int_], early: NDArray[np.bool_]
) -> NDArray[np.bool_]:
    """Choose the recent days of this weekday's size. Early slots also need a like day before."""
    sizes, weekend = size_against(counts, any_day), weekdays >= SATURDAY
    telling = np.where((~np.isnan(counts)).mean(axis=1) > 0.5, sizes, np.nan)
    like_today = alike(sizes[:POOLED_DAYS], _typical(telling[6::7]))
    # A weekend that is only a little quieter would otherwise pass for a fall in the level.
    apart = ~alike(quantile(telling[weekend]), quantile(telling[~weekend]), ALIKE_WEEKEND)
    same_part = like_today & (weekend[:POOLED_DAYS] == weekend[6])[:, None]
    enough = np.count_nonzero(same_part & ~np.isnan(telling[:POOLED_DAYS]), axis=0) > 1
    like_today = np.where(apart & enough, same_part, like_today)[:, None]
    like_yesterday = alike(sizes[1 : POOLED_DAYS + 1], _typical(telling[::7]))[:, None]
    return np.asarray(like_today & (like_yesterday | ~early))


def _typical(sizes: Array) -> Array:
    """Take the median of a weekday's sizes. A tie goes to the one more like any other day."""
    seen = np.count_nonzero(~np.isnan(sizes), axis=0)
    tie_break = np.where((seen > 0) & (seen % 2 == 0), np.float32(1), np.nan)
    return quantile(np.concatenate([sizes, tie_break[None]]))


def _smoothed(usual: Array, days: Array) -> Array:
    """Move each slot towards its neighbours, by little more than its own Poisson error."""
    smooth, error = usual.copy(), LEEWAY * np.sqrt((usual + 1) / days)
    for _ in range(SMOOTHING_PASSES):
        smooth[1:-1] += np.nan_to_num((smooth[:-2] + smooth[2:] - 2 * smooth[1:-1]) / 3)
        smooth = np.clip(smooth, usual - error, usual + error)
    return np.maximum(smooth, 0)
