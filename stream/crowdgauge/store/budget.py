"""Shares the `memory` setting among all that a process holds."""

import threading
from weakref import WeakKeyDictionary

from crowdgauge.config.model import DEFAULT_MEMORY
from crowdgauge.config.units import Size

# The interpreter, the libraries, compiled code, and the records in flight.
BASE_BYTES = 352 * 2**20
# A table is copied while it is saved, rebuilt or merged, and the allocator keeps some of that.
HEADROOM = 3
HEADROOM_UNSAVED = 2  # in `analyze`, which never saves its tables
_LEAST_FOR_STORES = 1 / 4  # of the budget, however much the reports take
_LEAST_FOR_REPORTS = 1 / 8  # however much the histories take
_REUSED_BYTES = 24 * 2**20  # the largest blocks that malloc is to reuse; it may keep twice this
_ROOM_TO_REUSE = 8 * _REUSED_BYTES  # A smaller budget cannot spare that.


class MemoryBudget:
    """A store may use whatever the others leave free, and is always owed an even share.

    Any thread may use it. What an owner holds is free again once the owner is gone.
    """

    def __init__(self, nbytes: int, headroom: int = HEADROOM) -> None:
        self.nbytes, self._headroom = nbytes, headroom
        self._stores: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._others: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._lock = threading.Lock()

    @staticmethod
    def of(
        memory: Size = DEFAULT_MEMORY, processes: int = 1, headroom: int = HEADROOM
    ) -> "MemoryBudget":
        return MemoryBudget(memory.bytes // processes - BASE_BYTES, headroom)

    def keep_freed_memory(self) -> None:
        """Make malloc reuse large blocks if there is room, so that no Chunk needs fresh pages.

        Once glibc has seen a block of some size freed, it reuses blocks up to that size.
        """
        if self.nbytes >= _ROOM_TO_REUSE:
            bytes(_REUSED_BYTES)

    @property
    def for_reports(self) -> int:
        """The most that reports and histories may take."""
        return int(self.nbytes * (1 - _LEAST_FOR_STORES))

    def for_reports_beside(self, histories: int) -> int:
        """Return the most that reports may take when histories, which are never shed, take this."""
        return max(self.for_reports - histories, int(self.nbytes * _LEAST_FOR_REPORTS))

    def even_share(self, stores: int = 0) -> int:
        """Return the bytes that each store is owed, among those that exist or among so many."""
        with self._lock:
            left = max(self.nbytes - sum(self._others.values()), self.nbytes * _LEAST_FOR_STORES)
            return int(left / self._headroom / (stores or len(self._stores)))

    def room_for(self, store: object, holding: int) -> int:
        """Note what a store holds, and return the most that it may hold now."""
        with self._lock:
            self._stores[store] = holding
            others = sum(self._stores.values()) - holding
        return max(self.even_share(), self.even_share(1) - others)

    def charge(self, owner: object, nbytes: int) -> None:
        """Note what something other than a store holds, such as the reports."""
        with self._lock:
            self._others[owner] = nbytes
