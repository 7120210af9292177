"""How a side of a Kafka comparison is called, timed and answers. jvm/Stopwatch.java does alike."""

import json
import sys
import time


class Stopwatch:
    """Times the end of a backlog. Its first part is left out, so that a JIT compiler is warm."""

    def __init__(self, total, untimed=0.25):
        self._total, self._untimed = total, untimed * total
        self._events = self._began = None

    def note(self, counted):
        """Take the number of events that are counted by now, and return whether that is all."""
        if self._began is None and counted >= self._untimed:
            self._events, self._began = self._total - counted, _clocks()
        return counted >= self._total

    def took(self):
        """Return the events that were timed, and the wall and CPU seconds up to now."""
        wall, cpu = (now - then for now, then in zip(_clocks(), self._began, strict=True))
        return {"events": self._events, "wall": wall, "cpu": cpu}


def _clocks():
    return time.perf_counter(), time.process_time()


def serve(count):
    """The last job on the command line is timed. Those before it load code, as a service has."""
    results = [count(**json.loads(job)) for job in sys.argv[1:]]
    print(json.dumps(results[-1]))
