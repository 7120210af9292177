"""Describes a window's users for a snapshot: their profile, a sample, the costliest, and bins."""

import numpy as np
from msgspec.structs import replace

from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store import sampling
from crowdgauge.store.columns import Rows32
from crowdgauge.store.key_index import positions
from crowdgauge.store.snapshot import (
    Bins,
    Costs,
    Groups,
    TopUsers,
    UserSample,
    WindowSnapshot,
)
from crowdgauge.store.users import Scores, UserTable


def with_users(
    table: UserTable, window: WindowSnapshot, labels: Rows32, sample: Ints, costs: Scores
) -> WindowSnapshot:
    """Add the users to a snapshot. `labels` gives each group's row in its `groups`, or -1.

    A sample of about so many users is taken for each label, and of those that were shed.
    """
    keys, shed = window.groups.group, table.with_sheddings(window.groups, labels)
    profile, attendance, *slots = (
        Bins(keys[labels[groups]], values, users)[labels[groups] >= 0].summed()
        for histogram in (table.profile, *(each.histogram for each in table.presences))
        for groups, values, users in [histogram.bins()]
    )
    held = np.bincount(positions(profile.group, keys), profile.users, len(keys)).astype(int)
    sample = np.where(shed.sampled & (sample == 0), held, sample)
    level = np.maximum(shed.level, sampling.level_for(held, sample))
    rows = table.busiest(labels, np.minimum(held, table.listed), table.scores(costs))
    top = TopUsers(keys[labels[table.groups[rows]]], table.keys(rows))
    by_part, weight_by_part = table.by_part(rows)
    top = replace(
        top,
        count=table.counts[rows].astype(np.int64),
        name=table.names.of(rows),
        by_part=by_part,
        weight=costs[rows] if table.weighted else None,
        weight_by_part=weight_by_part,
    )
    return replace(
        window,
        groups=replace(shed, level=level, unlisted=_most_unlisted(profile, top, keys)),
        profile=profile,
        attendance=attendance,
        slots=slots[0] if slots else Bins(),
        costs=_binned(table, shed, labels, costs),
        users=_sample(table, keys, np.where(sample[labels] > 0, labels, -1), level, costs),
        top=top,
    )


def _sample(
    table: UserTable, keys: Keys, labels: Rows32, levels: Ints, costs: Scores
) -> UserSample:
    pieces = [UserSample()]
    for span in table.spans() if labels.max() >= 0 else ():
        label, users, counts = labels[table.groups[span]], table.keys(span), table.counts[span]
        marks, weights = table.presences[0].marks[span], costs[span] if table.weighted else None
        at = np.flatnonzero((label >= 0) & (counts > 0) & sampling.in_sample(users, levels[label]))
        rows = UserSample(users, users, counts, marks, weights)[at]
        pieces.append(replace(rows, group=keys[label[at]]))
    return UserSample.joined(pieces)


def _binned(table: UserTable, groups: Groups, labels: Rows32, weights: Scores) -> Costs:
    """In a group that was shed, small weights come from its sample and large ones from all."""
    if groups.underweight is None:
        return Costs()
    pieces = [Costs()]
    for span in table.spans():
        label = labels[table.groups[span]]
        at = np.flatnonzero((label >= 0) & (table.counts[span] > 0))
        label, rows, users = label[at], span.start + at, np.ones(len(at), np.int64)
        if groups.sampled.any():
            levels = groups.level[label]
            small = weights[rows] <= sampling.TRUSTED_ABOVE * groups.underweight[label]
            users[small] = (sampling.in_sample(table.keys(rows), levels) << levels)[small]
        pieces.append(Costs.counting(groups.group[label], weights[rows], table.counts[rows], users))
    costs = Costs.joined(pieces).summed()
    return costs[costs.users > 0]


def _most_unlisted(profile: Bins, top: TopUsers, groups: Keys) -> Ints:
    """Return, for each group, the most events of a user who is not among its `top`."""
    listed = Bins(top.group, top.count, np.full(len(top), -1))
    rest, most = Bins.joined([profile, listed]).summed(), np.zeros(len(groups), np.int64)
    np.maximum.at(most, positions(rest.group, groups), rest.value * (rest.users > 0))
    return most
