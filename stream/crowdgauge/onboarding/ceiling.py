"""The most series that a config can put in one scrape, whatever the events are."""

import math
from collections.abc import Collection
from dataclasses import dataclass

from prometheus_client import ProcessCollector

from crowdgauge.config.model import Stream
from crowdgauge.config.units import Duration
from crowdgauge.decode.outcomes import Outcome
from crowdgauge.refit.activity import TOP_PERCENTS
from crowdgauge.refit.fits import PERCENTILES
from crowdgauge.refit.incidents import judged_window
from crowdgauge.views.alerts import NAMES
from crowdgauge.views.catalogue import CATALOGUE
from estimators.history.incidents import MOST_OPEN


@dataclass(frozen=True, slots=True)
class WindowCeiling:
    window: Duration
    reports: int
    series: int


def window_ceilings(config: Stream, roles: Collection[str]) -> list[WindowCeiling]:
    """Past the named symbols and groups there is one more of each, for all the rest."""
    groups = config.max_groups + 1 if "group" in roles else 0
    series = _report_series(config, roles, False) + groups * _report_series(config, roles, True)
    judged = judged_window({each: each.micros for each in config.windows})
    incidents = len(NAMES) + (MOST_OPEN if groups else 0)
    return [
        WindowCeiling(window, 1 + groups, series + incidents * (window == judged))
        for window in config.windows
    ]


def stream_series(partitions: int) -> int:
    """Those that belong to no window."""
    sizes = {"stream": 1, "outcome": len(Outcome), "topic": 1, "partition": partitions, "cause": 1}
    return sum(
        math.prod(sizes[label] for label in metric.labels)
        for metric in CATALOGUE.values()
        if "stream" in metric.labels and "window" not in metric.labels
    )


def process_series() -> int:
    standard = sum(len(family.samples) for family in ProcessCollector(registry=None).collect())
    return standard + sum("stream" not in metric.labels for metric in CATALOGUE.values())


def _report_series(config: Stream, roles: Collection[str], of_group: bool) -> int:
    sizes = {
        "bound": 3,
        "forecaster": 2,
        "percentile": len(PERCENTILES),
        "percent": len(TOP_PERCENTS),
        "one_in": 3,
        "rank": config.listed,
        "pattern": len(set(config.pattern)),
        "symbol": config.max_symbols + 1,
    } | dict.fromkeys(("stream", "window", "group"), 1)
    series = 0
    for name, metric in CATALOGUE.items():
        role = "symbol" if "symbol" in metric.labels or name == "burstiness" else "user"
        if name == "window_coverage_ratio" and not config.consumer_group:
            continue
        if name.endswith("_weight_per_second") or (name.endswith("_weight") and not config.weight):
            continue  # A rate is in events or in weight, never in both.
        if name == "incident_open" or (of_group and not metric.of_groups):
            continue
        if "window" in metric.labels and (role in roles or name.startswith("window_")):
            series += math.prod(sizes[label] for label in metric.labels)
    return series
