"""Starting, groups and restarts on the oldest Kafka that is supported."""

import pytest

from tests.rig.kafka import OLDEST, Kafka
from tests.rig.live import counting, reaches, status, users, whole
from tests.rig.service import until


@pytest.fixture(scope="module")
def old():
    with Kafka(version=OLDEST) as kafka:
        yield kafka


def test_one_process_and_a_group_through_restarts_of_them_and_of_the_broker(
    old, run, crowdgauge, tmp_path
):
    topic = old.topic(2)
    single = *old.flags(topic), "--state-dir", tmp_path, "--save-every=100ms"
    group = *old.flags(topic), "--consumer-group=g"

    def write_and_count(turn):
        old.produce(topic, [users([n], partition=n % 2)[0] for n in range(100)])
        reaches(100 * turn, *services)
        for service in services:
            assert whole(service)["activity"]["profile"] == {str(turn): 100}
            assert status(service)["gaps"] == 0

    assert "Ready to run" in crowdgauge("check", "--user=u", *group)[1]
    services = [run(*single), *run(*group, count=2)]
    until(lambda: list(map(counting, services)) == [0, 1, 1])
    write_and_count(1)
    assert old.config_of("g-summaries")["cleanup.policy"] == "compact,delete"
    services[0].kill()
    services[1].process.terminate()
    services[:2] = run(*single), run(*group)
    write_and_count(2)
    old.stop(1)
    old.start(1)
    write_and_count(3)
