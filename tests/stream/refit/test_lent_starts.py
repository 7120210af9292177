"""A group's first fit may start from another group's, and must say what its own search would."""

import numpy as np
import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.refit.fits import NO_LENDERS, Lenders
from crowdgauge.refit.refitter import Refitter
from crowdgauge.store.ring import Ring
from crowdgauge.store.summary import Summaries
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.task import NO_RECORDS, Task

from estimators import fit_poisson
from estimators.mixture import search
from tests.rig.columns import batch_of, counting

HOUR = 3600 * SECOND
ALIKE = [f"shop{i}" for i in range(30)]


def test_like_groups_spare_searches_and_keep_their_own_answers(monkeypatch):
    rng, config = np.random.default_rng(0), counting()
    rates = {name: rng.lognormal(0, 1, 500) for name in ALIKE} | {"unlike": np.full(100, 9)}
    users = [
        (name, f"{name}-{user}")
        for name, each in rates.items()
        for user in np.repeat(np.arange(len(each)), rng.poisson(each))
    ]
    groups, users = rng.permutation(users).T.tolist()
    events = batch_of(np.sort(rng.integers(HOUR, size=len(users))), user=users, group=groups)
    task, merger = Task(config, events.texts, {"1h": Ring(HOUR)}), SnapshotMerger(config)
    task.count(events, NO_RECORDS)
    summaries = Summaries(merger.merged([task.snapshot(merger.choose)]).windows[0], config)
    searches, full_search = [], search._search
    monkeypatch.setattr(search, "_search", lambda *a: searches.append(a) or full_search(*a))

    def reports(lenders):
        groups = [summaries[group] for group in rates]
        made = Refitter("shop", config).group_reports(task.records, groups, {}, lenders=lenders)
        return [each.activity for each in made], len(searches)

    alone, searched = reports(NO_LENDERS)
    searches.clear()
    lent, searched_with_loans = reports(Lenders())
    assert searched_with_loans < searched / 5
    assert lent[-1] == alone[-1]
    for own, other in zip(alone, lent, strict=True):
        assert (other.profile, other.users_seen) == (own.profile, own.users_seen)
        for a, b in ((own.new_users, other.new_users), (own.audience, other.audience)):
            assert b.value == pytest.approx(a.value, abs=(a.high - a.low) / 5)


def test_among_unlike_crowds_a_lent_start_is_as_near_the_truth_as_a_search():
    rng, lenders, errors = np.random.default_rng(1), Lenders(), []
    for _ in range(300):
        rates = rng.lognormal(rng.choice([0, 1]), rng.choice([0, 0.5, 1.5]), rng.integers(200, 400))
        rates = np.append(rates, np.full(rng.choice([0, 20]), 40))  # Half have a few bots.
        counts, new = rng.poisson(rates), -np.expm1(-rates)
        fits = [fit_poisson(counts[counts > 0], warm=each) for each in (None, lenders.after(None))]
        lenders.keep(fits[1])
        errors.append([abs(fit.new_users(1) - new[counts == 0].sum()) for fit in fits])
    searched, lent = np.transpose(errors)
    assert np.mean(searched != lent) > 0.5
    assert lent.mean() < 1.05 * searched.mean()
