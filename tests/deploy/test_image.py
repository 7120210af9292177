"""The image's locked libraries agree with pyproject.toml."""

import re
import tomllib
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

ROOT = Path(__file__).parents[2]
PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
EXTRAS = {k: v for k, v in PYPROJECT["project"]["optional-dependencies"].items() if k != "dev"}
LINES = (ROOT / "deploy/constraints.txt").read_text().splitlines()
PINS = [line for line in LINES if not line.startswith("#")]


def test_the_lock_has_only_exact_versions():
    assert all(re.fullmatch(r"[a-z0-9-]+==[\w.]+", pin) for pin in PINS)


def test_the_lock_meets_every_requirement():
    """Those of a library are followed too, if the locked version is the one installed here."""
    locked = dict(pin.split("==") for pin in PINS)
    direct = [*PYPROJECT["project"]["dependencies"], *PYPROJECT["build-system"]["requires"]]
    due = [Requirement(each) for group in (direct, *EXTRAS.values()) for each in group]
    for wanted in due:
        version = locked.get(canonicalize_name(wanted.name))
        assert version, f"{wanted} is not locked"
        assert version in wanted.specifier, f"{wanted} is locked at {version}"
        for installed in metadata.distributions(name=wanted.name):
            needs = (installed.requires or []) if installed.version == version else []
            places = [{"extra": name, "python_version": "3.11"} for name in ("", *wanted.extras)]
            for need in map(Requirement, needs):
                applies = not need.marker or any(map(need.marker.evaluate, places))
                if applies and need not in due:
                    due.append(need)


def test_the_image_installs_every_extra_under_the_lock():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text().replace("\\\n", "")
    installs = re.findall(r"pip [^&\n]*install ([^&\n]*)", dockerfile)
    assert all("--constraint /src/constraints.txt" in each for each in installs)
    assert f"[{','.join(sorted(EXTRAS))}]" in installs[-1]


def test_compiled_code_is_kept_on_a_volume_that_the_user_owns():
    dockerfile = (ROOT / "deploy/Dockerfile").read_text()
    (volume,), (cache,) = (
        re.findall(rf"{key}(\S+)", dockerfile) for key in ("VOLUME ", "CACHE_DIR=")
    )
    assert Path(cache).parent == Path(volume)
    # What is done to a folder after it is declared a volume is lost.
    assert dockerfile.index(f"-o crowdgauge -g crowdgauge {volume}") < dockerfile.index("VOLUME ")
