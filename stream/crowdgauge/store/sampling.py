"""What is kept of the users when they do not all fit in memory.

Two sets survive a shedding. Users whose key is under a threshold are a fair sample with exact
counts, and stand for the crowd. The busiest users stay whatever their key, as in lossy counting
(Manku and Motwani, 2002), so each shedding can shorten a count by at most the largest one dropped.
With a weight the costliest stay too, and the same holds of their weights.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.columns import Flags
from estimators import Profile

# Shares of the rows held before a shedding. Larger ones are more precise, and shed more often.
SAMPLE_SHARE = 1 / 4
BUSY_SHARE = 1 / 16
# A count this many times the most it can be short by is taken as it stands, not from the sample.
TRUSTED_ABOVE = 4


def in_sample(keys: Keys, levels: ArrayLike) -> Flags:
    """Tell which keys are in the sample of one in 2^level, which is the same in any process."""
    inside: Flags = keys <= np.uint64(2**64 - 1) >> np.asarray(levels, np.uint64)
    return inside


def level_for(users: ArrayLike, room: ArrayLike) -> Ints:
    """Return the least level at which a sample of so many users fits."""
    ratio = np.maximum(users, 1) / np.maximum(room, 1)
    return np.asarray(np.ceil(np.log2(ratio)).clip(0, 63), np.int64)


def busy_above(counts: NDArray[Any]) -> float:
    """Return a count, or a weight, that at most `BUSY_SHARE` of these exceed."""
    rank = len(counts) - 1 - int(len(counts) * BUSY_SHARE)
    return float(np.partition(counts, rank)[rank]) if len(counts) else 0


def whole_profile(sample: Profile, held: Profile, level: int, undercount: int) -> Profile:
    """Take small counts from the sample, scaled up, and large ones from all users held."""
    cut = TRUSTED_ABOVE * undercount
    small, large = sample.counts <= cut, held.counts > cut
    return Profile(
        np.r_[sample.counts[small], held.counts[large]],
        np.r_[sample.prevalences[small] << level, held.prevalences[large]],
    )


def events_of(sample: Profile, events_by_part: Ints) -> Ints:
    """Return the sample's own events in each part, taken to be spread as everyone's are."""
    share = sample.events / max(int(events_by_part.sum()), 1)
    return np.asarray(np.ceil(events_by_part * share), np.int64)
