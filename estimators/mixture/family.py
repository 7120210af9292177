"""A family of crowds: atoms that depend on a few parameters, and a Gaussian prior on those."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from estimators.mixture.likelihood import Atoms
from estimators.profile import Floats, Ints

Recipe = tuple[tuple[Any, ...], ...]
"""The steps that make a family, each a name and its arguments in plain numbers."""

# Fits of like crowds share their families, which saves both time and memory. Each function that
# makes one remembers this many.
SHARED_FAMILIES = 1024


@dataclass(eq=False, slots=True)
class Family:
    """Atoms, and a prior with this `centre` and `precision`. It is shared, so it never changes."""

    atoms: Atoms
    centre: Floats
    precision: Floats
    recipe: Recipe
    name: str = field(init=False)  # of the shape that its recipe begins with
    is_levels: bool = field(init=False)  # those have few atoms, and so are cheap to fit closely
    log_normaliser: float = field(init=False)  # of the prior, without the powers of 2 pi

    def __post_init__(self) -> None:
        self.name = self.recipe[0][0]
        self.is_levels = self.name == "levels"
        self.log_normaliser = float(np.linalg.slogdet(self.precision)[1]) / 2

    def pinned(self, parameters: Ints, values: Floats) -> "Family":
        """Return this family with some parameters held at the given values."""
        hold, target = np.zeros((2, len(self.centre)))
        hold[parameters], target[parameters] = 1e10, values
        precision = self.precision + np.diag(hold)
        centre = np.linalg.solve(precision, self.precision @ self.centre + hold * target)
        recipe = (*self.recipe, ("pinned", parameters.tolist(), values.tolist()))
        return Family(self.atoms, centre.astype(np.float64), precision, recipe)

    def __add__(self, other: "Family") -> "Family":
        """Return the family of both crowds together. `other` must have no fixed atoms."""
        return _joined(self, other)


@lru_cache(SHARED_FAMILIES)
def _joined(first: Family, second: Family) -> Family:
    size = len(first.centre)
    precision = np.zeros((size + len(second.centre),) * 2)
    precision[:size, :size], precision[size:, size:] = first.precision, second.precision
    atoms = _joined_atoms(first.atoms, second.atoms, size)
    centre = np.concatenate([first.centre, second.centre])
    return Family(atoms, centre, precision, first.recipe + second.recipe)


@lru_cache(128)
def _joined_atoms(first: Atoms, second: Atoms, size: int) -> Atoms:
    """Append the `second` atoms, whose parameters follow the `size` of the first."""
    return Atoms(
        np.concatenate([first.columns, second.columns + size]),
        np.concatenate([first.basis, second.basis]),
        np.append(first.position, second.position),
        np.append(first.shift, second.shift + size),
        np.append(first.width, second.width),
        first.fixed,
    )
