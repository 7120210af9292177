"""Apache Kafka on loopback, from the jars that `make tools` installs."""

import random
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

from tests.rig.service import until
from tests.rig.topics import Topics

NEWEST, OLDEST = "4.4.0", "3.6.2"
# A test's broker lives for minutes and does little, so it should start fast rather than run fast.
QUICK_START = "-Xmx512m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"
FULL_SPEED = "-Xmx1g", "-XX:+UseParallelGC"
_SETTINGS = {
    "controller.listener.names": "CONTROLLER",
    "inter.broker.listener.name": "PLAINTEXT",
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "group.initial.rebalance.delay.ms": 0,
    "group.min.session.timeout.ms": 1000,
    "auto.create.topics.enable": "false",
    "log.retention.ms": -1,
    "log.retention.check.interval.ms": 1000,
    "log.initial.task.delay.ms": 1000,
    "log.cleaner.dedupe.buffer.size": 2**24,
    "log.cleaner.backoff.ms": 500,
    "log.index.size.max.bytes": 2**18,
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
    "create.topic.policy.class.name": "ManagedPolicy",
    # A dead broker is noticed after 4 s, not 9, which keeps the tests short.
    "broker.heartbeat.interval.ms": 500,
    "broker.session.timeout.ms": 4000,
}


def free_ports(count):
    """They lie below those that the kernel gives out, so none is taken while a broker is down."""
    ports = []
    with ExitStack() as held:
        while len(ports) < count:
            with suppress(OSError):
                port = random.SystemRandom().randrange(12_000, 32_000)
                held.enter_context(socket.create_server(("127.0.0.1", port)))
                ports.append(port)
    return ports


class Kafka(Topics):
    """Brokers 1 to n. With several, the controller is node 0, so that any broker can be stopped."""

    def __init__(self, brokers=1, version=NEWEST, settings=None, listeners=None, jvm=QUICK_START):
        """`listeners` maps further listeners of broker 1 to their security protocols."""
        jars = Path(sys.prefix, "kafka", version)
        assert jars.is_dir(), f"Apache Kafka {version} is not installed; run `make tools`"
        self._java = ["java", *jvm, "-cp", f"{jars}/*:{jars}"]
        self._settings, self._listeners = settings or {}, listeners or {}
        self.nodes, self.copies = list(range(1, brokers + 1)), min(brokers, 3)
        self._controller = 1 if brokers == 1 else 0
        names = ["CONTROLLER", *self.nodes, *self._listeners]
        ports = zip(names, free_ports(len(names)), strict=True)
        self.addresses = {name: f"127.0.0.1:{port}" for name, port in ports}
        self.address = ",".join(self.addresses[node] for node in self.nodes)
        self._running, self._stack = {}, ExitStack()

    def __enter__(self):
        with ExitStack() as stack:
            self._folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="kafka-")))
            stack.callback(lambda: [self.kill(node) for node in list(self._running)])
            nodes = sorted({self._controller, *self.nodes})
            for node in nodes:
                lines = (f"{key}={value}\n" for key, value in self._config(node).items())
                self._file(node).write_text("".join(lines))
            formats = [
                self._launch(node, "kafka.tools.StorageTool", "format", "-t", "c" * 21 + "w", "-c")
                for node in nodes
            ]
            assert not any(each.wait() for each in formats), self.log(nodes[0])
            self.start(*nodes)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self, *nodes, wait=True):
        for node in nodes:
            self._running[node] = self._launch(node, "kafka.Kafka")
        for node in set(nodes) & set(self.nodes) if wait else ():
            until(lambda node=node: self._serves(node), 120)

    def stop(self, node):
        """A controlled shutdown, which first hands the broker's partitions to others."""
        self._running[node].terminate()
        self._running[node].wait(90)
        del self._running[node]

    def kill(self, node):
        self._running[node].kill()
        self._running.pop(node).wait()

    @contextmanager
    def paused(self, *nodes):
        """Freeze these brokers, or all, as a long collection or a cut cable would."""
        processes = [self._running[node] for node in nodes or self.nodes]
        for process in processes:
            process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            for process in processes:
                process.send_signal(signal.SIGCONT)

    def heal(self):
        """Start what is not running, and wait until all serve."""
        self.start(*(node for node in self.nodes if node not in self._running))
        until(lambda: all(map(self._serves, self.nodes)), 120)

    def in_sync(self, *topics):
        """Wait until every copy of these topics has caught up."""

        def whole(partitions):
            return partitions and all(len(p.isrs) == len(p.replicas) for p in partitions)

        until(lambda: all(whole(self.partitions(topic)) for topic in topics), 120)

    def tool(self, main, *arguments, stdin=None):
        """Run one of Kafka's own tools, and return what it prints."""
        command = [*self._java, main, "--bootstrap-server", self.address, *map(str, arguments)]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=90)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def log(self, node):
        return self._file(node).with_suffix(".log").read_text()[-3000:]

    def _file(self, node):
        return self._folder / f"{node}.properties"

    def _launch(self, node, *command):
        with self._file(node).with_suffix(".log").open("a") as log:
            command = [*self._java, *command, self._file(node)]
            return subprocess.Popen(command, stdout=log, stderr=log, stdin=subprocess.DEVNULL)

    def _serves(self, node):
        assert self._running[node].poll() is None, self.log(node)
        host, port = self.addresses[node].split(":")
        with suppress(OSError, KafkaException), socket.create_connection((host, port), 1):
            own = AdminClient(self.settings | {"bootstrap.servers": self.addresses[node]})
            return node in own.list_topics("none", timeout=1).brokers

    def _config(self, node):
        listeners = {"PLAINTEXT": self.addresses[node]} if node else {}
        listeners |= {name: self.addresses[name] for name in self._listeners if node == 1}
        if node == self._controller:
            listeners["CONTROLLER"] = self.addresses["CONTROLLER"]
        protocols = {"PLAINTEXT": "PLAINTEXT", "CONTROLLER": "PLAINTEXT", **self._listeners}
        roles = ["broker"] * (node > 0) + ["controller"] * (node == self._controller)
        own = {
            "node.id": node,
            "process.roles": ",".join(roles),
            "listeners": ",".join(f"{name}://{address}" for name, address in listeners.items()),
            "listener.security.protocol.map": ",".join(map(":".join, protocols.items())),
            "controller.quorum.voters": f"{self._controller}@{self.addresses['CONTROLLER']}",
            "log.dirs": self._folder / f"data-{node}",
            "broker.rack": f"rack-{node}",
            "offsets.topic.replication.factor": self.copies,
            "transaction.state.log.replication.factor": self.copies,
        }
        return _SETTINGS | own | self._settings
