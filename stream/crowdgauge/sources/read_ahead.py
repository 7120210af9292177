"""While there is a backlog, one thread makes the next item ready as another works on this one."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Generic, Protocol, TypeVar


class _Item(Protocol):
    @property
    def has_more(self) -> bool:
        """Whether the next item can be had without waiting for new records."""


T = TypeVar("T", bound=_Item)


class ReadAhead(Generic[T]):
    """`read` is called by one thread at a time, and is never more than one item ahead."""

    def __init__(self, name: str, read: Callable[[], T]) -> None:
        self._read, self._thread = read, ThreadPoolExecutor(1, name)
        self._ahead: Future[T] | None = None

    def next(self) -> T:
        item = self._ahead.result() if self._ahead else self._read()
        self._ahead = self._thread.submit(self._read) if item.has_more else None
        return item

    def close(self) -> None:
        self._thread.shutdown()
