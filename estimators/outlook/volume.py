"""How busy the time after a window will be, relative to the window.

A part's volume follows a Gaussian process: a daily cycle, a drift and noise. On top may lie one
episode, such as a crawler's sweep or an outage, which raises or lowers a run of parts and does not
recur. Neither the strengths nor the run are known, so all are averaged by their likelihood.

Volume counts each user once, shared among their parts. Regulars would otherwise damp its swings,
and it is the occasional users that tell how many new ones will come.
"""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from estimators import multiset
from estimators.attendance import Attendance, parts_in
from estimators.cholesky import factorise, invert_factor, log_determinant
from estimators.compiled import kernel, loop
from estimators.profile import Floats, Ints

DAY = 86_400.0
CYCLE_FADES = 0.2  # per day
DRIFT_FADES = 3.0  # per window; less trusts the last parts for longer
# Variances relative to the mean's square: of the cycle, the drift, and one twelfth's own noise.
STRENGTHS = np.array(list(itertools.product((0, 0.15, 0.4), (0.03, 0.1, 0.3), (0, 0.1, 0.3)))) ** 2
EPISODE_ODDS = 4.0  # that a window has one; more discounts a busy stretch sooner
EPISODE_SD = 1.0  # of its height, relative to the mean
NEGLIGIBLE_WEIGHT = 1e-9


class Volume(NamedTuple):
    """What the parts between `edges`, in windows, say of the volume under each explanation.

    Index s is for `STRENGTHS[s]`, under which the parts' `departures` from their mean volume have
    the precision `inverse[s]`, and their volumes the covariance `with_mean[s]` with that mean. It
    has the posterior probability `weights[s]`. `heights[s]` and `squares[s]` are the first two
    moments of the episode's height in each part.
    """

    edges: Floats
    days: float
    users: float
    departures: Floats
    inverse: Floats
    weights: Floats
    heights: Floats
    squares: Floats
    with_mean: Floats

    @classmethod
    def of(cls, attendance: Attendance) -> Self | None:
        """Weigh the explanations of a window. Return None if fewer than two parts have users."""
        volume, edges = _busy_parts(attendance.patterns, attendance.users, attendance.seconds)
        if (parts := len(volume)) < 2:
            return None
        days, users = max(attendance.span / DAY, 1e-5), multiset.total(volume)
        departures = volume / (users * (edges[1:] - edges[:-1])) - 1
        rows, matrices = (len(STRENGTHS), parts), (len(STRENGTHS), parts, parts)
        inverse, squares = np.zeros(matrices), np.zeros(matrices)
        weights, heights, means = np.zeros(len(STRENGTHS)), np.zeros(rows), np.zeros(rows)
        explained = cls(edges, days, users, departures, inverse, weights, heights, squares, means)
        _explain(explained, _sources(edges, days, 0))
        return explained

    def ahead(self, horizons: Sequence[float]) -> list[tuple[float, float]]:
        """Return the mean and standard deviation of each horizon's log relative volume."""
        forecasts = np.empty((len(horizons), 2))
        _forecast(self, np.array(horizons, np.float64), forecasts)
        return [(mean, spread) for mean, spread in forecasts.tolist()]


@kernel
def _busy_parts(patterns: Ints, users: Ints, seconds: Floats) -> tuple[Floats, Floats]:
    """Return each part's volume, and the parts' edges. An empty part joins the one before.

    Coarse timestamps and batched delivery leave parts empty whatever the volume is.
    """
    volume, edges, total, busy = np.zeros(len(seconds)), np.zeros(len(seconds) + 1), 0.0, 0
    for i in range(len(patterns)):
        share = users[i] / max(parts_in(patterns[i]), 1)
        for part in range(len(seconds)):
            volume[part] += share * (patterns[i] >> part & 1)
    for part in range(len(seconds)):
        total += seconds[part]
    elapsed = 0.0
    for part in range(len(seconds)):
        # A sliver of a part says nothing, and its covariances would be lost to rounding.
        if seconds[part] > total / 1000:
            if volume[part] > 0:
                volume[busy], busy = volume[part], busy + 1
            elapsed += seconds[part]
            edges[max(busy, 1)] = elapsed
    for part in range(busy):
        edges[part + 1] /= elapsed
    return volume[:busy], edges[: busy + 1]


