"""`analyze` as a Python function, which takes settings and tables in place of flags and paths."""

import logging
from collections.abc import Sequence
from typing import Any

from crowdgauge.analysis.analyze import Analysis
from crowdgauge.analysis.inputs import input_of
from crowdgauge.cli.period import period_of, step_of
from crowdgauge.config.load import from_keywords
from crowdgauge.config.model import Counting, Resources
from crowdgauge.errors import UserError
from crowdgauge.onboarding.unnamed import with_proposed_fields
from crowdgauge.report import Incident, Report

log = logging.getLogger(__name__)


class Reports(list[Report]):
    incidents: Sequence[Incident] = ()  # that a replay found


def analyze(sources: Sequence[Any], settings: dict[str, Any]) -> Reports:
    if not sources:
        raise UserError("name a file or a table to analyze")
    memory = from_keywords({"memory": settings.pop("memory", None)}, Resources).memory
    every, since, until = (settings.pop(name, None) for name in ("every", "since", "until"))
    inputs, config = list(map(input_of, sources)), from_keywords(settings, Counting)
    step, period = step_of(every), period_of(since, until, config)
    if not config.names_a_role:
        config, flags = with_proposed_fields(inputs, config)
        log.info("no field was named, so these were chosen: %s", flags)
    analysis = Analysis(inputs, config, lambda _: None, memory, period)
    if step is None:
        return Reports(analysis.reports())
    reports = Reports()
    with analysis.replay(step) as replay:
        for each in replay:
            reports += each.reports
            reports.incidents = each.listed
    return reports
