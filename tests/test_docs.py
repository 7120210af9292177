"""The manual's commands run, its configs load, its links resolve and its reference is current.

A command keeps its words, except that whatever lies outside the test is replaced: brokers, the
registry, addresses to listen on, and files. Its input is made up to have the fields that it names.
"""

import gzip
import json
import re
import runpy
import time
from pathlib import Path

import jsonschema
import pytest
import yaml
from crowdgauge.cli.parser import parse
from crowdgauge.config.flags import given
from crowdgauge.config.load import from_flags
from crowdgauge.config.model import Counting, Service, Stream
from crowdgauge.config.schema import schema_text
from crowdgauge.config.secrets import REFERENCE
from crowdgauge.sources.file_format import format_of

from tests.rig import manual
from tests.rig import service as rig

EVENTS = 300
USUAL = {"user": "user", "symbol": "action", "time": "time"}
COMMANDS = list(manual.commands())


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("crowdgauge.config.secrets._looked_up", {})


def records(config, format_name):
    """The arguments of a producer for each, or for CSV and logs just a value."""
    fields = USUAL | {role: getattr(config, role) for role in USUAL if getattr(config, role)}
    for i in range(EVENTS):
        at = int(time.time()) - EVENTS + i
        values = {"user": f"u{i * i % 61}", "symbol": "abc"[i % 3], "time": str(at)}
        event = {rule.field: "x" if rule.negated else rule.value for rule in config.filter}
        event |= {config.group_by or "region": "ns"[i % 2], "namespace": "mt"[i % 2]}
        event |= {fields[role]: value for role, value in values.items()}
        if config.weight:
            event[config.weight] = str(1 + i % 7)
        if format_name == "csv":
            yield from [{"value": ",".join(event)}] * (not i and not config.columns)
            names = config.columns.split(",") if config.columns else event
            yield {"value": ",".join(event.get(name, "x") for name in names)}
        elif format_name == "combined":
            when = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(at))
            yield {"value": f'10.0.0.{i % 61} - - [{when}] "GET / HTTP/1.1" 20{i % 3} 5 "-" "x"'}
        else:
            headers = {k.removeprefix("@header."): v for k, v in event.items() if "@header." in k}
            yield {"value": json.dumps(event), "key": values["user"], "headers": headers}


def made_up_file(path, config):
    name = "stdin" if path == "-" else Path(path).name.replace("*", "")
    lines = records(config, config.format or format_of(name))
    content = "".join(record["value"] + "\n" for record in lines).encode()
    Path(name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return name


def without(words, *flags):
    """Without these flags and their values."""
    return [
        word
        for before, word in zip(["", *words], words, strict=False)
        if word.partition("=")[0] not in flags and before not in flags
    ]


def localized(words, broker):
    arguments = parse(words)
    config, settings = from_flags(given(arguments, Counting), Counting), vars(arguments)
    words = without(words, "--listen", "--refit", "--kafka", "--topic", "--kafka-option", "--file")
    if "alertmanager" in settings:
        words = [
            *without(words, "--alertmanager"),
            f"--alertmanager=http://127.0.0.1:{rig.free_port()}",
        ]
    for path in settings.get("files", ()):
        words[words.index(path)] = made_up_file(path, config)
    for path in settings.get("file", ()):
        words += ["--file", made_up_file(path, config)]
    if "kafka" in settings or settings.get("config"):
        topic = broker.topic()
        broker.produce(topic, records(config, config.format))
        if "kafka" in settings:
            words += broker.flags(topic) + ["--from-beginning"] * (words[0] == "run")
        else:
            source = {"kafka": broker.address, "topic": topic, "kafka_option": {}}
            streams = [source | USUAL | {"from_beginning": True}]
            Path("docs.yml").write_text(yaml.safe_dump({"streams": streams}))
            words = [*without(words, "-c", "--config"), "-c", "docs.yml"]
    for name in ("state_dir", "token_file", "html", "truth", "output"):
        if settings.get(name):
            flag = "--" + name.replace("_", "-")
            words = [*without(words, flag, "-o"), flag, name]
    Path("token_file").write_text("t0ken")
    if "consumer_group" in settings:
        broker.create(f"{topic}-summaries", 1)
        words = [*without(words, "--consumer-group"), "--consumer-group", topic]
    if settings.get("live"):
        words += ["--duration", "200ms"]
    return words


def test_the_commands_were_found():
    assert {"init", "check", "run", "analyze"} <= {words[0] for _, words in COMMANDS if words}


@pytest.mark.parametrize(
    "words", [pytest.param(words, id=f"{place} {' '.join(words[:1])}") for place, words in COMMANDS]
)
def test_command(words, crowdgauge, broker):
    words = [REFERENCE.sub("unknown", word) for word in words]
    if {"--help", "-h", "--version"} & set(words):
        with pytest.raises(SystemExit, match="0"):
            crowdgauge(*words)
    elif words[0] in ("run", "demo"):
        with rig.Service(*localized(words, broker)) as service:

            def has_read():
                body = service.get("/api/v1/estimates", {"Authorization": "Bearer t0ken"})[1]
                reports = json.loads(body or "{}").get("reports")
                return (
                    reports and reports[0]["records"]["counted"] + reports[0]["records"]["filtered"]
                )

            rig.until(has_read, 200)
    else:
        status, _, err = crowdgauge(*localized(words, broker))
        assert status == 0, err


def as_config(content):
    """A whole config, a list of streams, or some settings of either. None for any other YAML."""
    if isinstance(content, list) and all(isinstance(each, dict) for each in content):
        return (
            {"streams": content} if any({"kafka", "file"} & set(each) for each in content) else None
        )
    if not isinstance(content, dict) or "streams" in content:
        return content if isinstance(content, dict) else None
    source = {"file": "events.jsonl"} if "file" in content else {"kafka": "b:9092", "topic": "t"}
    for model, whole in (
        (Stream, {"streams": [source | {"user": "user"} | content]}),
        (Service, {"streams": [source | {"user": "user"}]} | content),
    ):
        if 2 * len(content.keys() & model.__struct_fields__) >= len(content):
            return whole
    return None


@pytest.mark.parametrize(
    "text", [pytest.param(text, id=place) for place, text in manual.blocks("yaml", "yml")]
)
def test_yaml(text, crowdgauge, monkeypatch):
    content = yaml.safe_load(text)
    if (config := as_config(content)) is None:
        return
    jsonschema.validate(config, json.loads(schema_text()))
    text = text if config is content else yaml.safe_dump(config)
    text = REFERENCE.sub("http://127.0.0.1:1", text)  # passes for a URL, a name or a password
    text = re.sub(r"schema_registry_ca: \S+", "", text)
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("--offline connects"))
    Path("docs.yml").write_text(re.sub(r"\bfile: /\S*/", "file: ", text))
    status, _, err = crowdgauge("check", "-c", "docs.yml", "--offline")
    assert status == 0, err


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_links(page):
    broken = []
    for link in manual.links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in manual.anchors(target)):
            broken.append(link)
    assert not broken


def test_the_reference_and_the_schema_are_current():
    generated = runpy.run_path(str(manual.ROOT / "docs/generate.py"))["generated"]()
    stale = [path.name for path, text in generated.items() if path.read_text() != text]
    assert not stale, "run: .venv/bin/python docs/generate.py"
