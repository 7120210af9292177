"""A group's first fit may start from another group's, and must say what its own search would."""

import numpy as np
import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.refit.refitter import Refitter
from crowdgauge.store.ring import Ring
from crowdgauge.store.summary import Summaries
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.task import NO_RECORDS, Task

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

    def reports(lends):
        refitter, made = Refitter("shop", config), []
        for lender, group in zip([ALIKE[0], *ALIKE], rates, strict=True):
            refitter.lend_start("1h", lender if lends else group, group)
            made.append(refitter.group_reports(task.records, [summaries[group]], {})[0].activity)
        return made, len(searches)

    alone, searched = reports(lends=False)
    searches.clear()
    lent, searched_with_loans = reports(lends=True)
    assert searched_with_loans < searched / 2
    assert lent[-1] == alone[-1]
    for own, other in zip(alone, lent, strict=True):
        assert (other.profile, other.users_seen) == (own.profile, own.users_seen)
        for a, b in ((own.new_users, other.new_users), (own.audience, other.audience)):
            assert b.value == pytest.approx(a.value, abs=(a.high - a.low) / 5)
