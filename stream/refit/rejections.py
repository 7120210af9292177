"""Notices new rejections: when each reason was last given, and a log line now and then."""

import logging

from stream.decode.outcomes import REASONS
from stream.report import Records

log = logging.getLogger(__name__)

_WARN_EVERY = 300.0


class Rejections:
    def __init__(self, stream: str, records: Records) -> None:
        self._stream, self._counts = stream, records.rejected
        self._warned: dict[str, float] = {}
        self.last_at: dict[str, float] = {}

    def note(self, records: Records, now: float) -> None:
        fresh = {r: n for r, n in records.rejected.items() if n != self._counts.get(r)}
        self._counts, self.last_at = records.rejected, self.last_at | dict.fromkeys(fresh, now)
        for reason, count in fresh.items():
            if now >= self._warned.get(reason, 0) + _WARN_EVERY:
                self._warned[reason] = now
                why = REASONS[reason]
                log.warning("stream %s: %d rejected as %s: %s", self._stream, count, reason, why)
