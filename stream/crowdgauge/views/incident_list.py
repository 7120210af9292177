"""The incidents as one client may see them, with the indexes that requests need."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from crowdgauge.published import PublishedReports
from crowdgauge.report import Incident


class IncidentsReply(Struct, frozen=True):
    incidents: list[Incident]


class IncidentList:
    """There can be 11,000, so each index is made once, however many requests use it.

    Without ids, users who began together would share an `id`, so the later ones are numbered. The
    numbers depend on the whole list, so choose among the incidents only afterwards.
    """

    def __init__(self, incidents: Iterable[Incident], with_ids: bool = True) -> None:
        self.shown = list(incidents if with_ids else _numbered(incidents))

    @staticmethod
    def of(published: PublishedReports, with_ids: bool = True) -> "IncidentList":
        lists = _LISTS.setdefault(published, {})
        if with_ids not in lists:
            lists[with_ids] = IncidentList(published.incidents, with_ids)
        return lists[with_ids]

    @cached_property
    def json(self) -> bytes:
        return msgspec.json.encode(IncidentsReply(self.shown))

    def with_id(self, id: str | None) -> Incident | None:
        """An incident of users has another id without the token. With it, either finds it."""
        return None if id is None else self._by_id.get(id)

    def naming(self, stream: str, user: str) -> list[Incident]:
        return self._by_user.get((stream, user), [])

    def open_in(self, stream: str, group: str) -> list[str]:
        """Return the ids of those that are open in this group."""
        return self._open_by_group.get((stream, group), [])

    @cached_property
    def _by_id(self) -> Mapping[str, Incident]:
        anonymous = zip(_numbered(self.shown), self.shown, strict=True)
        own = {each.id: each for each in reversed(self.shown)}
        return {other.id: each for other, each in anonymous} | own

    @cached_property
    def _by_user(self) -> Mapping[tuple[str, str], list[Incident]]:
        by_user = defaultdict(list)
        for each in self.shown:
            for user in set(each.users):
                by_user[each.stream, user].append(each)
        return by_user

    @cached_property
    def _open_by_group(self) -> Mapping[tuple[str, str | None], list[str]]:
        by_group = defaultdict(list)
        for each in self.shown:
            if each.ended is None:
                by_group[each.stream, each.group].append(each.id)
        return by_group


_LISTS = WeakKeyDictionary[PublishedReports, dict[bool, IncidentList]]()


def _numbered(incidents: Iterable[Incident]) -> Iterable[Incident]:
    seen = Counter[str]()
    for each in map(Incident.without_ids, incidents):
        seen[each.id] += 1
        yield each if seen[each.id] == 1 else replace(each, id=f"{each.id}-{seen[each.id]}")
