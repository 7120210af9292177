"""What a history is told about one window."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from estimators.attendance import Attendance
from estimators.estimate import Estimate
from estimators.forecast import forecast
from estimators.profile import Floats, Ints

Keys = NDArray[np.uint64]


@dataclass(frozen=True, eq=False)
class Groups:
    """The users and events of each group in a window. Keys are distinct 64-bit integers.

    A group that is left out is taken to have had no events.
    """

    keys: Keys
    users: Ints
    events: Ints

    def __post_init__(self) -> None:
        object.__setattr__(self, "keys", np.asarray(self.keys).astype(np.uint64, copy=False))
        if not len(self.keys) == len(self.users) == len(self.events):
            raise ValueError("the groups' keys, users and events must be of one length")


@dataclass(frozen=True, eq=False)
class Observation:
    """The window that ends at `end`, in seconds since the epoch.

    `keys` are the distinct hashes of its users that are under 2^(64 - level), in any order.
    `new_users` and `audience` are the forecasts from this window alone, if they were made.
    `whole` is false if some of the window's events may be missing, and `learn` is false if it is
    complete but must not count as usual. `transitions` counts each (previous, symbol) pair within
    users' own events. `busiest` counts them for the few busiest users alone, with a previous symbol
    of None where it is not known. A change of the mix that is only their doing is no incident.
    """

    end: float
    users: int
    events: int
    attendance: Attendance | None = None
    keys: Keys | None = None
    level: int = 0
    symbols: Mapping[str, int] | None = None
    groups: Groups | None = None
    new_users: Estimate | None = None
    audience: Estimate | None = None
    whole: bool = True
    learn: bool = True
    transitions: Mapping[tuple[str, str], int] | None = None
    busiest: Mapping[tuple[str | None, str], int] | None = None

    def __post_init__(self) -> None:
        if not np.isfinite(self.end):
            raise ValueError(f"end must be finite, not {self.end}")
        if not (self.users >= 0 and self.events >= 0 and 0 <= self.level < 64):
            raise ValueError("users and events must not be negative, and level must be 0 to 63")
        # These reach the state and the incidents, which hold plain values and no numpy scalars.
        object.__setattr__(self, "end", float(self.end))
        object.__setattr__(self, "level", int(self.level))

    @classmethod
    def of(
        cls,
        user_ids: ArrayLike,
        times: ArrayLike,
        end: float,
        window: float,
        horizon: float | None = None,
    ) -> Self:
        """Observe the events with `end - window <= time < end`. Times are epoch seconds.

        With a `horizon`, the window's own forecasts are made too, which takes far longer.
        """
        ids, at = np.asarray(user_ids), np.asarray(times, dtype=np.float64)
        attendance = Attendance.of(ids, at, end - window, end)
        seen, counts = np.unique(ids[(at >= end - window) & (at < end)], return_counts=True)
        hashes = (hashlib.blake2b(str(user).encode(), digest_size=8).digest() for user in seen)
        keys = np.frombuffer(b"".join(hashes), "<u8")
        new = audience = None
        if horizon is not None:
            ahead = forecast(counts, attendance)
            new, audience = ahead.new_users(1), ahead.audience(horizon)
        events = int(counts.sum())
        return cls(end, len(seen), events, attendance, keys, new_users=new, audience=audience)

    def users_in_latest(self, shares: Floats) -> Floats:
        """Count the users in the last so much of the window, for each share of its length.

        A count is NaN if the attendance is not known, or is not cut finely enough.
        """
        if self._looking_back is None:
            return np.where(shares < 1, np.nan, float(self.users))
        reach, users = self._looking_back
        return np.where(shares < reach[1] / 2, np.nan, np.interp(shares, reach, users))

    @cached_property
    def _looking_back(self) -> tuple[Floats, Floats] | None:
        """The shares of the window that its last 0, 1, 2... parts make, and the users in them."""
        parts = self.attendance
        if parts is None or not parts.seconds.sum():
            return None
        last_part = np.frexp(parts.patterns)[1]  # counted from 1
        seen = np.bincount(last_part, parts.users, parts.parts + 1)[:0:-1].cumsum()
        reach = parts.seconds[::-1].cumsum() / parts.seconds.sum()
        # The attendance may be that of a sample of the users.
        return np.append(0, reach), np.append(0, seen * (self.users / max(seen[-1], 1)))
