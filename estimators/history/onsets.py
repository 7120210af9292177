"""When a count that is far from usual began to leave it, which a window shows only later."""

import numpy as np
from numpy.typing import NDArray

from estimators.history.incidents import Kind
from estimators.history.steps import State
from estimators.history.week import Array

_SIGNS = np.array([[-1], [1]])  # of a departure downwards, and of one upwards


class Onsets:
    """When each column was last not low, and last not high, by more than its noise."""

    def __init__(self, columns: int) -> None:
        self._usual_at = np.full((2, columns), -np.inf)

    def note(self, end: float, z: Array) -> None:
        """Take each column's z-score in the window that ends then."""
        self._usual_at = np.where(_SIGNS * z > 1, self._usual_at, end)

    def began(self, kind: Kind, column: int, end: float, span: float, changed: float) -> float:
        """Say when it began, within the `span` that shows it.

        That was no later than it would take for this share of the span to have `changed`.
        """
        usual_at = float(self._usual_at[int(kind != "audience_drop"), column])
        earliest, latest = end - span, end - span * min(max(changed, 0), 1)
        return min(max(usual_at, earliest), latest) if usual_at < end else earliest

    def select(self, columns: NDArray[np.intp]) -> None:
        """Keep these columns, in this order. -1 is a new one."""
        self._usual_at = np.append(self._usual_at, np.full((2, 1), -np.inf), axis=1)[:, columns]

    def state(self) -> State:
        return {"onsets": self._usual_at}

    def restore(self, state: State, columns: int) -> None:
        """A state from before they were kept has none."""
        self._usual_at = state.get("onsets", np.full((2, columns), -np.inf))
