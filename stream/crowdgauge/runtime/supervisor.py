"""Opens a config's streams, and changes them over when the config is reloaded."""

import logging
import time
from collections.abc import Callable
from contextlib import ExitStack, closing

from msgspec import structs

from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Service, Serving, Stream
from crowdgauge.decode.decoder import ENOUGH_RECORDS
from crowdgauge.errors import UserError
from crowdgauge.runtime.ingest import Ingest
from crowdgauge.runtime.monitor import Monitor
from crowdgauge.runtime.workers import Workers
from crowdgauge.sources.source import Source
from crowdgauge.state.folder import StateFolder
from crowdgauge.state.format import State
from crowdgauge.state.identity import difference, identity_of
from crowdgauge.store.budget import MemoryBudget
from crowdgauge.tasks.runner import Runner

log = logging.getLogger(__name__)

Opener = Callable[[Stream], Source]
_TRIAL_SECONDS = 2.0
# With the backlog read, this few records without a field are enough to call it a typo.
_ENOUGH_WHEN_CAUGHT_UP = 10


class Supervisor:
    def __init__(self, config: Service, opener: Opener) -> None:
        self._config, self._opener = config, opener
        self._budget = MemoryBudget.of(config.memory, config.workers)
        self._budget.keep_freed_memory()
        # With no folder to set it aside in, each stream's last replaced state waits here.
        self._replaced: dict[str, State] = {}
        self._folder = StateFolder(config.state_dir) if config.state_dir else None
        with ExitStack() as undo:
            if self._folder:
                undo.callback(self._folder.close)
            runners = [self._open(each, undo) for each in config.streams]
            for each in runners:
                self._continue(each, None)
            undo.pop_all()
        self.monitor, self._workers = Monitor(config, runners, self._budget), Workers()
        if config.workers > 1:
            self._workers.start(config)
            self.monitor.start("workers", self._workers.watch, self.monitor.stop)

    def reload(self, load: Callable[[], Service]) -> None:
        """Change all streams or none. Each goes on from whatever state fits its new settings."""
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
            if each.name not in {runner.name for runner in runners}:
                self._put_by(each.name, _last_state(each))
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
        """Open the streams that are new or changed, without touching any that runs."""
        runners = []
        with ExitStack() as undo:
            for config in service.streams:
                old = running.get(config.name)
                if old and old.config == config:
                    runners.append(old)
                    continue
                if "-" in config.files:
                    raise UserError("a stream on standard input changes only at a restart")
                if not old or _reads_otherwise(old.config, config):
                    self._try_out(config)
                runners.append(self._open(config, undo))
            undo.pop_all()
        return runners

    def _try_out(self, config: Stream) -> None:
        """A misspelt field shows only in the records, and must not replace a stream that works."""
        with closing(Ingest(config, self._opener(config))) as trial:
            deadline = time.monotonic() + _TRIAL_SECONDS
            while not (trial.caught_up or trial.task.records.counted):
                trial.step()
                if time.monotonic() > deadline:
                    break
            trial.require_fit(_ENOUGH_WHEN_CAUGHT_UP if trial.caught_up else ENOUGH_RECORDS)

    def _open(self, config: Stream, undo: ExitStack) -> Runner:
        budget, period = self._budget, self._config.refit.seconds
        if config.consumer_group:
            from crowdgauge.replicas.replica import Replica  # loads the Kafka client

            return undo.enter_context(closing(Replica(config, budget, period)))
        return Ingest(config, undo.enter_context(closing(self._opener(config))), budget)

    def _continue(self, runner: Runner, old: Runner | None) -> None:
        """Go on from the stream that it replaces, or else from the state folder."""
        last, before = _last_state(old), self._replaced.get(runner.name)
        runner.resume(filter(None, [last, before]), self._folder, self._config.save_every.seconds)
        if last and runner.compare(last["identity"]):
            self._put_by(runner.name, last)
        elif not last:
            self._replaced.pop(runner.name, None)

    def _put_by(self, stream: str, state: State | None) -> None:
        if state and not self._folder:
            self._replaced[stream] = state


def _last_state(runner: Runner | None) -> State | None:
    """Return the state of a runner that has stopped, if it has one that can be continued."""
    return runner.state() if runner and runner.settled else None


def _reads_otherwise(old: Stream, new: Stream) -> bool:
    before, after = (identity_of(each, each.format or "") for each in (old, new))
    return bool(difference(before, after))
