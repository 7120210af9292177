"""Notices new rejections: when each reason was last given, and a log line now and then."""

import logging
from collections import Counter, deque

from crowdgauge.decode.outcomes import REASONS
from crowdgauge.report import Notice, Records

log = logging.getLogger(__name__)

RECENT_SECONDS = 300.0  # longer is steadier, and slower to show that a fault is mended
_WARN_EVERY = 300.0
_WORTH_A_NOTICE = 3  # rejections, while they outnumber the other records


class Rejections:
    def __init__(self, stream: str, records: Records) -> None:
        self._stream, self._records = stream, records
        self._prevailing: Counter[str] = Counter()  # since most records were last accepted
        self._warned: dict[str, float] = {}
        self.last_at: dict[str, float] = {}
        self._earlier = deque[tuple[float, Records]]()  # the totals before each recent note

    @property
    def recent(self) -> Records:
        """The records read in the last RECENT_SECONDS."""
        then = self._earlier[0][1] if self._earlier else self._records
        added = Counter(self._records.by_outcome()) - Counter(then.by_outcome())
        return Records.from_outcomes(added)

    @property
    def notices(self) -> tuple[Notice, ...]:
        """Say why, for as long as most new records are rejected."""
        if self._prevailing.total() < _WORTH_A_NOTICE:
            return ()
        ((reason, count),) = self._prevailing.most_common(1)
        text = f"Most new records are rejected, {count:,} of them as {reason}: {REASONS[reason]}."
        return (Notice("rejected", text),)

    def note(self, records: Records, now: float) -> None:
        before, self._records = self._records, records
        self._earlier.append((now, before))
        while self._earlier[0][0] < now - RECENT_SECONDS:
            self._earlier.popleft()
        added = Counter(records.rejected) - Counter(before.rejected)
        fresh = {reason: records.rejected[reason] for reason in added}
        self.last_at = self.last_at | dict.fromkeys(fresh, now)
        del added["tombstone"]  # which is how a compacted topic deletes
        if 2 * added.total() > records.read - before.read:
            self._prevailing += added
        elif records.read > before.read:
            self._prevailing = Counter()
        for reason, count in fresh.items():
            if now >= self._warned.get(reason, 0) + _WARN_EVERY:
                self._warned[reason] = now
                why = REASONS[reason]
                log.warning("stream %s: %d rejected as %s: %s", self._stream, count, reason, why)
