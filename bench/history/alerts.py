"""Alerts on simulated weeks and on the real logs: python -m bench.history.alerts

The window is 1h and is judged every five minutes. Each fault is tried on a copy of the history
that has seen eight days or more, at twelve times of day, on a weekday and on a quiet Saturday.
"""

from functools import partial
from itertools import pairwise

import numpy as np
from scipy import stats

from bench.activity.logs import FOLDER
from bench.activity.table import print_table
from bench.history import logs
from bench.history.protocol import DAY, HELD_OUT, HOUR, TUNED_ON, WEEK
from bench.history.traffic import MONDAY, TENANT, Weeks
from estimators.history import History
from estimators.history.audience import OUTAGE_Z

ZONE = "America/New_York"  # whose clocks change on the first Sunday
EVERY = 300
DAYS = 22
FAULT_DAYS = (8, 12)
FAULT_HOURS = 3
FAULTS = {
    "85% outage": (Weeks.with_outage, ("audience_drop", None)),
    "Fall to half": (partial(Weeks.with_outage, share=0.5), ("audience_drop", None)),
    "Silent tenant": (Weeks.with_silence, ("audience_drop", TENANT)),
    "Mix change": (Weeks.with_exports, ("mix_change", None)),
}


def replay(history, weeks, start, stop, every=EVERY):
    """Feed and judge each window that ends after `start`. Return the incidents that open."""
    opened = []
    for end in np.arange(start + every, stop + 1, every):
        seen = weeks.observed(end, history.window)
        opened += [each for each in history.judge(seen) if each.ended is None]
        if end % history.step == 0:
            history.observe(seen)
    return opened


def minutes_to_catch(state, weeks, now, fault, expected):
    start = now + 420  # between two steps
    stop, history = start + FAULT_HOURS * HOUR, History(HOUR, timezone=ZONE)
    history.restore(state)
    faulty = fault(weeks.only(weeks.during(now - HOUR, stop)), start, stop)
    for time in np.arange(now, stop, EVERY):
        if expected in {(i.kind, i.group) for i in replay(history, faulty, time, time + EVERY)}:
            return (time + EVERY - start) / 60
    return np.inf


def simulated(visits):
    """Return a row about the clean weeks, and each trial's users and minutes to catch."""
    weeks, history = Weeks.of(DAYS, visits, seed=visits, zone=ZONE), History(HOUR, timezone=ZONE)
    now, false, trials = MONDAY + HOUR, [], []
    for hour in (24 * day + hour for day in FAULT_DAYS for hour in range(5, 29, 2)):
        every = EVERY if now > MONDAY + WEEK else history.step
        false += replay(history, weeks, now, MONDAY + hour * HOUR, every)
        now = MONDAY + hour * HOUR
        delays = [minutes_to_catch(history.state(), weeks, now, *each) for each in FAULTS.values()]
        trials.append([weeks.observed(now + HOUR).users, *delays])
    false += replay(history, weeks, now, MONDAY + DAYS * DAY)
    return [str(visits), str(len(false)), *usual_figures(history)], trials


def by_size(trials):
    for least, most in pairwise((0, 25, 50, 100, 400, np.inf)):
        delays = trials[(trials[:, 0] >= least) & (trials[:, 0] < most), 1:].T
        caught = (each[np.isfinite(each)] for each in delays)
        cells = (
            f"{len(each)}: {np.median(each):.0f}, {each.max():.0f}" if len(each) else "0"
            for each in caught
        )
        yield [f"{least} to {most}", str(delays.shape[1]), *cells]


def best_chance(users):
    """Return the chance that any test sees an 85% outage in half an hour with so many usual users.

    Counts are Poisson, the usual is known exactly, and false alarms are as rare as ours. The best
    test alarms under a threshold, and at it by lot (Neyman and Pearson).
    """
    false, usual, outage = stats.norm.sf(OUTAGE_Z.min()), *map(stats.poisson, (users, 0.15 * users))
    edge = usual.ppf(false)
    return outage.cdf(edge - 1) + outage.pmf(edge) * (false - usual.cdf(edge - 1)) / usual.pmf(edge)


def usual_figures(history):
    """Give the error of `usual_users` after eight days, and how often its interval held."""
    table = history.table()
    later = table["end"] >= table["end"][0] + 8 * DAY
    users, usual, low, high = (
        table[name][later]
        for name in ("users", "usual_users", "usual_users_low", "usual_users_high")
    )
    held = np.mean((low <= users) & (users <= high))
    return np.nansum(np.abs(users - usual)) / users.sum(), f"{held:.0%}"


def real(log, window):
    walk = logs.real_walk(log, window)
    history, opened = History(window, timezone=walk.zone), 0
    for seen in walk.observations:
        opened += sum(each.ended is None for each in history.judge(seen))
        history.observe(seen)
    weeks = len(walk.observations) * history.step / WEEK - 1
    return [log, f"{window // HOUR}h", *usual_figures(history), f"{opened / weeks:.1f}"]


if __name__ == "__main__":
    clean, trials = zip(*map(simulated, (150, 500, 2000, 10000)), strict=True)
    header = ["Peak visits an hour", "False alerts", "Error of usual users", "Held"]
    print_table("Clean simulated weeks", header, clean)
    title = "Faults: how many were caught, then the median and the most minutes that it took"
    print_table(title, ["Users an hour", "Trials", *FAULTS], by_size(np.concatenate(trials)))
    rows = ([str(users), f"{best_chance(users):.0%}"] for users in (5, 10, 15, 20, 25, 30))
    print_table("The best that counts allow", ["Users in half an hour", "85% outage seen"], rows)
    if FOLDER.is_dir():
        names = TUNED_ON[:3] + HELD_OUT[:1]
        header = ["Log", "Window", "Error of usual users", "Held", "Incidents a week"]
        rows = (real(log, window) for log in names for window in (HOUR, DAY))
        print_table("Real logs of several weeks, which have no labels", header, rows)
