"""How often 90% intervals hold the truth in simulation: python -m bench.activity.coverage"""

import numpy as np

from bench.activity import crowds
from bench.activity.table import print_table
from estimators import Attendance, Profile, fit_poisson, forecast

SIZES = [(200, 600), (2000, 2000), (5000, 10_000), (2000, 20_000)]
TRIALS = 25
WINDOW = 3600.0


def trial(rng, means):
    """(estimate, truth) for new users, the audience and heavy users, on steady Poisson users."""
    counts = rng.poisson(means)
    ids = np.repeat(np.arange(len(means)), counts)
    attendance = Attendance.of(ids, rng.uniform(0, WINDOW, len(ids)), 0, WINDOW)
    profile = Profile.of(counts)
    fit = fit_poisson(profile)
    ahead = forecast(profile, attendance, rates=fit)
    wait = rng.exponential(size=len(means))[counts == 0]
    heavy = means.mean() * rng.uniform(1.5, 4)
    return [
        (ahead.new_users(1), (wait < means[counts == 0]).sum()),
        (ahead.audience(10), profile.users + (wait < 10 * means[counts == 0]).sum()),
        (fit.estimate_users_above(heavy), (means > heavy).sum()),
    ]


def summary(trials):
    """For each estimate: coverage, bias of the total, and mean width over mean truth."""
    for results in zip(*trials, strict=True):
        value, low, high, truth = np.array([(e.value, e.low, e.high, t) for e, t in results if e]).T
        covered = f"{((low <= truth) & (truth <= high)).mean():.0%}"
        if not truth.any():
            yield covered
            continue
        bias, width = value.sum() / truth.sum() - 1, (high - low).sum() / truth.sum()
        yield f"{covered} / {bias:+.2f} / {width:.2f}"


if __name__ == "__main__":
    sets = {"**grid**": crowds.GRID, "**development**": crowds.LATER}
    sets["**held out**"] = crowds.HELD_OUT
    trials = {
        shape: [trial(*each) for size in SIZES for each in crowds.trials(shape, *size, TRIALS)]
        for shapes in sets.values()
        for shape in shapes
    }
    sets["**all**"] = list(trials)
    for name, shapes in sets.items():
        trials[name] = [each for shape in shapes for each in trials[shape]]
    print_table(
        "Each cell: coverage / bias / relative width",
        ["True rates", "New users, 1 window", "Audience, 10 windows", "Heavy users"],
        [[shape, *summary(results)] for shape, results in trials.items()],
    )
    for name in sets:
        held = [e.low <= truth <= e.high for *_, (e, truth) in trials[name] if e]
        some = [e.low <= truth <= e.high for *_, (e, truth) in trials[name] if e and truth]
        print(f"Heavy users, {name}: {np.mean(held):.1%}, and {np.mean(some):.1%} if there are any")
