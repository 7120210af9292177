"""For any batching and any expiry, a window holds what a recount of its events gives."""

import math
from collections import Counter, defaultdict
from itertools import pairwise, product

import numpy as np
import pytest
from crowdgauge.store import order
from crowdgauge.store.counts import NAMES_KEPT
from crowdgauge.store.groups import group_key
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import key_array
from crowdgauge.store.summary import names_of
from crowdgauge.store.window import Detail
from hypothesis import given
from hypothesis import strategies as st

from estimators.symbols import estimate_shares
from tests.rig.columns import Window, batch_of, counting

LENGTH = 720
ROLES = "user", "symbol", "group"


def busiest(seen):
    """The users who may be shown, each with their events in all the parts."""
    rows = slice(seen.places)
    events = seen.listed.by_part[rows].sum(axis=1).tolist()
    return list(zip(names_of(seen.listed, rows), events, strict=True))


steps = st.sampled_from([0, 0, 0, 1, 5, 13, 60, -40, -700, 400, 2000])
events = st.tuples(
    steps, st.integers(0, 1), st.integers(0, 9), *map(st.sampled_from, ("abcd", "xy"))
)
# Each element is one batch, and then a pause in which the clock moves by itself.
histories = st.lists(st.tuples(st.lists(events, max_size=25), steps), min_size=1, max_size=8)


def as_dict(profile):
    return dict(zip(profile.counts.tolist(), profile.prevalences.tolist(), strict=True))


