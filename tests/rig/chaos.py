"""Kills and pauses brokers, replicas and a single process, under live transactional writes.

Each partition's events have its name as their symbol, and Kafka's append time as their time. So
every report that was served can be held against a recount of the log, partition by partition.
"""

import bisect
import json
import logging
import random
import signal
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from confluent_kafka import KafkaException

from tests.rig.live import ready
from tests.rig.service import Service, fetch, until

log = logging.getLogger(__name__)

GRACE, REFIT = 3, 1
# The seconds by which a partition may trail a window that is called whole, as the manual has them.
TOLERANCES = {"single": GRACE + 5, "replica": 3 * REFIT + GRACE + 5 + REFIT}
LONG = 16  # seconds: a fault that outlasts both
APPEND_TIME = {"message.timestamp.type": "LogAppendTime"}


@dataclass
class Outcome:
    faults: Counter
    records: int
    differing: list  # the services whose final counts are not the log's
    whole: int  # reports that were served as whole
    wrongly_whole: list
    rightly_partial: int  # reports that lacked a partition's records, and said so


class Writer(threading.Thread):
    """Writes transactions to one partition. One in five is aborted."""

    def __init__(self, kafka, topic, partition, seed):
        super().__init__(daemon=True)
        self._kafka, self._place, self._dice = kafka, (topic, partition), random.Random(seed)
        self.stop, self.next_fault = threading.Event(), None

    def run(self):
        settings = {"transactional.id": str(self._place), "compression.type": "lz4"}
        settled = False  # whether no transaction of ours is open
        while not (settled and self.stop.is_set()):
            with suppress(KafkaException):
                settled, producer = False, self._kafka.producer(**settings)
                producer.init_transactions(30)  # fences the last producer, and ends its work
                settled = True
                while settled and not self.stop.is_set():
                    settled = False
                    settled = self._transact(producer)

    def _transact(self, producer):
        """Return whether the transaction was ended, and not left for the next producer."""
        (topic, partition), dice = self._place, self._dice
        fault, self.next_fault = self.next_fault, None
        producer.begin_transaction()
        for _ in range(dice.randrange(1, 60)):
            user = f"{topic}/{partition}/{int(dice.paretovariate(0.4)) % 2000}"
            event = json.dumps({"u": user, "s": f"{topic}/{partition}"})
            producer.produce(topic, event, partition=partition)
        producer.flush(30)
        time.sleep(LONG if fault == "long transaction" else dice.random() * 0.4)
        if fault == "fenced producer":
            return False
        (producer.abort_transaction if dice.random() < 0.2 else producer.commit_transaction)(30)
        return True


