"""Brings the messages of earlier releases up to date as they are read."""

from collections.abc import Callable, Sequence

import msgspec
import numpy as np
from msgspec.structs import replace

from crowdgauge.config.model import Stream
from crowdgauge.decode.text import Text, key_of
from crowdgauge.replicas.partition_snapshot import VERSION, Body, PartitionSnapshot, Shard
from crowdgauge.report import Records
from crowdgauge.state.format import State
from crowdgauge.store.groups import group_key
from crowdgauge.store.ring import PARTS, Ring
from crowdgauge.store.snapshot import (
    OTHER,
    WHOLE,
    Bins,
    Groups,
    Patterns,
    Snapshot,
    TopSymbols,
    TopUsers,
    UserSample,
    WindowSnapshot,
    key_array,
)
from estimators.symbols import PatternCounts


def migrated(posted: PartitionSnapshot, config: Stream) -> PartitionSnapshot:
    """Return the message as this release would have posted it, as far as it can be known."""
    heading = replace(posted.heading, version=VERSION)
    if posted.heading.version == VERSION or heading.topic.startswith("#"):
        return PartitionSnapshot(heading, posted.packed)  # A history has not changed.
    body = _from_version_2(posted, config) if posted.heading.version == 2 else posted.body
    windows, closed = map(_without_pairs, (body.snapshot.windows, body.snapshot.closed))
    snapshot = replace(body.snapshot, windows=windows, closed=closed)
    return PartitionSnapshot.of(heading, replace(body, snapshot=snapshot))


def _without_pairs(windows: Sequence[WindowSnapshot]) -> tuple[WindowSnapshot, ...]:
    """Up to version 3 there were no transitions, so a merge must not take the others' for all."""
    return tuple(replace(w, unordered={"user", "symbol"} <= {*w.roles}) for w in windows)


def _from_version_2(posted: PartitionSnapshot, config: Stream) -> Body:
    """Version 2 had a nested record for each window and group."""
    old, rings, shard = posted.unpacked(), Ring.of_windows(config), None

    def windows(summaries: Sequence[State], with_events: bool) -> tuple[WindowSnapshot, ...]:
        by_window = {name: [s for s in summaries if s["window"] == name] for name in rings}
        return tuple(
            _window(each, rings[name], with_events) for name, each in by_window.items() if each
        )

    if piece := old["shard"]:
        made_at, follows = piece["made_at"], piece.get("follows")
        shard = Shard(
            piece["index"], piece["count"], made_at, windows(piece["summaries"], False), follows
        )
    records = Records.from_outcomes(posted.heading.reached.records)
    return Body(Snapshot(records, windows(old["summaries"], True)), shard)


def _window(summaries: Sequence[State], ring: Ring, with_events: bool) -> WindowSnapshot:
    """Join the whole stream's summary and its groups'. A shard's events are the partitions'."""
    whole, groups = summaries[0], [_group(each, ring, with_events) for each in summaries]
    tables = {
        name: type(getattr(groups[0], name)).joined([getattr(each, name) for each in groups])
        for name in ("groups", "profile", "attendance", "slots", "users", "top", "symbols")
    }
    patterns = tuple(each for group in groups for each in group.patterns)
    roles = ("user",) * bool(whole["activity"]) + ("symbol",) * bool(whole["symbols"])
    times = {
        "start": whole["start"],
        "end": whole["end"],
        "lacks_records": whole["partial"] and with_events,
    }
    return replace(groups[0], roles=roles, patterns=patterns, **times, **tables)


def _group(summary: State, ring: Ring, with_events: bool) -> WindowSnapshot:
    name, seen, mix = summary["group"], summary["activity"], summary["symbols"]
    key = WHOLE if name is None else _key(name, group_key)
    by_part = seen["attendance"]["events"] if seen else np.zeros(PARTS, np.int64)
    # Under sampling, and without users, only the total of the events was exact.
    by_part = by_part * summary["events"] // max(by_part.sum(), 1)
    by_part[by_part.argmax()] += summary["events"] - by_part.sum()
    groups = replace(
        Groups.of(key_array(key)),
        name=_text([name or ""]),
        by_part=by_part[None] * with_events,
        partial=np.array([summary["partial"] and with_events and name is not None]),
    )
    window = WindowSnapshot(window=summary["window"], ring=ring, groups=groups)
    if mix:
        keys = key_array(*map(_key, mix["names"]))
        symbols = replace(
            TopSymbols.of(np.full(len(keys), key)),
            key=keys,
            count=mix["counts"],
            name=_text(mix["names"]),
        )
        counts = msgspec.convert(mix["patterns"], PatternCounts, dec_hook=lambda _, array: array)
        window = replace(
            window, symbols=symbols[keys != OTHER], patterns=(Patterns(int(key), keys, counts),)
        )
    return _with_users(window, key, seen) if seen else window


def _with_users(window: WindowSnapshot, key: np.uint64, seen: State) -> WindowSnapshot:
    def bins(values: np.ndarray, users: np.ndarray) -> Bins:
        return Bins(np.full(len(values), key), values, users)

    busy, roll, sample = seen["busiest"], seen["roll"], seen["sample"]
    by_part = np.array([each["by_part"] for each in busy], np.int64).reshape(-1, PARTS)
    keys, counts = key_array(*(each["key"] for each in busy)), by_part.sum(axis=1)
    is_cut = 0 < len(busy) < seen["profile"]["prevalences"].sum()
    groups = replace(
        window.groups,
        level=np.array([roll["level"] if roll else 63]),
        sampled=np.array([bool(sample)]),
        undercount=np.array([sample["undercount"] if sample else 0]),
        unlisted=np.array([counts[-1] if is_cut else 0]),
    )
    return replace(
        window,
        groups=groups,
        profile=bins(*seen["profile"].values()),
        attendance=bins(seen["attendance"]["patterns"], seen["attendance"]["users"]),
        slots=bins(*seen["slots"][0].values()) if seen["slots"] else Bins(),
        users=UserSample(
            np.full(len(roll["keys"]), key), roll["keys"], roll["counts"], roll["marks"]
        )
        if roll
        else UserSample(),
        top=TopUsers(
            np.full(len(busy), key), keys, counts, _text([each["user"] for each in busy]), by_part
        ),
    )


def _key(name: str, key_of: Callable[[str], int] = key_of) -> np.uint64:
    """Version 2 did not tell a real "other" from the overflow."""
    return OTHER if name == "other" else np.uint64(key_of(name))


def _text(values: Sequence[str]) -> Text:
    return Text.of([value.encode() for value in values])
