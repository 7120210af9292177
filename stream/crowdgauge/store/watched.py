"""Chooses the users whom detection looks at, and tells what each of them did in each pane."""

import numpy as np
from msgspec.structs import replace

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.detail import WATCHED, Detail
from crowdgauge.store.groups import NO_GROUP_NAME, GroupTable
from crowdgauge.store.key_index import positions
from crowdgauge.store.ranking import TRACE
from crowdgauge.store.ring import NEVER
from crowdgauge.store.snapshot import UserPanes, WatchedUsers, WindowSnapshot, key_array
from crowdgauge.store.users import Scores, UserTable

# What a watched user takes in a snapshot and while it is made, and each pane in which they acted.
_ROW_BYTES, _PANE_BYTES = 200, 100


def watched_rows(users: UserTable, scores: Scores, detail: Detail, room: int) -> Ints:
    """Return the rows that are watched for their cost. Some may be given twice.

    A user who is spread evenly over the partitions is under the floor in each. So a partition adds
    those above its share of the floor, but only the costliest, as in a keyed topic they are many.
    If the users near a limit would take more than `room` bytes, those furthest over it are chosen.
    """
    whole = np.where(np.arange(users.group_index.rows_used), np.int32(-1), np.int32(0))
    chosen = [users.busiest(whole, np.array([min(detail.watched, len(scores))]), scores)]
    if np.isfinite(floors := users.floors.by_group()).any():
        maybe = np.flatnonzero(scores > floors.min() / detail.partitions)
        floors = floors[users.groups[maybe]]
        near = scores[maybe] > floors
        spread = maybe[~near & (scores[maybe] > floors / detail.partitions)]
        rows, over = maybe[near], scores[maybe[near]] / floors[near].clip(TRACE)
        sizes = _ROW_BYTES + _PANE_BYTES * users.counts[rows].clip(max=users.ring.panes).astype(int)
        if sizes.sum() > room:
            furthest = np.argsort(-over, kind="stable")
            rows = rows[furthest[np.cumsum(sizes[furthest]) <= room]]
        chosen += [rows, users.highest(scores, spread, WATCHED)]
    return np.concatenate(chosen)


def with_watched(
    window: WindowSnapshot,
    users: UserTable,
    groups: GroupTable,
    chosen: Ints,
    asked: Keys | None,
) -> WindowSnapshot:
    """Add the `chosen` rows and the users who are `asked` for, each with a whole stream's row."""
    asked, clock = key_array() if asked is None else np.unique(asked), window.end or 0
    keys = distinct(np.append(users.keys(chosen), asked)).keys
    rows = users.find(keys, np.zeros(len(keys), np.int32)).astype(np.int64)
    keys, rows = keys[rows >= 0], rows[rows >= 0]
    owners, shown_groups = np.arange(len(rows)), np.zeros(len(rows), np.int32)
    if groups.has_any and len(rows):
        theirs, whose = users.rows_in_groups(keys, rows)
        their_groups, last = users.groups.take(theirs), users.trails.times(theirs, clock)[1]
        latest = np.full(len(rows), NEVER)
        np.maximum.at(latest, whose, last)
        tied = np.flatnonzero(last == latest.take(whose))
        tied = tied[np.argsort(groups.index.keys[their_groups[tied]])]  # The last one stays.
        shown_groups[whose[tied]] = their_groups[tied]
        wanted = users.floors.have_own_limit().take(their_groups)
        wanted |= positions(theirs.view(np.uint64), np.unique(chosen).view(np.uint64)) >= 0
        wanted |= 2.0 * users.costs.take(theirs) > users.costs.take(rows).take(whose)
        wanted |= (positions(keys, asked) >= 0).take(whose)
        rows, owners = np.append(rows, theirs[wanted]), np.append(owners, whose[wanted])
        shown_groups = np.append(shown_groups, their_groups[wanted])
    named = np.zeros(len(keys), np.int64)  # for each user, a row that has their name if any does
    by_naming = np.argsort(users.names.numbers[rows] > 0, kind="stable")
    named[owners[by_naming]] = rows[by_naming]
    group_names = groups.names.of(shown_groups)
    group_names = group_names.where((shown_groups > 0) & (group_names.lengths == 0), NO_GROUP_NAME)
    at, places, counts, weights = users.entries_of(rows)
    costs = counts.astype(np.float64) if weights is None else weights
    group_keys, keys = groups.index.keys[users.groups[rows]], keys[owners]
    oldest = window.ring.oldest_at(clock)
    panes = oldest + (places - oldest) % window.ring.panes
    return replace(
        window,
        watched=WatchedUsers(
            group_keys,
            keys,
            users.counts[rows].astype(np.int64),
            users.names.of(named[owners]),
            np.bincount(at, costs, len(rows)).astype(np.float64),
            *users.trails.times(rows, clock),
            group_names,
        ),
        user_panes=UserPanes(group_keys[at], keys[at], counts, panes, costs),
    )
