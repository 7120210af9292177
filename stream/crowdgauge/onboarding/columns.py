"""What a sample holds in one field, read by the same Decoder that the service uses."""

import re
from collections import Counter
from contextlib import suppress
from functools import cached_property

import numpy as np
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.decode.batch import Batch
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.decode.placeholders import PLACEHOLDERS
from crowdgauge.decode.text import Ints
from crowdgauge.decode.times import TimeError
from crowdgauge.errors import UserError
from crowdgauge.onboarding.sample import Sample

_FEW = 0.02  # of the records, which is well under the share that raises an alert
_LIKE_A_TIME = re.compile(r"(?=.*\d).{6}")  # as a port or a status is not


class Column:
    """Among the records that `config`'s filters keep, and that have a `user` if one is given.

    Properties are worked out on demand.
    """

    def __init__(
        self, name: str, sample: Sample, config: Counting, user: str | None = None
    ) -> None:
        self.name, self._sample = name, sample
        unused = "time", "time_of_day", "group_by", "weight"
        only = dict.fromkeys(unused) | {"user": user, "symbol": name}
        self._config = replace(config, user_else=(), user_and=(), heavy=(), **only)
        self.values: Counter[str] = Counter()
        self.is_utf8 = True
        self.share = 0.0  # of the records that have a value
        self._present = self._lacking = 0  # records, where a placeholder is present
        self.is_filtered_out = False  # in every record
        try:
            batch, others = _read(sample, self._config)
            texts, lacking = batch.texts["symbol"], others[Outcome.NO_SYMBOL]
            if others[Outcome.NOT_UTF8]:  # Only a user may be such text.
                self.is_utf8, texts = False, self._as_user.texts["user"]
        except UserError as error:
            if f'"{name}"' not in str(error):
                raise
            return  # It is too rare to be told from a typo, or one of two columns of that name.
        self.values.update(texts.strings())
        for value in PLACEHOLDERS:
            del self.values[value]
        self._present, self._lacking = len(texts), int(lacking)
        self.is_filtered_out = bool(others[Outcome.FILTERED]) and not (len(texts) or lacking)
        self.share = self.filled / max(self._present + self._lacking, 1)

    @property
    def filled(self) -> int:
        return self.values.total()

    @property
    def distinct(self) -> int:
        return len(self.values)

    @cached_property
    def users(self) -> int:
        """The distinct ones that it gives as the user, which may be a proxy's clients."""
        return len(np.unique(self._as_user.texts["user"].keys()))

    @property
    def often_lacks_users(self) -> bool:
        """Whether many records lack it, and no peer's address stands in for it as the user."""
        return self._lacking > _FEW * self._present and len(self._as_user) <= self._present

    def users_per_value(self, user: str) -> float:
        """Near 1, the field is only another name for the user."""
        texts = _read(self._sample, replace(self._config, user=user))[0].texts
        pairs = set(
            zip(texts["user"].keys().tolist(), texts["symbol"].keys().tolist(), strict=True)
        )
        return len(pairs) / max(len({value for _, value in pairs}), 1)

    @property
    def times(self) -> Ints:
        """The values that read as times."""
        return self._dated.times

    @property
    def in_order(self) -> float:
        """The share of the times that are in order within their partition, either way round."""
        steps = np.diff(self.times[np.argsort(self._dated.partitions, kind="stable")])
        return float(max((steps >= 0).mean(), (steps <= 0).mean())) if len(steps) else 0.0

    @property
    def names_no_zone(self) -> bool:
        return not np.array_equal(self._as_time("UTC").times, self.times)

    @cached_property
    def _as_user(self) -> Batch:
        return _read(self._sample, replace(self._config, user=self.name, symbol=None))[0]

    @cached_property
    def _dated(self) -> Batch:
        """Any fixed zone will do to rank the field. The config's trial asks for the real one."""
        return self._as_time("Etc/GMT-9")

    def _as_time(self, zone: str) -> Batch:
        if any(_LIKE_A_TIME.match(value) for value, _ in self.values.most_common(3)):
            timed = replace(self._config, time=self.name, timezone=zone)
            for order in (timed.date_order, "dmy"):  # Either order will do as well.
                with suppress(TimeError):
                    return _read(self._sample, replace(timed, date_order=order))[0]
        return Batch(np.zeros(0, np.int64), np.zeros(0, np.int32), {})


def _read(sample: Sample, config: Counting) -> tuple[Batch, Ints]:
    """The events, and the number of records with each other outcome."""
    decoder = Decoder(config, config.format or sample.format)
    batches, tallies = zip(*map(decoder.decode, sample.copies()), strict=True)
    return Batch.join(batches), np.sum(tallies, axis=0)
