from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from crowdgauge.decode.text import key_of
from crowdgauge.refit.refitter import Refitter
from crowdgauge.store import window as window_module
from crowdgauge.store.budget import HEADROOM, MemoryBudget
from crowdgauge.store.groups import group_key
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import OTHER, key_array
from crowdgauge.store.window import Detail, WindowStore

from estimators import Profile
from tests.rig.columns import Window, batch_of, counting, rows_of

BUDGET, SECOND = 3 * 2**20, 10**6
RING = Ring(60 * SECOND)


def report_of(window):
    return Refitter("s", counting(), {"w": RING}).reports(window.merged())[0].activity


@pytest.fixture(scope="module")
def flooded():
    """A capped window and an exact one, over a crowd of which one user is heavy and comes late."""
    random, counts = np.random.default_rng(0), Counter()
    capped, exact = (Window(RING, counting(), ["user"], b) for b in (BUDGET, 2**30))
    for second in range(-1, 60):
        users = [*random.integers(10**6, size=8000).tolist(), *["late"] * (second > 30) * 9]
        counts.update(map(str, users) if second >= 0 else ())
        for window in (capped, exact):
            window.add(batch_of([(second + 1) * SECOND - 1] * len(users), user=users))
        assert capped.nbytes <= BUDGET
    return capped, report_of(capped), report_of(exact), counts


def test_past_the_cap_totals_are_exact_and_users_are_estimated(flooded):
    _, capped, exact, counts = flooded
    assert (exact.sampling_rate, exact.users_seen) == (1, len(counts))
    assert capped.sampling_rate < 0.2
    assert capped.events == counts.total()
    assert capped.users_seen == pytest.approx(len(counts), rel=0.04)


def test_intervals_widen_and_hold_the_exact_window_s_estimate(flooded):
    _, capped, exact, _ = flooded
    for ours, theirs in ((capped.new_users, exact.new_users), (capped.audience, exact.audience)):
        assert ours.low < theirs.value < ours.high
        assert ours.high - ours.low > 2 * (theirs.high - theirs.low)


def test_top_users_are_short_by_no_more_than_the_stated_bound(flooded):
    _, capped, _, counts = flooded
    assert capped.top[0].user == "late"
    for user in capped.top:
        assert 0 <= counts[user.user] - user.events <= capped.top_undercount < 100


def test_a_window_is_exact_again_once_the_flood_has_left_it(flooded):
    window = flooded[0]
    window.add(batch_of([125 * SECOND] * 500, user=range(500)))
    report = report_of(window)
    assert (report.sampling_rate, report.profile) == (1, {1: 500})


def test_a_flood_of_symbols_stays_in_budget_and_the_common_ones_stay_exact():
    window = Window(RING, counting(max_symbols=5), ["symbol"], BUDGET)
    for second in range(30):
        symbols = [*range(second * 10_000, (second + 1) * 10_000), *["view"] * 50]
        window.add(batch_of([second * SECOND] * len(symbols), symbol=symbols))
        assert window.nbytes <= BUDGET
    seen = window.summaries()[0].symbols
    assert (seen.counts[seen.names.index("view")], seen.counts.sum()) == (1500, 301_500)


def test_small_groups_stay_exact_while_a_flooded_one_is_sampled():
    window = Window(RING, counting(), ["user", "symbol", "group"], BUDGET)
    for second in range(30):
        users = [*range(second * 10_000, (second + 1) * 10_000), *range(50)]
        groups = ["flood"] * 10_000 + [f"small {user % 5}" for user in range(50)]
        window.add(
            batch_of([second * SECOND] * len(users), user=users, group=groups, symbol=groups)
        )
        assert window.nbytes <= BUDGET
    _, flood, *small = (each.activity for each in window.summaries())
    assert flood.sample.rate < 1
    assert flood.profile.users == pytest.approx(300_000, rel=0.05)
    assert [(each.sample, each.profile) for each in small] == [(None, Profile.of([30] * 10))] * 5


