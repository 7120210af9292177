"""Merges the watched users of several snapshots, and tells whether their order is still known."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from crowdgauge.decode.distinct import distinct
from crowdgauge.store import sampling
from crowdgauge.store.columns import paired
from crowdgauge.store.key_index import positions
from crowdgauge.store.snapshot import (
    WHOLE,
    SymbolNames,
    UserPanes,
    UserSteps,
    WatchedUsers,
    WindowSnapshot,
)
from crowdgauge.store.transitions import HARMLESS_DOUBT


def with_watched_merged(window: WindowSnapshot, parts: Sequence[WindowSnapshot]) -> WindowSnapshot:
    """Add up each watched user's rows, from the parts that watch them."""
    parts = [part for part in parts if len(part.watched)]
    if len(parts) < 2:
        tables = "watched", "user_panes", "user_steps", "step_names"
        return replace(window, **{name: getattr(p, name) for p in parts for name in tables})
    rows = WatchedUsers.joined([part.watched for part in parts])
    named = rows[np.argsort(rows.name.lengths == 0, kind="stable")]
    rows = rows[np.lexsort((rows.group_name.keys(), rows.last))[::-1]]  # so the latest is first
    rows = rows.reduced(rows.pairs, count=np.add, cost=np.add, first=np.minimum)
    named = named.reduced(named.key)
    panes = UserPanes.joined([part.user_panes for part in parts])
    names = SymbolNames.joined([part.step_names for part in parts])
    return replace(
        window,
        watched=replace(rows, name=named.name[positions(rows.key, named.key)]),
        user_panes=panes.reduced(paired(panes.pairs, panes.pane), count=np.add, cost=np.add),
        user_steps=UserSteps.joined([part.user_steps for part in parts]).shortened(),
        step_names=names.reduced(names.key),
    )


def order_is_lost(window: WindowSnapshot, parts: Sequence[WindowSnapshot]) -> bool:
    """Tell whether too many pairs of symbols are missed or wrong because users span the parts.

    Each further part that a user is in misses a pair, and the sample shows how often that is. A
    user who is in two parts at the same time has wrong pairs, and the watched users show that.
    """
    if len(parts) < 2 or "symbol" not in window.roles:
        return False
    sample = window.users[window.users.group == WHOLE]
    sample = sample[sampling.in_sample(sample.key, window.groups.level[0])]
    users = len(distinct(sample.key).keys)
    if len(sample) - users > HARMLESS_DOUBT * (sample.count.sum() - users):
        return True
    stays = WatchedUsers.joined([part.watched for part in parts])
    stays = stays[stays.group == WHOLE]
    stays = stays[np.lexsort((stays.first, stays.key))]
    overlap = (stays.key[1:] == stays.key[:-1]) & (stays.first[1:] <= stays.last[:-1])
    wrong = np.minimum(stays.count[1:], stays.count[:-1])[overlap].sum()
    return bool(wrong > HARMLESS_DOUBT * window.events)
