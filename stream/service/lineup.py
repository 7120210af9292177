"""Opens a config's streams, and changes them over when the config is reloaded."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from msgspec import structs

from stream.config.load import from_flags
from stream.config.model import Service, Serving, Stream
from stream.errors import UserError
from stream.replicas.workers import Workers
from stream.service.ingest import Ingest
from stream.service.monitor import Monitor
from stream.service.runner import Runner
from stream.sources.source import Source
from stream.state.folder import StateFolder
from stream.windows.budget import Budget

log = logging.getLogger(__name__)

Opener = Callable[[Stream], Source]
_TRIAL_SECONDS = 2.0


class Lineup:
    def __init__(self, config: Service, opener: Opener) -> None:
        self._config, self._opener = config, opener
        self._folder = StateFolder(config.state_dir) if config.state_dir else None
        with ExitStack() as undo:
            if self._folder:
                undo.callback(self._folder.close)
            runners = [self._open(each, config, undo) for each in config.streams]
            for each in runners:
                self._continue(each, None)
            undo.pop_all()
        self.monitor, self._workers = Monitor(config, runners), Workers()
        if config.workers > 1:
            self._workers.start(config)
            self.monitor.start("workers", self._workers.watch, self.monitor.stop)

    def reload(self, load: Callable[[], Service]) -> None:
        """All or nothing. A stream keeps its windows unless what it counts has changed."""
        running = {each.name: each for each in self.monitor.runners}
        try:
            config = load()
            adopted = from_flags(
                structs.asdict(self._config) | {"streams": config.streams}, Service
            )
            runners = self._prepare(adopted, running)
        except UserError as error:
            log.error("not reloaded, and the old config goes on: %s", error)
            return
        for name in Serving.__struct_fields__:
            if getattr(config, name) != getattr(self._config, name):
                log.warning("%s changes only at a restart", name)
        retired = [each for each in running.values() if each not in runners]
        for each in retired:
            self.monitor.halt(each)
        for each in runners:
            if (old := running.get(each.name)) is not each:
                self._continue(each, old)
        self.monitor.adopt(runners)
        for each in retired:
            each.close()
        if retired or len(runners) != len(running):
            self._workers.start(adopted)
        log.info("reloaded: %d streams", len(runners))

    def close(self) -> None:
        self._workers.close()
        for each in self.monitor.runners:
            each.close()
        if self._folder:
            self._folder.close()

    def _prepare(self, service: Service, running: dict[str, Runner]) -> list[Runner]:
        """Touches nothing that runs. With more or fewer streams, each has another memory share."""
        runners = []
        with ExitStack() as undo:
            for config in service.streams:
                old = running.get(config.name)
                if old and old.config == config:
                    if len(service.streams) == len(running) or "-" in config.files:
                        runners.append(old)
                        continue
                elif "-" in config.files:
                    raise UserError("a stream on standard input changes only at a restart")
                else:
                    self._try_out(config)
                runners.append(self._open(config, service, undo))
            undo.pop_all()
        return runners

    def _try_out(self, config: Stream) -> None:
        """A misspelt field shows only in the records, and must not end the running streams."""
        with closing(Ingest(config, self._opener(config))) as trial:
            deadline = time.monotonic() + _TRIAL_SECONDS
            while not (trial.caught_up or trial.pipeline.records.counted):
                trial.step()
                if time.monotonic() > deadline:
                    break

    def _open(self, config: Stream, service: Service, undo: ExitStack) -> Runner:
        budget = Budget.of_a_stream(service)
        if config.consumer_group:
            from stream.replicas.replica import Replica  # loads the Kafka client

            return undo.enter_context(closing(Replica(config, budget, service.refit.seconds)))
        return Ingest(config, undo.enter_context(closing(self._opener(config))), budget)

    def _continue(self, runner: Runner, old: Runner | None) -> None:
        """From the stream that it replaces, or else the state folder. A Replica has the log."""
        if not isinstance(runner, Ingest):
            return
        restored = False
        if isinstance(old, Ingest) and old.settled and old.identity == runner.identity:
            runner.restore(old.state())
            restored = True
        if self._folder:
            runner.keep_state(self._folder, self._config.save_every.seconds, restored)
