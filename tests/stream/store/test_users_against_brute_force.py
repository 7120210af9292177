"""For any batching and expiry, weights, watched users and transitions equal a recount."""

import math
from collections import Counter, defaultdict
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import pytest
from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import key_of
from crowdgauge.store.detail import WATCHED, Detail
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import MOST_STEPS, NO_COST, OTHER, WHOLE, key_array
from hypothesis import given
from hypothesis import strategies as st

from tests.rig.columns import Window, batch_of, counting, rows_of

LENGTH, PANE = 720, 12  # in seconds
RING, ROLES = Ring(LENGTH * SECOND), ("user", "symbol", "group")
EVERYTHING = Detail(watched=WATCHED, sample=10**6, with_sizes=True)


class Event(NamedTuple):
    time: int
    user: str
    symbol: str = "a"
    group: str = "x"
    weight: float = 1
    partition: int = 0


def window_of(roles=ROLES, budget=2**30, **settings):
    return Window(RING, counting(group_by="g", **settings), roles, budget)


def add(window, events):
    times, users, symbols, groups, weights, partitions = map(list, zip(*events, strict=True))
    weights = weights if window.config.weight else None
    times = [round(time * SECOND) for time in times]
    window.add(batch_of(times, partitions, weights, user=users, symbol=symbols, group=groups))


def restarted(window):
    again = Window(window.ring, window.config, ROLES)
    again.restore(window.state())
    return again


def whole(table):
    return table[table.group == WHOLE]


def groups_of(event):
    return WHOLE, key_of(event.group)


steps = st.sampled_from([0, 0, 0, 1, 5, 13, 60, -40, -700, 400, 2000])
weights = st.sampled_from([0, 1, 3, 1000, 10**13])
events = st.tuples(steps, *map(st.sampled_from, ("uvwxyz", "abc", "xy")), weights)
# Each element is one batch, and then a pause in which the clock moves by itself.
histories = st.lists(st.tuples(st.lists(events, max_size=25), steps), min_size=1, max_size=8)


