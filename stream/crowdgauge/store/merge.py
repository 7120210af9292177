"""Merges snapshots of one window. Counts are merged here, and only then are they fitted."""

from collections.abc import Callable, Sequence
from itertools import compress
from typing import TypeVar

import numpy as np
from msgspec.structs import replace

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store import sampling
from crowdgauge.store.columns import Flags, Rows32
from crowdgauge.store.detail import MORE_LISTED, Detail
from crowdgauge.store.key_index import positions
from crowdgauge.store.merge_watched import order_is_lost, with_watched_merged
from crowdgauge.store.ranking import TRACE, busiest
from crowdgauge.store.ring import PARTS
from crowdgauge.store.snapshot import (
    OTHER,
    WHOLE,
    Bins,
    Costs,
    GroupRows,
    Groups,
    GroupSizes,
    KeyedRows,
    SymbolLog,
    TopSymbols,
    TopUsers,
    Transitions,
    UserSample,
    WindowSnapshot,
    key_array,
)

R = TypeVar("R", bound=GroupRows)
N = TypeVar("N", TopUsers, TopSymbols)


def merge(parts: Sequence[WindowSnapshot], detail: Detail, listed: int) -> WindowSnapshot:
    """Return what one store would have given for the events of all the parts.

    The window ends with the latest part, and one that ended before it began is left out.
    At least `listed` of each group's busiest users are kept.
    """
    first = parts[0]
    if len(parts) == 1 and len(first.groups) == 1:  # so there is nothing to add up or to regroup
        return first
    end = max((part.end for part in parts if part.end is not None), default=None)
    opens = first.ring.start_of(first.ring.oldest_at(end or 0))
    recent = [part for part in parts if part.end is not None and part.end >= opens]
    current = [part for part in recent if part.events or len(part.profile) or len(part.users)]
    starts = [part.start for part in current or recent if part.start is not None]

    def joined(empty: R, pick: Callable[[WindowSnapshot], R], with_other: bool = True) -> R:
        rows = type(empty).joined([empty, *map(pick, current)])
        return _regrouped(rows, detail, with_other and detail.with_other)

    groups = joined(Groups.of(key_array(WHOLE)), lambda part: part.groups)
    summed = "by_part", "partial", "sampled", "undercount", "unlisted"
    sums = dict.fromkeys((*summed, "weight_by_part", "underweight"), np.add)
    numbered = {id(part): np.int32(number << 16) for number, part in enumerate(current)}
    symbols = _named_first(joined(TopSymbols(), lambda part: part.symbols))
    sizes = GroupSizes.joined([GroupSizes(), *(part.sizes for part in current)])
    sizes = sizes.reduced(sizes.group, events=np.add, users=np.add, weight=np.add)
    groups = groups.reduced(groups.group, level=np.maximum, **sums)
    # A part that had no room to tell a group apart has its events under OTHER.
    untold = np.append(sizes.events, 0)[positions(groups.group, sizes.group)] > groups.by_part.sum(
        axis=1
    )
    patterns = [each for part in current for each in part.patterns]
    told = _is_told(key_array(*(each.group for each in patterns)), detail)
    merged = WindowSnapshot(
        window=first.window,
        ring=first.ring,
        roles=max((part.roles for part in parts), key=len),
        start=None if end is None else max(opens, min(starts, default=opens)),
        end=end,
        lacks_records=any(part.lacks_records for part in recent or parts),
        undated=any(part.undated for part in current),
        groups=replace(groups, partial=groups.partial | untold),
        sizes=sizes,
        profile=joined(Bins(), lambda part: part.profile).summed(),
        attendance=joined(Bins(), lambda part: part.attendance).summed(),
        slots=joined(Bins(), lambda part: part.slots).summed(),
        costs=joined(Costs(), lambda part: part.costs).summed(),
        users=joined(UserSample(), lambda part: part.users),
        top=_named_first(joined(TopUsers(), lambda part: part.top)),
        symbols=symbols.reduced(symbols.pairs, count=np.add, incumbent=np.add),
        log=joined(
            SymbolLog(),
            lambda part: replace(part.log, sequence=part.log.sequence + numbered[id(part)]),
            with_other=False,
        ),
        patterns=tuple(compress(patterns, told)),
        transitions=joined(Transitions(), lambda part: part.transitions, with_other=False).summed(),
    )
    merged = with_watched_merged(merged, current)
    if any(part.unordered for part in current) or order_is_lost(merged, current):
        merged = replace(merged, unordered=True, transitions=Transitions())
    return _with_other_shortened(_with_users_added_up(merged, listed), listed)


def _is_told(groups: Keys, detail: Detail) -> Flags:
    """Tell which of these groups keep their own rows."""
    if detail.groups is None:
        return np.ones(len(groups), np.bool_)
    always = key_array(WHOLE, OTHER) if detail.with_other else key_array(WHOLE)
    return positions(groups, np.append(detail.groups, always)) >= 0


def _regrouped(rows: R, detail: Detail, with_other: bool) -> R:
    """Put the rows of the groups that are not told apart under OTHER, or leave them out."""
    if (told := _is_told(rows.group, detail)).all():
        return rows
    return replace(rows, group=np.where(told, rows.group, OTHER)) if with_other else rows[told]


def _named_first(rows: N) -> N:
    lengths = rows.name.lengths
    return rows if lengths.all() else rows[np.argsort(lengths == 0, kind="stable")]


