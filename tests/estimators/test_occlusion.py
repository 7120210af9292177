from collections import Counter
from itertools import pairwise, permutations

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from estimators.symbols import MAX_SYMBOLS, PATTERNS, OccludedCounters

SYMBOLS, TABLES = 4, 3
events = st.tuples(st.integers(0, SYMBOLS - 1), st.integers(0, 2), st.integers(-1, TABLES - 1))
steps = st.lists(
    st.tuples(st.just("add"), st.lists(events, max_size=40))
    | st.tuples(st.just("clear"), st.integers(0, TABLES - 1))
    | st.tuples(st.just("forget"), st.integers(0, SYMBOLS - 1))
    | st.tuples(st.just("restart"), st.none()),
    max_size=12,
)


def brute_force(history, a, b, length, overlapping):
    found = Counter()
    for sequence in {s for _, s, _ in history}:
        kept = [(x, t) for x, s, t in history if s == sequence and x in (a, b)]
        text = "".join("a" if x == a else "b" for x, _ in kept)
        for end in range(length, len(kept) + 1, 1 if overlapping else length):
            if kept[end - 1][1] >= 0:
                found[text[end - length : end]] += 1
    return found


def assert_counts(total, history, a, b):
    for length in range(2, total.length + 1):
        expected = brute_force(history, a, b, length, total.overlapping)
        for pattern in (p for p in PATTERNS if len(p) == length):
            found, among = total.occurrences(pattern, a, [b])
            assert (found[0], among[0]) == (expected[pattern], expected.total()), (pattern, a, b)


def add(counters, history):
    counters.add(*np.array(history, dtype=np.int32).reshape(-1, 3).T)
    return counters


def random_history(seed, size, symbols):
    rng = np.random.default_rng(seed)
    tables = np.sort(rng.integers(-1, TABLES, size)) if seed % 2 else rng.integers(-1, TABLES, size)
    sequences = np.cumsum(rng.random(size) < 0.02) % 2
    return np.column_stack([rng.integers(0, symbols, size), sequences, tables])


@settings(max_examples=150)
@given(steps, st.sampled_from([2, 3, 4]), st.booleans())
def test_counts_equal_brute_force_through_expiry_forgetting_and_restarts(steps, length, overlap):
    counters = OccludedCounters(TABLES, length, overlap)
    history, since = [], [0] * SYMBOLS
    for step, argument in steps:
        if step == "add":
            add(counters, argument)
            history += argument
        elif step == "clear":
            counters.clear(argument)
            history = [(x, s, -1 if t == argument else t) for x, s, t in history]
        elif step == "forget":
            counters.forget(argument)
            since[argument] = len(history)
        else:
            state, counters = counters.state(), OccludedCounters(TABLES, length, overlap)
            counters.restore(state)
    total = counters.total()
    for a, b in permutations(range(SYMBOLS), 2):
        assert_counts(total, history[max(since[a], since[b]) :], a, b)


@pytest.mark.parametrize("overlapping", [True, False])
@pytest.mark.parametrize("symbols", [2, 9, 70])
def test_long_histories_and_wide_alphabets_equal_brute_force(symbols, overlapping):
    history = random_history(symbols, 3000, symbols)
    total = add(OccludedCounters(TABLES, 4, overlapping), history).total()
    for a, b in [(0, 1), (symbols - 1, 0), (symbols - 2, symbols - 1)]:
        assert_counts(total, history.tolist(), a, b)


@pytest.mark.parametrize("overlapping", [True, False])
def test_a_known_anchor_gets_the_same_counts_and_no_others(overlapping):
    history = random_history(1, 3000, 6) * [1, 0, 1]
    total = add(OccludedCounters(TABLES, 3, overlapping, anchor=2), history).total()
    for other in (0, 1, 5):
        assert_counts(total, history.tolist(), 2, other)
    assert total.occurrences("aa", 0, [1])[1] == 0


def test_a_code_forgotten_between_long_batches_starts_afresh():
    history = random_history(3, 1200, 4) * [1, 0, 1]
    counters = add(OccludedCounters(TABLES), history[:500])
    counters.forget(1)
    total = add(counters, history[500:]).total()
    assert_counts(total, history[500:].tolist(), 0, 1)
    assert_counts(total, history.tolist(), 0, 2)


@given(st.integers(0, 9), st.lists(st.integers(0, TABLES - 1), max_size=TABLES))
def test_tables_cleared_at_once_are_as_if_cleared_in_turn(seed, tables):
    at_once, in_turn = (
        add(OccludedCounters(TABLES, 3), random_history(seed, 2000, 5)) for _ in range(2)
    )
    at_once.clear(np.array(tables, int))
    for table in tables:
        in_turn.clear(table)
    np.testing.assert_equal(at_once.state(), in_turn.state())


@given(st.integers(0, 9), st.lists(st.integers(0, 2000), max_size=8))
def test_batching_changes_nothing(seed, cuts):
    history = random_history(seed, 2000, 5)
    pieces = OccludedCounters(TABLES, 3)
    for start, stop in pairwise([0, *sorted(cuts), len(history)]):
        add(pieces, history[start:stop])
    assert pieces.total() == add(OccludedCounters(TABLES, 3), history).total()


def test_the_papers_occlusion_example():
    total = add(OccludedCounters(1), [(int(x), 0, 0) for x in "134211232341122"]).total()
    occluded = [(int(x), 0, 0) for x in "1211221122"]
    assert_counts(total, occluded, 1, 2)


def test_replicas_with_different_alphabets_add_up_to_one_reader():
    first = [(x, 0, 0) for x in [0, 0, 1, 0, 1, 1, 0]]
    second = [(x, 1, 0) for x in [2, 2, 0, 2, 0, 0, 0]]
    recoded = [({2: 0, 0: 1}[x], s, t) for x, s, t in second]
    whole, left, right = (
        add(OccludedCounters(1, 3), part).total() for part in (first + second, first, recoded)
    )
    assert left + right.select([1, -1, 0]) == whole
    assert left != whole


def test_counts_pass_a_hundred_billion():
    counters = add(OccludedCounters(1), [(0, 0, 0), (1, 0, 0)])
    state = counters.state()
    state["switches"] += 10**11
    state["last_seen"][:, :2] += 10**11
    state["clock"] += 10**11
    counters.restore(state)
    add(counters, [(0, 0, 0), (1, 0, 0)])
    assert counters.total().occurrences("ab", 0, [1])[0] == 10**11 + 2


def test_a_small_alphabet_takes_little_memory():
    counters = add(OccludedCounters(60), [(4, 47, 59)])
    assert sum(array.nbytes for array in counters.state().values()) < 60_000


@pytest.mark.parametrize(
    "event", [(-1, 0, 0), (0, -1, 0), (0, 0, -2), (0, 0, TABLES), (MAX_SYMBOLS, 0, 0)]
)
def test_an_event_out_of_range_is_refused_with_its_whole_batch(event):
    counters = OccludedCounters(TABLES)
    with pytest.raises(ValueError, match=r"start at 0|limit of 1,024"):
        add(counters, [(0, 0, 0), (0, 0, 0), event])
    assert counters.total() == OccludedCounters(TABLES).total()


@pytest.mark.parametrize("other", [(2, 3, True), (3, 2, True), (3, 4, True), (3, 3, False)])
def test_state_from_other_settings_is_refused(other):
    with pytest.raises(ValueError, match="other tables, length or overlap"):
        OccludedCounters(3, 3, True).restore(add(OccludedCounters(*other), [(1, 1, 1)]).state())
