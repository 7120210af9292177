"""Writes one stream's checkpoints on a thread of its own, so that ingest never waits for a disk."""

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

from crowdgauge.state.folder import StateFolder
from crowdgauge.state.format import State

log = logging.getLogger(__name__)

_REST = 10  # times as long as the last save took, so that a large state cannot hog the disk


@dataclass(frozen=True, slots=True)
class Saves:
    last_at: float | None = None
    failures: int = 0


class Saver:
    def __init__(self, folder: StateFolder, stream: str, period: float) -> None:
        self._folder, self._stream, self._period = folder, stream, period
        self._writer: threading.Thread | None = None
        self._due = 0.0
        self._failing = False
        self._saved_position: State | None = None
        self.saves = Saves()

    def offer(self, position: Callable[[], State], capture: Callable[[], State]) -> None:
        """Start a save, if one is due, none is under way, and the source has moved."""
        if time.monotonic() < self._due or (self._writer and self._writer.is_alive()):
            return
        if position() != self._saved_position:
            self._writer = threading.Thread(target=self._write, args=(capture(),), daemon=True)
            self._writer.start()

    def rest(self) -> None:
        """Put off the next save by a period, as after the state has only just been loaded."""
        self._due = time.monotonic() + self._period

    def save_now(self, state: State) -> None:
        if self._writer:
            self._writer.join()
        self._write(state)

    def _write(self, state: State) -> None:
        began = time.monotonic()
        try:
            self._folder.save(self._stream, state)
        except Exception as error:
            if not self._failing:
                log.error(
                    "stream %s: cannot save state, and will keep trying: %s", self._stream, error
                )
            self.saves, self._failing = Saves(self.saves.last_at, self.saves.failures + 1), True
        else:
            self.saves, self._failing = Saves(time.time(), self.saves.failures), False
            self._saved_position = state["source"]
        ended = time.monotonic()
        self._due = ended + max(self._period, _REST * (ended - began))
