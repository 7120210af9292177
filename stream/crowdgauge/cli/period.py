"""Reads `--every`, `--since` and `--until`, for the command and for the Python function."""

from crowdgauge.analysis.replay import Period
from crowdgauge.config.model import Counting
from crowdgauge.config.units import Duration
from crowdgauge.decode.typed_time import typed_time
from crowdgauge.errors import UserError


def period_of(since: object, until: object, config: Counting) -> Period:
    first, last = (
        None if time is None else typed_time(flag, str(time), config.timezone, config.date_order)
        for flag, time in (("--since", since), ("--until", until))
    )
    if first is not None and last is not None and first > last:
        raise UserError(f"--since {since} is after --until {until}; swap them")
    return Period(first, last)


def step_of(every: object) -> Duration | None:
    try:
        return None if every is None else Duration(str(every))
    except ValueError as error:
        raise UserError(f"--every: {error}") from None
