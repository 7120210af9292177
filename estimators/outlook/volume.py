"""How busy the time after a window will be, relative to the window.

A part's volume follows a Gaussian process: a daily cycle, a drift and noise. On top may lie one
episode, such as a crawler's sweep or an outage, which raises or lowers a run of parts and does not
recur. Neither the strengths nor the run are known, so all are averaged by their likelihood.

Volume counts each user once, shared among their parts. Regulars would otherwise damp its swings,
and it is the occasional users that tell how many new ones will come.
"""

import itertools
import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from estimators.attendance import Attendance
from estimators.profile import Floats

DAY = 86_400.0
CYCLE_FADES = 0.2  # per day
DRIFT_FADES = 3.0  # per window; less trusts the last parts for longer
# Variances relative to the mean's square: of the cycle, the drift, and one twelfth's own noise.
STRENGTHS = np.array(list(itertools.product((0, 0.15, 0.4), (0.03, 0.1, 0.3), (0, 0.1, 0.3)))) ** 2
EPISODE_ODDS = 4.0  # that a window has one; more discounts a busy stretch sooner
EPISODE_SD = 1.0  # of its height, relative to the mean


@dataclass(frozen=True, eq=False)
class Volume:
    """What the parts between `edges`, in windows, say of the volume under each explanation.

    Row s is for `STRENGTHS[s]`, and column e for an episode in the parts where `runs[:, e]` is 1.
    Such an episode has the mean `height[s, e]` and the variance `doubt[s, e]`.
    """

    edges: Floats
    days: float
    users: float
    departures: Floats
    inverse: Floats
    runs: Floats
    weights: Floats
    height: Floats
    doubt: Floats

    @classmethod
    def of(cls, attendance: Attendance) -> Self | None:
        """None if fewer than two parts have users."""
        volume, share = _busy_parts(attendance)
        if len(volume) < 2:
            return None
        edges, total = np.append(0, np.cumsum(share)), volume.sum()
        days = max(float(attendance.seconds.sum()) / DAY, 1e-5)
        covariance = np.tensordot(STRENGTHS, _sources(edges, days), 1) + np.diag(1 / share) / total
        # Only departures from the window's mean are known, and the first follows from the others.
        centring = (np.eye(len(share)) - share)[1:]
        covariance = centring @ covariance @ centring.T
        inverse = centring.T @ np.linalg.inv(covariance) @ centring
        departures = volume / (total * share) - 1
        pull = inverse @ departures
        fit = -(pull @ departures + np.linalg.slogdet(covariance)[1]) / 2

        # An episode adds one rank to the covariance, so its likelihood has a closed form.
        runs, odds = _episodes(len(share))
        doubt = 1 / (((inverse @ runs) * runs).sum(axis=1) + EPISODE_SD**-2)
        height = pull @ runs * doubt
        fit = fit[:, None] + height**2 / doubt / 2 + np.log(odds * np.sqrt(doubt) / EPISODE_SD)
        weights = np.exp(fit - fit.max())
        weights /= weights.sum()
        return cls(edges, days, total, departures, inverse, runs, weights, height, doubt)

    def ahead(self, windows: float) -> tuple[float, float]:
        """The mean and standard deviation of the log relative volume of the next `windows`."""
        edges = np.append(self.edges, self.edges[-1] + min(max(windows, 0.01), 1000))
        change = np.append(-np.diff(self.edges), 1)  # the future less the window's mean
        cross = STRENGTHS @ (_sources(edges, self.days) @ change)
        gain = (self.inverse @ cross[:, :-1, None])[:, :, 0]
        left = cross @ change + 1 / self.users - (gain * cross[:, :-1]).sum(axis=1)
        effect = (change[:-1] - gain) @ self.runs
        means = (gain @ self.departures)[:, None] + effect * self.height
        mean = float((self.weights * means).sum())
        variances = left[:, None] + effect**2 * self.doubt + (means - mean) ** 2
        return math.tanh(mean), math.sqrt(max((self.weights * variances).sum(), 0))


def _busy_parts(attendance: Attendance) -> tuple[Floats, Floats]:
    """Each part's volume and share of the time. An empty part is joined to the one before.

    Coarse timestamps and batched delivery leave parts empty whatever the volume is.
    """
    # A sliver of a part says nothing, and its covariances would be lost to rounding.
    observed = attendance.seconds > attendance.seconds.sum() / 1000
    bits, seconds = attendance.bits(), attendance.seconds[observed]
    volume = (attendance.users / np.maximum(bits.sum(axis=1), 1) @ bits)[observed]
    joined = np.maximum(np.cumsum(volume > 0) - 1, 0)
    volume, seconds = (np.bincount(joined, each).astype(np.float64) for each in (volume, seconds))
    return volume, seconds / seconds.sum()


def _episodes(parts: int) -> tuple[Floats, Floats]:
    """A column of ones for each run of up to half the parts, and its odds. The first is empty."""
    first, last = np.triu_indices(parts)
    rank = np.arange(parts)[:, None]
    runs = ((rank >= first) & (rank <= last))[:, last - first < parts / 2]
    odds = 1 / runs.sum(axis=0)
    return np.column_stack([np.zeros(parts), runs]), np.append(1, EPISODE_ODDS * odds / odds.sum())


def _sources(edges: Floats, days: float) -> Floats:
    """The covariances of the cycle, the drift and the noise, each at unit strength."""
    cycle = sum(
        weight * _covariance(edges, days * complex(CYCLE_FADES, 2 * math.pi * harmonic))
        for harmonic, weight in ((1, 0.8), (2, 0.2))
    )
    return np.array([cycle, _covariance(edges, DRIFT_FADES), np.diag(1 / np.diff(edges)) / 12])


def _covariance(edges: Floats, decay: complex) -> Floats:
    """Between the intervals' averages, for a process with covariance `Re exp(-decay |lag|)`."""
    lag = decay * np.abs(edges[:, None] - edges)
    twice_integrated = ((np.expm1(-lag) + lag) / decay**2).real
    lengths = np.diff(edges)
    return np.asarray(-np.diff(np.diff(twice_integrated), axis=0) / np.outer(lengths, lengths))
