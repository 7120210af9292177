"""Polls a consumer on a thread of its own, so that it keeps up however busy the counting is."""

import logging
import threading
from collections.abc import Callable

from kafka import KafkaConsumer
from kafka.errors import KafkaError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 0.2


class Poller:
    """Calls `poll` until closed. It tries again after a KafkaError; any other error ends it."""

    def __init__(self, what: str, consumer: KafkaConsumer, poll: Callable[[], None]) -> None:
        self._what, self._consumer, self._poll = what, consumer, poll
        self._failure: Exception | None = None
        self._stop = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name=self._what, daemon=True).start()

    def check(self) -> None:
        """Raises what ended it."""
        if self._failure:
            raise self._failure

    def close(self) -> None:
        self._stop.set()
        self._consumer.close(autocommit=False, timeout_ms=500)

    def _run(self) -> None:
        while not (self._stop.is_set() or self._failure):
            try:
                self._poll()
            except KafkaError as error:
                if not self._stop.wait(_RETRY_SECONDS):
                    log.warning("%s: %s; trying again", self._what, type(error).__name__)
            except Exception as error:
                self._failure = error