def play(history, slots, **settings):
    """After each batch: the window, every event so far, and the window's first instant."""
    window = Window(Ring(LENGTH, slots), counting(top=3, **settings), ROLES)
    log, time, clock = [], 10_000, 0
    pane = LENGTH // window.ring.panes
    for batch, pause in history:
        rows = [(time := time + step, *rest) for step, *rest in batch]
        if rows:
            times, partitions, *texts = map(list, zip(*rows, strict=True))
            window.add(batch_of(times, partitions, **dict(zip(ROLES, texts, strict=True))))
        log += rows
        clock = max([clock, time + pause, *(row[0] for row in rows)])
        window.advance(clock)
        if pause == 5:
            saved, window = window.state(), Window(window.ring, window.config, ROLES)
            window.restore(saved)
        yield window, log, (clock // pane + 1) * pane - LENGTH


@given(histories, st.sampled_from([None, 3, 30, 60, 240]))
def test_profile_presence_and_top_users(history, slots):
    for window, log, opens in play(history, slots):
        summaries = list(window.summaries())
        assert [s.group for s in summaries] == [None, *sorted({e[4] for e in log if e[0] >= opens})]
        for summary in summaries:
            inside = [e for e in log if e[0] >= opens and summary.group in (None, e[4])]
            counts, seen = Counter(str(e[2]) for e in inside), summary.activity
            assert summary.events == len(inside) == seen.attendance.events.sum()
            assert as_dict(seen.profile) == Counter(counts.values())
            assert [n for _, n in busiest(seen)] == sorted(counts.values(), reverse=True)[:3]
            assert all(counts[user] == n for user, n in busiest(seen))

            def attended(ranges, inside=inside):
                present = {(e[2], e[0] % LENGTH * ranges // LENGTH) for e in inside}
                return Counter(Counter(user for user, _ in present).values())

            by_parts = Counter()
            for pattern, users in zip(seen.attendance.patterns, seen.attendance.users, strict=True):
                by_parts[int(pattern).bit_count()] += users
            assert by_parts == attended(12)
            if slots:
                assert as_dict(seen.slots[0]) == attended(slots)


def check_patterns(summary, log, opens, length=2, disjoint=False):
    symbols, log = summary.symbols, [e for e in log if summary.group in (None, e[4])]
    counts = Counter(e[3] for e in log if e[0] >= opens)
    assert dict(zip(symbols.names, symbols.counts, strict=True)) == counts
    for a, b in pairwise(range(len(symbols.names))):
        found, letter = Counter(), {symbols.names[a]: "a", symbols.names[b]: "b"}
        for partition in (0, 1):
            occluded = [e for e in log if e[1] == partition and e[3] in letter]
            text = "".join(letter[e[3]] for e in occluded)
            ends = range(length, len(text) + 1, length if disjoint else 1)
            found.update(text[end - length : end] for end in ends if occluded[end - 1][0] >= opens)
        for pattern in map("".join, product("ab", repeat=length)):
            assert symbols.patterns.occurrences(pattern, a, [b])[0] == found[pattern]


@given(histories)
def test_symbol_counts_and_occluded_pairs(history):
    for window, log, opens in play(history, None):
        for summary in window.summaries():
            check_patterns(summary, log, opens)


@pytest.mark.parametrize(("length", "disjoint"), [(2, False), (4, False), (3, True)])
def test_a_group_s_order_is_the_same_in_the_log_and_in_counters(monkeypatch, length, disjoint):
    """Group x is soon folded into counters. Group y stays in the log, which is compacted."""
    monkeypatch.setattr(order, "_FEWEST_FOLDED", 300)
    monkeypatch.setattr(order, "_SHORTEST_COMPACTED", 50)
    monkeypatch.setattr(order, "_JOINED_EVERY", 3)
    monkeypatch.setattr(order, "_ENTRY_BYTES", 10**4)
    random = np.random.default_rng(length)

    def event():
        return (
            random.integers(2),
            random.integers(2),
            0,
            random.choice([*"aabc"]),
            random.choice([*"xxxxxxy"]),
        )

    history = [([event() for _ in range(200)], random.choice([0, 5])) for _ in range(25)]
    for window, log, opens in play(history, None, pattern="a" * length, disjoint=disjoint):
        for summary in window.summaries():
            check_patterns(summary, log, opens, length, disjoint)
    snapshot = window.snapshot(Detail())
    assert (len(snapshot.patterns), len(set(snapshot.log.group))) == (2, 1)
    assert len(snapshot.log) < sum(e[4] == "y" for e in log) * 0.7


@pytest.mark.parametrize("size", [1, 7, LENGTH // 10, 150])
def test_a_group_keeps_its_order_when_one_batch_replaces_the_whole_window(size):
    window = Window(Ring(LENGTH), counting(), ["symbol", "group"])
    times = list(range(0, 3 * LENGTH, 10))
    for start in range(0, len(times), size):
        part = times[start : start + size]
        symbols = ["ab"[time // 10 % 2] for time in part]
        window.add(batch_of(part, symbol=symbols, group=["x"] * len(part)))
        *_, group = window.summaries()
    pairs = [group.symbols.patterns.occurrences(each, 0, [1])[0] for each in ("ab", "ba")]
    assert pairs == [LENGTH // 20] * 2


def test_presence_patterns_run_from_the_oldest_part_to_the_newest():
    window = Window(Ring(LENGTH), counting(), ["user"])
    window.add(batch_of([0, 300, 301, 1000, 1019], user=["gone", "early", "early", "late", "late"]))
    attendance = window.summaries()[0].activity.attendance
    assert sorted(attendance.patterns) == [1 << 0, 1 << 11]
    assert attendance.events.tolist() == [2, *[0] * 10, 2]


def test_many_users_and_giant_counts_survive_growth_and_reuse_of_rows():
    random = np.random.default_rng(1)
    window, by_time = Window(Ring(LENGTH), counting(), ["user"]), defaultdict(list)
    for time in range(0, 3 * LENGTH, 120):
        by_time[time] = (random.zipf(1.2, 30_000) + time // 500 * 10**6).tolist()
        by_time[time] += [0] * (30_000 if time < LENGTH else 0)
        window.add(batch_of([time] * len(by_time[time]), user=by_time[time]))
        counts = Counter(u for t, users in by_time.items() if t > time - LENGTH for u in users)
        seen = window.summaries()[0].activity
        assert as_dict(seen.profile) == Counter(counts.values())
        assert [n for _, n in busiest(seen)] == [n for _, n in counts.most_common(10)]
        assert all(counts[int(user)] == n for user, n in busiest(seen))


def test_a_user_who_rises_only_because_all_others_expired_is_still_listed():
    window = Window(Ring(LENGTH), counting(top=1), ["user"])
    crowd = list(range(3 * NAMES_KEPT)) * 3
    for half in (crowd[::2], crowd[1::2], crowd):
        window.add(batch_of([0] * len(half), user=half))
    window.advance(12)
    window.add(batch_of([100, 100], user=["quiet", "quiet"]))
    window.advance(LENGTH + 50)
    assert [n for _, n in busiest(window.summaries()[0].activity)] == [2]


def test_symbols_past_the_cap_sum_into_other_and_a_riser_gets_its_own_exact_count():
    window = Window(Ring(LENGTH), counting(max_symbols=50), ["symbol"])
    window.add(batch_of([0] * 100_000, symbol=range(100_000)))
    window.add(batch_of([20] * 500, symbol=[99_999] * 500))
    symbols = window.summaries()[0].symbols
    counts = dict(zip(symbols.names, symbols.counts.tolist(), strict=True))
    assert (len(counts), sum(counts.values())) == (51, 100_500)
    assert (counts["99999"], counts["other"]) == (501, 100_000 - 50)
    assert math.fsum(
        estimate_shares(symbols.counts, symbols.patterns, "aa", 0).shares
    ) == pytest.approx(1)


def events_by_group(window):
    return {each.group: each.events for each in window.summaries()}


def test_groups_past_the_cap_share_a_report_in_which_each_user_counts_once():
    window = Window(Ring(LENGTH), counting(max_groups=2), ["user", "group"])
    window.add(batch_of([0] * 7, user="tuvwxyw", group=["", "a", "a", "b", "", "(none)", "c"]))
    assert events_by_group(window) == {None: 7, "(none)": 3, "a": 2, "other": 2}
    other = window.summaries()[-1]
    assert (other.overflow, as_dict(other.activity.profile)) == (True, {2: 1})
    assert busiest(other.activity) == [("w", 2)]
    window.add(batch_of([2000], user=[1], group=["c"]))
    assert events_by_group(window) == {None: 1, "c": 1}


def test_the_largest_groups_are_reported_whenever_they_came_and_do_not_flap():
    window = Window(Ring(LENGTH), counting(max_groups=3), ["user", "group"])

    def after(**events):
        groups = [*Counter(events).elements()]
        window.add(batch_of([0] * len(groups), user=range(len(groups)), group=groups))
        return events_by_group(window)

    after(**{f"early{i}": 1 for i in range(100)})
    assert after(a=300, b=200, c=100, d=99) == {
        None: 799,
        "a": 300,
        "b": 200,
        "c": 100,
        "other": 199,
    }
    assert "d" not in after(d=20)
    assert after(d=10) == {None: 829, "a": 300, "b": 200, "d": 129, "other": 200}


def test_a_real_other_is_kept_apart_from_the_overflow():
    window = Window(Ring(LENGTH), counting(max_groups=2, max_symbols=2), ["symbol", "group"])
    values = ["other"] * 4 + ["a"] * 3 + ["b", "c"]
    window.add(batch_of([0] * 9, symbol=values, group=values))
    assert events_by_group(window) == {None: 9, "other": 4, "a": 3, "(other)": 2}
    mix = window.summaries()[0].symbols
    assert (mix.names, mix.counts.tolist(), mix.overflow) == (
        ("other", "a", "(other)"),
        [4, 3, 2],
        "(other)",
    )


def test_each_of_100_000_groups_is_exact_and_can_be_asked_for():
    random, log = np.random.default_rng(2), []
    window = Window(Ring(LENGTH), counting(), ROLES)
    for time in range(0, 2 * LENGTH, LENGTH // 2):
        groups = [*range(100_000), *random.integers(20, size=5000).tolist()]
        users, symbols = (
            random.integers(50, size=len(groups)).tolist(),
            random.choice([*"abc"], len(groups)),
        )
        window.add(batch_of([time] * len(groups), user=users, symbol=symbols, group=groups))
        log += [
            (time, 0, u, s, str(g))
            for u, s, g in zip(users, symbols, groups, strict=True)
            if g % 9973 < 2
        ]
    whole, *reported = window.summaries()
    assert (len(reported), sum(each.events for each in reported)) == (101, whole.events)
    for name in {e[4] for e in log}:
        _, asked = window.summaries(Detail(key_array(group_key(name)), with_other=False))
        counts = Counter(e[2] for e in log if e[4] == name and e[0] >= LENGTH)
        assert (asked.group, as_dict(asked.activity.profile)) == (name, Counter(counts.values()))
        check_patterns(asked, log, LENGTH)


def test_groups_that_have_left_give_their_memory_back():
    window, sizes = Window(Ring(LENGTH), counting(), ROLES), []
    for turn in range(30):
        groups = range(turn * 3000, (turn + 1) * 3000)
        window.add(batch_of([turn * LENGTH] * 3000, user=groups, symbol="a" * 3000, group=groups))
        sizes.append(window.nbytes)
        assert {
            busiest(each.activity)[0][0] == each.group for each in window.summaries()[1:-1]
        } == {True}
    assert max(sizes[15:]) < 1.2 * max(sizes[:15])


def test_a_young_window_says_so_and_gives_the_time_really_observed():
    window = Window(Ring(LENGTH), counting(), ["user"])
    window.add(batch_of([1000, 1100], user="ab"))
    young = window.summaries()[0]
    assert (young.partial, young.start, young.end) == (True, 1000, 1100)
    window.add(batch_of([1799], user="c"))
    full = window.summaries()[0]
    assert (full.partial, full.start, full.end) == (False, 1080, 1799)


def test_a_count_past_32_bits():
    window = Window(Ring(LENGTH), counting(), ["user"])
    window.add(batch_of([0], user="a"))
    saved = window.state()
    for table in ("users", "groups"):
        saved[table]["entries"] += np.uint64(5 * 2**30 - 1)
    window = Window(Ring(LENGTH), counting(), ["user"])
    window.restore(saved)
    window.add(batch_of([100], user="a"))
    assert as_dict(window.summaries()[0].activity.profile) == {5 * 2**30 + 1: 1}
    window.advance(LENGTH + 50)
    assert as_dict(window.summaries()[0].activity.profile) == {1: 1}


def test_a_symbol_that_was_counted_as_other_starts_its_pairs_afresh_when_the_cap_is_raised():
    random, shares = np.random.default_rng(0), {"a": 0.5, "b": 0.3, "c": 0.2}
    before, after = (Window(Ring(LENGTH), counting(max_symbols=n), ["symbol"]) for n in (2, 3))
    symbols = random.choice([*shares], 22_000, p=[*shares.values()])
    before.add(batch_of([0] * 20_000, symbol=symbols[:20_000]))
    after.restore(before.state())
    after.add(batch_of([1] * 2000, symbol=symbols[20_000:]))
    seen = after.summaries()[0].symbols
    found = estimate_shares(seen.counts, seen.patterns, "aa", 0).shares
    assert dict(zip(seen.names, found, strict=True)) == pytest.approx(shares, abs=0.03)


def test_a_snapshot_leaves_out_the_log_of_earlier_windows():
    window = Window(Ring(LENGTH), counting(), ["symbol", "group"])
    times = list(range(20 * LENGTH))
    window.add(batch_of(times, symbol="ab" * 10 * LENGTH, group="x" * len(times)))
    assert len(window.snapshot(Detail()).log) == LENGTH + 2


def test_a_user_who_is_spread_thinly_over_the_pooled_groups_is_named_there():
    window = Window(Ring(LENGTH), counting(max_groups=1), ["user", "group"])
    users = ["scraper"] * 200 + [*range(200)] * 3 + ["own"] * 9
    window.add(batch_of([0] * 809, user=users, group=[*range(200)] * 4 + ["large"] * 9))
    assert busiest(window.summaries()[-1].activity)[0] == ("scraper", 200)
