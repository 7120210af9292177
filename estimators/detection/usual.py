"""How far a stream's ordinary users go, which is what every detector must be passed by.

A threshold stands a margin above the peak of an ordinary day. So it is seldom passed by chance,
whatever the shape of the crowd and however its users act.
"""

import math

import numpy as np

from estimators.detection.activity import Keys, rows_among
from estimators.history.steps import DAY, HOUR, WEEK, Rows, State
from estimators.profile import Floats, Ints

DAYS = 35
MOST_REMEMBERED = 2**17  # users or cycles; those who came least and longest ago are forgotten
HALF_LIFE = 8 * WEEK  # of one's own peak, so that an old one does not excuse everything forever
_SIZES, _SMALLEST = 160, -40  # half octaves of a peak, and the lowest one


class DailyPeaks:
    """The highest value of each column on each of the last days that had any."""

    def __init__(self, window: float, columns: int, one_in: int) -> None:
        """The highest day of every `one_in` is set aside as exceptional."""
        self._window, self._one_in, self._days = window, one_in, Rows(DAYS, columns)
        self.windows = 0  # that have been added
        self.usual: Floats = np.full(columns, np.nan)  # the highest of the other days

    @property
    def seconds(self) -> float:
        """The time that it has learned from."""
        return self.windows * self._window

    @property
    def caution(self) -> float:
        """The factor for having seen little: 5 after an hour, 1.4 after a day, and then near 1."""
        return math.sqrt(1 + DAY / max(self.seconds, HOUR))

    def add(self, end: float, values: Floats) -> None:
        """Add the peaks of the window that ends then. NaN is not known."""
        day = math.ceil(end / max(DAY, self._window))
        self._days.put(day, np.fmax(self._days.take([day])[0], values))
        self.windows += 1
        self._rank()

    def state(self) -> State:
        return self._days.state() | {"windows": self.windows}

    def restore(self, state: State) -> None:
        self._days.restore(state)
        self.windows = state["windows"]
        self._rank()

    def _rank(self) -> None:
        highest_first = -np.sort(-self._days.values, axis=0)
        places = np.isfinite(highest_first).sum(axis=0) // self._one_in
        self.usual = highest_first[places, np.arange(len(places))]


class OwnPeaks:
    """The highest values that each key has had, and in how many windows it has been."""

    def __init__(self, columns: int) -> None:
        self._keys: Keys = np.zeros(0, np.uint64)  # in order
        self._peaks = np.zeros((0, columns), np.float32)  # as they were when last seen
        self._windows = np.zeros(0, np.uint8)
        self._hours = np.zeros(0, np.int32)  # since the epoch, when last seen

    def __len__(self) -> int:
        return len(self._keys)

    def of(self, keys: Keys, now: float) -> tuple[Floats, Ints]:
        """Return the peaks and the windows of these keys, which are zero for a stranger."""
        if not len(self):
            return np.zeros((len(keys), self._peaks.shape[1])), np.zeros(len(keys), np.int64)
        rows, known = rows_among(self._keys, keys)
        kept = known * 0.5 ** (np.maximum(now / HOUR - self._hours[rows], 0) * HOUR / HALF_LIFE)
        windows = np.where(known, self._windows[rows], 0).astype(np.int64)
        return self._peaks.take(rows, 0) * kept[:, None], windows

    def add(self, end: float, keys: Keys, values: Floats) -> None:
        """Note one window's values. Of the rows that share a key, the first counts."""
        keys, firsts = np.unique(keys, return_index=True)
        peaks, windows = self.of(keys, end)
        new = keys, np.maximum(peaks, values[firsts]), np.minimum(windows + 1, 255), end // HOUR
        places, strangers = np.searchsorted(self._keys, keys), windows == 0
        columns = [np.insert(each, places[strangers], 0, axis=0) for each in self._columns]
        for column, value in zip(columns, new, strict=True):
            column[places + np.cumsum(strangers) - strangers] = value
        if len(columns[0]) > MOST_REMEMBERED:
            worth = columns[3] + 24 * np.minimum(columns[2] - 1, 30).astype(np.int32)
            kept = np.sort(np.argsort(worth, kind="stable")[-MOST_REMEMBERED * 7 // 8 :])
            columns = [column[kept] for column in columns]
        self._keys, self._peaks, self._windows, self._hours = columns

    def state(self) -> State:
        return {"columns": list(self._columns)}

    def restore(self, state: State) -> None:
        self._keys, self._peaks, self._windows, self._hours = state["columns"]

    @property
    def _columns(self) -> tuple[np.ndarray, ...]:
        return self._keys, self._peaks, self._windows, self._hours


class UsualRises:
    """By how much those with a given peak, or a lower one, pass it on an ordinary day."""

    def __init__(self, window: float, one_in: int) -> None:
        self.daily = DailyPeaks(window, _SIZES, one_in)
        self._examples = np.zeros(_SIZES, np.int64)

    @property
    def examples(self) -> int:
        return int(self._examples.sum())

    def reach(self, peaks: Floats) -> Floats:
        """Return the value that is still usual for someone with each of these peaks.

        The lowest peaks are too few to show how far they can rise, so the lower half are pooled.
        """
        median = np.searchsorted(self._examples.cumsum(), self.examples / 2)
        return np.asarray(peaks + np.nan_to_num(self.daily.usual)[_size_of(peaks).clip(median)])

    def add(self, end: float, peaks: Floats, values: Floats) -> None:
        if len(peaks):
            rises = np.zeros(_SIZES)
            np.maximum.at(rises, _size_of(peaks), values - peaks)
            self.daily.add(end, np.maximum.accumulate(rises))
            self._examples = self._examples + np.bincount(_size_of(peaks), minlength=_SIZES)

    def state(self) -> State:
        return self.daily.state() | {"examples": self._examples}

    def restore(self, state: State) -> None:
        self.daily.restore(state)
        self._examples = state["examples"]


def _size_of(peaks: Floats) -> Ints:
    sizes = np.ceil(2 * np.log2(np.maximum(peaks, 1e-30))) - _SMALLEST
    return np.asarray(sizes.clip(0, _SIZES - 1), np.int64)
