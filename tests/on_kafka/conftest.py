from contextlib import ExitStack

import pytest

from tests.rig.kafka import Kafka
from tests.rig.secured import Secured
from tests.rig.service import Service


@pytest.fixture(scope="module")
def three_brokers():
    with Kafka(3) as kafka:
        yield kafka


@pytest.fixture
def cluster(three_brokers):
    """Three brokers, all of them up, whatever the last test did to them."""
    three_brokers.heal()
    return three_brokers


@pytest.fixture(scope="package")
def secured(tmp_path_factory):
    with Secured(tmp_path_factory.mktemp("certificates")) as kafka:
        yield kafka


@pytest.fixture
def run():
    """Starts `crowdgauge run` with the field u as the user, and kills it when the test ends."""
    with ExitStack() as stack:

        def start(*flags, count=None, **settings):
            services = [Service("run", "--user=u", *flags, **settings) for _ in range(count or 1)]
            for service in services:
                stack.callback(service.kill)
            started = [service.__enter__() for service in services]
            return started if count else started[0]

        yield start
