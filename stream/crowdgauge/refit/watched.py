"""Turns a snapshot's watched users into what the detectors take, and back into names."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

import numpy as np

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.by_limit import limits_by_key, rest_of, under_own_limits
from crowdgauge.store.key_index import KeyIndex, positions
from crowdgauge.store.snapshot import OTHER, WHOLE, WindowSnapshot, key_array
from estimators.detection import COLUMNS, Activity, AllSteps, Limited, UserSteps
from estimators.profile import Floats


class Watched:
    """One window's watched users, with a row for each, whatever groups they acted in."""

    def __init__(self, window: WindowSnapshot, config: Counting) -> None:
        self._window, self._config = window, config
        self._users, self._index = window.watched[window.watched.group == WHOLE], KeyIndex()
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
        own = under_own_limits(window.watched, self._config)
        own_costs = by_column(positions(panes.pairs, own.pairs), len(own), panes.cost)
        owners = self._index.find(own.key).astype(np.int64)
        plain = rest_of(costs, owners, own_costs) if len(own) else costs
        steps = window.transitions.of_groups(key_array(WHOLE))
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
            plain_costs=plain,
            limited=self._limited(owners, own.group, own_costs, plain),
            steps=self._steps(),
            lacks_events=window.lacks_records,
            all_steps=AllSteps(steps.previous, steps.key, steps.count),
        )

    def name_of(self, key: int) -> str:
        """Return a user's id, or nothing if the snapshot does not have it."""
        return self._users.name.string(self._rows[key]) if key in self._rows else ""

    def group_of(self, keys: Iterable[int]) -> str | None:
        """Name the group that nearly all of these users lately acted in, if there is one."""
        rows = (self._rows[key] for key in keys if key in self._rows)
        groups = Counter(map(self._users.group_name.string, rows))
        return next((g for g, n in groups.items() if g and n >= 0.9 * groups.total()), None)

    def main_symbol(self, keys: Iterable[int], since: float) -> tuple[str | None, float]:
        """Return what these users have done most since then, and its share of their events."""
        seen, events = self.activity, Counter[int]()
        first = min(max(int((since - seen.start) * 12 // seen.window), 0), 11)
        for symbol, by_age in (step for key in keys for step in self._steps_of.get(key, ())):
            events[symbol] += sum(by_age[first:])
        if not events.total():
            return None, 0.0
        count, symbol = max(zip(events.values(), events, strict=True))  # Keys settle a tie.
        return self.symbol_names.get(symbol), count / events.total()

    @cached_property
    def _rows(self) -> dict[int, int]:
        return {key: row for row, key in enumerate(self._users.key.tolist())}

    @cached_property
    def _steps_of(self) -> dict[int, list[tuple[int, list[int]]]]:
        steps, by_user = self._window.user_steps, defaultdict(list)
        columns = steps.user.tolist(), steps.symbol.tolist(), steps.by_age.tolist()
        for user, symbol, by_age in zip(*columns, strict=True):
            by_user[user].append((symbol, by_age))
        return by_user

    @cached_property
    def symbol_names(self) -> dict[int, str]:
        names = self._window.step_names
        return dict(zip(names.key.tolist(), names.name.strings(), strict=True))

    def _user_count(self) -> int:
        window, groups = self._window, self._window.groups
        if groups.sampled[0]:
            return int(np.count_nonzero(window.users.group == WHOLE)) << int(groups.level[0])
        return int(window.profile.users[window.profile.group == WHOLE].sum())

    def _limited(self, users: Ints, groups: Keys, costs: Floats, plain: Floats) -> Limited:
        """Add to the rows of groups with their own limit those of the plain limit, if it is set."""
        limits = limits_by_key(self._config)
        if int(WHOLE) in limits:
            users, costs = np.append(users, np.arange(len(plain))), np.concatenate([costs, plain])
            groups = np.append(groups, np.full(len(plain), WHOLE))
        rates = np.array([(each.per_second, each.period) for each in limits.values()])
        at = positions(groups, key_array(*limits))
        return Limited(users, groups, costs, *rates.reshape(-1, 2)[at].T)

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
