"""Our own Kafka source alone, which fetches, decompresses and finds the records, but reads none."""

from contextlib import closing

from crowdgauge.cli.run import open_source
from crowdgauge.cli.tuning import tune_interpreter

from bench.speed.sides.ours import stream_of
from bench.speed.sides.timing import Stopwatch, serve


def count(address, topic, total, **_):
    watch, fetched = Stopwatch(total), 0
    with closing(open_source(stream_of(address, topic))) as source:
        while not watch.note(fetched):
            if chunk := source.read(0.2):
                fetched += len(chunk.times)
        return watch.took() | {"counts": {"records": fetched}}


if __name__ == "__main__":
    tune_interpreter()
    serve(count)
