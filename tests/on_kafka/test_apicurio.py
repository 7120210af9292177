"""Records from Confluent's serializers, with their schemas in a real registry."""

import json
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import SerializationContext
from crowdgauge.config.load import from_file

from tests.rig.kafka import QUICK_START
from tests.rig.registry import frame, message_class
from tests.rig.service import Service, fetch, free_port, until

EVENTS = [{"user": {"id": f"u{i % 50}"}, "action": ["view", "buy"][i < 100]} for i in range(1000)]
PROTOS = {
    "common/actor.proto": 'syntax = "proto3"; package common; message Actor { string id = 1; }',
    "event.proto": """
        syntax = "proto3";
        import "common/actor.proto";
        import "google/protobuf/timestamp.proto";
        message Event { common.Actor user = 1; string action = 2; google.protobuf.Timestamp t = 3; }
    """,
}


@pytest.fixture(scope="module")
def url():
    (jar,), port = Path(sys.prefix, "apicurio").glob("*-runner.jar"), free_port()
    listen = "-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}"
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    with subprocess.Popen(["java", *QUICK_START, *listen, "-jar", jar]) as registry:
        try:
            until(lambda: fetch(f"{url}/subjects")[0] == 200)
            yield url
        finally:
            registry.kill()


def avro(client, topic):
    def record(name, **kinds):
        fields = [{"name": field, "type": kind} for field, kind in kinds.items()]
        return json.dumps({"type": "record", "name": name, "fields": fields})

    client.register_schema("actor", Schema(record("Actor", id="string")))
    references = [SchemaReference("Actor", "actor", 1)]
    schema = Schema(record("Event", user="Actor", action="string"), references=references)
    serialize = AvroSerializer(client, schema)
    return [serialize(each, SerializationContext(topic, "value")) for each in EVENTS]


def protobuf(client, topic):
    event = message_class(PROTOS, "Event")
    serialize, context = ProtobufSerializer(event, client), SerializationContext(topic, "value")
    return [serialize(event(**each, t=datetime.now(UTC)), context) for each in EVENTS]


def protobuf_source(client, topic):
    """Java's serializer registers the text of the files, where Python's registers them compiled."""
    (imported, actor), (_, text) = PROTOS.items()
    client.register_schema("actor-source", Schema(actor, "PROTOBUF"))
    schema = Schema(text, "PROTOBUF", [SchemaReference(imported, "actor-source", 1)])
    head = frame(client.register_schema(f"{topic}-value", schema)) + b"\0"
    event = message_class(PROTOS, "Event")
    return [head + event(**each, t=datetime.now(UTC)).SerializeToString() for each in EVENTS]


@pytest.mark.parametrize(
    ("written", "name"), [(avro, "avro"), (protobuf, "protobuf"), (protobuf_source, "protobuf")]
)
def test_init_writes_a_config_that_counts_them(url, broker, crowdgauge, tmp_path, written, name):
    topic, config = broker.topic(), tmp_path / "crowdgauge.yml"
    unknown = [frame(4096) + b"\0abc"] * 10
    broker.produce(topic, written(SchemaRegistryClient({"url": url}), topic) + unknown)
    flags = *broker.flags(topic), f"--schema-registry={url}", f"--output={config}"
    status, _, err = crowdgauge("init", *flags)
    assert status == 0, err
    assert from_file(str(config), {}).streams[0].format == name
    with Service("run", "-c", config) as service:
        report = service.after(1010)
    assert report["records"]["rejected"] == {"unknown_schema": 10}
    assert report["activity"]["profile"] == {"20": 50}
    assert report["symbols"]["counts"] == {"view": 900, "buy": 100}
