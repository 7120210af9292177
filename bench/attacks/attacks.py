"""Makes the rows of each kind of attack, in proportion to a clean log."""

from collections import deque
from dataclasses import dataclass
from itertools import product

import numpy as np
import pandas as pd

from bench.attacks import protocol
from bench.attacks.protocol import KINDS


@dataclass(frozen=True)
class Attack:
    kind: str
    strength: float
    rows: pd.DataFrame

    @property
    def users(self):
        return self.rows.user.unique()

    @property
    def start(self):
        return self.rows.time.min()

    @property
    def end(self):
        return self.rows.time.max()


class Attacker:
    def __init__(self, log, rng):
        self._log, self._rng, self._window = log, rng, log.window
        self._last_id, self._victims = log.rows.user.max(), []
        self._common = self._seldom_repeated = []
        if "action" in log.rows:
            rows = log.by_user
            shares = rows.action.value_counts(normalize=True)
            self._common = sorted(shares.index[shares >= protocol.COMMON_ACTION])
            following = rows.groupby("user").action.shift(-1).dropna()
            actions = rows.action[following.index]
            repeats = (following == actions).groupby(actions).mean()
            self._seldom_repeated = [a for a in self._common if repeats.get(a, 0) < 0.5]

    def far_apart(self, start, stop):
        """Deal one attack into each stretch of `SPACING` windows."""
        attacks, deck, stretch = [], [], protocol.SPACING * self._window
        for first in np.arange(start, stop - stretch, stretch):
            attack = None
            while attack is None:
                deck = deck or self._shuffled()
                attack = self.make(*deck.pop(), first + self._rng.uniform(0, self._window))
            attacks.append(attack)
        return attacks

    def over_limit(self, start, stop):
        """Start every attack that is over the limit between these times."""
        cases = [case for case in self._shuffled() if KINDS[case[0]].over_limit]
        made = (
            self.make(*case, self._rng.uniform(start, stop))
            for case, _ in product(cases, range(protocol.LIMIT_COPIES))
        )
        return [attack for attack in made if attack]

    def make(self, kind, strength, start):
        """Return None if the log has no room for this kind."""
        rng, limit, windows = self._rng, self._log.limit, KINDS[kind].windows
        rows = None
        if kind in ("scraper", "burst"):
            allowances = strength * (windows if kind == "scraper" else 1)
            rows = self._rows(self._new_id(), start, windows, allowances * limit.events)
        elif kind == "costly key" and "weight" in self._log.rows:
            rows = self._rows(self._new_id(), start, windows, windows * protocol.COSTLY_EVENTS)
            rows["weight"] *= strength * windows * limit.cost / rows.weight.sum()
        elif kind == "leaked key" and (victim := self._victim(start)) is not None:
            rows = self._paced(
                self._rows(victim, start, windows, strength * windows * limit.events)
            )
        elif kind == "swarm":
            rows = self._swarm(strength, start, windows)
        elif kind.startswith("loop"):
            size = 1 if kind == "loop of one" else rng.integers(2, 4)
            choices = self._seldom_repeated if size == 1 else self._common
            if len(choices) >= size:
                rows = self._loop(
                    rng.choice(choices, size, replace=False), strength, start, windows
                )
        return None if rows is None else Attack(kind, strength, rows)

    def _shuffled(self):
        cases = [(name, strength) for name, kind in KINDS.items() for strength in kind.strengths]
        return [cases[i] for i in self._rng.permutation(len(cases))]

    def _new_id(self):
        self._last_id += 1
        return self._last_id

    def _rows(self, user, start, windows, events, script=None):
        """Return events at random times, whose cost is to the limit as their number is."""
        rng, limit, count = self._rng, self._log.limit, int(np.ceil(events))
        times = start + np.sort(rng.uniform(0, windows * self._window, count))
        weights = limit.cost / limit.events * rng.uniform(0.5, 1.5, count)
        actions = np.resize(self._script(count) if script is None else script, count)
        return pd.DataFrame({"time": times, "user": user, "action": actions, "weight": weights})

    def _script(self, count):
        """Return actions as the log's users took them, in runs of 10 from anywhere in it."""
        if "action" not in self._log.rows:
            return [""]
        actions = self._log.by_user.action
        starts = self._rng.integers(0, len(actions) - 10, count // 10 + 1)
        return actions.iloc[(starts[:, None] + np.arange(10)).ravel()].to_numpy()

    def _paced(self, rows):
        """Leave out the events that would bring a window too near the limit."""
        limit, weighted = self._log.limit, "weight" in self._log.rows
        most_events, most_cost = protocol.CEILING * limit.events, protocol.CEILING * limit.cost
        inside, cost, kept = deque(), 0.0, []
        for time, weight in zip(rows.time, rows.weight * weighted, strict=True):
            while inside and inside[0][0] <= time - self._window:
                cost -= inside.popleft()[1]
            kept.append(len(inside) + 1 <= most_events and cost + weight <= most_cost)
            if kept[-1]:
                inside.append((time, weight))
                cost += weight
        return rows[kept]

    def _victim(self, start):
        past = self._log.user_windows
        past = past[(past.turn < start // self._window) & ~past.user.isin(self._victims)]
        usual = past.groupby("user")[["events", "cost"]].median()
        light = (usual <= protocol.LIGHT * self._log.limit).all(axis=1) | (usual.events == 1)
        known = past.groupby("user").size() >= protocol.KNOWN_WINDOWS
        if not (known & light).any():
            return None
        self._victims.append(self._rng.choice(usual.index[known & light]))
        return self._victims[-1]

    def _swarm(self, strength, start, windows):
        rng, crowd = self._rng, self._log.user_windows.groupby("turn").size().median()
        pace = max(3, rng.uniform(*protocol.SWARM_PACE) * self._log.limit.events)
        script, members = self._script(int(pace * windows)), []
        for _ in range(max(protocol.SWARM_LEAST[strength], round(strength * crowd))):
            arrival = start + rng.uniform(0, protocol.SWARM_ARRIVAL * self._window)
            events = max(1, rng.poisson(pace * windows))
            rows = self._rows(self._new_id(), arrival, windows, events, script)
            members.append(self._paced(rows.assign(time=rows.time - rows.time[0] + arrival)))
        return pd.concat(members, ignore_index=True)

    def _loop(self, cycle, strength, start, windows):
        rows = self._rows(
            self._new_id(), start, windows, strength * windows * self._log.limit.events
        )
        beats = np.arange(len(rows)) + self._rng.uniform(0, 0.3, len(rows))
        rows = self._paced(rows.assign(time=start + beats * windows * self._window / len(rows)))
        return rows.assign(action=np.resize(cycle, len(rows)))