@kernel
def _sources(edges: Floats, days: float, first: int) -> Floats:
    """Return the covariances of the cycle, the drift and the noise, each at unit strength.

    They are between the intervals' averages, with a row for each interval from `first` on.
    """
    count = len(edges) - 1
    sources, integrals = np.zeros((3, count - first, count)), np.empty((2, count + 1, count + 1))
    for i in range(first, count + 1):
        for j in range(count + 1):
            if first <= j < i:
                integrals[0, i, j], integrals[1, i, j] = integrals[0, j, i], integrals[1, j, i]
                continue
            lag, fade, turn = abs(edges[i] - edges[j]), days * CYCLE_FADES, days * 2 * math.pi
            daily, twice_daily = _integrated(lag, fade, turn), _integrated(lag, fade, 2 * turn)
            integrals[0, i, j] = 0.8 * daily + 0.2 * twice_daily
            integrals[1, i, j] = _integrated(lag, DRIFT_FADES, 0.0)
    for i in range(first, count):
        length = edges[i + 1] - edges[i]
        sources[2, i - first, i] = 1 / (12 * length)
        for j in range(count):
            for k in range(2):
                across = integrals[k, i + 1, j] + integrals[k, i, j + 1]
                along = integrals[k, i, j] + integrals[k, i + 1, j + 1]
                sources[k, i - first, j] = (across - along) / (length * (edges[j + 1] - edges[j]))
    return sources


@loop
def _integrated(lag: float, fade: float, turn: float) -> float:
    """Integrate the covariance `exp(-fade t) cos(turn t)` twice, from zero to `lag`."""
    faded, sine, cosine = (
        math.expm1(-fade * lag),
        math.sin(turn * lag / 2),
        math.cos(turn * lag / 2),
    )
    real = faded + fade * lag - 2 * sine**2 * (faded + 1)
    imaginary = turn * lag - 2 * sine * cosine * (faded + 1)
    return (real * (fade**2 - turn**2) + imaginary * 2 * fade * turn) / (fade**2 + turn**2) ** 2


@kernel
def _explain(volume: Volume, sources: Floats) -> None:
    """Fill in `inverse`, `weights`, `heights`, `squares` and `with_mean`, which start at zero."""
    edges, _, users, departures, inverse, weights, heights, squares, with_mean = volume
    parts = len(departures)
    root, pull, fits = np.empty((parts, parts)), np.empty(parts), np.empty(len(weights))
    longest, best, total = (parts + 1) // 2, -math.inf, 0.0
    for s in range(len(weights)):
        for i in range(parts):
            for j in range(parts):
                root[i, j] = 0.0
                for k in range(3):
                    root[i, j] += STRENGTHS[s, k] * sources[k, i, j]
                with_mean[s, i] += root[i, j] * (edges[j + 1] - edges[j])
            root[i, i] += 1 / (users * (edges[i + 1] - edges[i]))
        fit = _invert_without_mean(root, inverse[s], pull)
        for i in range(parts):
            pull[i] = 0.0
            for j in range(parts):
                pull[i] += inverse[s, i, j] * departures[j]
            fit -= pull[i] * departures[i] / 2
        fits[s] = fit + _weigh_episodes(inverse[s], pull, longest, heights[s], squares[s])
        best = max(best, fits[s])
    for s in range(len(weights)):
        weights[s] = math.exp(fits[s] - best)
        total += weights[s]
    for s in range(len(weights)):
        weights[s] /= total


@loop
def _invert_without_mean(root: Floats, inverse: Floats, column: Floats) -> float:
    """Invert a covariance, given as the lower triangle of `root`, for data of an unknown mean.

    Only departures from the window's mean are known, so this is restricted maximum likelihood.
    Returns the likelihood's log normaliser. `inverse` starts at zero, and `column` is scratch.
    """
    parts, total = len(root), 0.0
    factorise(root)
    normaliser = -log_determinant(root)
    invert_factor(root)
    for k in range(parts):
        for i in range(k + 1):
            for j in range(i + 1):
                inverse[i, j] += root[k, i] * root[k, j]
    for i in range(parts):
        column[i] = 0.0
        for j in range(parts):
            column[i] += inverse[max(i, j), min(i, j)]
        total += column[i]
    for i in range(parts):
        for j in range(i + 1):
            inverse[i, j] = inverse[j, i] = inverse[i, j] - column[i] * column[j] / total
    return normaliser - math.log(total) / 2