def play(history, **settings):
    """After each batch: a snapshot, the events that came in time, and the window's first second."""
    window, log, time, clock = window_of(**settings), [], 10_000, 0
    for batch, pause in history:
        rows = [Event(time := time + step, *rest) for step, *rest in batch]
        clock = max([clock, *(row.time for row in rows)])
        log += [row for row in rows if row.time >= (clock // PANE + 1) * PANE - LENGTH]
        if rows:
            add(window, rows)
        window.advance((clock := max(clock, time + pause)) * SECOND)
        window = restarted(window) if pause == 5 else window
        yield window.snapshot(EVERYTHING), log, (clock // PANE + 1) * PANE - LENGTH


@given(histories)
def test_whole_weights_are_exact_for_users_groups_parts_and_bins(history):
    for snapshot, log, opens in play(history, weight="w"):
        users, parts = defaultdict(lambda: np.zeros(12, int)), defaultdict(int)
        counts = Counter()
        for event in (event for event in log if event.time >= opens):
            for group in groups_of(event):
                users[group, key_of(event.user)][event.time % LENGTH // 60] += event.weight
                parts[group] += event.weight
                counts[group, key_of(event.user)] += 1
        costs = {each: by_part.sum() for each, by_part in users.items()}
        assert rows_of(snapshot.users, "group key", "cost") == costs
        assert rows_of(snapshot.top, "group key", "cost") == costs
        assert rows_of(snapshot.top, "group key", "cost_by_part") == {
            each: by_part.tolist() for each, by_part in users.items()
        }
        assert rows_of(snapshot.groups, "group", "cost") == {WHOLE: 0} | parts
        assert rows_of(snapshot.sizes, "group", "cost") | {WHOLE: parts[WHOLE]} == parts
        bins = defaultdict(lambda: np.zeros(3, int))
        for (group, key), cost in costs.items():
            number = math.floor(32 * math.log2(cost)) if cost else NO_COST
            bins[group, number] += 1, cost, counts[group, key]
        assert rows_of(snapshot.costs, "group bin", "users cost events") == {
            each: tuple(sums) for each, sums in bins.items()
        }


@given(histories, st.sampled_from([None, "w"]))
def test_watched_users_have_their_panes_times_and_groups(history, weight):
    for snapshot, log, opens in play(history, weight=weight, heavy=["y=1000000/s"]):
        panes, by_user = defaultdict(lambda: np.zeros(2, int)), defaultdict(list)
        costs = Counter()
        for event in (event for event in log if event.time >= opens):
            for group in groups_of(event):
                cost = event.weight if weight else 1
                panes[group, key_of(event.user), event.time // PANE] += 1, cost
                by_user[group, key_of(event.user)].append(event)
                costs[group, key_of(event.user)] += cost
        for group, key in costs:
            if group == key_of("x") and 2 * costs[group, key] <= costs[WHOLE, key]:
                del by_user[group, key]  # It has no limit of its own, nor most of their cost.
        assert rows_of(snapshot.user_panes, "group key pane", "count cost") == {
            each: tuple(sums) for each, sums in panes.items() if each[:2] in by_user
        }
        watched = rows_of(snapshot.watched, "group key", "name count cost first last group_name")
        assert watched.keys() == by_user.keys()
        for each, (name, count, cost, first, last, group) in watched.items():
            own = by_user[each]
            assert (name, count, cost) == (own[0].user, len(own), costs[each])
            assert last == max(e.time for e in own) * SECOND
            assert first <= min(e.time for e in own) * SECOND
            assert first in {e.time * SECOND for e in log if e.user == name}
            assert group in {e.group for e in own if e.time * SECOND == last}


def pairs_in(log, opens):
    """Count each user's neighbouring events, in the order of the log, that are both still there."""
    by_user, pairs = defaultdict(list), Counter()
    for event in log:
        for group in groups_of(event):
            by_user[group, event.user].append(event)
    for (group, _), own in by_user.items():
        kept = ((a, b) for a, b in pairwise(own) if min(a.time, b.time) >= opens)
        pairs.update((group, key_of(a.symbol), key_of(b.symbol)) for a, b in kept)
    return pairs


@given(histories)
def test_transitions(history):
    for snapshot, log, opens in play(history):
        assert not snapshot.unordered
        assert rows_of(snapshot.transitions, "group previous key", "count") == pairs_in(log, opens)


@given(histories)
def test_in_a_small_stream_everyone_s_steps_add_up_to_their_actions_by_age(history):
    for snapshot, log, opens in play(history):
        steps, found = snapshot.user_steps, defaultdict(int)
        names = rows_of(snapshot.step_names, "key", "name")
        for user, symbol, by_age in zip(steps.user, steps.symbol, steps.by_age, strict=True):
            found[user, names[symbol]] += by_age
        actions = defaultdict(lambda: [0] * 12)
        for event in (event for event in log if event.time >= opens):
            actions[key_of(event.user), event.symbol][(event.time - opens) // 60] += 1
        assert {each: by_age.tolist() for each, by_age in found.items()} == actions


def test_a_stay_begins_anew_only_after_the_user_has_left_the_window():
    window, firsts = window_of(), []
    for time in (1000.25, 1600, 2200, 3500.001):
        add(window, [Event(time, "u")])
        firsts += whole(window.snapshot(EVERYTHING).watched).first.tolist()
    assert firsts == [1_000_250_000] * 3 + [3_500_001_000]


@pytest.mark.parametrize("days", [1, 24, 25, 400, 40_000])
def test_times_are_right_in_a_window_of_any_length(days):
    length, end = days * 86400 * SECOND, 4 * 10**9 * SECOND
    window = Window(Ring(length, origin=end, slides=False), counting(), ["user"])
    window.add(batch_of([end - 10 * SECOND, end - length, end - length], user="uuv"))
    assert rows_of(window.snapshot(EVERYTHING).watched, "name", "first last") == {
        "u": (end - length, end - 10 * SECOND),
        "v": (end - length, end - length),
    }


def test_fractions_do_not_drift_even_after_a_huge_weight_has_left():
    window, random, log = window_of(weight="w"), np.random.default_rng(0), []
    for time in range(0, 4 * LENGTH, 2 * PANE):
        batch = [Event(time, "uv"[i % 2], weight=w) for i, w in enumerate(random.random(40) / 1000)]
        batch += [Event(time, "u", weight=10.0 ** (15 - time // 60))] * (time < LENGTH)
        add(window, batch)
        log = [e for e in log + batch if e.time >= time + PANE - LENGTH]
        snapshot = window.snapshot(EVERYTHING)
        sums = {user: math.fsum(e.weight for e in log if e.user == user) for user in "uv"}
        for table in map(whole, (snapshot.watched, snapshot.top)):
            assert rows_of(table, "name", "cost") == pytest.approx(sums, rel=1e-12)
        assert snapshot.groups.cost[0] == pytest.approx(sum(sums.values()), rel=1e-12)


def crowd(users, time=0, **fields):
    return [Event(time, f"user{user}", **fields) for user in users]


@pytest.mark.parametrize("weight", [None, "w"])
def test_the_costliest_of_a_large_crowd_are_watched_by_name(weight):
    window, random, costs = window_of(["user"], weight=weight), np.random.default_rng(1), Counter()
    for time in range(0, 2 * LENGTH, 120):
        users = (random.lognormal(9, 1, 30_000) + time * 5).astype(int).tolist()
        batch = [Event(time, str(u), weight=u * u % 97 if weight else 1) for u in users]
        add(window, batch)
        for event in batch if time >= LENGTH else ():
            costs[event.user] += event.weight
    watched = rows_of(whole(window.snapshot(EVERYTHING).watched), "name", "cost")
    assert sorted(watched.values()) == sorted(costs.values())[-WATCHED:]
    assert watched.items() <= costs.items()


def test_all_who_are_near_a_limit_are_named_in_their_groups_however_many_they_are():
    """Half of what the limits allow is 6 events, and in the group `strict` 1."""
    window = window_of(heavy=["60/h", "strict=2/m"])
    for part in np.array_split(range(9000), 9):
        add(window, crowd(part, group="large") * 7)
    add(window, crowd(range(9000, 9500), group="large") * 6)
    add(window, crowd(range(10_000, 13_000), group="strict") * 2 + crowd([0, -1], group="strict"))
    watched = window.snapshot(Detail(key_array(), watched=10)).watched
    names = defaultdict(set)
    for group, name in zip(watched.group.tolist(), watched.name.strings(), strict=True):
        names[group].add(int(name.removeprefix("user")))
    large, strict = {*range(9000)}, {0, *range(10_000, 13_000)}
    assert names == {WHOLE: large | strict, key_of("large"): large, key_of("strict"): strict}


def test_the_watched_rate_is_remembered_to_name_those_who_pass_it():
    window, detail = window_of(["user"]), Detail(watched=10, watched_above=2.5 / LENGTH)
    add(window, crowd([0], -LENGTH))
    add(window, crowd([0], -1))
    window.snapshot(detail)
    add(window, crowd(range(20_000), 11) * 9)
    add(window, crowd(range(20_000, 21_000), 11) * 3 + crowd(range(21_000, 22_000), 11) * 2)
    assert set(window.snapshot(detail).watched.name.strings()) == {
        f"user{user}" for user in range(21_000)
    }


def test_any_user_can_be_looked_up_in_every_group_and_ranked():
    window = window_of(weight="w")
    add(window, crowd(range(20_000), weight=10))
    add(window, [Event(1, "small", group="", weight=2), Event(30, "small", group="y", weight=3)])
    asked = key_array(key_of("small"), key_of("absent"))
    for snapshot in (window.look_up(asked), window.snapshot(Detail(users=asked))):
        assert rows_of(snapshot.watched, "group", "cost group_name") == {
            WHOLE: (5, "y"),
            key_of(""): (2, "(none)"),
            key_of("y"): (3, "y"),
        }
        assert snapshot.groups.cost[0] == 200_005
    assert [window.users_above(cost) for cost in (0, 5, 10)] == [20_001, 20_000, 0]


def test_a_users_groups_are_found_as_they_move_expire_and_are_restored():
    def groups(window):
        found = window.look_up(key_array(key_of("u"))).watched
        return dict(zip(found.group.tolist(), found.count.tolist(), strict=True))

    window, x, y = window_of(), key_of("x"), key_of("y")
    add(window, [Event(0, "u"), Event(1, "u"), Event(1, "v", group="y")])
    assert groups(window) == groups(restarted(window)) == {WHOLE: 2, x: 2}
    add(window, [Event(400, "u", group="y")])
    assert groups(window) == {WHOLE: 3, x: 2, y: 1}
    add(window, [Event(2, "u")])  # The last to come is the first to leave.
    window.advance(800 * SECOND)
    assert groups(window) == {WHOLE: 1, y: 1}


def test_symbols_that_a_snapshot_does_not_name_are_other_in_its_transitions():
    window = window_of(max_symbols=2)
    symbols = [each for i in range(3000) for each in ("a", "b", f"rare{i}")]
    add(window, [Event(0, "u", symbol) for symbol in symbols])
    snapshot = window.snapshot(Detail(key_array(), with_other=False))
    named = set(snapshot.symbols.key.tolist())
    keys = [key if key in named else OTHER for key in map(key_of, symbols)]
    assert rows_of(snapshot.transitions, "previous key", "count") == Counter(pairwise(keys))
    assert len(snapshot.transitions) < 2 * len(named) + 3 < 250


def test_order_is_unknown_for_as_long_as_users_alternate_between_partitions():
    window, unordered = window_of(), []
    for time in range(0, 3 * LENGTH, 120):
        add(window, [Event(time + i, "u", partition=i % 2 * (time == LENGTH)) for i in range(10)])
        snapshot = window.snapshot(EVERYTHING)
        assert bool(len(snapshot.transitions)) != snapshot.unordered
        unordered += [time] * snapshot.unordered
    assert unordered == list(range(LENGTH, 2 * LENGTH, 120))


def test_order_is_unknown_if_partitions_come_one_long_stretch_after_another():
    window = window_of()
    for partition in (0, 1):
        add(window, [Event(i / 10, "u", partition=partition) for i in range(partition, 2000, 2)])
    assert window.snapshot(EVERYTHING).unordered


def test_a_partition_that_is_added_and_a_rare_stray_leave_the_order_known():
    window = window_of()
    log = [
        Event(t, str(u), "ab"[t % 2], partition=u % (2 + t // 2))
        for t in range(4)
        for u in range(99)
    ]
    log += [Event(3, "0", partition=7)]
    add(window, log)
    transitions = window.snapshot(EVERYTHING).transitions
    assert rows_of(transitions, "group previous key", "count") == pairs_in(log, 0)


def steps_of(snapshot, user):
    names = rows_of(snapshot.step_names, "key", "name") | {OTHER: None}
    own = rows_of(
        snapshot.user_steps[snapshot.user_steps.user == key_of(user)], "previous symbol", "by_age"
    )
    return {(names[a], names[b]): sum(by_age) for (a, b), by_age in own.items()}


def test_in_a_large_crowd_the_busiest_the_costliest_and_those_near_a_limit_have_steps():
    window, random = window_of(weight="w", heavy=["strict=2/m"]), np.random.default_rng(2)
    for time in range(0, 100, 10):
        users, symbols = random.integers(20_000, size=(2, 20_000)).tolist()
        batch = [
            Event(time, str(u), str(s % 1500), weight=9)
            for u, s in zip(users, symbols, strict=True)
        ]
        if time >= 50:
            batch += [Event(time, "busy", symbol, weight=0) for symbol in ["get", "retry"] * 20]
            batch += [Event(time, "costly", "seldom", weight=10**4)]
            batch += [Event(time, "limited", "get", "strict", weight=2)]
        add(window, batch)
        window = restarted(window) if time == 70 else window
    snapshot = window.snapshot(EVERYTHING)
    assert {"busy", "costly", "limited"} <= set(snapshot.watched.name.strings())
    assert steps_of(snapshot, "busy") == {
        (None, "get"): 1,
        ("get", "retry"): 100,
        ("retry", "get"): 99,
    }
    assert steps_of(snapshot, "costly") == {(None, "seldom"): 1, ("seldom", "seldom"): 4}
    assert steps_of(snapshot, "limited") == {(None, "get"): 1, ("get", "get"): 4}
    assert len(set(snapshot.user_steps.user)) < 1500


def test_only_a_user_s_commonest_steps_are_given_but_their_actions_stay_right():
    window, symbols = (
        window_of(),
        [*np.random.default_rng(3).choice([*"abcdefghij"], 3000), *"xy" * 99],
    )
    add(window, [Event(0, "u", symbol) for symbol in symbols])
    steps, actions = steps_of(window.snapshot(EVERYTHING), "u"), Counter()
    for (_, symbol), count in steps.items():
        actions[symbol] += count
    pairs, given = Counter(pairwise(symbols)), {s: n for s, n in steps.items() if s[0]}
    assert actions == Counter(symbols)
    assert given.items() <= pairs.items()
    assert sorted(given.values()) == sorted(pairs.values())[-MOST_STEPS:]
