"""The transitions that a history learns from, and those that have changed most from usual."""

import heapq
import math
from collections.abc import Mapping

from crowdgauge.report import ChangedTransition
from estimators import Estimate

Transitions = Mapping[str, Mapping[str, int]]  # by the earlier symbol, and then the later one

_LEARNED = 500  # of the commonest; a history keeps fewer than that
_LISTED = 5
_LEAST_CHANGE = 0.01  # of all transitions


def commonest(transitions: Transitions) -> dict[tuple[str, str], int]:
    pairs = {(a, b): count for a, row in transitions.items() for b, count in row.items()}
    return dict(heapq.nlargest(_LEARNED, pairs.items(), key=lambda pair: pair[1]))


def most_changed(
    transitions: Transitions, usual: Mapping[tuple[str, str], Estimate]
) -> tuple[ChangedTransition, ...]:
    """Return those whose share is furthest outside its usual range. A new one had a share of 0."""
    pairs, changes = commonest(transitions), []
    total = sum(pairs.values())
    # Of a transition that history does not keep, it is known only that it was rare.
    rare = Estimate(0, 0, min((each.high for each in usual.values()), default=math.inf))
    for pair in pairs.keys() | usual.keys() if total else ():
        share, was = pairs.get(pair, 0) / total, usual.get(pair, rare)
        beyond = max(share - was.high, was.low - share)
        if beyond >= _LEAST_CHANGE:
            changes.append((-beyond, *pair, share, was.value))
    return tuple(ChangedTransition(*change[1:]) for change in sorted(changes)[:_LISTED])