@kernel
def _weigh_episodes(
    inverse: Floats, pull: Floats, longest: int, heights: Floats, squares: Floats
) -> float:
    """Average over no episode and every run of up to `longest` parts, the short ones likelier.

    An episode adds one rank to the covariance, so its likelihood has a closed form. Fills in the
    moments of its height, and returns the log of what episodes multiply the likelihood by.
    """
    parts, all_odds, best = len(pull), 0.0, 0.0
    runs = np.empty((3, parts, parts))  # by first and last part: log likelihood, mean, variance
    for first in range(parts):
        drawn, precision = 0.0, EPISODE_SD**-2
        for last in range(first, min(first + longest, parts)):
            drawn, precision = drawn + pull[last], precision + inverse[last, last]
            for part in range(first, last):
                precision += 2 * inverse[last, part]
            runs[1, first, last], runs[2, first, last] = drawn / precision, 1 / precision
            runs[0, first, last] = drawn * runs[1, first, last] / 2
            all_odds, best = all_odds + 1 / (last - first + 1), max(best, runs[0, first, last])
    total = math.exp(-best)
    for first in range(parts):
        # A run covers the parts i to j if it begins by i and ends at j or later.
        height = square = 0.0
        for last in range(min(first + longest, parts) - 1, first - 1, -1):
            mean, doubt = runs[1, first, last], runs[2, first, last]
            odds = EPISODE_ODDS / (all_odds * (last - first + 1) * EPISODE_SD)
            weight = odds * math.sqrt(doubt) * math.exp(runs[0, first, last] - best)
            total, height = total + weight, height + weight * mean
            square += weight * (mean**2 + doubt)
            heights[last] += height
            for part in range(first, last + 1):
                squares[last, part] += square
    for i in range(parts):
        heights[i] /= total
        for j in range(i + 1):
            squares[i, j] = squares[j, i] = squares[i, j] / total
    return best + math.log(total)


@kernel
def _forecast(volume: Volume, horizons: Floats, forecasts: Floats) -> None:
    parts = len(volume.departures)
    edges = np.empty(parts + 2)
    for i in range(parts + 1):
        edges[i] = volume.edges[i]
    for h in range(len(horizons)):
        edges[-1] = edges[-2] + min(max(horizons[h], 0.01), 1000.0)
        forecasts[h, 0], forecasts[h, 1] = _ahead(volume, _sources(edges, volume.days, parts))


@kernel
def _ahead(volume: Volume, future: Floats) -> tuple[float, float]:
    """Forecast the future less the window's mean, given the future's row of `_sources`."""
    edges, _, users, departures, inverse, weights, heights, squares, with_mean = volume
    parts = len(departures)
    cross, effect, mean, square = np.empty(parts), np.empty(parts), 0.0, 0.0
    for s in range(len(weights)):
        if weights[s] < NEGLIGIBLE_WEIGHT:
            continue
        left, trend, episode, doubt = 1 / users, 0.0, 0.0, 0.0
        for i in range(parts):
            cross[i] = -with_mean[s, i]
            for k in range(3):
                covariance = STRENGTHS[s, k] * future[k, 0, i]
                cross[i] += covariance
                left -= covariance * (edges[i + 1] - edges[i])
            left -= cross[i] * (edges[i + 1] - edges[i])
        for k in range(3):
            left += STRENGTHS[s, k] * future[k, 0, parts]
        for i in range(parts):
            gain = 0.0
            for j in range(parts):
                gain += inverse[s, i, j] * cross[j]
            left, trend = left - gain * cross[i], trend + gain * departures[i]
            effect[i] = edges[i] - edges[i + 1] - gain
            episode += effect[i] * heights[s, i]
            row = effect[i] * squares[s, i, i]
            for j in range(i):
                row += 2 * effect[j] * squares[s, i, j]
            doubt += effect[i] * row
        mean += weights[s] * (trend + episode)
        square += weights[s] * (left + trend**2 + 2 * trend * episode + doubt)
    return math.tanh(mean), math.sqrt(max(square - mean**2, 0.0))
