"""Runs a sample through a stream's own StreamTask, and says what became of the records."""

import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import numpy as np

from crowdgauge.config.model import Stream
from crowdgauge.config.units import SECOND
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.onboarding.sample import Sample, copy_of
from crowdgauge.report import Records
from crowdgauge.tasks.stream_task import StreamTask
from crowdgauge.views.wording import rejections

_SHOWN = 5


@dataclass(frozen=True, slots=True)
class Trial:
    records: Records
    events: list[dict[str, str]]  # the first few that count: each role's value
    examples: dict[str, str]  # a record for each other outcome

    @property
    def summary(self) -> str:
        counts = {"counted": self.records.counted, "filtered": self.records.filtered}
        counts["rejected"] = sum(self.records.rejected.values())
        return ", ".join(f"{n:,} {name}" for name, n in counts.items() if n or name == "counted")

    @property
    def failure(self) -> str | None:
        """A filter may keep only rare records, so filtering them all is no failure."""
        if self.records.counted or not self.records.rejected:
            return None
        return f"no sampled record would be counted: {'; '.join(rejections(self.records))}"


def try_sample(config: Stream, sample: Sample) -> Trial:
    """Raises UserError if the settings do not fit the records."""
    format_name = config.format or sample.format
    task, decoder = StreamTask(config, format_name), Decoder(config, format_name)
    events: list[dict[str, str]] = []
    examples: dict[str, str] = {}
    now = time.time_ns() // 1000
    for chunk in sample.copies():
        task.feed(chunk, now)
    task.on_idle(now + 60 * SECOND)  # by when no record still waits for others to confirm its time
    for chunk in sample.copies():
        prepared = decoder.prepare(chunk)
        records = copy_of(prepared.inner.chunk, slice(None)).records  # before they are overwritten
        decoded, outcomes = decoder.judge(prepared)
        for i in range(min(len(decoded.events.rows), _SHOWN - len(events))):
            texts = {role: text.string(i) for role, text in decoded.texts.items()}
            texts |= {} if decoded.weights is None else {"weight": f"{decoded.weights[i]:.15g}"}
            events.append({"time": _spelt(int(decoded.events.times[i])), **texts})
        for outcome, row in zip(*np.unique(outcomes, return_index=True), strict=True):
            if 0 < outcome < len(Outcome):
                examples.setdefault(Outcome(outcome).label, records.string(row))
    decoder.end_file()
    decoder.require_fields(len(sample) if task.records.counted else 1)
    return Trial(task.records, events, examples)


def _spelt(micros: int) -> str:
    try:
        when = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=micros)
    except OverflowError:
        return "after the year 9999"
    return f"{when:%Y-%m-%d %H:%M:%S} UTC"
