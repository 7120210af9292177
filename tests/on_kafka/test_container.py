"""The Kafka image that docker-compose.yml ships, with that file's settings, where Docker runs."""

from contextlib import closing
from pathlib import Path

import docker
import pytest
import yaml
from testcontainers.core.container import DockerContainer

from tests.rig.live import reaches, users
from tests.rig.service import free_port, until
from tests.rig.topics import Topics

COMPOSE = Path(__file__).parents[2] / "docker-compose.yml"


@pytest.fixture
def image():
    try:
        with closing(docker.from_env(timeout=5)) as engine:
            engine.ping()
    except (docker.errors.DockerException, OSError):
        pytest.skip("Docker does not run here")
    service, port = yaml.safe_load(COMPOSE.read_text())["services"]["kafka"], free_port()
    container, kafka = DockerContainer(service["image"], hostname="kafka"), Topics()
    kafka.address = f"127.0.0.1:{port}"
    for name, value in service["environment"].items():
        container.with_env(name, value.replace("localhost:9092", kafka.address))
    container.ports = {9092: ("127.0.0.1", port)}
    with container:
        until(lambda: b"Kafka Server started" in b"".join(container.get_logs()), 120)
        yield kafka


def test_one_process_and_a_group(image, run):
    topic = image.topic(2)
    image.produce(topic, users(range(100)))
    reaches(100, run(*image.flags(topic)), run(*image.flags(topic), "--consumer-group=g"))
