"""Notices a limit for a group that has never occurred, as when its name is misspelt."""

import difflib
from collections.abc import Iterable

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.report import Notice
from crowdgauge.store.groups import group_key
from crowdgauge.store.snapshot import WindowSnapshot, key_array

_ENOUGH_EVENTS = 1000  # in a window that is not yet full, for a group's absence to be worth a word
_MOST_NAMED = 3
_LARGEST = 200  # groups, among which a like name is sought


class UnusedLimits:
    def __init__(self, config: Counting) -> None:
        self._limited = [name for name in config.limits if name]
        self._unseen = {group_key(name): name for name in self._limited}
        self._largest: list[str] = []
        self.has_seen_enough = False  # for a stream that goes on to be told of

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Any thread may ask."""
        if not (unseen := list(self._unseen.values())):
            return ()
        named = [f'"{name}"{self._like(name)}' for name in unseen[:_MOST_NAMED]]
        more = f" and {len(unseen) - len(named):,} more" * (len(unseen) > len(named))
        text = (
            f"No event has been seen in {', '.join(named)}{more}, so what --heavy sets for "
            f"{'them' if len(unseen) > 1 else 'it'} limits nobody. Check the spelling."
        )
        return (Notice("unused_limit", text),)

    def note(self, window: WindowSnapshot) -> None:
        if not self._unseen or not len(sizes := window.sizes):
            return
        keys = key_array(*self._unseen)
        self._have_seen(keys[np.isin(keys, sizes.group)].tolist())
        self._largest = sizes[np.argsort(-sizes.events)[:_LARGEST]].name.strings()
        self.has_seen_enough |= window.events >= _ENOUGH_EVENTS or not window.partial

    def state(self) -> list[str]:
        """Return the groups with a limit that have been seen."""
        return [name for name in self._limited if group_key(name) not in self._unseen]

    def restore(self, seen: Iterable[str]) -> None:
        self._have_seen(map(group_key, seen))

    def _have_seen(self, keys: Iterable[int]) -> None:
        seen = set(keys)
        self._unseen = {key: name for key, name in self._unseen.items() if key not in seen}

    def _like(self, name: str) -> str:
        others = {each.lower(): each for each in self._largest if each not in self._limited}
        near = difflib.get_close_matches(name.lower(), others, 1, 0.75)
        return f' (is it "{others[near[0]]}"?)' if near else ""
