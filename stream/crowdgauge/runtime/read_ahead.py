"""While there is a backlog, the next items are read and decoded as the caller works on this one.

A step belongs to no thread. Whichever is free takes the next that is due, and that includes a
caller who would otherwise wait. So two threads keep two cores busy, whichever step is slowest.
"""

import threading
from collections import deque
from collections.abc import Callable
from typing import Generic, Protocol, TypeVar

AHEAD = 2  # items besides the caller's. A Kafka source has buffers for no more.


class _Item(Protocol):
    @property
    def has_more(self) -> bool:
        """Whether the next item can be had without waiting for new records."""

    @property
    def is_stuck(self) -> bool:
        """Whether it could not be decoded, and is to be tried again when the caller next asks."""


T = TypeVar("T", bound=_Item)


class ReadAhead(Generic[T]):
    """Each of `read` and `decode` is called by one thread at a time, and items keep their order.

    The `helpers` are threads, which start with the first backlog.
    """

    def __init__(self, read: Callable[[], T], decode: Callable[[T], T], helpers: int) -> None:
        self._read, self._decode, self._changed = read, decode, threading.Condition()
        self._undecoded: deque[T | Exception] = deque()  # with the one that is being decoded
        self._ready: deque[T | Exception] = deque()
        self._reading = self._decoding = self._has_more = self._stuck = self._closed = False
        self._most_helpers = helpers
        self._helpers: list[threading.Thread] = []

    def next(self) -> T:
        """Return the next item, or raise what reading or decoding it did."""
        with self._changed:
            if not self._ready:
                self._stuck = False
                self._has_more |= not (self._undecoded or self._reading)
            while not self._ready:
                self._step_or_wait()
            if isinstance(item := self._ready.popleft(), Exception):
                raise item
            while self._has_more and len(self._helpers) < self._most_helpers:
                self._helpers.append(threading.Thread(target=self._help, name="ahead", daemon=True))
                self._helpers[-1].start()
            self._changed.notify_all()
            return item

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for each in self._helpers:
            each.join()

    def _help(self) -> None:
        with self._changed:
            while not self._closed:
                self._step_or_wait()

    def _step_or_wait(self) -> None:
        held = len(self._undecoded) + len(self._ready)
        if self._undecoded and not (self._decoding or self._stuck):
            self._decoding, item = True, self._undecoded[0]
            done = item if isinstance(item, Exception) else self._unlocked(self._decode, item)
            self._decoding, self._stuck = False, not isinstance(done, Exception) and done.is_stuck
            if not self._stuck:
                self._undecoded.popleft()
            self._ready.append(done)
        elif self._has_more and held < AHEAD and not self._reading:
            self._reading = True
            done = self._unlocked(self._read)
            self._reading, self._has_more = False, not isinstance(done, Exception) and done.has_more
            self._undecoded.append(done)
        else:
            self._changed.wait()
            return
        self._changed.notify_all()

    def _unlocked(self, step: Callable[..., T], *items: T) -> T | Exception:
        self._changed.release()
        try:
            return step(*items)
        except Exception as error:
            return error
        finally:
            self._changed.acquire()
