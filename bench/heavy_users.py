"""How well heavy users are told from lucky ones: python -m bench.heavy_users

Every window goes through the service's own store and refit. A false alarm is a user who is flagged
in one window and is not above the limit in the next.
"""

from contextlib import closing
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np
from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND, Limit
from crowdgauge.decode.decoder import Decoder
from crowdgauge.refit.activity import counts_report, with_rates
from crowdgauge.refit.fits import refit
from crowdgauge.refit.stages import alone
from crowdgauge.simulation.crowd import SHAPES
from crowdgauge.sources.file_format import format_of
from crowdgauge.sources.file_reader import FileReader
from crowdgauge.store.ring import Ring

from bench.activity.logs import FOLDER, HOUR
from bench.activity.table import print_table
from bench.history.logs import events_of
from estimators.heavy import FAR
from tests.rig.columns import Window, batch_of

USERS, HOURS = 5000, 24
PERCENTILES = (95, 99)
CROWDS = {  # the mean events in a visit, and the spreads of log weights within and between users
    "Poisson users": (1,),
    "Visits of 3 events": (3,),
    "Visits of 10 events": (10,),
    "Weights, 1 within users": (1, (1, 0)),
    "Weights, 1 within and 1 between": (1, (1, 1)),
    "Visits of 5, weights 1 and 0.5": (5, (1, 0.5)),
    "Weights, 2 within users": (1, (2, 0)),
}
SWARM_MINUTES = (3, 5, 10, 30, 60)
UNTOUCHED = {  # windows in hours
    "wikipedia-edits": 1,
    "web-access": 6,
    "ocean-api": 24,
    "loan-steps": 24,
    "student-messages": 24,
    "math-answers": 24,
    "shop-orders": 24,
}
REAL = {
    "Wikipedia editors": ("wikipedia-edits.jsonl.gz", "user", (1, 2, 4)),
    "Wikipedia pages": ("wikipedia-edits.jsonl.gz", "page", (1, 2, 4)),
    "Web clients": ("web-access.log.gz", "ip", (6, 12, 18)),
    "Web paths": ("web-access.log.gz", "path", (6, 12, 18)),
}


@dataclass(frozen=True)
class Log:
    users: np.ndarray  # numbered from 0
    times: np.ndarray  # in seconds from the start
    rates: np.ndarray | None = None  # each user's true cost an hour
    weights: np.ndarray | None = None

    def counts(self, start, seconds):
        inside = (self.times >= start) & (self.times < start + seconds)
        return np.bincount(self.users[inside], minlength=self.users.max() + 1)

    def joined_by(self, users, rate, since=0.0, until=HOUR, seed=0):
        """Add new Poisson users, who each send `rate` events an hour between these times."""
        random, first = np.random.default_rng([seed, 3]), self.users.max() + 1
        events = random.poisson(rate * (until - since) / HOUR, users)
        new = np.arange(first, first + users).repeat(events)
        times = random.uniform(since, until, len(new))
        return Log(np.append(self.users, new), np.append(self.times, times))


def simulated(seed, visit=1.0, bursts=0, hours=HOURS, rates=None):
    """Lognormal users, in visits of `visit` events on average, and one-off bursts each hour."""
    random = np.random.default_rng(seed)
    rates = random.lognormal(0.5, 1.5, USERS) if rates is None else rates
    users = np.repeat(np.arange(len(rates)), random.poisson(rates * hours / visit))
    sizes = random.geometric(1 / visit, len(users))
    users = np.append(users, random.integers(len(rates), size=bursts * hours))
    sizes = np.append(sizes, random.lognormal(4, 1, bursts * hours).astype(int))
    starts = random.uniform(0, hours * HOUR, len(users))
    times = np.repeat(starts, sizes) + random.uniform(0, 120, sizes.sum())
    return Log(np.repeat(users, sizes), times % (hours * HOUR), rates)


def real(name, field):
    path, keys, times = str(FOLDER / name), [], []
    decoder = Decoder(Counting(user=field, time="time"), format_of(path))
    with closing(FileReader(path, format_of(path), 0)) as reader:
        while chunk := reader.next_chunk():
            batch, _ = decoder.decode(chunk)
            keys.append(batch.texts["user"].keys())
            times.append(batch.times / SECOND)
    times = np.concatenate(times)
    return Log(np.unique(np.concatenate(keys), return_inverse=True)[1], times - times.min())


def summary_of(log, start, seconds, config, observed=None):
    """One window of the log, through the service's own store. It may be `observed` only so long."""
    end = start + (observed or seconds)
    rows = np.flatnonzero((log.times >= start) & (log.times < end))
    rows = rows[np.argsort(log.times[rows], kind="stable")]
    times = ((log.times[rows] - start) * SECOND).astype(np.int64)
    weights = None if log.weights is None else log.weights[rows]
    batch = batch_of(times, None, weights, user=log.users[rows].tolist())
    window = Window(Ring(int(seconds * SECOND)), config, ["user"])
    window.add(batch)
    window.advance(int((end - start) * SECOND) - 1)
    return window.summaries()[0]


