"""Serve live estimates of a simulated service. Needs no broker."""

import argparse

from crowdgauge.cli.run import serve
from crowdgauge.config.flags import add_flags, given
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Service, Serving, Stream
from crowdgauge.simulation.demo import DEMO, DemoSource
from crowdgauge.simulation.narration import CLOCK
from crowdgauge.simulation.rehearsal import Rehearsal
from crowdgauge.simulation.story import SCENES, USERS

EXAMPLES = ("crowdgauge demo", "crowdgauge demo --listen 127.0.0.1:8080")


def declare(parser: argparse.ArgumentParser) -> None:
    add_flags(parser, Serving)


def execute(arguments: argparse.Namespace) -> None:
    settings = {"refit": "1s", **given(arguments, Serving), "streams": [DEMO]}
    serve(from_flags(settings, Service), _open)


def _open(_: Stream) -> DemoSource:
    """Open the demo's source, after a rehearsal that compiles the kernels before it starts."""
    print(f"Simulating {USERS:,} users.", flush=True)
    Rehearsal(history=3 * DEMO.windows[0].micros).report_at(SCENES[1].start + 5)
    print(f"\nOpen the status page to watch. Press Ctrl-C to stop.\n{CLOCK}\n")
    for scene in SCENES:
        print(f"  {scene.start // 60}:{scene.start % 60:02}  {scene.title}")
    print()
    return DemoSource()
