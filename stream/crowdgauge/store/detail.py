"""What a snapshot is asked to describe."""

import math
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.snapshot import OTHER, WHOLE, Groups

WATCHED = 4096  # users, as a rule; more would find larger cohorts, and slow each snapshot
MORE_LISTED = 40  # than are shown, since a user can be near the top of all parts and top of none
_FEWEST_WATCHED = 256  # users of a partition
_FEWEST_SAMPLED = 256  # users of a group


@dataclass(frozen=True, slots=True)
class Detail:
    """Says which groups, and how many of their users, a snapshot describes."""

    groups: Keys | None = None  # those that get rows of their own; None is all
    with_other: bool = True  # the rest are pooled as OTHER, or else left out
    sample: int = 0  # about so many users are given by their keys
    with_sizes: bool = False  # of every group
    # So many of the whole stream's costliest users are among the WatchedUsers. If it is 0, nobody
    # is but `users`.
    watched: int = 0
    # With them comes anyone whose rate over the window is above this cost a second. Where a limit
    # is set, the store works that out itself.
    watched_above: float = math.inf
    users: Keys | None = None  # these are among them too, in every group that they acted in
    partitions: int = 1  # it is for one of so many, over which a user may be spread

    def watching(self, other: "Detail") -> "Detail":
        """Return this with the watched users of another."""
        return replace(self, watched=other.watched, watched_above=other.watched_above)

    def for_one_of(self, partitions: int) -> "Detail":
        """Return what to ask of each partition: twice its even share of the watched users."""
        share = max(2 * self.watched // max(partitions, 1), _FEWEST_WATCHED)
        return replace(self, watched=min(share, self.watched), partitions=max(partitions, 1))

    def sample_sizes(self, groups: Groups, pooled: int = 0) -> Ints:
        """Return about how many users of each group a snapshot gives by their keys."""
        each = self.sample and max(self.sample // len(groups), _FEWEST_SAMPLED)
        kinds = [groups.group == WHOLE, groups.group == OTHER]
        return np.select(kinds, [self.sample, max(each, pooled)], each)


class Watcher(Protocol):
    """Whoever reads the watched users. Its `detail` may change from one snapshot to the next."""

    @property
    def detail(self) -> Detail: ...
