"""Try a config without serving it: the connection, a sample of records, series and memory."""

import argparse
import os
from pathlib import Path

from msgspec.structs import replace
from rich.console import Console
from rich.padding import Padding
from rich.table import Table

from crowdgauge.cli import run
from crowdgauge.config.model import Service, Stream
from crowdgauge.config.secrets import scrubbed
from crowdgauge.config.units import Address
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.outcomes import REASONS
from crowdgauge.errors import UnavailableError, UserError
from crowdgauge.http.access import configured_token
from crowdgauge.http.server import Server
from crowdgauge.onboarding.ceiling import (
    WindowCeiling,
    process_series,
    stream_series,
    window_ceilings,
)
from crowdgauge.onboarding.memory_needs import memory_needs
from crowdgauge.onboarding.sample import take_sample
from crowdgauge.onboarding.trial import Trial, try_sample
from crowdgauge.printable import printable
from crowdgauge.runtime.alertmanager import Alertmanager, page_url
from crowdgauge.sources.source import describe_stalls
from crowdgauge.sources.stream_format import likely_format

EXAMPLES = (
    "crowdgauge check -c crowdgauge.yml",
    "crowdgauge check -c crowdgauge.yml --offline",
    "crowdgauge check --kafka localhost:9092 --topic events --user actor.id --symbol action",
)
_EXAMPLE_LENGTH = 200


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--offline", action="store_true", help="check the settings alone, with no connection"
    )
    run.declare(parser)


def execute(arguments: argparse.Namespace) -> None:
    config = run.configured(arguments)
    alertmanagers = list(map(Alertmanager, config.alertmanager))
    page = page_url(config, f"http{'s' * bool(config.tls_cert)}://{config.listen}")
    if not arguments.offline:
        _check_process(config)
    series, windows, failures = process_series(), [], []
    for each in () if arguments.offline else alertmanagers:
        try:
            each.post([])
            _say(f"{each.name} takes alerts. They will link to {page}/")
        except (UserError, UnavailableError) as error:
            failures.append(str(error))
    for stream in config.streams:
        try:
            partitions, ceilings = _check_stream(stream, arguments.offline)
            series += stream_series(partitions) + sum(each.series for each in ceilings)
            windows += ceilings
        except (UserError, UnavailableError) as error:
            failures.append(f"stream {stream.name}: {error}")
    if failures:
        raise UserError("; ".join(failures))
    lag = arguments.offline and any(stream.kafka for stream in config.streams)
    _say(f"Series ceiling: {series:,}" + (", plus 2 for each Kafka partition" if lag else ""))
    for line in memory_needs(config, windows):
        _say(line)
    _say("The settings are valid." if arguments.offline else "Ready to run.")


def _check_process(config: Service) -> None:
    """Try it on any free port and without the folder's lock, since the service may be running."""
    configured_token(config)
    any_port = Address(f"{config.listen.rpartition(':')[0]}:0")
    Server(replace(config, listen=any_port)).server_close()
    if config.state_dir:
        folder = Path(config.state_dir).absolute()
        nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
        if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
            raise UserError(f"cannot keep state in {folder}: {nearest} is no writable folder")


def _check_stream(config: Stream, offline: bool) -> tuple[int, list[WindowCeiling]]:
    """Print what is found, and return the number of partitions and each window's ceiling."""
    format_name = likely_format(config) if config.files else config.format or "json"
    roles = Decoder(config, format_name).roles
    sample = None if offline else take_sample(config, run.open_to_sample)
    topics = ", ".join(filter(None, [*config.topic, config.topic_pattern]))
    source = ", ".join(config.files) or f"{topics} at {config.kafka}"
    _say(f"Stream {config.name}: {source}, as {format_name}")
    fields = {"time": "(Kafka's timestamp)" if config.kafka else "(arrival)"} | roles
    _say("  Fields: " + ", ".join(f"{role} = {name}" for role, name in fields.items()))
    if sample is not None and sample.partitions:
        _say(f"  Connected. Partitions: {sample.partitions:,}")
        if sample.stalls:
            _say(f"  Cannot be read now: {describe_stalls(sample.stalls)}")
    if sample:
        trial = try_sample(config, sample)
        _say(f"  The {'latest' if config.kafka else 'first'} records: {trial.summary}")
        _show(trial)
        if trial.failure:
            raise UserError(trial.failure)
        if note := sample.staleness(config):
            _say(f"  {note}")
    elif sample is not None:
        _say("  There are no records yet, so the fields are untested.")
    ceilings = window_ceilings(config, roles)
    for each in ceilings:
        line = f"  Window {each.window}: at most {each.series:,} series"
        if "symbol" in roles:
            line += f"; {config.max_symbols:,} symbols by name"
        if "group" in roles:
            line += f"; reports for the largest {config.max_groups:,} groups"
        _say(line)
    print()
    return 0 if sample is None else sample.partitions, ceilings


def _show(trial: Trial) -> None:
    if trial.events:
        table = Table(*trial.events[0], box=None, pad_edge=False)
        for event in trial.events:
            table.add_row(*(printable(value) for value in event.values()))
        console = Console(highlight=False, markup=False, emoji=False)
        console.print(Padding(table, (0, 0, 0, 4), expand=False))
    for reason, count in trial.records.rejected.items():
        _say(f"  {count:,} rejected as {reason}: {REASONS[reason]}")
        if example := trial.examples.get(reason):
            _say(f"    such as {example[:_EXAMPLE_LENGTH]}")


def _say(line: str) -> None:
    print(printable(scrubbed(line)), flush=True)