def _with_users_added_up(window: WindowSnapshot, listed: int) -> WindowSnapshot:
    """Profiles add only if no user is in two parts. Otherwise counts add, user by user.

    A user who is in the sample twice, or twice among the busiest, shows that users span parts. If
    the sample then has everyone, the group is still exact.
    """
    groups, users, top = window.groups, window.users, window.top
    spanning = _have_repeats(users, groups.group) | _have_repeats(top, groups.group)
    spanning |= spanning[0]  # a group's own sample may be too small to show it
    users = users[sampling.in_sample(users.key, groups.level[positions(users.group, groups.group)])]
    window = replace(window, users=users)
    return from_users(window, spanning, listed) if spanning.any() else window


def from_users(window: WindowSnapshot, which: Flags, listed: int) -> WindowSnapshot:
    """Work out these groups from their samples and busiest users, each user's rows added up."""
    groups = window.groups
    users = window.users.reduced(
        window.users.pairs, count=np.add, marks=np.bitwise_or, weight=np.add
    )
    sums = dict.fromkeys(("count", "by_part", "weight", "weight_by_part"), np.add)
    top = window.top.reduced(window.top.pairs, **sums)
    exact = which & (groups.level == 0) & ~groups.sampled
    estimated, others = which & ~exact, groups.group[~which]
    everyone, busy = users.of_groups(groups.group[exact]), top.of_groups(groups.group[estimated])
    profiles = Bins.counting(everyone, everyone.count), Bins.counting(busy, busy.count)
    attendance = Bins.counting(everyone, everyone.marks)
    undercount = groups.undercount + groups.unlisted * estimated
    return replace(
        window,
        groups=replace(groups, sampled=groups.sampled | estimated, undercount=undercount),
        profile=Bins.joined([window.profile.of_groups(others), *profiles]),
        attendance=Bins.joined([window.attendance.of_groups(others), attendance]),
        slots=window.slots.of_groups(others),
        costs=Costs.joined(
            [window.costs.of_groups(others), *_costs_of(users, busy, groups[which], listed)]
        ),
        users=users,
        top=TopUsers.joined([top.of_groups(groups.group[~exact]), _top_of(everyone, top, listed)]),
    )


def _costs_of(users: UserSample, busy: TopUsers, groups: Groups, listed: int) -> list[Costs]:
    """Bin the costliest users as they are, and let the others in the sample stand for the rest.

    Those far down among the `busy` are left to the sample, since few of the parts list them.
    """
    if users.weight is None:
        return []
    users = users.of_groups(groups.group)
    busy = busy[_costliest(busy, np.zeros(len(busy), np.int32), listed + MORE_LISTED // 2)]
    scale = 1 << groups.level[positions(users.group, groups.group)]
    scale[positions(users.pairs, busy.pairs) >= 0] = 1
    busy = busy[positions(busy.pairs, users.pairs) < 0]
    columns = (users.group, busy.group), (users.cost, busy.cost), (users.count, busy.count)
    scale = np.append(scale, np.ones(len(busy), np.int64))
    return [Costs.counting(*map(np.concatenate, columns), scale)]  # type: ignore[call-arg, arg-type]


def _with_other_shortened(window: WindowSnapshot, listed: int) -> WindowSnapshot:
    """Keep only the busiest of the users that OTHER has taken over from each of its groups."""
    top, groups = window.top, window.groups
    rows = np.flatnonzero(top.group == OTHER)
    if len(rows) <= listed:
        return window
    cut = rows[np.lexsort((top.key[rows], top.name.lengths[rows] == 0, -top.cost[rows]))[listed:]]
    unlisted = groups.unlisted + top.count[cut].max() * (groups.group == OTHER)
    kept = TopUsers.joined([top[np.delete(np.arange(len(top)), cut)]])
    return replace(window, top=kept, groups=replace(groups, unlisted=unlisted))


def _have_repeats(rows: KeyedRows, groups: Keys) -> Flags:
    each = distinct(rows.pairs)
    return np.isin(groups, rows.group[each.firsts[each.counts > 1]])


def _costliest(users: UserSample | TopUsers, named: Rows32, count: int) -> Ints:
    """Return where each group's costliest are."""
    each = distinct(users.group)
    scores = users.count if users.weight is None else np.maximum(users.weight, TRACE)
    labels, limits = np.arange(len(each.keys), dtype=np.int32), each.counts.clip(max=count)
    return busiest((scores, named, users.pairs, each.inverse), each.keys, labels, limits)


def _top_of(users: UserSample, known: TopUsers, listed: int) -> TopUsers:
    """Rank users by exact costs. What no part listed is spread over the parts attended."""
    at = positions(users.pairs, known.pairs)
    rows = _costliest(users, (at + 1).clip(max=1), listed)
    known = TopUsers.joined([known, TopUsers.of(key_array(WHOLE))])  # The last row is for unknown.
    users, top, by_key = users[rows], known[at[rows]], known.reduced(known.key)
    names = by_key.name[positions(users.key, by_key.key)]  # from any group that lists the user
    attended: Ints = users.marks[:, None].astype(np.int64) >> np.arange(PARTS) & 1
    rank = np.argsort(np.argsort(np.where(attended, top.by_part, 2**62), kind="stable"))
    even, rest = np.divmod(users.count - top.count, attended.sum(axis=1))
    by_part = top.by_part + attended * (even[:, None] + (rank < rest[:, None]))
    ranked = TopUsers(users.group, users.key, users.count, names, by_part)
    if users.weight is None:
        return ranked
    unlisted = np.where((users.count > top.count)[:, None], by_part - top.by_part, 0)
    each_event = (users.weight - top.cost).clip(0) / unlisted.sum(axis=1).clip(1)
    weights = top.cost_by_part + unlisted * each_event[:, None]
    return replace(ranked, weight=users.weight, weight_by_part=weights)
