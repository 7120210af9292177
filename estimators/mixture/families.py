"""The shapes that a crowd may have.

`size` is a log number of users and `place` a log intensity, around which a prior is centred. Saved
warm starts name these functions and their arguments, so a shape that changes needs a new name.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from estimators.mixture.family import Family, Recipe
from estimators.mixture.grid import STEP, Grid
from estimators.profile import Floats, Ints

KNOTS = 24
SIZE_SD = 3.0  # of a log number of users, around the number seen
PLACE_SD = 2.0  # of a log intensity, around that of the typical user seen
LEVEL_GAP, LEVEL_GAP_SD = 1.5, 0.8  # neighbouring levels differ about fourfold in rate
LEVEL_DROP, LEVEL_DROP_SD = 0.7, 1.3  # and the busier one has about half as many users
CEILING, FLOOR = -1, 1  # the direction from an edge into the crowd
CLIPPED_KNOTS = 11  # one to each e-fold of intensity
# In the spike, as many users as there are in this many e-folds beside it, within a factor of two.
SPIKE_WIDTH, SPIKE_SD = 0.8, 0.7


def _cubic_pieces(offset: Floats) -> Floats:
    """The four uniform cubic B-splines that are not zero at `offset` into a span."""
    pieces = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
    return np.asarray(offset[:, None] ** np.arange(4) @ pieces)


def splines(
    grid: Grid, size: float, place: float, priors: list[tuple[float, float]]
) -> list[Family]:
    """Log density a cubic spline in log intensity, for each (stiffness, curvature) in `priors`.

    Stiffness penalises third differences, so the stiffest spline is a lognormal. Its curvature at
    `place` is expected to be about `-curvature`.
    """
    atoms = len(grid.position)
    span = max(grid.position[-1] - grid.position[0], STEP) / (KNOTS - 3)
    at = (np.append(grid.position, place) - grid.position[0]) / span
    first = np.clip(np.floor(at), 0, KNOTS - 4).astype(np.int64)
    basis, columns = _cubic_pieces(np.clip(at - first, 0, 1)), first[:, None] + np.arange(4)

    local = np.zeros(KNOTS)
    local[columns[-1]] = basis[-1]
    slope = np.gradient(np.eye(KNOTS), span, axis=0, edge_order=2)
    shape = np.array([local, local @ slope, local @ slope @ slope])
    third = np.diff(np.eye(KNOTS), 3, axis=0)
    distance = (np.arange(KNOTS) - 1 - at[-1]) * span
    width = np.full(atoms, grid.position[1] - grid.position[0])
    template = (columns[:-1], basis[:-1], grid.position, np.full(atoms, -1), width, atoms)
    families = []
    for stiffness, curvature in priors:
        scaled = shape / np.array([[SIZE_SD], [1 + curvature], [2 * curvature]])
        centre = size + math.log(STEP) - curvature * distance**2 / 2
        precision = stiffness * third.T @ third + scaled.T @ scaled
        recipe: Recipe = [["spline", size, place, stiffness, curvature]]
        families.append(Family(*template, centre, precision, recipe))
    return families


def _sliding(
    offsets: Floats, shape: Floats, centre: list[float], sd: list[float], step: list[Any]
) -> Family:
    """Log density `theta[0] + theta[1] * shape` at `offsets` from the log intensity `theta[2]`."""
    atoms = len(offsets)
    basis, columns, shift = np.zeros((atoms, 4)), np.zeros((atoms, 4), np.int64), np.full(atoms, 2)
    basis[:, 0], basis[:, 1], columns[:, 1] = 1, shape, 1
    precision = np.diag(np.array(sd) ** -2.0)
    width = np.full(atoms, offsets[1] - offsets[0])
    return Family(columns, basis, offsets, shift, width, 0, np.array(centre), precision, [step])


def power_law(size: float, place: float) -> Family:
    """Pareto rates, as a finite Zipf crowd has: a sharp floor, which no spline can follow."""
    offsets = STEP * (np.arange(200) + 0.5)
    centre, sd = [size + math.log(STEP), 1.3, place - 1], [SIZE_SD, 1.0, PLACE_SD]
    return _sliding(offsets, -offsets, centre, sd, ["power_law", size, place])


def capped(size: float, place: float, depth: float) -> Family:
    """A power law from a sharp ceiling, as under a rate limit, down `depth` in log intensity.

    Rates are evenly spread if `theta[1] = 1`, and log rates are if it is 0.
    """
    offsets = STEP * (np.arange(-round(depth / STEP), 0, dtype=np.float64) + 0.5)
    centre, sd = [size + math.log(STEP), 0.7, place + 1], [SIZE_SD, 1.0, PLACE_SD]
    return _sliding(offsets, offsets, centre, sd, ["capped", size, place, depth])


def gamma(size: float, place: float) -> Family:
    """Gamma rates, which give negative binomial counts. `theta[1]` is the shape."""
    offsets = STEP * np.arange(-140.0, 80)
    shape = offsets - np.expm1(offsets)
    centre, sd = [size + math.log(STEP), 1.0, place], [SIZE_SD, 2.0, PLACE_SD]
    return _sliding(offsets, shape, centre, sd, ["gamma", size, place])


def hump(size: float, place: float) -> Family:
    """A busier minority with lognormal rates. `theta[1]` is the precision of their log rates."""
    offsets = 2 * STEP * np.arange(-20.0, 21)
    centre, sd = [size - 4.5, 4.0, place + 1.5], [SIZE_SD / 2, 2.0, PLACE_SD / 2]
    return _sliding(offsets, -(offsets**2) / 2, centre, sd, ["hump", size, place])


def clipped(size: float, place: float, side: int, stiffness: float) -> Family:
    """A spline that ends at a `CEILING` or a `FLOOR`, where the users from beyond it form a spike.

    A rate limit makes the one and a heartbeat the other. `theta` holds the spline's coefficients,
    then the spike's log users and its log intensity.
    """
    *atoms, precision = _clipped_template(side, stiffness)
    edge, knots = size - 1.5, np.arange(CLIPPED_KNOTS) - 1
    spline = edge + math.log(STEP) - 0.3 * (knots**2 - 1 / 3)
    centre = np.append(spline, [edge + math.log(SPIKE_WIDTH), place - side])
    columns, basis, position, shift, width = atoms
    recipe = [["clipped", size, place, side, stiffness]]
    return Family(columns, basis, position, shift, width, 0, centre, precision, recipe)


@cache
def _clipped_template(side: int, stiffness: float) -> tuple[Any, ...]:
    """The atoms and the prior's precision, which do not depend on the crowd."""
    depth = np.arange(STEP / 2, CLIPPED_KNOTS - 3, STEP)
    first = depth.astype(np.int64)
    basis = np.vstack([_cubic_pieces(depth - first), [1, 0, 0, 0]])
    columns = np.vstack([first[:, None] + np.arange(4), [CLIPPED_KNOTS] * 4])
    shift, width = np.full(len(basis), CLIPPED_KNOTS + 1), np.append(np.full(len(depth), STEP), 0)

    unit = np.eye(CLIPPED_KNOTS + 2)
    height, slope, curvature = (
        np.array([[1 / 6, 4 / 6, 1 / 6], [-0.5, 0, 0.5], [1, -2, 1]]) @ unit[:3]
    )
    third = np.diff(unit[:-2], 3, axis=0) * math.sqrt(stiffness)
    spike, place = (unit[-2] - height) / SPIKE_SD, unit[-1] / PLACE_SD
    scaled = np.vstack([height / SIZE_SD, slope, curvature / 0.4, third, spike, place])
    return columns, basis, np.append(side * depth, 0), shift, width, scaled.T @ scaled


