"""Merges the snapshots of a stream's partitions, and chooses the groups that get a report."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy

import numpy as np
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.report import Records
from crowdgauge.store.detail import WATCHED, Watcher
from crowdgauge.store.merge import merge
from crowdgauge.store.ranking import largest
from crowdgauge.store.snapshot import OTHER, Groups, Snapshot, WindowSnapshot, key_array
from crowdgauge.store.window import MORE_LISTED, Detail


class SnapshotMerger:
    """One process merges its one snapshot. It remembers the groups chosen and windows closed."""

    def __init__(self, config: Counting, watcher: Watcher | None = None) -> None:
        """The `watcher` says which users are watched. Without one, they are the usual number."""
        self._config, self._watcher = config, watcher
        self.max_groups = config.max_groups  # lowered while their reports do not fit in memory
        self._reported: dict[str, Keys] = defaultdict(key_array)  # by window
        self._closed_at: dict[str, int] = {}

    def choose(self, window: str, keys: Keys, events: Ints) -> Detail:
        """Choose the largest groups. One keeps its report until another is much larger."""
        incumbent = np.isin(keys, self._reported[window])
        self._reported[window] = keys[largest(events, keys, incumbent, self.max_groups)]
        detail = Detail(self._reported[window], with_sizes=True, watched=WATCHED)
        return detail.watching(self._watcher.detail) if self._watcher else detail

    def merged(
        self,
        parts: Sequence[Snapshot],
        detail: Detail | None = None,
        lacking: bool = False,
        coverage: float | None = None,
    ) -> Snapshot:
        """Merge the windows for the largest groups, or else with `detail` and none that closed.

        The stream may be `lacking` records that no part knows of, as of an unread partition.
        """
        windows: dict[str, list[WindowSnapshot]] = defaultdict(list)
        closed: dict[tuple[int, str], list[WindowSnapshot]] = defaultdict(list)
        for part in parts:
            for each in part.windows:
                windows[each.window].append(each)
            for each in part.closed if detail is None else ():
                closed[each.end or 0, each.window].append(each)
        merged = (
            self._merge(each, detail or self._choose_among(name, [w.groups for w in each]))
            for name, each in windows.items()
        )
        return Snapshot(
            Records.sum([part.records for part in parts]),
            tuple(
                replace(w, lacks_records=w.lacks_records or lacking, coverage=coverage)
                for w in merged
            ),
            tuple(
                self._merge(each, Detail())
                for (end, window), each in sorted(closed.items())
                if len(each) >= sum((w.end or 0) >= end for w in windows[window])
                and coverage in (None, 1)
                and self._is_news(window, end, windows[window])
            ),
        )

    def narrowed(
        self, parts: Callable[[], Iterable[Snapshot]], detail: Detail | None = None
    ) -> list[Snapshot]:
        """Leave in each part only what `merged` needs. It holds one whole part at a time."""
        sizes: dict[str, list[Groups]] = defaultdict(list)
        for window in (
            each for part in (parts() if detail is None else ()) for each in part.windows
        ):
            sizes[window.window] = [_added_up([*sizes[window.window], window.groups])]
        chosen = {window: self._choose_among(window, each) for window, each in sizes.items()}
        listed = self._config.listed + MORE_LISTED

        def narrow(part: Snapshot) -> Snapshot:
            """Return a copy, since any view of a part would keep all of its message in memory."""
            windows = (merge([w], detail or chosen[w.window], listed) for w in part.windows)
            closed = (
                w for w in part.closed if detail is None and self._is_unseen(w.window, w.end or 0)
            )
            return deepcopy(Snapshot(part.records, tuple(windows), tuple(closed)))

        return list(map(narrow, parts()))

    def _merge(self, parts: Sequence[WindowSnapshot], detail: Detail) -> WindowSnapshot:
        return merge(parts, detail, self._config.listed)

    def _choose_among(self, window: str, parts: Sequence[Groups]) -> Detail:
        groups = _added_up(parts)
        return self.choose(window, groups.group, groups.by_part.sum(axis=1))

    def _is_unseen(self, window: str, end: int) -> bool:
        return end > self._closed_at.get(window, end - 1)

    def _is_news(self, window: str, end: int, parts: Sequence[WindowSnapshot]) -> bool:
        """Tell whether a window has closed only now: every part that goes on has passed its end."""
        awaited = any(end - each.ring.length < (each.end or 0) < end for each in parts)
        if awaited or not self._is_unseen(window, end):
            return False
        self._closed_at[window] = end
        return True


def _added_up(parts: Sequence[Groups]) -> Groups:
    """Return the events of each real group in all the parts."""
    groups = Groups.joined(parts)
    groups = groups[groups.group > OTHER]
    return groups.reduced(groups.group, by_part=np.add)
