"""Report on files, and exit."""

import argparse
import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from pathlib import Path

from crowdgauge.analysis.analyze import Analysis
from crowdgauge.analysis.inputs import Input, input_of
from crowdgauge.analysis.replay import Replay
from crowdgauge.cli.compile_ahead import compiling_ahead
from crowdgauge.cli.period import period_of, step_of
from crowdgauge.config.flags import add_flags, given
from crowdgauge.config.load import from_file, from_flags
from crowdgauge.config.model import Counting, Resources
from crowdgauge.config.units import Size
from crowdgauge.errors import UserError
from crowdgauge.printable import printable
from crowdgauge.quantities import Units
from crowdgauge.report import Step
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.views.api import steps_as_json
from crowdgauge.views.wording import rejections

log = logging.getLogger(__name__)

EXAMPLES = (
    "crowdgauge analyze access.log",
    "crowdgauge analyze access.log.gz --symbol status --html report.html",
    "crowdgauge analyze events.jsonl --user actor.id --symbol action --time ts --heavy 100/h",
    "crowdgauge analyze access.log* --window 1h --every 10m --since 2026-03-02 --csv",
    "crowdgauge simulate | crowdgauge analyze - --user user --time ts --json",
)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", nargs="+", metavar="FILE", help="may be compressed; - is stdin")
    parser.add_argument(
        "-c",
        "--config",
        metavar="FILE",
        help="take the settings of its stream; flags override them",
    )
    parser.add_argument("--stream", metavar="NAME", help="which stream, if the config has several")
    parser.add_argument(
        "--every", metavar="STEP", help="replay the input, with reports at each multiple of this"
    )
    parser.add_argument("--since", metavar="TIME", help="from this time, such as 2026-03-02T09:30")
    parser.add_argument(
        "--until", metavar="TIME", help="up to this time; --timezone applies to both"
    )
    form = parser.add_mutually_exclusive_group().add_argument
    form("--json", action="store_true", help="print the API's JSON")
    form("--csv", action="store_true", help="print a row for each step, window and group")
    form("--openmetrics", action="store_true", help="print each step's metrics, for promtool")
    parser.add_argument("--html", metavar="OUT", help="also write the status page, as one file")
    add_flags(
        parser.add_argument_group(
            "fields and estimates (with no --user, --symbol or --time, those of `init`)"
        ),
        Counting,
    )
    add_flags(parser, Resources)


def execute(arguments: argparse.Namespace) -> None:
    stream, config, memory = _configured(arguments)
    every, period = step_of(arguments.every), period_of(arguments.since, arguments.until, config)
    if arguments.openmetrics and not every:
        raise UserError("--openmetrics writes a replay; add --every STEP, such as --every 5m")
    _refuse_to_overwrite(arguments.html, arguments.files)
    inputs = list(map(input_of, arguments.files))
    MemoryBudget.of(memory).keep_freed_memory()
    with compiling_ahead(memory), ExitStack() as replaying:
        with _fields_settled(inputs, config) as config, _progress(arguments.files) as on_read:
            analysis = Analysis(inputs, config, on_read, memory, period, stream)
            replay = replaying.enter_context(analysis.replay(every)) if every else None
            reports = [] if replay else analysis.reports()
        as_it_goes = (arguments.json or arguments.csv) and sys.stdout.isatty()
        steps = _steps_of(replay, with_bar=not as_it_goes) if replay else [Step(reports)]
        if arguments.html is not None:
            steps = _then_write_page(steps, analysis, replay, config, arguments)
        if arguments.json or arguments.csv or arguments.openmetrics:
            sys.stdout.buffer.writelines(_encoded(steps, arguments))
            for line in rejections(analysis.records):
                log.warning("%s", line)
        else:
            _print_tables(steps, analysis, replay, config)


