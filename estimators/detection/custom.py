"""Tells whether going round a cycle of actions is only how the service works, for now.

History cannot say so when a release has just changed everyone's order, so the crowd is asked.
"""

import math
from functools import cached_property

import numpy as np

from estimators.detection.activity import Activity, Bools, Keys
from estimators.profile import Ints

STRAY_COST = 3  # events of a loop that any other step cancels; more breaks a loop more easily
COMMON = 0.8  # If others take a cycle's steps this often, given the chance, no run is a loop.
LUCK = 0.001  # A loop is rarer than this among all the chances that the others had.
_FEWEST_CHANCES = 15  # from which the others' habit can be told
_MOST_VOTES = 3  # of one user's chances, so that a few who are not yet suspected set no custom


class Custom:
    """How often users who are not suspected follow a cycle's actions with the next in the cycle."""

    def __init__(self, seen: Activity, cycle: Ints, suspects: Ints) -> None:
        """`cycle` has rows of the Activity's steps, and `suspects` rows of its users."""
        self._seen, steps = seen, seen.steps
        self._previous, self._action = steps.previous[cycle], steps.action[cycle]
        self._could, self._did = self._matching(steps.previous, steps.action)
        self._suspected = np.isin(steps.user, suspects)
        others = self._could & ~self._suspected
        self._whose, self._chances = steps.user[others], steps.counts[others]
        self._taken = self._chances * self._did[others, None]
        self._by_luck: dict[tuple[int, int], float] = {}

    def explains(self, repeats: float, start: int, stop: int) -> bool:
        """Tell whether the others might repeat as often by luck, from one twelfth up to another."""
        if (start, stop) not in self._by_luck:
            self._by_luck[start, stop] = self._reached_by_luck(start, stop)
        return repeats <= self._by_luck[start, stop]

    def _reached_by_luck(self, start: int, stop: int) -> float:
        if _is_common(int(self._taken.sum()), int(self._chances.sum())):
            return math.inf
        taken, chances = (
            np.bincount(self._whose, each[:, start:stop].sum(axis=1))
            for each in (self._taken, self._chances)
        )
        if chances.sum() < _FEWEST_CHANCES:
            return math.inf if self._are_suspects_like_the_rest else 0
        votes = _MOST_VOTES / np.maximum(chances, _MOST_VOTES)
        rarity = _rarity(float((taken @ votes + 0.5) / (chances @ votes + 1)))
        return math.log(chances.sum() / LUCK) / rarity if rarity > 0 else math.inf

    @cached_property
    def _are_suspects_like_the_rest(self) -> bool:
        """When all whose steps are kept are suspects, only the whole window's counts are left."""
        previous, action, counts = self._seen.all_steps
        chances, taken = (int(counts[each].sum()) for each in self._matching(previous, action))
        their_chances, theirs = (
            int(self._seen.steps.counts[each & self._suspected].sum())
            for each in (self._could, self._did)
        )
        return _is_common((taken - theirs) * their_chances / theirs, chances - their_chances)

    def _matching(self, previous: Keys, action: Keys) -> tuple[Bools, Bools]:
        """Tell which steps start from one of the cycle's actions, and which are its own."""
        could = previous[:, None] == self._previous
        return np.asarray(could.any(1)), np.asarray(
            (could & (action[:, None] == self._action)).any(1)
        )


def _is_common(taken: float, chances: float) -> bool:
    return bool(chances >= _FEWEST_CHANCES and taken >= COMMON * chances)


def _rarity(share: float) -> float:
    """Return r, where exp(-r) is how much rarer a run is for each more repeat that it reaches.

    This share of the steps add one to a run, and the rest cost STRAY_COST. So by Lundberg's bound
    r is the largest root of share * exp(r) + (1 - share) * exp(-STRAY_COST * r) = 1.
    """
    rarity = -math.log(share)
    for _ in range(50):
        rarity = math.log((1 - (1 - share) * math.exp(-STRAY_COST * rarity)) / share)
    return rarity
