import json
import re
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_make_parametrize_id(val, argname):
    """Keeps bytes out of a test's name, since every worker must collect the same names.

    An archive holds the time at which it was made, so its bytes differ between the workers.
    """
    return argname if isinstance(val, bytes) else None


@pytest.fixture(scope="session")
def real_logs():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real logs are not in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def broker():
    """One broker of the newest Apache Kafka."""
    from tests.rig.kafka import Kafka

    with Kafka() as broker:
        yield broker


@pytest.fixture
def crowdgauge(capfd):
    """Runs the command in this process. Returns its exit status, stdout and stderr.

    The line that tells of compiling is left out, since it falls to whichever test comes first.
    """
    from crowdgauge.cli.first_start import COMPILING
    from crowdgauge.cli.main import main

    def run(*arguments):
        status = main(list(map(str, arguments)))
        out, err = capfd.readouterr()
        return status, out, re.sub(f".*{COMPILING}.*\n", "", err)

    return run


@pytest.fixture
def analyze(crowdgauge, tmp_path):
    """The reports on a file with this content."""

    def run(content, *flags, name="events.jsonl"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        status, out, err = crowdgauge("analyze", tmp_path / name, "--json", *flags)
        assert status == 0, err
        return json.loads(out)["reports"]

    return run
