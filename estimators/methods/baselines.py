"""The two estimators that Acharya et al. compare PML with. Each takes counts at face value."""

import numpy as np

from estimators.limits import Limits
from estimators.methods.interface import Solution, Starts
from estimators.profile import Profile


def empirical(profile: Profile, slots: int | None, limits: Limits, warm: Starts) -> Solution:
    """Take each user's count for their mean, and add no unseen users."""
    means = np.clip(profile.counts.astype(np.float64), limits.min_mean, limits.max_mean)
    return Solution(means, profile.prevalences.astype(np.float64))


def laplace(profile: Profile, slots: int | None, limits: Limits, warm: Starts) -> Solution:
    """Add one to each count, which gives the user's posterior mean under a flat prior.

    There are unseen users only as far as the limits demand them.
    """
    counts = np.append(0.0, profile.counts)
    means = counts + 1 if slots is None else slots * (counts + 1) / (slots + 2)
    unseen = max(0.0, limits.min_users - profile.users)
    return Solution(
        np.clip(means, limits.min_mean, limits.max_mean), np.append(unseen, profile.prevalences)
    )
