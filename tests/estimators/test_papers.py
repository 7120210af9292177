"""The papers' experiments, run by the code that draws their plots in docs/accuracy.md."""

import numpy as np
import pytest

from bench import papers
from estimators import fit_bernoulli

THREE, FIVE = papers.TABLES.values()


@pytest.mark.parametrize(
    ("shares", "sampled", "printed"),
    [(THREE, (0.6, 0.34, 0.06), 0.1272), (FIVE, (0.33, 0.3886, 0.2139, 0.0608, 0.0068), 0.1880)],
)
def test_a_sampler_that_redraws_gives_the_printed_plateaus(shares, sampled, printed):
    draws = papers.redrawing_sampler(np.random.default_rng(0), shares, 400_000)
    assert np.bincount(draws) / len(draws) == pytest.approx(sampled, abs=0.003)
    errors = papers.mean_errors(papers.redrawing_sampler, shares, 5**8, experiments=10)
    assert errors == pytest.approx([printed] * 5, abs=0.003)


@pytest.mark.parametrize(
    ("shares", "expected"),
    [
        (THREE, (0.0048, 0.0052, 0.007, 0.007, 0.0066)),
        (FIVE, (0.0068, 0.0074, 0.019, 0.019, 0.0081)),
    ],
)
def test_with_a_correct_sampler_the_mle_is_best(shares, expected):
    errors = papers.mean_errors(papers.correct_sampler, shares, 15_625, experiments=300)
    assert errors == pytest.approx(expected, rel=0.15)
    assert errors.argmin() == 0


def test_pml_recovers_the_crowd_of_figure_one_and_the_counts_alone_do_not():
    samples = papers.samples_like_figure_one(5)
    empirical, mcmc = (
        np.mean([papers.relative_error(fit_bernoulli(c, papers.SLOTS, method)) for c in samples])
        for method in ("empirical", "mcmc")
    )
    assert empirical == pytest.approx(0.71, abs=0.03)
    assert mcmc < empirical / 3
