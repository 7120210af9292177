"""A family of crowds: atoms that depend on a few parameters, and a Gaussian prior on those."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from estimators.profile import Floats, Ints

Recipe = list[list[Any]]
"""The steps that make a family, each a name and its arguments in plain numbers."""


@dataclass(frozen=True, eq=False)
class Family:
    """Atoms as in `likelihood.Atoms`, and a prior. The first `fixed` atoms are the grid's.

    An atom spreads its users over `width` in log intensity. A level's width is zero.
    """

    columns: Ints
    basis: Floats
    position: Floats
    shift: Ints
    width: Floats
    fixed: int
    centre: Floats
    precision: Floats
    recipe: Recipe

    @property
    def name(self) -> str:
        """Of the shape that it began with."""
        return str(self.recipe[0][0])

    @property
    def is_levels(self) -> bool:
        """Levels have few atoms, and so are cheap to fit closely."""
        return self.name == "levels"

    def pinned(self, parameters: Ints, values: Floats) -> "Family":
        """This family with some parameters held at the given values."""
        hold, target = np.zeros((2, len(self.centre)))
        hold[parameters], target[parameters] = 1e10, values
        precision = self.precision + np.diag(hold)
        centre = np.linalg.solve(precision, self.precision @ self.centre + hold * target)
        recipe = [*self.recipe, ["pinned", parameters.tolist(), values.tolist()]]
        return replace(self, centre=centre.astype(np.float64), precision=precision, recipe=recipe)

    def __add__(self, other: "Family") -> "Family":
        """Both crowds together. `other` has no fixed atoms."""
        size = len(self.centre)
        precision = np.zeros((size + len(other.centre),) * 2)
        precision[:size, :size], precision[size:, size:] = self.precision, other.precision
        return Family(
            np.concatenate([self.columns, other.columns + size]),
            np.concatenate([self.basis, other.basis]),
            np.append(self.position, other.position),
            np.append(self.shift, other.shift + size),
            np.append(self.width, other.width),
            self.fixed,
            np.append(self.centre, other.centre),
            precision,
            self.recipe + other.recipe,
        )
