"""Incidents of users through a restart, a change of hands, and replicas that look at odd times."""

import io

import numpy as np
import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.text import Text
from crowdgauge.refit.refitter import Refitter
from crowdgauge.state import format as checkpoint
from crowdgauge.store.ring import Ring
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.task import NO_RECORDS, Task

from tests.rig.columns import counting
from tests.rig.crowds import HOUR, MINUTE, START, acting, crowd, log_of, replay

CONFIG = counting(user="user", symbol="action", time="time", heavy="1000/h")
LOG = log_of(
    crowd(12, 300),
    acting("key", 30, 0, 12),
    acting("key", 400, 8, 9.5, seed=2),
    acting("scraper", 20_000, 8.2, 9),
    acting("stuck", 300, 8, 9.5, ["buy"]),
    acting([f"bot{i}" for i in range(40)], 60, 8.3, 9.5),
)


class Service:
    def __init__(self, saved=None, config=CONFIG):
        self.refitter, self.read = Refitter("s", config), 0
        history, rings = self.refitter.history, Ring.of_windows(CONFIG)
        self.task = Task(CONFIG, ("user", "symbol"), rings, listener=history)
        self.merger = SnapshotMerger(CONFIG, history)
        if saved:
            self.task.restore(saved["task"])
            self.refitter.restore(saved["refitter"])
            self.read = saved["read"]

    def refit_at(self, seconds, log=LOG):
        rows = log[self.read : int(log.time.searchsorted(START + seconds))]
        self.read += len(rows)
        columns = {"user": rows.user, "symbol": rows.action}
        texts = {role: Text.of([v.encode() for v in values]) for role, values in columns.items()}
        times = (rows.time.to_numpy() * SECOND).round().astype(np.int64)
        events = Batch(times, np.zeros(len(rows), np.int32), texts)
        self.task.count(events, NO_RECORDS, (START + seconds) * SECOND - 1)
        self.refitter.reports(self.merger.merged([self.task.snapshot(self.merger.choose)]))
        return self

    def saved(self):
        file = io.BytesIO()
        state = {"task": self.task.state(), "refitter": self.refitter.state(), "read": self.read}
        checkpoint.write(state, file)
        return checkpoint.read(file.getvalue())

    @property
    def incidents(self):
        return self.refitter.history.incidents


def walked(times, restarts=False, log=LOG):
    service = Service()
    for seconds in times:
        service = (Service(service.saved()) if restarts and service.read else service).refit_at(
            seconds, log
        )
    return service


TIMES = range(20 * MINUTE, 12 * HOUR, 20 * MINUTE)


@pytest.fixture(scope="module")
def unbroken():
    incidents = walked(TIMES).incidents
    assert sorted(each.kind for each in incidents) == ["cohort", "heavy_user", "loop", "user_surge"]
    assert all(each.ended for each in incidents)
    return incidents


def test_a_restart_before_every_refit_changes_no_incident(unbroken):
    assert walked(TIMES, restarts=True).incidents == unbroken


def test_a_replica_that_refits_at_other_times_has_the_same_incidents(unbroken):
    other = walked(range(7 * MINUTE, 12 * HOUR, 13 * MINUTE)).incidents
    assert {(e.id, e.kind, e.users) for e in other} == {(e.id, e.kind, e.users) for e in unbroken}


def test_a_copy_of_the_history_neither_repeats_nor_reopens_an_incident(unbroken):
    mid_attack = walked(TIMES[:27]).saved()["refitter"]["history"]
    for steps in (27, len(TIMES)):
        service = walked(TIMES[:steps])
        service.refitter.history._of_users.restore("1h", mid_attack["users"])
        for seconds in (*TIMES[steps:], 12 * HOUR):
            service.refit_at(seconds)
        assert sorted(service.refitter.history._of_users.incidents, key=repr) == sorted(
            unbroken, key=repr
        )


def test_an_attack_that_the_backlog_and_the_fill_both_saw_is_listed_once(unbroken):
    filled, service = walked(range(7 * MINUTE, 12 * HOUR, 13 * MINUTE)), walked(TIMES)
    users = service.refitter.history._of_users
    users.restore("1h", filled.saved()["refitter"]["history"]["users"])
    assert sorted(each.id for each in users.incidents) == sorted(each.id for each in unbroken)


def test_exempting_a_user_ends_their_incident():
    config = counting(user="user", symbol="action", time="time", heavy="1000/h", exempt="scrap*")
    service = Service(walked(TIMES[:26]).saved(), config).refit_at(TIMES[26])
    still_open = {each.kind for each in service.incidents if each.ended is None}
    assert (len(service.incidents), still_open) == (4, {"cohort", "loop", "user_surge"})


def test_a_change_of_order_alone_is_reported_with_the_transition():
    usual = crowd(30, 150, median=20, sigma=0.3)
    late = usual.time >= START + 29 * HOUR
    changed = usual[late].sort_values(["user", "time"])
    changed["action"] = changed.sort_values(["user", "action"]).action.to_numpy()  # in runs
    before, after = replay(usual[~late], changed, every="1h")[-2:]
    assert before.symbols.changed_transitions == ()
    first = after.symbols.changed_transitions[0]
    assert (first.previous, first.symbol) == ("view", "view")
    assert (first.usual, first.share) == pytest.approx((0.25, 0.47), abs=0.03)


def test_a_restart_before_every_refit_keeps_a_wave_one_incident():
    stuck = acting([f"u{i}" for i in range(12)], 600, 8, 9.5, ["login", "call"])
    log = log_of(crowd(12, 300), stuck)
    (wave,) = walked(TIMES, log=log).incidents
    assert (wave.kind, wave.user_count, bool(wave.ended)) == ("cohort", 12, True)
    assert walked(TIMES, restarts=True, log=log).incidents == (wave,)
