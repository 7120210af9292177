"""Live traffic, and what a service says of its source meanwhile."""

import itertools
import json
import threading
import time

from tests.rig.service import until


def users(numbers, **where):
    """One record for each user. `where` has further arguments of produce(), such as partition."""
    return [{"value": json.dumps({"u": number}), **where} for number in numbers]


def status(service):
    return json.loads(service.get("/api/v1/status")[1])["streams"][0]


def stalled(service):
    """Each stalled partition's cause, by its topic and number."""
    return {(s["topic"], s["partition"]): s["cause"] for s in status(service)["stalled"]}


def whole(service):
    """The whole stream's report, or an empty one before the first refit."""
    return next(iter(service.reports()), {"records": {"read": 0}, "activity": None})


def ready(service):
    return service.get("/-/ready")[0] == 200


def reaches(count, *services):
    """Wait until each has read so many records and misses none, and see that it read no more."""
    for service in services:
        try:
            service.after(count)
            until(lambda service=service: ready(service) and not status(service)["problem"])
        except AssertionError as error:
            raise AssertionError(f"{whole(service)['records']}\n{service.log}") from error
        assert whole(service)["records"]["read"] == count, service.log


def counting(service):
    """How many partitions a replica last said that it has."""
    _, said, rest = service.log.rpartition("now counting ")
    return int(rest.split()[0]) if said else 0


class Traffic:
    """Writes an event of a new user to each of these partitions, twenty times a second."""

    def __init__(self, kafka, topic, partitions):
        self._producer, self._topic, self.partitions = kafka.producer(), topic, list(partitions)
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._write)
        self.sent = 0

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stop.set()
        self._thread.join()
        assert self._producer.flush(90) == 0

    def _write(self):
        for turn in itertools.takewhile(lambda _: not self._stop.wait(0.05), itertools.count()):
            for partition in self.partitions:
                event = json.dumps({"u": f"{partition}-{turn}", "t": time.time()})
                self._producer.produce(self._topic, event, partition=partition)
                self.sent += 1
            self._producer.poll(0)