def _configured(arguments: argparse.Namespace) -> tuple[str, Counting, Size]:
    """Return the stream's name, settings and memory, from the flags over any config file."""
    flags, resources = given(arguments, Counting), given(arguments, Resources)
    if arguments.config is None:
        if arguments.stream:
            raise UserError("--stream picks one from a config; name that with -c")
        return "default", from_flags(flags, Counting), from_flags(resources, Resources).memory
    service = from_file(arguments.config, {})
    streams = [each for each in service.streams if arguments.stream in (None, each.name)]
    if len(streams) != 1:
        names = ", ".join(each.name for each in service.streams)
        raise UserError(f"name one of the streams of {arguments.config} with --stream: {names}")
    own = {name: getattr(streams[0], name) for name in Counting.__struct_fields__}
    memory = from_flags({"memory": service.memory} | resources, Resources).memory
    return streams[0].name, from_flags(own | flags, Counting), memory


@contextmanager
def _fields_settled(inputs: Sequence[Input], config: Counting) -> Iterator[Counting]:
    """Propose the fields if none is named, and say which they were, in the error if one comes."""
    if config.names_a_role:
        yield config
        return
    from crowdgauge.onboarding.unnamed import with_proposed_fields  # Named fields need none of it.

    config, flags = with_proposed_fields(inputs, config)
    try:
        yield config
    except UserError as error:
        raise UserError(f"with {flags}: {error}") from None
    log.info("no field was named, so these were chosen: %s", flags)


# Each view is imported when it is used. Together they take as long as reading a million events.
def _progress(paths: Sequence[str]) -> AbstractContextManager[Callable[[int], None]]:
    if not sys.stderr.isatty():
        return nullcontext(lambda _: None)
    from crowdgauge.cli.progress import progress_bar

    return progress_bar(paths)


def _steps_of(replay: Replay, with_bar: bool) -> Iterable[Step]:
    if not (with_bar and sys.stderr.isatty()):
        return replay
    from crowdgauge.cli.progress import counted_off

    return counted_off(replay, len(replay))


def _encoded(steps: Iterable[Step], arguments: argparse.Namespace) -> Iterable[bytes]:
    if arguments.csv:
        from crowdgauge.views.spreadsheet import steps_as_csv

        return steps_as_csv(steps)
    if arguments.openmetrics:
        from crowdgauge.views.openmetrics import steps_as_openmetrics

        return steps_as_openmetrics(steps)
    return steps_as_json(steps, is_replay=bool(arguments.every))


def _print_tables(
    steps: Iterable[Step], analysis: Analysis, replay: Replay | None, config: Counting
) -> None:
    from rich.console import Console

    from crowdgauge.views.panels.finished import Finished
    from crowdgauge.views.terminal import print_records, print_reports, print_steps

    console = Console(highlight=False)
    if replay:
        print_records(analysis.records, console)
        print_steps(steps, len(replay), Units.of(config), console)
    else:
        (step,) = steps
        print_reports(Finished(step, analysis.snapshot, config, analysis.records), console)


def _refuse_to_overwrite(path: str | None, files: Sequence[str]) -> None:
    inputs = (Path(file) for file in files if file != "-" and Path(file).exists())
    if path and Path(path).exists() and any(map(Path(path).samefile, inputs)):
        raise UserError(f"--html {path} is one of the inputs; name another file")


def _then_write_page(
    steps: Iterable[Step],
    analysis: Analysis,
    replay: Replay | None,
    config: Counting,
    arguments: argparse.Namespace,
) -> Iterator[Step]:
    """Pass the steps on, and then write the saved report."""
    from crowdgauge.views.page.document import saved_document
    from crowdgauge.views.page.saved import SavedReport
    from crowdgauge.views.panels.finished import Finished

    names = ["standard input" if f == "-" else printable(Path(f).name) for f in arguments.files]
    report, records = SavedReport(len(replay) if replay else 1), analysis.records
    for step in steps:
        report.note(Finished(step, (replay or analysis).snapshot, config, records, names))
        yield step
    page = saved_document(report.feed(replay.past() if replay else {}))
    try:
        Path(arguments.html).write_bytes(page.html)
    except OSError as error:
        raise UserError(f"cannot write {arguments.html}: {error.strerror}") from None
