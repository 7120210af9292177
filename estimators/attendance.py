"""Who was present in which parts of a window."""

import math
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from estimators.compiled import loop
from estimators.profile import Floats, Ints, Profile, whole_numbers

MAX_PARTS = 12  # divides into 2, 3, 4 and 6 slots, and has only 4,096 patterns

Time = float | datetime | np.datetime64


@dataclass(frozen=True, eq=False)
class Attendance:
    """`users[i]` users were present in exactly the parts whose bits are set in `patterns[i]`.

    The window is cut in 1 to 12 consecutive parts, and bit 0 is the oldest. Part j was observed
    for `seconds[j]` and holds `events[j]` events.

    >>> attendance = Attendance.of(["a", "b", "a"], [0.0, 5.0, 9.0], start=0, end=12, parts=3)
    >>> attendance.discovery().tolist(), attendance.profile(3).counts.tolist()
    ([1, 2, 2], [1, 2])
    """

    patterns: Ints
    users: Ints
    seconds: Floats
    events: Ints
    size: int = field(init=False, repr=False)  # the number of users
    span: float = field(init=False, repr=False)  # the seconds observed
    _by_part: Ints = field(init=False, repr=False)  # the users present, and those first seen
    _once: int = field(init=False, repr=False)

    def __post_init__(self) -> None:
        patterns = whole_numbers(self.patterns, "patterns")
        users, events = whole_numbers(self.users, "users"), whole_numbers(self.events, "events")
        seconds = np.array(self.seconds, dtype=np.float64)
        _check_parts(parts := len(seconds))
        if len(events) != parts or len(users) != len(patterns):
            raise ValueError("events must match seconds in length, and users must match patterns")
        if seconds.ndim != 1 or not (min(each := seconds.tolist()) >= 0 and sum(each) < math.inf):
            raise ValueError("the parts' seconds must be finite and not negative")
        by_part = np.zeros((2, parts), np.int64)
        union, size, once = _tally(patterns, users, by_part)
        if union >> parts:
            raise ValueError(f"a pattern has a bit beyond the window's {parts} parts")
        vars(self).update(patterns=patterns, users=users, events=events, seconds=seconds)
        vars(self).update(size=size, span=float(seconds.sum()), _by_part=by_part, _once=once)

    @classmethod
    def of(
        cls, user_ids: ArrayLike, times: ArrayLike, start: Time, end: Time, parts: int = MAX_PARTS
    ) -> Self:
        """Return the attendance of the events with `start <= time < end`, in equal parts.

        Times are seconds or datetimes. A datetime without a zone is read as UTC.
        """
        _check_parts(parts)
        ids, at = np.asarray(user_ids), _seconds(times)
        start, end = float(_seconds(start)), float(_seconds(end))
        if ids.ndim != 1 or ids.shape != at.shape:
            raise ValueError("user_ids and times must be flat and of one length")
        if not start < end:
            raise ValueError(f"start ({start}) must come before end ({end})")
        inside = (at >= start) & (at < end)
        part = ((at[inside] - start) * parts / (end - start)).astype(np.int64).clip(max=parts - 1)
        try:
            distinct, user = np.unique(ids[inside], return_inverse=True)
        except TypeError:
            raise ValueError("user_ids must be all text or all numbers, none missing") from None
        if (distinct != distinct).any():
            raise ValueError("a user id is missing (NaN); drop such events")
        masks = np.zeros(len(distinct), dtype=np.int64)
        np.bitwise_or.at(masks, user, 1 << part)
        patterns, users = np.unique(masks, return_counts=True)
        seconds = np.full(parts, (end - start) / parts)
        return cls(patterns, users, seconds, np.bincount(part, minlength=parts))

    @property
    def parts(self) -> int:
        return len(self.seconds)

    def profile(self, slots: int) -> Profile:
        """Count the users present in each number of slots. `slots` must divide the parts."""
        if slots < 1 or self.parts % slots:
            raise ValueError(f"{self.parts} parts do not divide into {slots} slots")
        width = self.parts // slots
        return self.presence(((1 << width) - 1) << (width * np.arange(slots)))

    def presence(self, slots: Ints) -> Profile:
        """Return the profile of presence in these slots, each a set of parts given as bits."""
        users = np.zeros(len(slots) + 1, np.int64)
        _count_by_slots(self.patterns, self.users, whole_numbers(slots, "slots"), users)
        return Profile(np.arange(len(users)), users)

    def even_slots(self, slots: int) -> Ints:
        """Cut the parts in at most `slots` runs, as bits, that are about equally busy.

        No run is empty.
        """
        present, masks, before = self.present().tolist(), [0] * slots, 0
        total = sum(present)
        for part, users in enumerate(present):
            if users:
                masks[(2 * before + users) * slots // (2 * total)] |= 1 << part
            before += users
        return np.array([mask for mask in masks if mask], np.int64)

    def present(self) -> Ints:
        """Return the number of users present in each part."""
        return self._by_part[0, :].copy()

    def visited_once(self) -> int:
        """Return the number of users who were present only in one part, or in two neighbours."""
        return self._once

    def discovery(self) -> Ints:
        """Return the number of users seen by the end of each part."""
        return self._by_part[1, :].cumsum()

    def heaps_exponent(self) -> float:
        """Return the power of the traffic with which users grow from a half to the whole window."""
        halves, present = self.even_slots(2), self.present().tolist()
        if len(halves) < 2:
            return 1.0
        traffic = sum(users for part, users in enumerate(present) if halves.item(0) >> part & 1)
        by_slots = np.zeros((2, 2), np.int64)
        for half in range(2):
            _count_by_slots(self.patterns, self.users, halves[half : half + 1], by_slots[half])
        (_, first), (_, second) = by_slots.tolist()
        users = first * second / self.discovery().item(-1) ** 2
        share = traffic / sum(present)
        return min(1.0, math.log(users) / math.log(share * (1 - share)))


@loop
def parts_in(pattern: int) -> int:
    """Count the parts in a pattern. This compiles to one population count."""
    parts = 0
    while pattern:
        pattern, parts = pattern & (pattern - 1), parts + 1
    return parts


@loop
def _tally(patterns: Ints, users: Ints, by_part: Ints) -> tuple[int, int, int]:
    """Fill in the users present and first seen in each part.

    Returns the patterns' union, the number of users, and how many of them visited once.
    """
    union = size = once = 0
    for i in range(len(patterns)):
        union, size = union | patterns[i], size + users[i]
        once += users[i] * (patterns[i] < 4 * (patterns[i] & -patterns[i]))
        for part in range(by_part.shape[1]):
            by_part[0, part] += users[i] * (patterns[i] >> part & 1)
            by_part[1, part] += users[i] * (patterns[i] & -patterns[i] == 1 << part)
    return union, size, once


@loop
def _count_by_slots(patterns: Ints, users: Ints, slots: Ints, by_slots: Ints) -> None:
    for i in range(len(patterns)):
        attended = 0
        for slot in slots:
            attended += patterns[i] & slot != 0
        by_slots[attended] += users[i]


def _check_parts(parts: int) -> None:
    if not 1 <= parts <= MAX_PARTS:
        raise ValueError(f"a window has 1 to {MAX_PARTS} parts, not {parts}")


def _seconds(times: ArrayLike | Time) -> Floats:
    """Return numbers as they are, and datetimes as seconds since the epoch."""
    array = np.asarray(times)
    if array.dtype.kind == "M":
        array = (array - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    elif array.dtype.kind == "m":
        array = array / np.timedelta64(1, "s")
    elif array.dtype.kind == "O":
        array = np.reshape([_timestamp(time) for time in array.flat], array.shape)
    seconds = array.astype(np.float64)
    if not np.isfinite(seconds).all():
        raise ValueError("times must be finite, but one is missing or infinite")
    return seconds


def _timestamp(time: object) -> object:
    if not isinstance(time, datetime):
        return time
    return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
