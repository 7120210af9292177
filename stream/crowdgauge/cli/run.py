"""Follow a topic or files, and serve its estimates."""

import argparse
import os
import queue
import signal
from collections.abc import Callable
from contextlib import ExitStack, closing
from functools import partial

from msgspec.structs import replace

from crowdgauge.cli.compile_ahead import compiling_ahead
from crowdgauge.config.flags import add_flags, flag_of, given
from crowdgauge.config.load import from_file, from_flags
from crowdgauge.config.model import Counting, Service, Serving, Stream
from crowdgauge.decode.decoder import Decoder
from crowdgauge.errors import UserError
from crowdgauge.http.access import Access, configured_token
from crowdgauge.http.own_token import OwnToken
from crowdgauge.http.server import Server
from crowdgauge.runtime.alertmanager import Alertmanager, page_url
from crowdgauge.runtime.supervisor import Opener, Supervisor
from crowdgauge.sources.followed_files import FollowedFiles
from crowdgauge.sources.source import Source
from crowdgauge.sources.stream_format import likely_format

EXAMPLES = (
    "crowdgauge run --kafka localhost:9092 --topic events --user actor.id --symbol action",
    "crowdgauge run --file /var/log/nginx/access.log --symbol status --window 5m --window 1h",
    "crowdgauge run -c crowdgauge.yml",
)


def declare(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "-c", "--config", metavar="FILE", help="a YAML file with any number of streams"
    )
    add_flags(parser.add_argument_group("source"), Stream, besides=Counting)
    add_flags(parser.add_argument_group("fields and estimates"), Counting)
    add_flags(parser.add_argument_group("process"), Serving)


def execute(arguments: argparse.Namespace) -> None:
    load = partial(configured, arguments)
    serve(load(), open_source, load if arguments.config else None)


def configured(arguments: argparse.Namespace) -> Service:
    stream, serving = given(arguments, Stream), given(arguments, Serving)
    if arguments.config is None:
        return from_flags(serving | {"streams": [from_flags(stream, Stream)]}, Service)
    for name in stream:
        raise UserError(f"{flag_of(name)} does not go with -c; set {name} in the file's stream")
    return from_file(arguments.config, serving)


def open_source(config: Stream) -> Source:
    if config.files:
        return FollowedFiles(config)
    if config.format == "csv" and config.columns is None:
        raise UserError("CSV records in Kafka have no header; name their columns with --columns")
    Decoder(config, config.format or "json")  # a mistake in the fields should not wait for Kafka
    from crowdgauge.sources.kafka.source import KafkaSource  # a third of a second to import

    return KafkaSource(config)


def open_to_sample(config: Stream) -> Source:
    """Open a source that neither waits for a file to show its format nor reads rotated files."""
    if config.files:
        return FollowedFiles(replace(config, format=likely_format(config)), from_rotated=False)
    return open_source(config)


def serve(config: Service, opener: Opener, load: Callable[[], Service] | None = None) -> None:
    """Run the service until SIGINT or SIGTERM. On SIGHUP, change to the config from `load`."""
    token, alertmanagers = configured_token(config), list(map(Alertmanager, config.alertmanager))
    with (
        compiling_ahead(config.memory) as compiler,
        ExitStack() as undo,
        Server(config) as server,
        closing(Supervisor(config, opener)) as supervisor,
    ):
        monitor, hangups = supervisor.monitor, queue.SimpleQueue[int]()
        linked = page_url(config, server.url)

        def reload_forever() -> None:
            while load and hangups.get():
                supervisor.reload(load)

        def on(number: int, act: Callable[[], None]) -> None:
            undo.callback(signal.signal, number, signal.signal(number, lambda *_: act()))

        on(signal.SIGINT, monitor.stop.set)
        on(signal.SIGTERM, monitor.stop.set)
        if load:
            on(signal.SIGHUP, lambda: hangups.put(signal.SIGHUP))
        if token:
            access, page = Access(token, guards_everything=True), f"Status page  {server.url}/"
        else:
            own = undo.enter_context(closing(OwnToken(config.state_dir)))
            access, page = Access(own.value, guards_everything=False), own.directions(server.url)
        server.start(monitor.now, access)
        print(
            f"{page}\n"
            f"Metrics      {server.url}/metrics\n"
            f"JSON         {server.url}/api/v1/estimates",
            flush=True,
        )
        for each in alertmanagers:
            monitor.send_alerts(each, linked)
        monitor.start("reload", reload_forever)
        monitor.run()
        if monitor.left_running:
            undo.close()
            compiler.close()
            os._exit(0)  # it is deep in a fit or a compile, and must not hold up a shutdown
