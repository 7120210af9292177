"""Write seeded events with known truth, to stdout or a topic."""

import argparse
import itertools
import json
import sys
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from msgspec import Struct

from crowdgauge.config.flags import add_flags, given
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import about
from crowdgauge.config.units import SECOND, Duration, Rate
from crowdgauge.errors import UserError
from crowdgauge.simulation.crowd import ACTIONS, FIXED_START, SHAPES, Crowd, Events, name_of
from crowdgauge.simulation.story import RATE, ROUND_BEATS, SCENES, USERS, Story

EXAMPLES = (
    "crowdgauge simulate --users 5000 --rate 10000/h --truth truth.json > events.jsonl",
    "crowdgauge simulate --live --rate 200/s --kafka localhost:9092 --topic events",
    "crowdgauge simulate --story --live | crowdgauge run --file - --user user --window 1m",
)
_EVENTS_A_STEP = 50_000
_LIVE_STEP = SECOND // 10
_ROUND = Duration(f"{ROUND_BEATS}s")


class Simulation(Struct, frozen=True, kw_only=True):
    users: Annotated[int, about("how many there really are", "N", ge=1, le=10**8)] = 5000
    rate: Annotated[Rate, about("all users' events together", "RATE")] = Rate("10000/h")
    shape: Annotated[str, about(f"of their rates: {', '.join(SHAPES)}", "NAME")] = "lognormal"
    duration: Annotated[Duration | None, about("1h; with --live, until stopped", "1h")] = None
    seed: Annotated[int, about("of the random numbers", "N", ge=0)] = 0
    live: Annotated[bool, about("write events as they happen, from now")] = False
    story: Annotated[
        bool,
        about(
            f"tell the demo's story, with tenants and tokens, in rounds of {_ROUND}; the defaults "
            f"become {USERS} users, {RATE} and one round"
        ),
    ] = False
    truth: Annotated[str | None, about("write the true figures here, as JSON", "FILE")] = None
    kafka: Annotated[str | None, about("write to Kafka, keyed by user", "HOST:PORT")] = None
    topic: Annotated[str | None, about("an existing topic", "NAME")] = None
    kafka_option: Annotated[dict[str, Any], about("a kafka-python setting", "KEY=VALUE")] = {}

    def __post_init__(self) -> None:
        if self.shape not in SHAPES:
            raise ValueError(f'shape "{self.shape}" is not one of {", ".join(SHAPES)}')
        if (self.kafka is None) != (self.topic is None):
            raise ValueError("--kafka and --topic go together")

    @property
    def span(self) -> Duration:
        return self.duration or (_ROUND if self.story else Duration("1h"))


def declare(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, Simulation)


def execute(arguments: argparse.Namespace) -> None:
    settings = given(arguments, Simulation)
    defaults = {"users": USERS, "rate": str(RATE)} if settings.get("story") else {}
    config = from_flags(defaults | settings, Simulation)
    crowd = Crowd(config.users, config.rate.per_second, config.shape, config.seed)
    if config.truth:
        _write_truth(config.truth, crowd, config)
    if config.kafka is None or config.topic is None:
        for events in _steps(config, crowd):
            sys.stdout.buffer.write(b"\n".join([*events.lines(), b""]))
            sys.stdout.buffer.flush()
        return
    from crowdgauge.simulation.producer import Producer  # a third of a second to import

    with closing(Producer(config.kafka, config.topic, config.kafka_option)) as producer:
        for events in _steps(config, crowd):
            producer.send(events)


def _steps(config: Simulation, crowd: Crowd) -> Iterator[Events]:
    start = time.time_ns() // 1000 if config.live else FIXED_START
    end = np.inf if config.live and not config.duration else start + config.span.micros
    step = _LIVE_STEP if config.live else int(_EVENTS_A_STEP / config.rate.per_second * SECOND) + 1
    traffic = Story(crowd, start, config.seed) if config.story else crowd
    for since in itertools.takewhile(lambda t: t < end, itertools.count(start, step)):
        until = int(min(since + step, end))
        if config.live:
            time.sleep(max(0, until / SECOND - time.time()))
        yield traffic.events(since, until)


def _write_truth(path: str, crowd: Crowd, config: Simulation) -> None:
    """Write the steady crowd's true figures as JSON, and who acts in a story's first round."""
    seconds = config.span.seconds
    seen = crowd.seen_within(seconds)
    truth = {
        "users": len(crowd.rates),
        "duration_seconds": seconds,
        "expected_users_seen": seen,
        "expected_new_users": crowd.seen_within(2 * seconds) - seen,
        "expected_audience": crowd.seen_within(11 * seconds),
        "symbols": ACTIONS,
        "rates": crowd.rates.tolist(),
    }
    if config.story:
        story = Story(crowd, FIXED_START, config.seed)
        truth["story"] = {
            "round_seconds": ROUND_BEATS,
            "scenes": [
                {
                    "start": scene.start,
                    "title": scene.title,
                    "users": [name_of(user).decode() for user in story.cast(scene, 0).tolist()],
                    "silent_tenant": story.silent_tenant(scene, 0),
                }
                for scene in SCENES
            ],
        }
    try:
        Path(path).write_text(json.dumps(truth) + "\n")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
