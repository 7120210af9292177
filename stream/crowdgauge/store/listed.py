"""The users whom a snapshot lists one by one, and the weights of all the others."""

import numpy as np
from msgspec.structs import replace

from crowdgauge.store.columns import paired
from crowdgauge.store.key_index import positions
from crowdgauge.store.ring import PARTS
from crowdgauge.store.snapshot import (
    BINS_PER_OCTAVE,
    WHOLE,
    Costs,
    GroupRows,
    TopUsers,
    WindowSnapshot,
)
from estimators.noise import weight_spread
from estimators.profile import Floats

SPREAD_USERS = 256  # more are steadier, and have too few events to show a rare large weight


class UserWeights(GroupRows, frozen=True):
    """Each row stands for so many `users`, who each have this weight and so many events."""

    weight: Floats = np.zeros(0)
    events: Floats = np.zeros(0)
    users: Floats = np.zeros(0)


def listed_users(window: WindowSnapshot, parts: list[int]) -> TopUsers:
    """Return the top and the watched users, each once in a group, with their events in `parts`."""
    top, watched, panes, ring = window.top, window.watched, window.user_panes, window.ring
    watched = watched[(positions(watched.pairs, top.pairs) < 0) & (watched.count > 0)]
    watched = watched.of_groups(window.groups.group)
    rows = positions(panes.pairs, watched.pairs) + 1  # Row 0 is for those who are among the top.
    cells = rows * PARTS + ring.ranges(PARTS)[panes.pane % ring.panes]
    by_part = np.bincount(cells, panes.count, (len(watched) + 1) * PARTS).astype(np.int64)
    by_part = by_part.reshape(-1, PARTS)[1:]
    weights = (top.cost, watched.cost) if window.weighted else (None, None)
    others = TopUsers(watched.group, watched.key, watched.count, watched.name, by_part, weights[1])
    listed = TopUsers.joined([replace(top, weight=weights[0], weight_by_part=None), others])
    return replace(listed, by_part=listed.by_part.take(parts, 1))


def spread_of_weights(window: WindowSnapshot) -> float:
    """Return the `weight_spread` of the whole stream's costliest users. It serves all groups."""
    if not window.weighted:
        return 0.0
    whole, panes = window.watched[window.watched.group == WHOLE], window.user_panes
    rows = positions(panes.pairs, whole.pairs[np.argsort(-whole.cost)[:SPREAD_USERS]])
    known = rows >= 0
    return weight_spread(rows[known].astype(np.int64), panes.count[known], panes.cost[known])


def weights_of(bins: Costs, listed: TopUsers) -> UserWeights:
    """Return the users of the bins who are not listed, and then the listed one by one."""
    theirs = paired(listed.group, Costs.bins_of(listed.cost))
    at = positions(theirs, paired(bins.group, bins.bin)) + 1
    users, cost, events = (
        each - np.bincount(at, taken, len(bins) + 1)[1:]
        for each, taken in (
            (bins.users, None),
            (bins.cost, listed.cost),
            (bins.events, listed.count),
        )
    )
    left = users > 0
    users, lowest = users[left], 2 ** (bins.bin[left] / BINS_PER_OCTAVE)
    costs = np.clip(cost[left] / users, lowest, lowest * 2 ** (1 / BINS_PER_OCTAVE))
    return UserWeights(
        np.append(bins.group[left], listed.group),
        np.append(costs, listed.cost),
        np.append(np.maximum(events[left] / users, 1), listed.count),
        np.append(users, np.ones(len(listed))),
    )
