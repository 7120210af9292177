"""Groups that are fitted together share the estimators' tables, and must not disturb each other."""

import numpy as np
from crowdgauge.config.units import SECOND
from crowdgauge.refit.refitter import Refitter
from crowdgauge.store.ring import Ring
from crowdgauge.store.summary import Summaries
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.task import NO_RECORDS, Task

from tests.rig.columns import batch_of, counting

HOUR = 3600 * SECOND


def test_groups_fitted_together_get_the_reports_that_each_would_get_alone():
    rng, config, visits = np.random.default_rng(0), counting(), 20_000
    lengths, groups = rng.geometric(1 / 3, visits), rng.zipf(1.3, visits) % 40
    lengths[groups % 2 == 0] = 1
    users = groups * 1000 + rng.zipf(1.2, visits) % 1000
    events = batch_of(
        np.sort(rng.integers(HOUR, size=visits)).repeat(lengths),
        user=users.repeat(lengths).tolist(),
        group=groups.repeat(lengths).tolist(),
        symbol=rng.choice(["view", "buy"], lengths.sum()).tolist(),
    )
    task, merger = Task(config, events.texts, {"1h": Ring(HOUR)}), SnapshotMerger(config)
    task.count(events, NO_RECORDS)
    _, *summaries = Summaries(merger.merged([task.snapshot(merger.choose)]).windows[0], config)

    together = Refitter("shop", config).group_reports(task.records, summaries, {})
    alone = [Refitter("shop", config).group_reports(task.records, [s], {})[0] for s in summaries]
    assert len(together) == 40
    assert together == alone