def test_a_store_may_use_what_others_leave_free_and_gives_it_back():
    budget = MemoryBudget(HEADROOM * 2 * BUDGET)
    first, *others = (WindowStore("w", RING, counting(), ["user"], budget) for _ in range(24))
    first.add(batch_of([0] * 80_000, user=range(80_000)))
    assert not first.snapshot(Detail()).groups.sampled.any()
    for store in others:
        store.add(batch_of([0] * 3000, user=range(3000)))
    first.keep_to_budget()
    sampled = [bool(store.snapshot(Detail()).groups.sampled[0]) for store in (first, *others)]
    assert sampled == [True] + [False] * 23
    assert sum(store.nbytes for store in (first, *others)) <= 2 * BUDGET


def test_groups_for_which_there_is_no_room_are_counted_together():
    window = Window(RING, counting(max_groups=3), ["symbol", "group"], BUDGET)
    for second in range(20):
        groups = [*range(second * 5000, (second + 1) * 5000), *["steady"] * 9]
        window.add(
            batch_of([second * SECOND] * len(groups), group=groups, symbol="a" * len(groups))
        )
        assert window.nbytes <= BUDGET
    whole, *groups = window.summaries()
    assert sum(each.events for each in groups) == whole.events == 20 * 5009
    assert [(each.events, each.partial) for each in groups if each.group == "steady"] == [
        (180, whole.partial)
    ]


def test_a_flood_that_has_left_holds_no_memory_that_another_store_needs():
    budget = MemoryBudget(HEADROOM * 2 * BUDGET)
    first, second = (WindowStore("w", RING, counting(), ["user"], budget) for _ in range(2))
    first.add(batch_of([0] * 100_000, user=range(100_000)))
    first.add(batch_of([30 * SECOND] * 300, user=[*range(100)] * 3))
    first.add(batch_of([70 * SECOND] * 50, user=range(50)))
    second.add(batch_of([0] * 100_000, user=range(100_000)))
    assert not second.snapshot(Detail()).groups.sampled.any()
    kept = first.snapshot(Detail()).profile
    assert dict(zip(kept.value.tolist(), kept.users.tolist(), strict=True)) == {3: 50, 4: 50}