def levels(count: int, size: float, place: float) -> Family:
    """`count` kinds of alike users: `theta` holds their log numbers, then their log intensities."""
    columns, basis, precision = _levels_template(count)
    rank, zeros = np.arange(count), np.zeros(count)
    middle = rank - (count - 1) / 2
    centre = np.append(size - math.log(count) - LEVEL_DROP * middle, place + LEVEL_GAP * middle)
    recipe = [["levels", count, size, place]]
    return Family(columns, basis, zeros, count + rank, zeros, 0, centre, precision, recipe)


@cache
def _levels_template(count: int) -> tuple[Ints, Floats, Floats]:
    """The columns, the basis and the prior's precision, which do not depend on the crowd."""
    basis = np.zeros((count, 4))
    basis[:, 0] = 1
    steps = np.diff(np.eye(count), axis=0)
    precision = np.zeros((2 * count, 2 * count))
    precision[:count, :count] = steps.T @ steps / LEVEL_DROP_SD**2 + 1 / (count * SIZE_SD) ** 2
    precision[count:, count:] = steps.T @ steps / LEVEL_GAP_SD**2 + 1 / (count * PLACE_SD) ** 2
    return np.tile(np.arange(count)[:, None], 4), basis, precision


def bulk(size: float, place: float) -> Family:
    """One level that holds a good part of the crowd, at an ordinary rate."""
    return replace(levels(1, size - 1, place), precision=np.eye(2), recipe=[["bulk", size, place]])


def rebuild(recipe: Recipe, grid: Grid) -> Family:
    """The family with this recipe."""
    makers: dict[str, Callable[..., Family]] = {
        "spline": lambda size, place, *prior: splines(grid, size, place, [prior])[0],
        "power_law": power_law,
        "capped": capped,
        "gamma": gamma,
        "hump": hump,
        "clipped": clipped,
        "levels": levels,
        "bulk": bulk,
    }
    *earlier, (name, *arguments) = recipe
    if name == "pinned":
        return rebuild(earlier, grid).pinned(*map(np.array, arguments))
    last = makers[name](*arguments)
    return rebuild(earlier, grid) + last if earlier else last
