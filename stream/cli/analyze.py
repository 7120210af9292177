"""Report on files, and exit."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TimeRemainingColumn

from stream.analysis.analyze import Analysis
from stream.config.flags import add_flags, given
from stream.config.load import from_flags
from stream.config.model import Counting, Resources
from stream.errors import UserError
from stream.printable import printable
from stream.report import Report
from stream.views.api import render_json
from stream.views.page.document import saved_document
from stream.views.page.feed import saved_feed
from stream.views.terminal import print_reports
from stream.views.wording import rejections

log = logging.getLogger(__name__)

EXAMPLES = (
    "crowdgauge analyze access.log.gz --symbol status --html report.html",
    "crowdgauge analyze events.jsonl --user actor.id --symbol action --time ts --heavy 100/h",
    "crowdgauge simulate | crowdgauge analyze - --user user --time ts --json",
)
_LONG_INPUT = 3  # chunks


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help=".gz works; - is stdin")
    parser.add_argument("--json", action="store_true", help="print the API's JSON")
    parser.add_argument("--html", metavar="OUT", help="also write the status page, as one file")
    add_flags(parser.add_argument_group("fields and estimates"), Counting)
    add_flags(parser, Resources)


def execute(arguments: argparse.Namespace) -> None:
    config = from_flags(given(arguments, Counting), Counting)
    memory = from_flags(given(arguments, Resources), Resources).memory
    with _progress_bar(arguments.files) as on_read:
        reports = Analysis(arguments.files, config, on_read, memory).reports()
    if arguments.html is not None:
        _write_page(arguments.html, reports, arguments.files)
    if arguments.json:
        sys.stdout.buffer.write(render_json(reports) + b"\n")
        for line in rejections(reports[0].records):
            log.warning("%s", line)
    else:
        print_reports(reports, Console(highlight=False))


def _write_page(path: str, reports: Sequence[Report], files: Sequence[str]) -> None:
    names = ["standard input" if file == "-" else printable(Path(file).name) for file in files]
    out = Path(path)
    try:
        if out.exists() and any(file != "-" and out.samefile(file) for file in files):
            raise UserError(f"--html {path} is one of the inputs; name another file")
        out.write_bytes(saved_document(saved_feed(reports, names)).html)
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None


@contextmanager
def _progress_bar(paths: Sequence[str]) -> Iterator[Callable[[int], None]]:
    """On a terminal only, and only once the input has proved long."""
    sized = all(Path(path).is_file() for path in paths)
    console = Console(stderr=True)
    columns = "Reading", BarColumn(), DownloadColumn(), TimeRemainingColumn()
    bar = Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=sum(Path(p).stat().st_size for p in paths) if sized else None)
    reads = 0

    def on_read(size: int) -> None:
        nonlocal reads
        reads += 1
        bar.advance(task, size)
        if reads == _LONG_INPUT:
            bar.start()

    try:
        yield on_read
    finally:
        if reads >= _LONG_INPUT:
            bar.stop()
