"""How well a window tells what a rate limit will do in the next: python -m bench.limit_advice

The plain rule says "as in this window". The model draws the next window from the fitted true
rates, with visits. Each real log is cut in back-to-back windows. The limits lie just above the
90th and 99th percentiles of the counts in all of them. The error in users hit is the sum of the
absolute errors over the sum of the truths, and so is that in traffic shed.

The service would use the model if it had the lower error in both on most logs, by 5% on average.
"""

from itertools import pairwise

import numpy as np
from crowdgauge.refit.advice import ONE_IN

from bench.activity.logs import FOLDER, HOUR
from bench.activity.table import print_table
from bench.history.logs import events_of
from estimators import Attendance, Noise, Profile, TrueRates, Usage
from estimators.fit import FEWEST_USERS

HOURS = {
    "wikipedia-edits": 2,
    "web-access": 12,
    "ocean-api": 24,
    "loan-steps": 24,
    "student-messages": 24,
    "math-answers": 168,
    "shop-orders": 168,
}
PERCENTILES = (90, 99)


def windows(log, hours):
    """The profile and attendance of each whole window."""
    users, times = events_of(log)
    for start, end in pairwise(np.arange(times[0], times[-1], hours * HOUR)):
        rows = slice(*times.searchsorted([start, end]))
        profile = Profile.of(np.bincount(users[rows]))
        yield profile, Attendance.of(users[rows], times[rows], start, end)


def modelled(profile, attendance):
    """The usage that the model expects. A count is spread over the costs it stands for."""
    noise = Noise.of(profile, attendance)
    fit = TrueRates.of(Usage.of(profile), noise).fit
    counts = np.arange(1, int(fit.rates[0] + 6 * fit.rates[0] ** 0.5 + 10))
    offsets = np.linspace(-0.4, 0.4, 5) if noise.excess > 1 else np.zeros(1)
    users = fit.expected_profile(counts).repeat(len(offsets)) / len(offsets)
    return Usage.of(noise.costs((counts[:, None] + offsets).ravel()), users)


def pairs_of(cut):
    return [(a, b[0]) for a, b in pairwise(cut) if min(a[0].users, b[0].users) >= FEWEST_USERS]


def errors(cut):
    """For the plain rule and then the model, the errors in users hit and in traffic shed."""
    counts = np.concatenate([p.counts.repeat(p.prevalences) for p, _ in cut])
    limits = np.floor(np.percentile(counts, PERCENTILES)) + 0.5
    usages = [(Usage.of(then), Usage.of(now[0]), modelled(*now)) for now, then in pairs_of(cut)]
    effects = np.array([[each.effects(limits) for each in three] for three in usages])[..., 1:]
    return abs(effects[:, 1:] - effects[:, :1]).sum(axis=(0, 2)) / effects[:, 0].sum(axis=(0, 1))


def hit_next(cut, one_in):
    """One in how many users of the next window the advised limit hits."""
    advised = (
        (Usage.of(p).limit_hitting(one_in), Usage.of(then)) for (p, _), then in pairs_of(cut)
    )
    found = [(then.size, then.effects([limit])[0].users_hit) for limit, then in advised if limit]
    return f"{np.divide(*np.sum(found, axis=0)):,.0f}" if found else ""


def rows():
    ratios = []
    for log, hours in HOURS.items():
        cut = list(windows(log, hours))
        plain, model = errors(cut)
        ratios.append(model / plain)
        both = (f"{ours:.3f} / {theirs:.3f}" for ours, theirs in zip(plain, model, strict=True))
        yield (
            log,
            f"{hours}h",
            str(len(pairs_of(cut))),
            *both,
            *(hit_next(cut, n) for n in ONE_IN[:2]),
        )
    means = np.exp(np.log(ratios).mean(axis=0))
    yield "Model over plain, geometric mean", "", "", *(f"{mean:.2f}" for mean in means), "", ""


if __name__ == "__main__":
    if not FOLDER.is_dir():
        raise SystemExit("The real logs are not in ../shared/data.")
    header = ["Log", "Window", "Pairs", "Users hit: plain / model", "Traffic shed: plain / model"]
    print_table("The next window", [*header, "One in 100 hit one in", "One in 1,000"], rows())
