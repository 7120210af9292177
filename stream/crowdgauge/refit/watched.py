"""Turns a snapshot's watched users into what the detectors take, and back into names."""

from functools import cached_property

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.groups import group_key
from crowdgauge.store.key_index import KeyIndex, positions
from crowdgauge.store.snapshot import OTHER, WHOLE, WindowSnapshot, key_array
from estimators.detection import COLUMNS, Activity, Limited, UserSteps
from estimators.profile import Floats


class Watched:
    """One window's watched users, with a row for each, whatever groups they acted in."""

    def __init__(self, window: WindowSnapshot, config: Counting) -> None:
        self._window, self._config = window, config
        self._own = key_array(*(group_key(name) for name in config.limits if name))
        rows = window.watched[np.argsort(window.watched.group != WHOLE, kind="stable")]
        self._users, self._index = rows.reduced(rows.key), KeyIndex()
        self._index.add(self._users.key)

    @cached_property
    def activity(self) -> Activity:
        window, users, ring = self._window, self._users, self._window.ring
        end, panes = window.end or 0, window.user_panes
        start = ring.start_of(ring.oldest_at(end))
        ages = ring.pane_of(end) - panes.pane
        columns = np.where(ages < ring.panes, COLUMNS - 1 - ages * COLUMNS // ring.panes, -1)

        def by_column(rows: np.ndarray, count: int, values: Ints | Floats) -> Floats:
            cells = np.where((rows < 0) | (columns < 0), count * COLUMNS, rows * COLUMNS + columns)
            sums = np.bincount(cells, values, count * COLUMNS + 1)
            return sums[:-1].reshape(count, COLUMNS).astype(np.float64, copy=False)

        rows = positions(panes.pairs, users.pairs)
        counts = by_column(rows, len(users), panes.count)
        costs = by_column(rows, len(users), panes.cost) if window.weighted else counts
        own = window.watched.of_groups(self._own)
        own_costs = by_column(positions(panes.pairs, own.pairs), len(own), panes.cost)
        return Activity(
            start=start / SECOND,
            end=(end + 1) / SECOND,
            window=ring.length / SECOND,
            observed=(end + 1 - max(start, window.start or start)) / SECOND,
            users=self._user_count(),
            events=window.events,
            cost=float(window.groups.cost[0]),
            keys=users.key,
            first=users.first / SECOND,
            last=users.last / SECOND,
            counts=counts,
            costs=costs,
            limited=self._limited(costs, self._index.find(own.key), own.group, own_costs),
            steps=self._steps(),
        )

    def names(self, keys: Keys) -> dict[int, str]:
        """Return the ids of those of these users that the snapshot has one for."""
        users = self._users[(rows := self._index.find(keys))[rows >= 0]]
        named = zip(users.key.tolist(), users.name.strings(), strict=True)
        return {key: name for key, name in named if name}

    def group_of(self, keys: Keys) -> str | None:
        """Name the group that nearly all of these users lately acted in, if there is one."""
        groups = self._users.group_name[(rows := self._index.find(keys))[rows >= 0]]
        _, firsts, users = np.unique(groups.keys(), return_index=True, return_counts=True)
        if not len(groups) or users.max() < 0.9 * len(groups):
            return None
        return groups.string(firsts[users.argmax()]) or None

    def main_symbol(self, keys: Keys, since: float) -> tuple[str | None, float]:
        """Return what these users have done most since then, and its share of their events."""
        seen, steps = self.activity, self._window.user_steps
        rows = np.isin(steps.user, keys)
        first = int(np.clip((since - seen.start) * 12 // seen.window, 0, 11))
        symbols, of_step = np.unique(steps.symbol[rows], return_inverse=True)
        events = np.bincount(of_step, steps.by_age[rows, first:].sum(axis=1))
        if not events.sum():
            return None, 0.0
        name = self.symbol_names.get(int(symbols[events.argmax()]))
        return name, float(events.max() / events.sum())

    @cached_property
    def symbol_names(self) -> dict[int, str]:
        names = self._window.step_names
        return dict(zip(names.key.tolist(), names.name.strings(), strict=True))

    def _user_count(self) -> int:
        window, groups = self._window, self._window.groups
        if groups.sampled[0]:
            return int(np.count_nonzero(window.users.group == WHOLE)) << int(groups.level[0])
        return int(window.profile.users[window.profile.group == WHOLE].sum())

    def _limited(self, costs: Floats, users: np.ndarray, groups: Keys, own: Floats) -> Limited:
        """Add to the rows of groups with their own limit those of the plain limit, if it is set."""
        limits = self._config.limits
        if None in limits:
            plain = costs.copy() if len(own) else costs
            np.subtract.at(plain, users, own)
            users, own = np.append(users, np.arange(len(costs))), np.concatenate([own, plain])
            groups = np.append(groups, np.full(len(costs), WHOLE))
        keys = key_array(*(group_key(name) if name else WHOLE for name in limits))
        rates = np.array([(each.per_second, each.period) for each in limits.values()]).reshape(
            -1, 2
        )
        return Limited(users.astype(np.int64), groups, own, *rates[positions(groups, keys)].T)

    def _steps(self) -> UserSteps:
        """Where order is not known, an action is taken to follow itself. So one can still loop."""
        steps = self._window.user_steps
        steps = steps[self._index.find(steps.user) >= 0]
        previous = steps.symbol if self._window.unordered else steps.previous
        known = (previous != OTHER) & (steps.symbol != OTHER)
        pairs = steps.user + previous * np.uint64(3) + steps.symbol * np.uint64(5)
        steps = type(steps)(steps.user, previous, steps.symbol, steps.by_age)[known]
        steps = steps.reduced(pairs[known], by_age=np.add)
        users = self._index.find(steps.user).astype(np.int64)
        return UserSteps(users, steps.previous, steps.symbol, steps.by_age)
