"""A listener in front of the mock cluster that adds the admin calls which it lacks.

Clients can create topics, and a test can add partitions to one. A mock topic cannot grow, so it is
made with spare partitions, which the metadata leaves out until they are added.
"""

import socket
import struct
from contextlib import suppress

from kafka.protocol.admin import CreateTopicsRequest, CreateTopicsResponse
from kafka.protocol.metadata import MetadataRequest

from tests.rig.broker import Broker
from tests.rig.loopback import Loopback
from tests.rig.protocol import metadata_for, receive, respond, send

_METADATA, _FIND_COORDINATOR, _CREATE_TOPICS = 3, 10, 19
_NOT_AUTHORIZED, _EXISTS = 29, 36
_SPARE = 4


class ManagedBroker(Loopback, Broker):
    """No topic is created by being asked for. `created` has the requests that made one."""

    def __init__(self, mock, may_create=True):
        self._mock, self._may_create, self.options = mock, may_create, mock.options
        self._sizes, self.created = {}, {}
        super().__init__(self._relay)

    def create(self, name, partitions):
        self._mock.create(name, partitions + _SPARE)
        self._sizes[name] = partitions

    def add_partitions(self, name, more):
        assert more <= _SPARE
        self._sizes[name] += more

    def produce(self, topic, records, **settings):
        self._mock.produce(topic, records, **settings)

    def _relay(self, client, *_):
        behind = int(self._mock.address.rpartition(":")[2])
        with suppress(OSError, EOFError), socket.create_connection((self.host, behind)) as broker:
            client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while request := receive(client):
                key, version, correlation = struct.unpack_from(">hhi", request)
                if key == _CREATE_TOPICS:
                    asked = CreateTopicsRequest.decode(request, version=version, header=True)
                    answer = CreateTopicsResponse(topics=list(map(self._create, asked.topics)))
                    respond(client, answer, version, correlation)
                elif key == _METADATA:
                    asked = MetadataRequest.decode(request, version=version, header=True)
                    respond(client, metadata_for(asked, self._sizes, self), version, correlation)
                else:
                    send(broker, request)
                    reply = receive(broker)
                    if key == _FIND_COORDINATOR:
                        reply = reply.replace(behind.to_bytes(4), self.port.to_bytes(4))
                    send(client, reply)

    def _create(self, topic):
        error = _EXISTS if topic.name in self._sizes else 0 if self._may_create else _NOT_AUTHORIZED
        if not error:
            self.created[topic.name] = topic
            self.create(topic.name, topic.num_partitions)
        return CreateTopicsResponse.CreatableTopicResult(name=topic.name, error_code=error)