def test_groups_keep_their_order_while_expired_events_can_be_dropped_instead():
    window = Window(RING, counting(), ["symbol", "group"], BUDGET // 3)
    first = Detail(key_array(group_key("0")), with_other=False)
    for second in range(0, 1000, 10):
        groups, symbols = [*range(10)] * 150, "a" * 1000 + "b" * 500
        window.add(batch_of([second * SECOND] * 1500, group=groups, symbol=symbols))
        if second >= 60:
            assert window.summaries(first)[1].symbols.patterns.occurrences("aa", 0, [1]) == (
                594,
                900,
            )


def test_what_is_noted_of_each_shedding_does_not_pile_up():
    window = Window(RING, counting(), ["user", "group"], BUDGET // 3)
    for step in range(40):
        users = range(step * 10_000, (step + 1) * 10_000)
        window.add(batch_of([step * SECOND] * 10_000, user=users, group=[*range(500)] * 20))
    assert 500 < len(window.state()["users"]["sheddings"]["pane"]) <= 3 * 501


def test_shedding_keeps_the_costliest_and_the_bins_stand_for_everyone():
    window = Window(RING, counting(weight="w"), ["user"], BUDGET)
    random, costs = np.random.default_rng(0), Counter()
    for second in range(40):
        users = [*random.integers(10**6, size=8000).tolist(), f"once{second}"]
        weights = [*random.integers(100, size=8000).tolist(), 10**4 + second]
        window.add(batch_of([second * SECOND] * len(users), weights=weights, user=users))
        for user, weight in zip(users, weights, strict=True):
            costs[str(user)] += weight
        assert window.nbytes <= BUDGET
    snapshot = window.snapshot(Detail(watched=100))
    top, watched = (rows_of(each, "name", "cost") for each in (snapshot.top, snapshot.watched))
    assert dict(costs.most_common(40)).items() <= top.items() <= watched.items()
    assert (snapshot.groups.level[0] > 1, snapshot.groups.cost[0]) == (True, costs.total())
    assert all(
        0 <= costs[user] - watched[user] <= snapshot.groups.underweight[0] for user in watched
    )
    assert snapshot.costs.users.sum() == pytest.approx(len(costs), rel=0.04)
    assert snapshot.costs.cost.sum() == pytest.approx(costs.total(), rel=0.04)


def test_a_flood_of_pairs_stays_in_budget_and_the_common_ones_stay_exact():
    window, log = Window(RING, counting(max_symbols=2), ["user", "symbol"], BUDGET), []
    random = np.random.default_rng(0)
    for second in range(40):
        symbols = [*random.integers(3000, size=5000).tolist(), *["view", "buy"] * 50]
        window.add(
            batch_of([second * SECOND] * len(symbols), user="u" * len(symbols), symbol=symbols)
        )
        log += symbols
        assert window.nbytes <= BUDGET
    snapshot, common = window.snapshot(Detail(watched=1)), (key_of("view"), key_of("buy"))
    pairs = rows_of(snapshot.transitions, "previous key", "count")
    assert (pairs[common], sum(pairs.values())) == (
        Counter(pairwise(log))["view", "buy"],
        len(log) - 1,
    )
    steps = rows_of(snapshot.user_steps, "previous symbol", "by_age")
    assert (sum(steps[common]), snapshot.user_steps.by_age.sum()) == (2000, len(log))
    assert (OTHER, OTHER) in pairs.keys() & steps.keys()


def test_groups_whose_pairs_do_not_fit_have_none_and_the_rest_are_exact():
    window = Window(RING, counting(), ["user", "symbol", "group"], BUDGET)
    random, events = np.random.default_rng(0), Counter()
    for second in range(20):
        groups = [*random.integers(200, size=5000).tolist(), *["large"] * 500]
        symbols = random.integers(20, size=len(groups))
        window.add(
            batch_of([second * SECOND] * 5500, user="u" * 5500, symbol=symbols, group=groups)
        )
        events.update(key_of(str(group)) for group in groups)
        assert window.nbytes <= BUDGET
    transitions, pairs = window.snapshot(Detail()).transitions, Counter()
    for (group, *_), count in rows_of(transitions, "group previous key", "count").items():
        pairs[group] += count
    assert (pairs.pop(0), key_of("large") in pairs, len(pairs) < 201) == (
        events.total() - 1,
        True,
        True,
    )
    assert pairs == {group: events[group] - 1 for group in pairs}


def test_at_the_limit_of_rows_the_crowded_table_is_shed_and_not_the_largest(monkeypatch):
    monkeypatch.setattr(window_module, "_MOST_ROWS", 5000)
    window = Window(RING, counting(), ["user", "symbol"])
    for second in range(60):
        window.add(batch_of([second * SECOND] * 3000, user=range(3000), symbol="a" * 3000))
    window.add(batch_of([59 * SECOND] * 6000, user="u" * 6000, symbol=range(6000)))
    assert window.users.nbytes > 2 * window.symbols.nbytes
    assert (window.symbols.index.size < 5000, window.users.index.size) == (True, 3001)


def test_if_those_near_a_limit_do_not_all_fit_a_snapshot_has_those_furthest_over_it():
    window = Window(RING, counting(heavy="1/m"), ["user"], BUDGET)
    users = [*range(15_000), *range(0, 15_000, 3)]
    window.add(batch_of([0] * len(users), user=users))
    snapshot = window.snapshot(Detail(watched=1))
    assert {*map(str, range(0, 15_000, 3))} < {*snapshot.watched.name.strings()}
    assert (len(snapshot.watched) < 15_000, snapshot.groups.sampled[0]) == (True, False)