class Chaos:
    def __init__(self, kafka, folder, seed, window):
        """The faults begin once a window of so many seconds has filled."""
        self._window = window
        self._kafka, self._seed, self._done, self._served = kafka, seed, Counter(), []
        # One topic survives the loss of any broker. The other then loses a partition.
        self._topics = [
            kafka.topic(3, config=APPEND_TIME | {"min.insync.replicas": 2}),
            kafka.topic(on=[[1], [2], [3]], config=APPEND_TIME),
        ]
        flags = "run", *kafka.flags(self._topics[0]), "--topic", self._topics[1], "--from-beginning"
        flags += "--user=u", "--symbol=s", f"--window={window}s", f"--grace={GRACE}s"
        group = f"--consumer-group=g-{self._topics[0]}", "--kafka-option=session_timeout_ms=4000"
        self._commands = {
            "single": (*flags, "--state-dir", folder / "state", "--save-every=200ms"),
            "replica 1": (*flags, *group),
            "replica 2": (*flags, *group),
        }
        self._services, self._awake = {}, {}
        places = [(topic, partition) for topic in self._topics for partition in range(3)]
        self._writers = [Writer(kafka, *place, f"{seed}/{i}") for i, place in enumerate(places)]

    def run(self, faults):
        """A fifth of the faults strike brokers, while the rest strike the services and writers."""
        with ExitStack() as stack, ThreadPoolExecutor(3) as threads:
            stack.callback(lambda: [each.kill() for each in self._services.values()])
            over = threading.Event()
            try:
                for writer in self._writers:
                    writer.start()
                for name in self._commands:
                    self._start(name)
                watching = threads.submit(self._watch, over)
                until(lambda: all(map(ready, self._services.values())))
                until(
                    lambda: not self._services["single"].reports()[0]["partial"], 3 * self._window
                )
                strikes = [
                    threads.submit(self._strike, self._strike_broker, faults // 5),
                    threads.submit(self._strike, self._strike_client, faults - faults // 5),
                ]
                for each in strikes:
                    each.result()
            finally:
                over.set()
                for writer in self._writers:
                    writer.stop.set()
            watching.result()
            for writer in self._writers:
                writer.join()
            return self._judge()

    def _start(self, name):
        self._services[name] = Service(*self._commands[name], refit=f"{REFIT}s")
        self._awake[name] = self._services[name].__enter__()

    def _strike(self, strike, count):
        dice = random.Random(f"{self._seed}/{strike.__name__}")
        for _ in range(count):
            seconds = LONG if dice.random() < 0.15 else dice.random() * 3
            began, fault = time.time(), strike(dice, seconds)
            self._done[fault] += 1
            log.info("%.1f to %.1f: %s", began, time.time(), fault)
            time.sleep(dice.random() * 3)

    def _strike_broker(self, dice, seconds):
        kafka, how = self._kafka, dice.choice(["kill", "stop", "pause"])
        if how == "pause":
            with kafka.paused(dice.choice(kafka.nodes)):
                time.sleep(2 * seconds)
        else:
            getattr(kafka, how)(dice.choice(kafka.nodes))
            time.sleep(seconds)
        kafka.heal()
        kafka.in_sync(self._topics[0], "__transaction_state")
        return f"broker {how}"

    def _strike_client(self, dice, seconds):
        if dice.random() < 0.1:
            writer, fault = (
                dice.choice(self._writers),
                dice.choice(["long transaction", "fenced producer"]),
            )
            writer.next_fault = fault
            until(lambda: writer.next_fault is None, 180)
            return fault
        name, how = (
            dice.choice(list(self._commands)),
            dice.choice(["kill", "kill", "stop", "pause"]),
        )
        process = self._awake.pop(name).process
        assert process.poll() is None, self._services[name].log
        if how == "pause":
            process.send_signal(signal.SIGSTOP)
            time.sleep(seconds)
            process.send_signal(signal.SIGCONT)
            self._awake[name] = self._services[name]
        else:
            if how == "stop":
                process.terminate()
                assert process.wait(30) == 0, self._services[name].log
            self._services[name].kill()
            self._start(name)
        return f"{name.split()[0]} {how}"

    def _watch(self, over):
        while not over.wait(0.3):
            for name, service in list(self._awake.items()):
                if name in self._awake and (body := fetch(f"{service.url}/api/v1/estimates")[1]):
                    for report in json.loads(body)["reports"]:
                        if report["symbols"] and report["end"]:
                            seen = {key: report[key] for key in ("start", "end", "partial")}
                            self._served.append(seen | {"by": name, **report["symbols"]["counts"]})

    def _judge(self):
        records = [each for topic in self._topics for each in self._kafka.committed_records(topic)]
        events = [(each.timestamp()[1] / 1000, json.loads(each.value())) for each in records]
        times = defaultdict(list)
        for stamp, event in sorted(events, key=lambda pair: pair[0]):
            times[event["s"]].append(stamp)
        whole = [report for report in self._served if not report["partial"]]
        partial = [report for report in self._served if report["partial"]]
        return Outcome(
            faults=self._done,
            records=len(events),
            differing=[n for n, each in self._services.items() if not _comes_right(each, events)],
            whole=len(whole),
            wrongly_whole=[(r["by"], r["end"], e) for r in whole if (e := _errors_of(r, times))],
            rightly_partial=sum(bool(_errors_of(report, times)) for report in partial),
        )


def _errors_of(report, times):
    """The partitions with fewer events than the log had by then, or more, and their bounds."""
    slack, start, end = TOLERANCES[report["by"].split()[0]], report["start"], report["end"]
    pane, errors = (end - start) / 50, {}
    for name, stamps in times.items():
        least, most = (
            bisect.bisect_right(stamps, last) - bisect.bisect_left(stamps, first)
            for first, last in ((start + 0.001, end - slack), (start - slack - pane, end + 0.001))
        )
        if not least <= report.get(name, 0) <= most:
            errors[name] = least, report.get(name, 0), most
    return errors


def _comes_right(service, events):
    def equals_the_log():
        report = next(iter(service.reports()), None)
        if not (report and report["activity"] and report["start"]):
            return False
        inside = [event for stamp, event in events if stamp >= report["start"] - 0.0005]
        profile = Counter(map(str, Counter(event["u"] for event in inside).values()))
        served = report["records"], report["activity"]["profile"], report["symbols"]["counts"]
        records = {"read": len(events), "counted": len(events), "filtered": 0, "rejected": {}}
        return inside and served == (records, profile, Counter(event["s"] for event in inside))

    try:
        return until(equals_the_log, 60)
    except AssertionError:
        print(service.reports()[0]["records"], len(events), service.log)
        return False
