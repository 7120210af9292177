"""A replay's metrics with their times, for `promtool tsdb create-blocks-from openmetrics`."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing

from crowdgauge.report import Step
from crowdgauge.views.metrics import heading, render_incidents, render_report


def steps_as_openmetrics(steps: Iterable[Step]) -> Iterator[bytes]:
    """The format wants each series in one piece, so the samples are sorted in a temporary file."""
    with closing(sqlite3.connect("")) as samples:
        samples.execute("CREATE TABLE samples (family, series, value_and_time)")
        for step in steps:
            samples.executemany("INSERT INTO samples VALUES (?, ?, ?)", _samples(step))
        previous = None
        in_order = "SELECT * FROM samples ORDER BY family, series, rowid"
        for family, series, value_and_time in samples.execute(in_order):
            if family != previous:
                yield heading(previous := family)
            yield series + value_and_time
    yield b"# EOF\n"


def _samples(step: Step) -> Iterator[tuple[str, bytes, bytes]]:
    reports, incidents, _ = step
    for families, text in (*map(render_report, reports), *render_incidents(incidents, reports)):
        for family, lines in zip(families, text.split(b"\0"), strict=False):
            for line in lines.splitlines():
                series, _, value = line.rpartition(b" ")
                yield family, series, b" %b %.3f\n" % (value, reports[0].end or 0)
