"""What every method takes and gives.

A method works in expected counts, called means: rate x duration for Poisson users, and
probability x slots for Bernoulli users. Units and input checks are the dispatch's job.
"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

from estimators.limits import Limits
from estimators.mixture.posterior import Posterior
from estimators.profile import Floats, Profile


@dataclass(frozen=True, eq=False, slots=True)
class Solution:
    """`multiplicities[j]` users, the unseen included, have the expected count `means[j]`.

    Atoms may come in any order, and multiplicities may be fractional. `warm` is handed back to
    the same method at the next fit, and must not be changed by it. A method that knows its own
    uncertainty gives a `posterior`.
    """

    means: Floats
    multiplicities: Floats
    warm: object = None
    posterior: Posterior | None = None


Starts: TypeAlias = Iterable[object]
Method = Callable[[Profile, int | None, Limits, Starts], Solution]
"""`solve(profile, slots, limits, warm)`.

The profile is never empty. `slots` is None for Poisson users, and otherwise no count exceeds it.
`warm` has the `Solution.warm` of any earlier fits by this method, to any profiles, slots and
limits. The most promising comes first.
"""
