"""Brings the checkpoints of earlier releases up to date as they are read."""

import time
from typing import Any

import numpy as np

from crowdgauge.state.format import State

# As checkpoints have them: a time before any, two special keys, and one row in a pane's entry.
_NEVER, _WHOLE, _OTHER, _ROW = -(2**62), 0, 1, 2**36
_NO_GROUP = 0xE220A8397B1DCDAF  # the key of the empty text


def migrated(state: State, version: int) -> State:
    """Return the state as this release would have saved it."""
    if version == 1:
        _upgrade_pipeline(state["pipeline"])
        _upgrade_windows(state["pipeline"]["windows"], state["identity"])
        if "partitions" in state.get("source", ()):
            _upgrade_positions(state["source"], state["pipeline"])
        elif "source" in state:
            state["source"] = _upgraded_file_position(state["source"], state["identity"]["file"])
    if version <= 2:
        for window in state["pipeline"]["windows"]:
            _upgrade_to_columns(window, state["identity"]["max_groups"])
    if version <= 3:
        tasks = [saved for *_, saved in state.get("partitions", ())]
        for task in (state, *tasks):
            for window in task.get("pipeline", {}).get("windows", ()):
                _mark_unsaved(window)
    return state


def _mark_unsaved(window: State) -> None:
    """Up to version 3, a window had no users' times, pairs or steps, so it opens without."""
    window |= {"transitions": None, "steps": None, "watched": None}
    if window["users"]:
        window["users"]["trails"] = None


def _upgrade_pipeline(pipeline: State) -> None:
    """Version 1 knew nothing of strays, filtered records' times, clock changes or pace."""
    timeline, nothing = pipeline["timeline"], np.zeros(0, np.int64)
    newest, heard_at = (int(timeline[key].max(initial=_NEVER)) for key in ("progress", "heard"))
    # With no earliest time, no record is too early to be believed.
    timeline["habits"] = np.tile([_NEVER, 0, 0, 0], (len(timeline["progress"]), 1))
    pipeline["decoder"]["hourly"] = None
    pipeline |= {
        "unfiltered": {
            "progress": nothing,
            "heard": nothing,
            "held": None,
            "habits": nothing.reshape(0, 4),
        },
        "pace": (newest, heard_at),
        "repeated_hour": [],
        "gaps_noticed_at": time.time_ns() // 1000,
    }


def _upgrade_windows(windows: list[State], identity: State) -> None:
    """Give each window its own layout, which version 1 kept only in the identity."""
    for window, length in zip(windows, identity["window"], strict=True):
        window |= {
            "ring": [length, identity["slot"] and length // identity["slot"]],
            "patterns": [identity["pattern length"], identity["disjoint"]],
            "retires_at": None,
            "begun_at": _NEVER,
            "undated": [],
        }


def _upgrade_positions(source: State, pipeline: State) -> None:
    """Version 1 had no leader epochs, and kept a gap to itself until the next record came."""
    source["positions"] = []
    for topic, partition, index, topic_id, offset, follows_gap in source.pop("partitions"):
        source["positions"].append([topic, partition, index, offset, -1, topic_id])
        pipeline["gaps"] += [index] * follows_gap


def _upgraded_file_position(position: State, path: str) -> State:
    """Version 1 followed one file, and named it only in the identity."""
    return {"files": {path: position | {"partition": 0}}, "left": [], "gaps": position["gaps"]}


def _upgrade_to_columns(window: State, max_groups: int) -> None:
    """Up to version 2, each group had tables of its own, and all past the cap shared "other"."""
    saved = window.pop("groups")
    by_name, key_of = saved["by_name"], {name: key for key, name in saved["names"]}
    if len(by_name) > max_groups or "other" not in key_of:
        key_of["other"] = _OTHER
    key_of["(none)"] = _NO_GROUP  # whether the field was missing or held that very text
    groups = [window.pop("whole"), *by_name.values()]
    keys = np.array([_WHOLE, *map(key_of.__getitem__, by_name)], np.uint64)
    events = [
        {
            "keys": keys[row : row + 1],
            "panes": [(p, np.array([_ROW + n], np.uint64)) for p, n in each["events"]],
        }
        for row, each in enumerate(groups)
    ]
    names = [([], []), *((keys[row : row + 1], [name]) for row, name in enumerate(by_name, 1))]
    window |= {"users": None, "symbols": None, "order": None}
    window["groups"] = _table(events, names) | {
        "groups": np.zeros(len(groups), np.int32),
        "rows": np.arange(len(groups)),
        "partial": np.array([_NEVER, *(saved["named_in"].get(name, _NEVER) for name in by_name)]),
    }
    if groups[0]["activity"]:
        users = [each["activity"] for each in groups]
        window["users"] = _table(
            [u["tally"] for u in users], [(u["named_keys"], u["names"]) for u in users]
        )
        shed = [(row, *each) for row, u in enumerate(users) for each in u["sheddings"]]
        rows, *columns = np.array(shed, np.int64).reshape(-1, 4).T
        fields = "group", "pane", "level", "largest_dropped"
        window["users"]["sheddings"] = dict(zip(fields, (keys[rows], *columns), strict=True))
    if groups[0]["symbols"]:
        symbols = [each["symbols"] for each in groups]
        window["symbols"] = _table(
            [s["tally"] for s in symbols], [(s["coded_keys"], s["names"]) for s in symbols]
        )
        counted = [
            [
                row,
                {
                    "keys": np.append(np.uint64(_OTHER), s["coded_keys"][1:]),
                    "oldest": None,
                    "counters": s["counters"],
                },
            ]
            for row, s in enumerate(symbols)
        ]
        window["order"] = {"log": {}, "counted": counted}


def _table(tallies: list[State], names: list[tuple[Any, list[str]]]) -> State:
    """Join each group's counts, and the keys that have names, into one table."""
    sizes = [len(each["keys"]) for each in tallies]
    firsts = (np.cumsum(sizes) - sizes).tolist()
    panes = [
        (pane, slots[slots != 0] + np.uint64(first * _ROW))
        for first, each in zip(firsts, tallies, strict=True)
        for pane, slots in each["panes"]
    ]
    named: dict[int, bytes] = {}
    for first, each, (keys, texts) in zip(firsts, tallies, names, strict=True):
        text_of = dict(zip(map(int, keys), texts, strict=True))
        rows = np.flatnonzero(np.isin(each["keys"], keys))
        named |= {first + row: text_of[int(each["keys"][row])].encode() for row in rows.tolist()}
    return {
        "keys": np.concatenate([each["keys"] for each in tallies]),
        "groups": np.repeat(np.arange(len(sizes), dtype=np.int32), sizes),
        "panes": np.array([pane for pane, _ in panes], np.int64),
        "pane_sizes": np.array([len(words) for _, words in panes], np.int64),
        "entries": np.concatenate([np.zeros(0, np.uint64), *(words for _, words in panes)]),
        "named": np.array(list(named), np.int64),
        "names": [
            np.frombuffer(b"".join(named.values()), np.uint8),
            np.array(list(map(len, named.values())), np.int64),
        ],
    }