def judged(log, start, seconds, observed=None, **settings):
    """The report on one window, with its heavy users."""
    config = Counting(weight=None if log.weights is None else "weight", **settings)
    summary = summary_of(log, start, seconds, config, observed)
    seen = summary.activity
    report = counts_report(seen, summary.events, (summary.end - summary.start) / SECOND, config)
    if not summary.events:
        return report
    return with_rates(report, seen, alone(refit(seen, config, None)), config)


def named(report):
    return [int(user.user) for user in report.flagged]


@dataclass(frozen=True)
class Score:
    heavy: float  # users above the threshold in the next window, summed over the windows
    caught: float
    false_alarms: float
    plain_false_alarms: float  # of the count threshold that catches as many
    not_truly_heavy: float  # the named users whose true rate is below the threshold

    def __add__(self, other):
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        return Score(*(ours + theirs for ours, theirs in pairs))


def score(log, seconds, percentile, near_only=True):
    """The limit lies just above that percentile of the counts in all the log's windows.

    With `near_only`, users whose count may be far over it are left out, for both rules.
    """
    starts = np.arange(round(log.times.max() / seconds, 1) // 1) * seconds
    counts = np.array([log.counts(start, seconds) for start in starts])
    threshold = np.floor(np.percentile(counts[counts > 0], percentile)) + 0.5
    now, heavy_next = counts[:-1], counts[1:] > threshold
    alerts = np.zeros_like(heavy_next)
    for row, start in zip(alerts, starts, strict=False):
        row[named(judged(log, start, seconds, heavy=(Limit(f"{threshold}/{seconds}s"),)))] = True
    if near_only:
        near = now <= FAR * threshold
        now, heavy_next, alerts = now * near, heavy_next & near, alerts & near
    caught = (alerts & heavy_next).sum()
    lucky = np.nan
    if log.rates is not None:
        lucky = (log.rates[alerts.nonzero()[1]] * seconds / HOUR <= threshold).sum()
    plain = plain_false_alarms(now.ravel(), heavy_next.ravel(), caught)
    return Score(heavy_next.sum(), caught, alerts.sum() - caught, plain, lucky)


def plain_false_alarms(counts, heavy_next, caught):
    """With the highest count threshold that catches as many. Ties at it are taken in proportion."""
    if not caught:
        return 0.0
    hits = np.append(0, np.cumsum(np.bincount(counts, heavy_next)[::-1]))
    misses = np.append(0, np.cumsum(np.bincount(counts, ~heavy_next)[::-1]))
    at = np.searchsorted(hits, caught)
    return float(np.interp(caught, hits[at - 1 : at + 1], misses[at - 1 : at + 1]))


def logs():
    crowds = {
        "Poisson users": {},
        "Visits of 10 events": {"visit": 10},
        "Poisson users and 50 bursts an hour": {"bursts": 50},
        "Visits and bursts": {"visit": 10, "bursts": 50},
    }
    for name, kind in crowds.items():
        yield name, simulated(0, **kind), (1,)
    if not FOLDER.is_dir():
        print("Skipped: the real logs are not in ../shared/data.")
        return
    for name, (file, field, hours) in REAL.items():
        yield name, real(file, field), hours


def false_alarm_rows():
    for name, log, hours in logs():
        near, everyone = (
            reduce(add, (score(log, h * HOUR, p, near_only) for h in hours for p in PERCENTILES))
            for near_only in (True, False)
        )
        lucky = near.not_truly_heavy / max(1, near.caught + near.false_alarms)
        yield (
            name,
            f"{near.caught:,} of {near.heavy:,}",
            f"{near.false_alarms:,} / {near.plain_false_alarms:,.0f}",
            "" if np.isnan(lucky) else f"{lucky:.1%}",
            f"{everyone.caught:,} of {everyone.heavy:,}",
            f"{everyone.false_alarms:,} / {everyone.plain_false_alarms:,.0f}",
        )


def weighted(log, seed, within, between):
    """Give events lognormal weights, with these spreads within a user's and between users."""
    random = np.random.default_rng([seed, 2])
    means = random.lognormal(4, between, len(log.rates))
    weights = means[log.users] * random.lognormal(-(within**2) / 2, within, len(log.users))
    return Log(log.users, log.times, log.rates * means, weights)


@dataclass(frozen=True)
class Calibration:
    coverage: float  # of the heavy count's 90% interval
    count: float  # over the true one
    chances: np.ndarray  # of the costliest users
    truths: np.ndarray  # whether each of them is heavy
    quantiles: np.ndarray  # the 50th, 90th and 99th percentiles, over the true ones

    def within(self, least, most):
        """The mean of the chances in this range, and the share of those users who are heavy."""
        inside = (least < self.chances) & (self.chances <= most)
        return self.chances[inside].mean(), self.truths[inside].mean()


def calibration(visit, weights=None, crowds=40, users=3000):
    """Crowds drawn afresh, under limits that one user in 10 or in 100 truly exceeds, by turns."""
    covered, counted, chances, truths, quantiles = [], [], [], [], []
    for seed in range(crowds):
        rates = np.random.default_rng([seed, 1]).lognormal(1, 1.3, users) * visit**0.5
        log = simulated(seed, visit, hours=1, rates=rates)
        log = weighted(log, seed, *weights) if weights else log
        limit = round(np.quantile(log.rates, (0.9, 0.99)[seed % 2]), 3)
        report = judged(log, 0, HOUR, heavy=(Limit(f"{limit}/h"),), top=users // 3)
        heavy, estimate = log.rates > limit, report.heavy_users
        covered.append(estimate.low <= heavy.sum() <= estimate.high)
        counted.append(estimate.value / heavy.sum())
        chances += [user.heavy_probability for user in report.top]
        truths += [heavy[int(user.user)] for user in report.top]
        found = [report.rate_quantiles[percentile] * HOUR for percentile in ("50", "90", "99")]
        quantiles.append(found / np.percentile(log.rates[np.unique(log.users)], [50, 90, 99]))
    means = np.mean(covered), np.mean(counted)
    return Calibration(*means, np.array(chances), np.array(truths), np.mean(quantiles, axis=0))


def calibration_rows():
    for name, kind in CROWDS.items():
        found = calibration(*kind)
        ranges = (found.within(*each) for each in ((0.1, 0.5), (0.5, 0.9), (0.9, 1)))
        yield (
            name,
            f"{found.count:.2f}",
            f"{found.coverage:.0%}",
            *(f"{said:.0%} / {true:.0%}" for said, true in ranges),
            ", ".join(f"{ratio:.2f}" for ratio in found.quantiles),
        )


def swarm_rows():
    """A crowd of about 8,500 with a scraper, and then with new ids at 450 an hour each too."""
    rates = np.random.default_rng(1).lognormal(0.65, 1.2, 11_000)
    for name, visit in (("Poisson users", 1), ("Visits of 5 events", 5)):
        calm = simulated(0, visit, hours=1, rates=rates).joined_by(1, 36_000)
        limit = judged(calm, 0, HOUR).heavy_rate
        for ids in (450, 3000):
            logs = (calm.joined_by(ids, 450, HOUR - 60 * minutes) for minutes in SWARM_MINUTES)
            moved = (f"{judged(log, 0, HOUR).heavy_rate / limit:.2f}" for log in logs)
            yield name, f"{limit * HOUR:.0f}/h", f"{ids:,}", *moved


def untouched_rows(most=60):
    """Who is flagged under the limit from one window, in up to `most` windows of each real log."""
    for name, hours in UNTOUCHED.items():
        users, times = events_of(name)
        log = Log(users, times - times[0])
        starts = np.arange(0, log.times[-1] - hours * HOUR, hours * HOUR)
        reports = [judged(log, start, hours * HOUR) for start in starts[:: -(-len(starts) // most)]]
        lists = [named(report) for report in reports if report.heavy_rate]
        counts = len(lists), sum(map(bool, lists)), len(set().union(*lists))
        yield name, f"{hours}h", *map(str, counts)


def automatic_threshold_rows(crowds=100):
    """One hour each of crowds drawn afresh; then with a scraper at 10x the busiest user's rate."""
    for shape in SHAPES:
        for users in (200, USERS):
            alarms, caught, drift = 0, 0, []
            for seed in range(crowds):
                rates = SHAPES[shape](np.sort(np.random.default_rng([seed, 1]).random(users)))
                rates *= 4 / rates.mean()
                calm = judged(simulated(seed, hours=1, rates=rates), 0, HOUR)
                scraped = np.append(rates, 10 * rates.max())
                busy = judged(simulated(seed, hours=1, rates=scraped), 0, HOUR)
                alarms += bool(named(calm))
                caught += users in named(busy)
                drift.append(busy.heavy_rate / calm.heavy_rate)
            shares = f"{alarms / crowds:.0%}", f"{caught / crowds:.0%}"
            yield shape, f"{users:,}", *shares, f"{np.median(drift):.2f}"


if __name__ == "__main__":
    chances = ["Chances 10-50%: said / true", "50-90%", "Over 90%"]
    header = ["Crowd", "Count over truth", "Covered", *chances, "p50, p90, p99 over truth"]
    print_table("Calibration", header, calibration_rows())
    alarms = "false alarms / plain rule's"
    header = ["Log", "Near: caught", alarms, "not truly heavy", "All: caught", alarms]
    print_table("At equal recall", header, false_alarm_rows())
    header = ["Crowd", "Users", "Someone flagged", "Scraper flagged", "Limit, with it over without"]
    print_table("The limit from one window", header, automatic_threshold_rows())
    header = ["Crowd", "Limit", "New ids", *(f"{minutes} min" for minutes in SWARM_MINUTES)]
    print_table("The limit with a swarm that began so long ago, over without", header, swarm_rows())
    if FOLDER.is_dir():
        header = ["Log", "Window", "Windows", "With someone flagged", "Distinct users flagged"]
        print_table("The limit from one window, on real logs", header, untouched_rows())
