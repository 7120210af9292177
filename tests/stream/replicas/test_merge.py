"""Merged Summaries against a single process's on the same partitions."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from crowdgauge.config.units import Duration, Limit
from crowdgauge.decode.text import key_of
from crowdgauge.refit.refitter import Refitter
from crowdgauge.replicas.latest_snapshots import LatestSnapshots
from crowdgauge.replicas.messages import Assembler, messages_of
from crowdgauge.replicas.partition_snapshot import Mark, PartitionSnapshot
from crowdgauge.replicas.shards import Inbox
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.store.groups import group_key
from crowdgauge.store.snapshot import Snapshot, key_array
from crowdgauge.store.summary import names_of
from crowdgauge.store.window import Detail
from crowdgauge.tasks.merger import SnapshotMerger
from crowdgauge.tasks.stream_task import StreamTask
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from tests.rig import columns
from tests.rig.columns import chunk_of, rows_of, stream, summaries_of
from tests.rig.partitions import NOW, merged_partitions, pieces_of, snapshots_of, span_of, tasks_of

START = 1_600_000_000
CONFIG = stream(user="u", symbol="s", time="t", group_by="g", window="1m", top=5)


def dealt(events, partitions, keyed):
    """An event is its second, user and symbol."""
    records = [[] for _ in range(partitions)]
    for i, (second, user, symbol) in enumerate(events):
        record = {"t": START + second, "u": user, "s": symbol, "g": user % 2, "w": i * i % 11}
        records[(user if keyed else i) % partitions].append(json.dumps(record))
    return records


def crowd(users, events):
    random = np.random.default_rng(0)
    rates = random.lognormal(0, 1.5, users)
    actors = random.choice(users, events, p=rates / rates.sum()).tolist()
    return [(59 * i / events, user, "ab"[i % 3 % 2]) for i, user in enumerate(actors)]


def fed(records, config):
    task = StreamTask(config, "json")
    for partition, each in enumerate(records):
        task.feed(chunk_of(each, partition), NOW * 10**6)
    task.on_idle((NOW + 3) * 10**6)
    return task


def single(records, config=CONFIG):
    return columns.merged(fed(records, config))


def merged(shares, config=CONFIG, now=NOW):
    return merged_partitions(shares, config, now)


def contents(snapshot, config=CONFIG):
    def plain(*arrays):
        return sorted(zip(*(array.tolist() for array in arrays), strict=True))

    return snapshot.records, [
        (
            (s.group, s.events, s.end, plain(a.profile.counts, a.profile.prevalences)),
            plain(a.attendance.patterns, a.attendance.users),
            names_of(a.listed, slice(a.places)),
            a.listed.by_part[: a.places].tolist(),
            a.slots and (plain(a.slots[0].counts, a.slots[0].prevalences), a.slots[1]),
            (s.symbols.names, s.symbols.counts.tolist(), s.symbols.patterns.patterns.tolist()),
        )
        for s in summaries_of(snapshot, config)
        for a in [s.activity]
    ]


steps = st.tuples(st.sampled_from([0, 0, 0.5, 3]), st.integers(0, 4), st.sampled_from("abc"))


@settings(max_examples=40)
@given(st.lists(steps, min_size=1, max_size=150), st.integers(1, 4), st.booleans())
def test_merging_gives_a_single_process_s_summaries(steps, partitions, keyed):
    seconds = np.cumsum([step for step, _, _ in steps]).tolist()
    records = dealt(
        [(t, *rest) for t, (_, *rest) in zip(seconds, steps, strict=True)], partitions, keyed
    )
    config = replace(CONFIG, slot=Duration("10s")) if keyed else CONFIG
    ours, theirs = (
        merged(snapshots_of(tasks_of(config, records), 1000), config),
        single(records, config),
    )
    assert contents(ours) == contents(theirs)


WEIGHTED = replace(CONFIG, weight="w", heavy=(Limit("1=20/m"),))


def costs_in(snapshot):
    (window,) = snapshot.windows
    return (
        rows_of(window.groups, "group", "cost_by_part"),
        rows_of(window.sizes, "group", "cost"),
        rows_of(window.costs, "group bin", "users cost events"),
        [
            sorted(rows_of(top, "key", "cost").values())[-CONFIG.listed :]
            for top in (
                window.top[window.top.group == each] for each in sorted(window.groups.group)
            )
        ],
    )


def watched_in(snapshot, keyed):
    """Users who span partitions are whole only in the stream and in groups with a limit."""
    (window,) = snapshot.windows
    groups = key_array(0, group_key("1"), *[group_key("0")] * keyed)
    return (
        rows_of(window.watched.of_groups(groups), "group key", "name count cost last group_name"),
        rows_of(window.user_panes.of_groups(groups), "group key pane", "count cost"),
    )


def actions_in(snapshot):
    steps, actions = snapshot.windows[0].user_steps, Counter()
    for (user, _, symbol), by_age in rows_of(steps, "user previous symbol", "by_age").items():
        actions[user, symbol] += np.array(by_age)
    return {each: by_age.tolist() for each, by_age in actions.items()}


@settings(max_examples=40)
@given(st.lists(steps, min_size=1, max_size=150), st.integers(1, 4), st.booleans())
def test_merging_gives_a_single_process_s_costs_and_watched_users(steps, partitions, keyed):
    seconds = np.cumsum([step for step, _, _ in steps]).tolist()
    events = [(t, *rest) for t, (_, *rest) in zip(seconds, steps, strict=True)]
    records = dealt(events, partitions, keyed)
    ours = merged(snapshots_of(tasks_of(WEIGHTED, records), 1000), WEIGHTED)
    theirs = single(records, WEIGHTED)
    assert costs_in(ours) == costs_in(theirs)
    assert actions_in(ours) == actions_in(theirs)
    assert watched_in(ours, keyed) == watched_in(theirs, keyed)
    if keyed:
        a, b = (
            rows_of(s.windows[0].transitions, "group previous key", "count") for s in (ours, theirs)
        )
        assert (a, ours.windows[0].unordered) == (b, False)


@pytest.mark.parametrize(("users", "events"), [(3, 3000), (20_000, 9000)])
def test_order_is_unknown_if_few_busy_users_or_many_rare_ones_span_partitions(users, events):
    random = np.random.default_rng(0)
    log = [
        (i / 200, user, "a") for i, user in enumerate(random.integers(users, size=events).tolist())
    ]
    for keyed in (True, False):
        (window,) = merged(snapshots_of(tasks_of(CONFIG, dealt(log, 2, keyed)), 2000)).windows
        assert (window.unordered, bool(len(window.transitions))) == (not keyed, keyed)


def test_users_who_move_to_another_partition_leave_the_order_known():
    log = [(i / 200, i % 5, "a") for i in range(5000)]
    records = [*dealt(log[:2500], 1, True), *dealt(log[2500:], 1, True)]
    (window,) = merged(snapshots_of(tasks_of(CONFIG, records), 2000)).windows
    assert (window.unordered, window.transitions.count[window.transitions.group == 0]) == (
        False,
        4990,
    )


def test_a_partition_watches_its_share_and_those_whose_share_of_a_limit_is_high():
    """Each of 32 partitions would have 2 events of a user who is at the limit."""
    config = replace(CONFIG, heavy=(Limit("64/m"),))
    log = [(1, user, "a") for user in [*range(5000), *range(1000)]]

    def watched(config):
        (held,) = tasks_of(config, dealt(log, 1, True))
        rows = held.snapshot(1, NOW, 10, partitions=32).windows[0].watched
        return {int(name) for name in rows.name.strings()}

    assert (len(watched(CONFIG)), watched(config)) == (256, {*range(1000)})


def test_weights_of_users_who_span_partitions_are_estimated_or_else_repartitioned_exactly():
    """Sevenths have no exact differences, so changes must be sent some other way."""
    lines = dealt(crowd(9000, 27_000), 3, keyed=False)
    records = [
        [json.dumps((e := json.loads(x)) | {"w": e["w"] / 7}) for x in each] for each in lines
    ]
    tasks, inbox = tasks_of(WEIGHTED, [each[:8000] for each in records]), Inbox(0, 10)
    for held, each in zip(tasks, records, strict=True):
        inbox.put(pieces_of(held, 1)[0])
        held.feed(chunk_of(each[8000:]), span_of(8000, 9000), NOW * 10**6)
        inbox.put(pieces_of(held, 1, NOW + 1)[0])
    exact = single(records, WEIGHTED).windows[0]
    estimated = merged(snapshots_of(tasks, 1000), WEIGHTED).windows[0]
    sharded = merged(snapshots_of(tasks, 1, [inbox], NOW + 1), WEIGHTED, NOW + 1).windows[0]
    assert (estimated.groups.sampled.all(), sharded.groups.sampled.any()) == (True, False)
    assert (estimated.unordered, sharded.unordered) == (True, True)
    for window, error in ((estimated, 0.1), (sharded, 1e-12)):
        for column in ("users", "cost", "events"):
            ours, theirs = (getattr(each.costs, column).sum() for each in (window, exact))
            assert ours == pytest.approx(theirs, rel=error)
        for ours, theirs in zip(
            *(costs_in(Snapshot(None, (w,)))[3] for w in (window, exact)), strict=True
        ):
            assert ours == pytest.approx(theirs, rel=1e-12)


def test_a_keyed_topic_is_exact_however_small_the_sample():
    records = dealt(crowd(20_000, 40_000), 4, keyed=True)
    assert contents(merged(snapshots_of(tasks_of(CONFIG, records), 1))) == contents(single(records))


def test_keyed_partitions_equal_one_process_for_the_largest_groups_the_rest_and_any_other():
    """Each of 48 partitions has other groups on top, and a user is in one group or in two."""
    config, records = replace(CONFIG, max_groups=100), [[] for _ in range(48)]
    for i, (second, user, symbol) in enumerate(crowd(3000, 30_000)):
        record = {"t": START + second, "u": user, "s": symbol, "g": (user + i % 2) % 400}
        records[user % 48].append(json.dumps(record))
    posted, task = snapshots_of(tasks_of(config, records), 2**16), fed(records, config)
    ours, theirs = contents(merged(posted, config)), contents(columns.merged(task))
    assert (len(ours[1]), ours[1][:-1]) == (102, theirs[1][:-1])
    assert (ours[1][-1][:2], ours[1][-1][-1]) == (theirs[1][-1][:2], theirs[1][-1][-1])
    merger = SnapshotMerger(config)
    one_at_a_time = merger.merged(merger.narrowed(lambda: (each.body.snapshot for each in posted)))
    assert contents(one_at_a_time)[1][:-1] == theirs[1][:-1]
    assert contents(one_at_a_time)[1][-1][:2] == theirs[1][-1][:2]
    unreported = {str(group) for group in range(400)} - {each[0][0] for each in ours[1]}
    asked = Detail(key_array(group_key(min(unreported))), with_other=False)
    alone = SnapshotMerger(config).merged([task.snapshot(asked)], asked)
    assert contents(merged_partitions(posted, config, detail=asked)) == contents(alone)
    assert len(contents(alone)[1]) == 2


def test_a_group_that_a_partition_has_no_room_to_post_is_partial_and_no_event_is_lost():
    groups = [["big"] * 500 + ["split"] * 400, ["big"] * 500 + ["split"] + [*range(300)] * 2]
    records = [
        [
            json.dumps({"t": NOW - 70 * (i == 0), "u": p, "s": 1, "g": g})
            for i, g in enumerate(["big", *each])
        ]
        for p, each in enumerate(groups)
    ]
    tasks = tasks_of(CONFIG, records)
    tasks[1].task.budget = MemoryBudget(100_000)
    whole, *reported = summaries_of(merged(snapshots_of(tasks, 1000)), CONFIG)
    named = {each.group: (each.events, each.partial) for each in reported}
    assert (named["big"], named["split"]) == ((1000, False), (400, True))
    assert sum(each.events for each in reported) == whole.events == 2001


def test_partitions_close_their_windows_as_a_recount_would():
    events = [(2 * t, *rest) for t, *rest in crowd(500, 4000)]
    closed = merged(snapshots_of(tasks_of(CONFIG, dealt(events, 3, keyed=False)), 1000)).closed
    assert [(each.end + 1) / 10**6 - START for each in closed] == [65, 80, 95, 110]
    for each in closed:
        end = (each.end + 1) / 10**6 - START
        inside = [user for second, user, _ in events if end - 60 <= second < end]
        assert (each.events, set(each.users.key)) == (len(inside), {key_of(str(u)) for u in inside})
        assert sorted(each.sizes.events) == sorted(np.bincount(np.array(inside) % 2))


@pytest.fixture(scope="module")
def spanning():
    records = dealt(crowd(30_000, 90_000), 3, keyed=False)
    return tasks_of(replace(CONFIG, top=50), records), single(records)


def test_users_who_span_partitions_are_found_out_and_estimated_with_wider_intervals(spanning):
    tasks, exact = spanning
    ours, theirs = (
        Refitter("s", CONFIG).reports(each)[0].activity
        for each in (merged(snapshots_of(tasks, 3000)), exact)
    )
    assert (ours.events, ours.sampling_rate < 1) == (theirs.events, True)
    assert ours.users_seen == pytest.approx(theirs.users_seen, rel=0.05)
    assert [(u.user, u.events) for u in ours.top] == [(u.user, u.events) for u in theirs.top]
    assert ours.new_users.low < theirs.new_users.low < theirs.new_users.high < ours.new_users.high


def test_repartitioning_is_exact(spanning):
    tasks, exact = spanning
    inboxes = [Inbox(index, 10) for index in range(2)]
    for held in tasks:
        for inbox, piece in zip(inboxes, pieces_of(held, 2), strict=True):
            inbox.put(piece)
    assert contents(merged(snapshots_of(tasks, 1, inboxes))) == contents(exact)


def test_repartitioning_sends_only_changes_and_recovers_from_a_lost_piece():
    """The window slides on by a second at each step, so users come, stay and go."""
    config, random = replace(CONFIG, top=0), np.random.default_rng(0)
    events = [(i / 300, user, "a") for i, user in enumerate(random.integers(9000, size=21_000))]
    records = dealt([(t, int(user), s) for t, user, s in events], 3, keyed=False)
    tasks = tasks_of(config, [each[:6000] for each in records])
    inbox, sizes, exact, lacking = Inbox(0, 10), [], [], False
    for step in range(10):
        end = 6100 + 100 * step
        for held, each in zip(tasks, records, strict=True):
            held.feed(chunk_of(each[end - 100 : end]), span_of(end - 100, end), NOW * 10**6)
        pieces = [pieces_of(each, 1, NOW + step, [0] * lacking)[0] for each in tasks]
        for piece in pieces[step == 4 :]:
            inbox.put(piece)
        lacking = inbox.lacks_any([each.tp for each in tasks])
        sizes.append(sum(len(piece.packed) for piece in pieces))
        ours = merged(snapshots_of(tasks, 1, [inbox], NOW + step), config, NOW + step)
        exact.append(
            contents(ours, config) == contents(single([r[:end] for r in records], config), config)
        )
    assert exact == [step not in (4, 5) for step in range(10)]
    assert [size > sizes[0] / 5 for size in sizes] == [step in (0, 6) for step in range(10)]


def test_groups_past_the_cap_are_folded_without_counting_a_user_twice():
    config = replace(CONFIG, max_groups=1)
    events = [[("x", "a")] * 3, [("y", "b")], [("y", "c")]]
    records = [[json.dumps({"t": NOW, "u": u, "s": 1, "g": g}) for u, g in each] for each in events]
    summaries = summaries_of(merged(snapshots_of(tasks_of(config, records), 1000), config), config)
    assert [(s.group, s.events, s.activity.profile.users) for s in summaries] == [
        *((None, 5, 2), ("a", 3, 1), ("other", 2, 1))
    ]


@pytest.fixture
def shares():
    return snapshots_of(tasks_of(CONFIG, dealt(crowd(50, 400), 4, keyed=True)), 1000)


def edited(share, **changes):
    return PartitionSnapshot(replace(share.heading, **changes), share.packed)


@pytest.mark.parametrize("change", [{"made_at": NOW - 60}, {"trailing": True}, {"clock": 0}])
def test_a_partition_that_is_not_up_to_date_makes_it_partial_by_that_much(shares, change):
    whole = merged([edited(shares[0], **change), *shares[1:]]).windows[0]
    assert (whole.partial, whole.coverage, merged(shares).windows[0].coverage) == (True, 0.75, 1)


@pytest.mark.parametrize("order", [1, -1])
def test_a_stale_owner_cannot_overwrite_a_newer_one(shares, order):
    stale = edited(shares[0], owner="frozen", reached=Mark(5, {}), made_at=NOW + 100, lag=7)
    shelf = LatestSnapshots(10)
    for share in [shares[0], stale][::order]:
        shelf.put(share)
    assert shelf.of([tasks_of(CONFIG, [[]])[0].tp]) == [shares[0]]
    assert messages_of(stale, 10**6)[0][0] != messages_of(shares[0], 10**6)[0][0]


@pytest.mark.parametrize("order", [1, -1])
def test_a_new_owner_takes_over_once_it_is_whole_and_has_the_newer_log(shares, order):
    def best(**changes):
        old = edited(shares[0], reached=Mark(50, {}, epoch=3, topic_id="a"))
        shelf = LatestSnapshots(10)
        for share in [old, edited(old, owner="new", made_at=NOW + 1, **changes)][::order]:
            shelf.put(share)
        return shelf.at(old.heading.place).heading.owner == "new"

    assert not best(reached=Mark(60, {}, 3, "a"), rebuilding=True)
    assert not best(reached=Mark(40, {}, 3, "a"))
    assert best(reached=Mark(50, {}, 3, "a"))
    assert best(reached=Mark(40, {}, 4, "a"))  # cut back by an unclean election
    assert best(reached=Mark(40, {}, 0, "b"))  # deleted and made again


def test_a_large_share_goes_in_pieces_and_other_settings_are_left_out(shares):
    values = [value for _, value in messages_of(shares[0], 200)]
    *before, last = map(Assembler(0, CONFIG, 10).add, [b"junk", None, *values[:2], *values])
    assert (len(values) > 2, set(before), last) == (True, {None}, shares[0])
    assert not any(map(Assembler(1, CONFIG, 10).add, values))


@pytest.mark.parametrize("version", [2, 3])
def test_earlier_versions_in_a_topic_are_still_read(version):
    """Each sample is that version's message for these events. It must never be made again."""
    events = [(i / 4, i * i % 31, "abc"[i * i % 7 % 3]) for i in range(200)]
    share = Assembler(0, CONFIG, 10).add(
        (Path(__file__).parent / f"samples/version-{version}.message").read_bytes()
    )
    assert share.body.shard.count == 1
    assert contents(merged([share])) == contents(single(dealt(events, 1, True)))
    newer = snapshots_of(tasks_of(CONFIG, dealt([(50, 99, "a")] * 9, 1, True)), 1000)
    assert [merged(each).windows[0].unordered for each in (newer, [share, *newer])] == [False, True]
