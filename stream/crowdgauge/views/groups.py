"""/api/v1/groups: a page of a window's groups. Only that page's rows become objects."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.decode.text import Ints, Text
from crowdgauge.report import Incident, Report
from crowdgauge.store.groups import NO_GROUP, group_key
from crowdgauge.store.key_index import positions
from crowdgauge.store.snapshot import GroupSizes, WindowSnapshot, key_array
from estimators import Estimate


class GroupRow(Struct, frozen=True):
    """`change` is users / usual users - 1, so -1 is a group that has gone silent."""

    group: str
    events: int
    weight: float | None
    users: int
    share: float
    usual_users: Estimate | None
    change: float | None
    incidents: list[str]


class GroupsReply(Struct, frozen=True):
    """Of the `total` groups, so many are `matching` the search, and this is one page of those."""

    stream: str
    window: str
    start: float | None
    end: float | None
    partial: bool
    old: bool
    total: int
    matching: int
    offset: int
    groups: list[GroupRow]


def groups_page(
    window: WindowSnapshot,
    whole: Report,
    usual: Mapping[int, tuple[str, Estimate]],
    incidents: Iterable[Incident],
    search: str = "",
    by_change: bool = False,
    page: slice = slice(0, 50),
) -> GroupsReply:
    """`usual` has the name and the usual users of the groups that history knows, by key."""
    sizes = _with_silent(window.sizes, usual)
    costs, departure = sizes.cost, np.zeros(len(sizes))
    # A window that lacks records would show every group as having dropped.
    usual = {} if whole.partial else usual
    if by_change:
        at = positions(key_array(*usual), sizes.group).tolist()
        for row, (_, estimate) in zip(at, usual.values(), strict=True):
            if row >= 0:
                departure[row] = _departure(int(sizes.users[row]), estimate)
    rows = _containing(sizes.name, search) if search else np.arange(len(sizes))
    shown = rows[np.lexsort((sizes.group[rows], -costs[rows], -departure[rows]))[page]]
    total, open_in = float(window.groups.cost[0]) or 1.0, defaultdict(list)
    for each in (each for each in incidents if (each.stream, each.ended) == (whole.stream, None)):
        open_in[each.group].append(each.id)

    def described(row: int) -> GroupRow:
        name, users = sizes.name.string(row), int(sizes.users[row])
        _, estimate = usual.get(int(sizes.group[row]), ("", None))
        return GroupRow(
            name,
            int(sizes.events[row]),
            float(costs[row]) if window.weighted else None,
            users,
            float(costs[row]) / total,
            estimate,
            users / estimate.value - 1 if estimate and estimate.value else None,
            open_in[name],
        )

    return GroupsReply(
        *(whole.stream, whole.window, whole.start, whole.end, whole.partial, whole.old),
        *(len(sizes), len(rows), page.start, list(map(described, shown.tolist()))),
    )


def _with_silent(sizes: GroupSizes, usual: Mapping[int, tuple[str, Estimate]]) -> GroupSizes:
    """Add a row of zeros for each group that history expects and the window lacks."""
    keys = key_array(*(key for key, (_, users) in usual.items() if users.value > 0))
    silent = GroupSizes.of(keys[positions(keys, sizes.group) < 0])
    names = Text.of([usual[key][0].encode() for key in silent.group.tolist()])
    tables = sizes, replace(silent, name=names)
    both = GroupSizes.joined([replace(each, weight=each.cost) for each in tables])
    unnamed = both.group == np.uint64(group_key(NO_GROUP))
    return replace(both, name=both.name.where(unnamed, Text.of([NO_GROUP.encode()])))


def _departure(users: int, usual: Estimate) -> float:
    """Return the distance from usual, in units of how far the group usually strays.

    A ratio would put every tiny group that went from one user to three before a silent tenant.
    """
    reach = usual.value - usual.low if users < usual.value else usual.high - usual.value
    return abs(users - usual.value) / max(reach, 1)


def _containing(names: Text, search: str) -> Ints:
    """Return the rows whose name has this text in it, in any case."""
    wanted = search.casefold()
    return np.flatnonzero([wanted in name.casefold() for name in names.strings()])
