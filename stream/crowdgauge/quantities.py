"""How numbers, rates and times are written for a person, in every view and in incidents."""

import math
from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

from crowdgauge.config.model import Counting
from crowdgauge.printable import printable

_PERIODS = {1: "a second", 60: "a minute", 3600: "an hour", 86400: "a day"}


def about(value: float) -> str:
    """Write a number to at most three significant digits, so that it does not look exact."""
    if value <= 0:
        return "0"
    digits = (2 if value >= 100 else 1) - math.floor(math.log10(value))
    text = f"{round(value, digits):,.{max(digits, 0)}f}"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def percent(share: float) -> str:
    """Write a share, which reads as 0% or 100% only if it is just that."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99%" if 0.995 <= share < 1 else f"{round(100 * share, int(share < 0.1)):g}%"


def counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}{'' if round(count) == 1 else 's'}"


@dataclass(frozen=True, slots=True)
class Units:
    """All of a stream's rates share one unit, so that any two compare at a glance."""

    weight: str | None = None  # its name
    period: int = 3600  # in seconds
    timezone: str = "UTC"

    @staticmethod
    def of(config: Counting, span: float | None = None) -> "Units":
        """Take the period in which the limit was set, or else the nearest to the window.

        `span` is the seconds that a report covers, if it is of a whole input and not of a window.
        """
        limits = [limit.rate.period for limit in sorted(config.heavy, key=lambda x: bool(x.group))]
        lengths = limits[:1] or ([span] if span else [each.seconds for each in config.windows])
        length = min(lengths, key=lambda each: abs(math.log(each / 3600)))
        period = min(_PERIODS, key=lambda each: abs(math.log(each / length)))
        weight = config.weight and printable(config.weight.rpartition(".")[2] or config.weight)
        return Units(weight, period, config.timezone)

    @property
    def cost(self) -> str:
        """The name of what rates and limits count."""
        return self.weight or "events"

    @property
    def per(self) -> str:
        return _PERIODS[self.period]

    def amount(self, per_second: float) -> str:
        """Write a rate's number alone, for where its unit has been given."""
        return about(per_second * self.period)

    def rate(self, per_second: float) -> str:
        amount = self.amount(per_second)
        return f"{amount} {'event' if amount == '1' and not self.weight else self.cost} {self.per}"

    def time(self, epoch: float, layout: str = "%a %Y-%m-%d %H:%M %Z") -> str:
        return datetime.fromtimestamp(epoch, ZoneInfo(self.timezone)).strftime(layout)
