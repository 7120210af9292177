"""False alarms about heavy users, against a plain count threshold at the same recall.

A false alarm is a user who is named in one window and is not above the threshold in the next.
Users are named by the service's own code, and count as named if they would raise its alert.

    python -m bench.heavy_users
"""

from contextlib import closing
from dataclasses import dataclass

import numpy as np
from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND, Limit
from crowdgauge.decode.decoder import Decoder
from crowdgauge.refit.activity import counts_report, with_rates
from crowdgauge.refit.fits import refit
from crowdgauge.simulation.crowd import SHAPES
from crowdgauge.sources.file_format import format_of
from crowdgauge.sources.file_reader import FileReader
from crowdgauge.store.summary import ActivitySummary, TopUser

from bench.activity.logs import FOLDER, HOUR
from bench.activity.table import print_table
from estimators import Attendance, Profile

USERS, HOURS, LISTED = 5000, 24, 1000
PERCENTILES = (95, 99)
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
    rates: np.ndarray | None = None  # each user's true events an hour

    def counts(self, start, seconds):
        inside = (self.times >= start) & (self.times < start + seconds)
        return np.bincount(self.users[inside], minlength=self.users.max() + 1)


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


def judged(log, start, seconds, **settings):
    """The report on one window, with its heavy users."""
    inside = (log.times >= start) & (log.times < start + seconds)
    users, times, counts = log.users[inside], log.times[inside], log.counts(start, seconds)
    attendance = Attendance.of(users, times, start, start + seconds)
    by_part = np.zeros((len(counts), attendance.parts), np.int64)
    parts = ((times - start) * attendance.parts / seconds).astype(np.int64)
    np.add.at(by_part, (users, parts), 1)
    profile = Profile.of(counts)
    busiest = np.argsort(-counts, kind="stable")[: min(LISTED, profile.users)].tolist()
    seen = ActivitySummary(
        profile,
        attendance,
        None,
        tuple(TopUser(str(user), tuple(by_part[user].tolist())) for user in busiest),
    )
    config = Counting(top=LISTED, **settings)
    report = counts_report(seen, profile.events, seconds, config)
    return with_rates(report, seen, refit(seen, config, None), config)


def named(report):
    return [int(user.user) for user in report.top if user.flagged and user.sustained]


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


def score(log, seconds, percentile):
    """The threshold lies just above that percentile of the counts in all the log's windows."""
    starts = np.arange(round(log.times.max() / seconds, 1) // 1) * seconds
    counts = np.array([log.counts(start, seconds) for start in starts])
    threshold = np.floor(np.percentile(counts[counts > 0], percentile)) + 0.5
    now, heavy_next = counts[:-1], counts[1:] > threshold
    alerts = np.zeros_like(heavy_next)
    for row, start in zip(alerts, starts, strict=False):
        row[named(judged(log, start, seconds, heavy=(Limit(f"{threshold}/{seconds}s"),)))] = True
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
        first, *rest = (score(log, h * HOUR, p) for h in hours for p in PERCENTILES)
        total = sum(rest, first)
        ours, plain = total.false_alarms, total.plain_false_alarms
        lucky = total.not_truly_heavy / max(1, total.caught + ours)
        yield (
            name,
            f"{total.caught:,} of {total.heavy:,}",
            f"{ours:,}",
            f"{plain:,.0f}",
            f"{ours / plain:.2f}" if plain else "",
            "" if np.isnan(lucky) else f"{lucky:.1%}",
        )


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
    print_table(
        "At equal recall",
        ["Log", "Caught", "False alarms", "Plain threshold's", "Ratio", "Not truly heavy"],
        false_alarm_rows(),
    )
    print_table(
        "The automatic threshold",
        ["Crowd", "Users", "Someone flagged", "Scraper flagged", "Threshold, with it over without"],
        automatic_threshold_rows(),
    )
