"""/api/v1/groups: a page of a window's groups. Only that page's rows become objects."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.decode.text import Ints, Text
from crowdgauge.published import Census, PublishedReports
from crowdgauge.report import Report
from crowdgauge.store.groups import NO_GROUP, group_key
from crowdgauge.store.key_index import positions
from crowdgauge.store.snapshot import GroupSizes, WindowSnapshot, key_array
from crowdgauge.views.incident_list import IncidentList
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


class GroupList:
    """A window's groups. Each order is worked out once, however many pages are asked for."""

    def __init__(
        self, window: WindowSnapshot, whole: Report, usual: Mapping[int, tuple[str, Estimate]]
    ) -> None:
        """`usual` has the name and the usual users of the groups that history knows, by key."""
        self._sizes, self._whole = _with_silent(window.sizes, usual), whole
        self._total, self._weighted = float(window.groups.cost[0]) or 1.0, window.weighted
        # A window that lacks records would show every group as having dropped.
        self._usual = {} if whole.partial else usual

    @staticmethod
    def of(published: PublishedReports, census: Census) -> "GroupList":
        if census not in _LISTS:
            whole = published.report(census.stream, census.window.window)
            _LISTS[census] = GroupList(census.window, whole, census.usual)
        return _LISTS[census]

    def page(
        self, incidents: IncidentList, search: str, by_change: bool, page: slice
    ) -> GroupsReply:
        """List those of the groups whose name has the `search` in it, in any case."""
        rows, whole = self._by_change if by_change else self._by_size, self._whole
        if wanted := search.casefold():
            rows = rows[np.array([wanted in name for name in self._folded], np.bool_)[rows]]
        return GroupsReply(
            *(whole.stream, whole.window, whole.start, whole.end, whole.partial, whole.old),
            *(len(self._sizes), len(rows), page.start, [*self._described(rows[page], incidents)]),
        )

    @cached_property
    def _folded(self) -> list[str]:
        return [name.casefold() for name in self._sizes.name.strings()]

    @cached_property
    def _by_size(self) -> Ints:
        return np.lexsort((self._sizes.group, -self._sizes.cost))

    @cached_property
    def _by_change(self) -> Ints:
        sizes, departure = self._sizes, np.zeros(len(self._sizes))
        at = positions(key_array(*self._usual), sizes.group).tolist()
        for row, (_, estimate) in zip(at, self._usual.values(), strict=True):
            if row >= 0:
                departure[row] = _departure(int(sizes.users[row]), estimate)
        return self._by_size[np.argsort(-departure[self._by_size], kind="stable")]

    def _described(self, rows: Ints, incidents: IncidentList) -> Iterator[GroupRow]:
        shown = self._sizes[rows]
        columns = (each.tolist() for each in (shown.group, shown.events, shown.cost, shown.users))
        for name, key, events, cost, users in zip(shown.name.strings(), *columns, strict=True):
            _, usual = self._usual.get(key, ("", None))
            weight, change = cost if self._weighted else None, None
            if usual and usual.value:
                change = users / usual.value - 1
            share, open_ = cost / self._total, incidents.open_in(self._whole.stream, name)
            yield GroupRow(name, events, weight, users, share, usual, change, open_)


_LISTS = WeakKeyDictionary[Census, GroupList]()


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
