"""Sorted L1 distance from the true rates, over their total: python -m bench.activity.accuracy"""

import numpy as np

from bench.activity import crowds
from bench.activity.published import approximate_pml
from bench.activity.table import print_table
from estimators import Profile, fit_bernoulli, fit_poisson, sorted_l1

COMPARED = ("empirical", "approximate PML", "lp", "smooth")
TRIALS = 20


def error(method, truth, profile):
    if method == "approximate PML":
        rates, multiplicities = approximate_pml(profile)
    else:
        fit = fit_poisson(profile, method=method)
        rates, multiplicities = fit.rates, fit.multiplicities
    return sorted_l1(truth, rates, None, multiplicities) / truth.sum()


def cell(shape, users, events):
    errors = []
    for rng, truth in crowds.trials(shape, users, events, TRIALS if users < 100_000 else 2):
        profile = Profile.of(rng.poisson(truth))
        errors.append([error(method, truth, profile) for method in COMPARED])
    return np.mean(errors, axis=0)


def report(title, shapes, sizes):
    errors = np.array([[cell(shape, *size) for size in sizes] for shape in shapes])
    print_table(
        f"{title}. Each cell: {' / '.join(COMPARED)}",
        ["True rates", *(f"{users:,} users, {events:,} events" for users, events in sizes)],
        [
            [shape, *(" / ".join(f"{e:.3f}".removeprefix("0") for e in each) for each in row)]
            for shape, row in zip(shapes, errors, strict=True)
        ],
    )
    means = np.exp(np.log(errors).mean(axis=(0, 1)))
    print("\nGeometric means:", " / ".join(f"{mean:.3f}" for mean in means))
    print("Cells where smooth is worse than empirical:", (errors[..., -1] > errors[..., 0]).sum())


def figure_1(method, users=500, chance=0.05, slots=23):
    errors = []
    for seed in range(100):
        counts = np.random.default_rng([1, seed]).binomial(slots, chance, users)
        fit = fit_bernoulli(counts, slots, method)
        errors.append(sorted_l1([chance], fit.rates, [users], fit.multiplicities))
    return np.mean(errors) / (users * chance)


if __name__ == "__main__":
    report("The grid", crowds.GRID, crowds.GRID_SIZES)
    methods = ("empirical", "lp", "levels", "smooth")
    print_table("500 users at 0.05 for 23 slots", methods, [map(figure_1, methods)])
    report("Other shapes used in development", crowds.OTHERS, crowds.OTHER_SIZES)
    report("More shapes used in development", crowds.LATER, crowds.LATER_SIZES)
    report("Held-out shapes", crowds.HELD_OUT, crowds.HELD_OUT_SIZES)
