"""Reproduce Figure 1 of Acharya et al. and Tables 1 and 2 of Oommen and Kim.

`python -m bench.papers` prints the tables and draws the plots of docs/accuracy.md.

Figure 1 does not give its number of slots, but 154 unseen users imply 23. The plot shows the sample
with the median error.

The printed errors of Tables 1 and 2 level off at 0.1272 and 0.1880, even for the MLE, which cannot
happen with the stated distributions. `redrawing_sampler` gives exactly those figures. It does not
explain why the printed errors for the smallest N are lower than ours, or why the `ba` and `bb`
columns of Table 2 dip to about 0.15 before they level off.

Errata:
- Acharya et al., Definition 12, scales by the thinned profile's events, which halves every rate.
  We use the whole profile's events, as the proof does.
- Oommen and Kim, equations 1, 3, 5, 6 and 7, print q_b as the numerator of s_b. We use rho_b, as
  their Example I does.
- The occluded sequences of that example do not come from its sequence, so its fusion and its
  sequence are tested separately.
"""

import argparse
from itertools import count
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from estimators import fit_bernoulli, sorted_l1
from estimators.symbols import count_patterns, estimate_shares

USERS, CHANCE, SLOTS, UNSEEN = 500, 0.05, 23, 154
METHODS = ("empirical", "lp", "mcmc", "smooth")
TABLES = {"Table 1": (0.6, 0.25, 0.15), "Table 2": (0.33, 0.25, 0.18, 0.14, 0.10)}
SIZES = 5 ** np.arange(2, 9)
PAIRS = ("aa", "ab", "ba", "bb")
# The MLE's column as the paper prints it, for the plot.
PRINTED = {
    "Table 1": (0.1091, 0.1221, 0.1252, 0.1270, 0.1273, 0.1272, 0.1272),
    "Table 2": (0.1363, 0.1696, 0.1864, 0.1862, 0.1882, 0.1879, 0.1880),
}


def samples_like_figure_one(number):
    """The first samples of the paper's crowd that, like the paper's, miss exactly 154 users."""
    draws = (np.random.default_rng(seed).binomial(SLOTS, CHANCE, USERS) for seed in count())
    alike = (counts for counts in draws if np.count_nonzero(counts == 0) == UNSEEN)
    return [next(alike) for _ in range(number)]


def relative_error(fit):
    return sorted_l1(fit.rates, [CHANCE], fit.multiplicities, [USERS]) / (USERS * CHANCE)


def correct_sampler(rng, shares, size):
    return rng.choice(len(shares), size, p=shares)


def redrawing_sampler(rng, shares, size):
    """Compare a fresh random number with each cumulative share, where one should serve for all."""
    thresholds = np.append(np.cumsum(shares)[:-1], 1)
    return (rng.random((size, len(shares))) < thresholds).argmax(axis=1)


def mean_errors(sampler, shares, size, experiments):
    """The Euclidean errors of the MLE and of each pair's MSBE, with the first symbol as anchor."""
    rng, errors = np.random.default_rng(size), []
    for _ in range(experiments):
        symbols, seen, patterns = count_patterns(sampler(rng, shares, size))
        patterns = patterns.select(
            [symbols.index(s) if s in symbols else -1 for s in range(len(shares))]
        )
        counts = np.bincount(symbols, seen, len(shares))
        estimates = [estimate_shares(counts, patterns, pair, 0).shares for pair in PAIRS]
        errors.append(np.linalg.norm(np.array([counts / size, *estimates]) - shares, axis=1))
    return np.mean(errors, axis=0)


def figure_one(images):
    samples = samples_like_figure_one(40)
    figure = Figure(figsize=(7, 3.4), layout="constrained")
    axes = figure.subplots()
    axes.stairs([CHANCE], [0, USERS], fill=True, color="0.88", label="truth")
    print("Figure 1\n\n| Method | Relative L1, plotted | Mean of 40 | Users, median |")
    print("|---|---|---|---|")
    fits = [[fit_bernoulli(counts, SLOTS, method) for counts in samples] for method in METHODS]
    errors = np.array([[relative_error(fit) for fit in row] for row in fits])
    typical = errors.mean(axis=0).argsort()[len(samples) // 2]
    for method, row, error in zip(METHODS, fits, errors, strict=True):
        size, fit = np.median([f.size for f in row]), row[typical]
        print(f"| `{method}` | {error[typical]:.2f} | {error.mean():.2f} | {size:.0f} |")
        edges = np.append(0, np.cumsum(fit.multiplicities))
        axes.stairs(fit.rates, edges, label=method, linewidth=1.5)
    axes.set(xlabel="users, by descending rate", ylabel="probability per slot")
    axes.set(xlim=(0, 700), ylim=(0, 0.25))
    axes.legend(frameon=False)
    figure.savefig(images / "figure-1.png", dpi=90)


def tables(images):
    figure = Figure(figsize=(8, 3.6), layout="constrained")
    for axes, (name, shares) in zip(
        figure.subplots(1, 2, sharey=True), TABLES.items(), strict=True
    ):
        for sampler, style in ((correct_sampler, "-"), (redrawing_sampler, ":")):
            errors = np.array([mean_errors(sampler, shares, size, 100) for size in SIZES])
            print(f"\n{name}, {sampler.__name__.replace('_', ' ')}\n")
            print(f"| N | MLE | {' | '.join(PAIRS)} |\n{'|---' * 6}|")
            for size, row in zip(SIZES, errors, strict=True):
                print(f"| {size:,} | {' | '.join(f'{error:.4f}' for error in row)} |")
            for column, label in enumerate(("MLE", *PAIRS)):
                label = label if sampler is correct_sampler else None
                axes.loglog(SIZES, errors[:, column], style, color=f"C{column}", label=label)
        axes.plot([], ":", color="0.3", label="redrawing sampler")
        axes.plot(SIZES, PRINTED[name], "ko", markersize=4, label="MLE as printed")
        axes.set(title=f"{name}: {len(shares)} symbols", xlabel="N")
    figure.axes[0].set(ylabel="mean Euclidean error")
    figure.axes[0].legend(frameon=False, fontsize="small")
    figure.savefig(images / "tables-1-2.png", dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=Path, default=Path(__file__).parents[1] / "docs/images")
    images = parser.parse_args().images
    images.mkdir(parents=True, exist_ok=True)
    figure_one(images)
    tables(images)


if __name__ == "__main__":
    main()
