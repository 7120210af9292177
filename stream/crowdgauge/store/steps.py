"""The transitions of single users, kept only for the few who are busiest or near a limit."""

import numpy as np
from msgspec.structs import replace

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys, Text
from crowdgauge.state.format import State
from crowdgauge.store.columns import Flags, Rows32, grown
from crowdgauge.store.counts import Added, SlidingCounts
from crowdgauge.store.key_index import KeyIndex, positions
from crowdgauge.store.names import Names
from crowdgauge.store.ring import PARTS
from crowdgauge.store.snapshot import (
    MOST_STEPS,
    OTHER,
    SymbolNames,
    UserSteps,
    WindowSnapshot,
)
from crowdgauge.store.symbols import SymbolTable
from crowdgauge.store.tally import tally_of
from crowdgauge.store.trails import tags_in, tags_of
from crowdgauge.store.users import UserTable
from estimators.profile import Floats

# So many users are followed for their events, for their cost, and for being near a limit. More
# would show the loops of lesser users, and put more of all events through one more table.
_FOLLOWED = 256, 256, 2048
_NEWCOMERS = 768  # may join before the least are dropped, which copies the table
_STEPS_KEPT = 4 * MOST_STEPS  # of each user: with their names, and when memory is short


class StepTable(SlidingCounts):
    """Its groups are the users who are followed. A key is a pair of tags, named as the second."""

    def __init__(self, users: UserTable) -> None:
        super().__init__(users.ring, KeyIndex(), 0, names_kept=_STEPS_KEPT)
        self._users, self._user_names = users, Names()
        self._entry = np.zeros(3)  # for each of `_FOLLOWED`, what a newcomer must be above
        self._most = _NEWCOMERS

    @property
    def nbytes(self) -> int:
        return super().nbytes + self.group_index.nbytes + self._user_names.nbytes

    def admit(self, added: Added, names: Text) -> None:
        """Begin to follow those of a batch's users, whose `names` these are, who have earned it."""
        users, groups, costs = self._users, added.tally.groups, added.scores
        floors = users.floors.by_group().clip(self._entry[2])
        if groups[:1].any():
            due = costs > floors.take(groups)
        else:
            counts = users.counts.take(added.rows) if users.weighted else costs
            due = (counts > self._entry[0]) | (costs > min(floors[0], self._entry[1]))
        firsts = added.tally.firsts.compress(due)
        firsts = firsts[self.group_index.find(names.keys().take(firsts)) < 0]
        if len(firsts):
            new = names[firsts[distinct(names.keys()[firsts]).firsts]]
            if self.group_index.size + len(new) > self._most:
                new = new[self._make_way(new.keys())]
            self._follow(new.keys(), new)

    def add_steps(self, added: Added, pairs: Keys, places: Ints, symbols: Text) -> None:
        """Count the whole stream's events, as far as they are those of users who are followed."""
        followed = self.group_index.find(added.tally.keys).take(added.tally.inverse)
        events = np.flatnonzero(followed >= 0)
        columns = pairs.take(events), followed.take(events), places.take(events)
        steps = self._count(tally_of(*columns, self.group_index.keys))
        self._name(steps, symbols, events.take(steps.tally.firsts))

    def expire(self, places: Ints) -> None:
        """Call it after the users have expired, so that newcomers need only beat what is left."""
        super().expire(places)
        if self._entry.any():
            counts, costs = self._standing(self.group_index.keys[self.group_index.rows()])
            left = map(_nth_highest, (counts, costs, costs), _FOLLOWED)
            self._entry = np.minimum(self._entry, list(left))

    def shed(self) -> None:
        """Take each user's rarer steps together, as steps from and to OTHER."""
        labels = np.arange(self.group_index.rows_used, dtype=np.int32)
        before, keys = self.nbytes, np.zeros(self.index.rows_used, np.uint64)
        kept = self.busiest(labels, np.full(len(labels), _STEPS_KEPT))
        keys[kept] = self.keys(kept)
        self.rekey(keys)
        if 4 * self.nbytes >= 3 * before:  # Then the lesser half of the users start afresh.
            sizes = np.bincount(self.groups, self.counts, len(labels))
            self.keep_only((sizes > np.median(sizes[sizes > 0]))[self.groups])

    def busiest_users(self, count: int) -> Ints:
        """Return the rows of the users with the most events, so many at most."""
        rows = self._rows_of(self.group_index.keys[self.group_index.rows()])
        return self._users.highest(self._users.counts, rows[rows >= 0], min(count, _FOLLOWED[0]))

    def describe(self, window: WindowSnapshot, symbols: SymbolTable) -> WindowSnapshot:
        """Add the steps of a snapshot's watched users, and any of their names that it lacks."""
        watched, oldest = window.watched, self.ring.oldest_at(window.end or 0)
        if (followed := self.group_index.find(watched.key)).max(initial=-1) < 0:
            return window
        if len(lacking := np.flatnonzero((followed >= 0) & (watched.name.lengths == 0))):
            names, order = self._user_names.of(followed[lacking]), np.arange(len(watched))
            order[lacking] = len(watched) + np.arange(len(lacking))
            watched = replace(watched, name=Text.joined([watched.name, names])[order])
        wanted = np.zeros(self.group_index.rows_used + 1, np.bool_)
        wanted[followed] = True
        rows = np.flatnonzero((self.counts > 0) & wanted[self.groups])
        ages = np.roll(self.ring.ranges(PARTS), oldest % self.ring.panes)
        by_age = self.by_part(rows, ages)[0]
        tags = tags_in(self.keys(rows))
        keys, names = self._symbols(rows, tags[1], distinct(np.concatenate(tags)).keys, symbols)
        known = np.append(keys, OTHER)
        previous, following = (known[positions(each, tags_of(keys))] for each in tags)
        users = self.group_index.keys[self.groups[rows]]
        steps = UserSteps(users, previous, following, by_age).shortened()
        used = positions(keys, distinct(np.append(steps.previous, steps.symbol)).keys) >= 0
        step_names = SymbolNames.joined([SymbolNames(keys, names)[used & (names.lengths > 0)]])
        return replace(window, watched=watched, user_steps=steps, step_names=step_names)

    def saved(self, oldest: int) -> State:
        rows = self.group_index.rows()
        names = self._user_names.of(rows)
        return self.state(oldest) | {
            "user_rows": rows,
            "users": self.group_index.keys[rows],
            "user_names": [names.data, names.lengths],
            "entry": self._entry.copy(),
            "most": self._most,
        }

    def restore_saved(self, state: State) -> None:
        rows = np.zeros(state["user_rows"].max(initial=0) + 1, np.int32)
        names = Text.packed(*map(np.array, state["user_names"]))
        rows[state["user_rows"]] = self._follow(np.array(state["users"]), names)
        self._entry, self._most = np.array(state["entry"]), state["most"]
        self.restore(state, rows)

    def _follow(self, keys: Keys, names: Text) -> Rows32:
        rows = self.group_index.add(keys)
        self._user_names.numbers = grown(self._user_names.numbers, self.group_index.rows_used)
        self._user_names.give(rows, names)
        self._make_room()
        return rows

    def _make_way(self, new: Keys) -> Flags:
        """Drop those who are no longer among the highest, and tell which of the `new` are."""
        rows = self.group_index.rows()
        keys = np.append(self.group_index.keys[rows], new)
        counts, costs = self._standing(keys)
        near = positions(keys, np.unique(self._users.keys(self._users.near_a_limit()))) >= 0
        keep = np.zeros(len(keys), np.bool_)
        for i, scores in enumerate((counts, costs, costs * near)):
            least = self._entry[i] = _nth_highest(scores, _FOLLOWED[i])
            above, tied = scores > least, np.flatnonzero((scores == least) & (scores > 0))
            keep |= above
            keep[tied[: _FOLLOWED[i] - above.sum()]] = True
        self._most, gone = int(keep.sum()) + _NEWCOMERS, rows[~keep[: len(rows)]]
        if len(gone):
            self.keep_only(~np.isin(self.groups, gone))
            self.group_index.remove(gone)
            self._user_names.numbers[gone] = 0
            self._user_names.compact(np.flatnonzero(self._user_names.numbers))
        return keep[len(rows) :]

    def _rows_of(self, keys: Keys) -> Ints:
        return self._users.find(keys, np.zeros(len(keys), np.int32)).astype(np.int64)

    def _standing(self, keys: Keys) -> tuple[Floats, Floats]:
        """Return these users' events and costs, which are 0 for those who have left."""
        rows = self._rows_of(keys)
        present = (rows >= 0).astype(np.float64)
        return self._users.counts[rows] * present, self._users.costs[rows] * present

    def _symbols(
        self, rows: Ints, seconds: Keys, tags: Keys, symbols: SymbolTable
    ) -> tuple[Keys, Text]:
        """Return the key and name of each tag that is known. `seconds` are those that name rows."""
        held = np.flatnonzero((symbols.groups == 0) & (symbols.counts > 0))
        held = held[positions(tags_of(symbols.keys(held)), tags) >= 0]
        ours = (self.names.numbers[rows] > 0) & (seconds > 0)
        our_names = self.names.of(rows[ours][distinct(seconds[ours]).firsts])
        keys = np.append(our_names.keys(), symbols.keys(held))
        firsts = distinct(tags_of(keys)).firsts
        return keys[firsts], Text.joined([our_names, symbols.names.of(held)])[firsts]


def _nth_highest(scores: Floats, n: int) -> float:
    return float(np.partition(scores, -n)[-n]) if len(scores) >= n else 0.0
