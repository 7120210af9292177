import json
from pathlib import Path

import pytest
from crowdgauge.config.load import from_file
from crowdgauge.onboarding.draft import without_secrets

from tests.rig import shapes
from tests.rig.registry import Registry, avro_bytes
from tests.rig.service import Service


@pytest.fixture
def init(crowdgauge, tmp_path, monkeypatch):
    """The stream that `init` writes, once `check` has passed it."""
    monkeypatch.chdir(tmp_path)

    def run(*flags):
        for command in (("init", *flags), ("check", "-c", "crowdgauge.yml")):
            status, _, err = crowdgauge(*command)
            assert status == 0, err
        return from_file("crowdgauge.yml", {}).streams[0]

    return run


def fields(stream):
    return stream.user, stream.time, stream.symbol


def saved(name, lines):
    Path(name).write_bytes(b"".join(line + b"\n" for line in lines))
    return name


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (shapes.cloud_event, ("data.customerId", "time", "type")),
        (shapes.segment, ("anonymousId", "timestamp", "type")),
        (shapes.debezium, ("payload.after.customer_id", "payload.ts_ms", "payload.op")),
        (shapes.nginx, ("remote_addr", "time_local", "status")),
        (shapes.elastic, ("user.name", "@timestamp", "event.action")),
        (shapes.unnamed, ("wer", "wann", "was")),
    ],
)
def test_fields_of_well_known_shapes(init, shape, expected):
    assert fields(init("--file", saved("events.log", shapes.events(shape)))) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("wikipedia-edits.jsonl.gz", ("user", "time", "channel")),
        ("web-access.log.gz", ("ip", "time", "status")),
    ],
)
def test_real_logs(init, real_logs, name, expected):
    assert fields(init("--file", real_logs / name)) == expected


def test_a_spreadsheet_export(init, crowdgauge):
    rows = [f"{i};05/03/2024 10:{i // 10:02};C{i % 40};{'AB'[i % 2]};1,5" for i in range(300)]
    lines = ["Orders", "Order No;Order Date;Customer #;Action;Amount", *rows]
    name = saved("export.dat", [line.encode() for line in lines])
    status, _, err = crowdgauge("init", "--file", name)
    assert (status, "--date-order" in err, Path("crowdgauge.yml").exists()) == (2, True, False)
    stream = init("--file", name, "--date-order", "dmy")
    assert (stream.format, *fields(stream)) == ("csv", "Customer #", "Order Date", "Action")
    assert "set timezone" in Path("crowdgauge.yml").read_text()


def test_no_user_id_becomes_a_label_or_enters_the_file(init):
    lines = [json.dumps({"user": f"ann{i % 9}", "user_email": f"ann{i % 9}@x"}) for i in range(200)]
    stream = init("--file", saved("e.jsonl", [line.encode() for line in lines]))
    assert fields(stream) == ("user", None, None)
    assert "ann" not in Path("crowdgauge.yml").read_text().partition("format")[2]


def test_given_settings_are_kept_and_filters_steer_the_rest(init):
    name = saved("e.jsonl", shapes.events(shapes.segment))
    stream = init("--file", name, "--user=userId", "--filter=type=track", "--window=5m")
    assert (*fields(stream), stream.window) == ("userId", "timestamp", "event", ("5m",))


def test_a_misspelt_filter_is_named(init, crowdgauge):
    name = saved("e.jsonl", shapes.events(shapes.segment))
    status, _, err = crowdgauge("init", "--file", name, "--filter=typ=track")
    assert (status, 'field "typ" is in none' in err) == (2, True)


def test_it_replaces_a_file_only_when_told_to(init, crowdgauge):
    name = saved("e.jsonl", shapes.events(shapes.nginx, 50))
    Path("crowdgauge.yml").write_text("mine")
    assert crowdgauge("init", "--file", name)[0] == 2
    assert crowdgauge("init", "--file", name, "-o", name, "--force")[0] == 2
    assert Path("crowdgauge.yml").read_text() == "mine"
    assert init("--file", name, "--force").user == "remote_addr"


@pytest.mark.parametrize(
    ("name", "lines", "words"),
    [
        ("e.jsonl", [], "no records to learn from"),
        ("e.jsonl", [b'{"reading": %d.5}' % i for i in range(50)], "The records have: reading"),
        ("e.csv", [b"ann,%d" % i for i in range(50)], "--columns"),
    ],
)
def test_nothing_to_propose(init, crowdgauge, name, lines, words):
    status, _, err = crowdgauge("init", "--file", saved(name, lines))
    assert (status, err.count("\n"), Path("crowdgauge.yml").exists()) == (2, 1, False)
    assert words in err


def test_a_topic_with_its_fields_in_keys_and_headers(init, broker):
    topic, kinds = broker.topic(3), ["paid", "sent"]
    records = [
        {"value": b'{"total": 1.5}', "key": f"k{i % 60}", "headers": {"ce_type": kinds[i % 2]}}
        for i in range(600)
    ]
    broker.produce(topic, records)
    stream = init(*broker.flags(topic), "--from-beginning")
    assert fields(stream) == ("@key", None, "@header.ce_type")
    with Service("run", "-c", "crowdgauge.yml") as service:
        assert service.after(600)["activity"]["users_seen"] == 60


def test_avro_and_a_password_that_stays_out_of_the_file(init, crowdgauge, broker, monkeypatch):
    kinds = {"order_id": "long", "buyerId": "string", "action": "string"}
    columns = [{"name": name, "type": kind} for name, kind in kinds.items()]
    schema, topic = {"type": "record", "name": "Order", "fields": columns}, broker.topic()
    orders = [{"order_id": i, "buyerId": f"b{i % 50}", "action": "ab"[i % 2]} for i in range(1200)]
    with Registry() as registry:
        registry.login, frame = "ann:hunter2", registry.avro(schema)
        broker.produce(topic, [frame + avro_bytes(schema, order) for order in orders])
        status, _, err = crowdgauge("init", *broker.flags(topic))
        assert (status, "add --schema-registry" in err) == (2, True)
        monkeypatch.setenv("CROWDGAUGE_SCHEMA_REGISTRY_PASSWORD", "hunter2")
        login = "--schema-registry-user=ann", "--schema-registry-password=hunter2"
        flags = *broker.flags(topic), f"--schema-registry={registry.url}", *login
        stream = init(*flags)
        assert (stream.format, *fields(stream)) == ("avro", "buyerId", None, "action")
    with Registry() as other:
        status, _, err = crowdgauge(
            "init", *flags[:-3], f"--schema-registry={other.url}", "--force"
        )
        assert (status, "no Avro or Protobuf schema with the id 1" in err) == (2, True)
    assert "hunter2" not in Path("crowdgauge.yml").read_text()


def test_only_literal_secrets_are_replaced():
    kept = {
        "sasl_plain_username": "ann",
        "ssl_password": "${file:/run/key}",
        "sasl_oauth_token_url": "https://login.test/token",
    }
    options = kept | {"sasl.plain.password": "pw"}
    safe, variables = without_secrets({"kafka_option": options, "url": "https://ann:pw@host.test"})
    assert variables == ["CROWDGAUGE_SASL_PLAIN_PASSWORD", "CROWDGAUGE_URL"]
    assert "pw" not in str(safe)
    assert kept.items() < safe["kafka_option"].items()
