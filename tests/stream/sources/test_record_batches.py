"""Our walk of record batches, against kafka-python's own, on batches built here."""

import pytest
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.sources.kafka import records as records_module
from crowdgauge.sources.kafka.batches import list_batches
from crowdgauge.sources.kafka.records import Gatherer
from hypothesis import given
from hypothesis import strategies as st
from kafka.record import MemoryRecords

from tests.rig.record_batches import build, marker, sealed

GATHERER = Gatherer()


def walk(raw, offset=0, aborted=()):
    """(milliseconds, value) for each record, how many were unreadable, and the next offset."""
    fetched = list_batches(raw, offset, 1000, aborted)
    GATHERER.add(fetched.raw, fetched.batches, 0, offset)
    chunk = GATHERER.chunk()
    values = [
        None if outcome == Outcome.TOMBSTONE else chunk.records.raw(i)
        for i, outcome in enumerate(chunk.outcomes)
    ]
    return (
        list(zip(chunk.times // 1000, values, strict=True)),
        chunk.unreadable,
        fetched.next_offset,
    )


values = st.lists(st.none() | st.binary(max_size=9).map(lambda b: b * 40), min_size=1, max_size=8)
batches = st.tuples(values, st.integers(0, 4), st.integers(1, 3), st.sampled_from([0, 8]))


@given(st.lists(batches, min_size=1, max_size=4), st.integers(0, 40), st.integers(0, 70))
def test_same_records_as_the_library(specs, offset, cut):
    raw = b"".join(build(30 * i, v, c, step=s, flags=f) for i, (v, c, s, f) in enumerate(specs))
    raw = raw[: len(raw) - cut]
    expected = [(r.timestamp, r.value) for b in MemoryRecords(raw) for r in b if r.offset >= offset]
    assert walk(raw, offset)[:2] == (expected, 0)


def test_aborted_transactions_are_not_read_and_a_last_marker_is_passed():
    log = [
        build(0, [b"aborted"], producer=7),
        build(1, [b"committed"], producer=8),
        build(2, [b"aborted", b"too"], producer=7),
        marker(4, 7),
        build(5, [b"retried"], producer=7),
        marker(6, 8),
        marker(7, 7),
    ]
    found, unreadable, next_offset = walk(b"".join(log), aborted=[(7, 0)])
    assert ([value for _, value in found], unreadable, next_offset) == (
        [b"committed", b"retried"],
        0,
        8,
    )


@pytest.mark.parametrize("resealed", [False, True])
@pytest.mark.parametrize("codec", range(5))
def test_a_corrupt_batch_is_counted_and_its_neighbours_are_read(codec, resealed):
    bad = build(1, [b"x" * 500] * 3, codec)
    bad = bad[:61] + b"\xff" * 12 + bad[73:]
    a, b = b"a" * 300, b"b" * 300
    raw = build(0, [a], codec) + (sealed(bad) if resealed else bad) + build(4, [b], codec)
    assert walk(raw) == ([(5000, a), (5000, b)], 3, 5)


@pytest.mark.parametrize("codec", range(5))
def test_many_small_batches_fill_chunks_in_turn(monkeypatch, codec):
    monkeypatch.setattr(records_module, "CHUNK_BYTES", 20_000)
    monkeypatch.setattr(records_module, "_RUN_BYTES", 3000)
    values = [[b"%03d" % i * 90] * (1 + i % 3) for i in range(300)]
    fetched = list_batches(
        b"".join(build(3 * i, v, codec) for i, v in enumerate(values)), 0, 999, ()
    )
    left, found = fetched.batches, []
    while len(left):
        left = left[GATHERER.add(fetched.raw, left, 0, 0) :]
        found.append(GATHERER.chunk().records.strings())
    assert len(found) > 3
    assert [value.encode() for each in found for value in each] == [v for vs in values for v in vs]


@pytest.mark.parametrize("codec", range(1, 5))
def test_a_batch_that_inflates_past_the_limit_is_refused(monkeypatch, codec):
    monkeypatch.setattr(records_module, "MAX_BATCH_BYTES", 100_000)
    raw = build(0, [bytes(200_000)], codec) + build(1, [b"a"])
    assert walk(raw) == ([(5000, b"a")], 1, 2)
