"""The cache of compiled kernels, and the parts of numba that are not public."""

import ast
import os
import resource
import shutil
import subprocess
import sys
import tomllib
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest
from packaging.requirements import Requirement
from packaging.version import Version

from estimators.compiled import kernel, loop, watching_compiles

ROOT = Path(__file__).parents[1]
HEAD = "import numpy as np\nfrom estimators.compiled import loop\n"
# Each kernel differs from the one before an upgrade only by something in another file.
KERNELS = """
import constants
from constants import OFFSET, TABLE
from inner import scaled
@loop
def by_kernel(x):
    return scaled(x)
@loop
def by_number(x):
    return x + OFFSET
@loop
def by_array(x):
    return TABLE[x]
@loop
def by_attribute(x):
    return x + constants.OFFSET
ALL = by_kernel, by_number, by_array, by_attribute
"""
RUN = """
from kernels import ALL
print(*(each(1) for each in ALL), sum(len(each.stats.cache_hits) for each in ALL))
"""
ANNOUNCED = """
import sys
from crowdgauge.cli.first_start import announcing_compiles
from crowdgauge.logs import logging_as
from kernels import ALL
with logging_as("text", "info"), announcing_compiles(as_log=bool(sys.argv[1])):
    [each(1) for each in ALL]
"""
HELPERS = """
@loop
def item(values, i, plus):
    return values[i] + plus
@kernel
def factorial(n):
    return 1 if n < 1 else n * factorial(n - 1)
@kernel
def ones(n):
    if n > 100:
        raise ValueError("too many")
    return np.ones(n)
@kernel
def outer(values, n):
    return item(values, 0, 2) + item(values, plus=4, i=1) + factorial(3) + ones(n).sum()
"""


def install(folder, n):
    (folder / "constants.py").write_text(f"{HEAD}OFFSET = {n}\nTABLE = np.array([0, {n}])\n")
    (folder / "inner.py").write_text(f"{HEAD}@loop\ndef scaled(x):\n    return {n} * x\n")
    (folder / "kernels.py").write_text(HEAD + KERNELS)


def run(folder, limit=None, **environment):
    """Return what the four kernels give, and how many of them came from the cache."""
    environment = {**os.environ, "NUMBA_CACHE_DIR": "", **environment}
    command = [sys.executable, "-B", "-c", RUN]
    out = subprocess.check_output(command, cwd=folder, env=environment, preexec_fn=limit)
    *results, cached = map(int, out.split())
    return results, cached


def test_a_kernel_is_kept_until_what_it_uses_changes_or_its_file_is_damaged(tmp_path):
    install(tmp_path, 2)
    assert [run(tmp_path), run(tmp_path)] == [([2, 3, 2, 3], 0), ([2, 3, 2, 3], 4)]
    install(tmp_path, 5)
    assert run(tmp_path) == ([5, 6, 5, 6], 0)

    for index in tmp_path.glob("__pycache__/*.nbi"):
        index.write_bytes(index.read_bytes()[:20])
    assert [run(tmp_path), run(tmp_path)] == [([5, 6, 5, 6], 0), ([5, 6, 5, 6], 4)]


def test_a_kept_kernel_allocates_and_raises_without_the_compiler_being_loaded(tmp_path):
    (tmp_path / "kernels.py").write_text(f"{HEAD}from estimators.compiled import kernel{HELPERS}")
    script = """
import sys, pytest
from kernels import ones
pytest.raises(ValueError, ones, 101)
print(ones(3).sum(), "numba.np.arraymath" in sys.modules)
"""
    command, environment = (
        [sys.executable, "-B", "-c", script],
        os.environ | {"NUMBA_CACHE_DIR": ""},
    )
    runs = [subprocess.check_output(command, cwd=tmp_path, env=environment) for _ in range(2)]
    assert runs == [b"3.0 True\n", b"3.0 False\n"]


def test_a_file_that_another_process_wrote_for_other_types_is_not_used(tmp_path):
    (tmp_path / "kernels.py").write_text(f"{HEAD}@loop\ndef doubled(x):\n    return 2 * x\n")

    def doubled(*numbers):
        script = f"from kernels import doubled; print(*map(doubled, {numbers}))"
        command, environment = [sys.executable, "-c", script], os.environ | {"NUMBA_CACHE_DIR": ""}
        return subprocess.check_output(command, cwd=tmp_path, env=environment).split()

    assert doubled(1, 0.25) == [b"2", b"0.5"]
    for_integers, for_floats = sorted(tmp_path.glob("__pycache__/*.nbc"))
    shutil.copy(for_integers, for_floats)
    assert doubled(0.25) == [b"0.5"]


def test_old_code_is_not_run_after_an_upgrade_that_had_room_to_save_only_the_index(tmp_path):
    install(tmp_path, 2)
    run(tmp_path)
    (index, *_), (code, *_) = (tmp_path.glob(f"__pycache__/*.{end}") for end in ("nbi", "nbc"))
    room = (index.stat().st_size + code.stat().st_size) // 2

    install(tmp_path, 5)
    (tmp_path / "kernels.py").write_text(f"{HEAD}{KERNELS}# the next release\n")
    run(tmp_path, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)))
    assert [run(tmp_path), run(tmp_path)] == [([5, 6, 5, 6], 0), ([5, 6, 5, 6], 4)]


def test_kernels_run_on_a_full_disk(tmp_path):
    install(tmp_path, 2)
    assert run(tmp_path, lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)))[0] == [
        2,
        3,
        2,
        3,
    ]
    assert not list(tmp_path.glob("__pycache__/*.nbc"))


def test_kernels_run_with_no_folder_to_write_to(tmp_path):
    install(tmp_path, 2)
    blocked = tmp_path / "__pycache__"
    blocked.touch()
    assert run(tmp_path, HOME=str(blocked), XDG_CACHE_HOME=str(blocked))[0] == [2, 3, 2, 3]
    assert not list(tmp_path.rglob("*.nbc"))


def test_a_helper_is_compiled_once_for_all_constants_and_python_can_call_it_too():
    names = {"kernel": kernel, "loop": loop, "np": np}
    exec(HELPERS, names)
    told = []
    with watching_compiles(told.append):
        assert names["outer"](np.arange(5), 3) == 0 + 2 + 1 + 4 + 6 + 3
    assert told == [
        False,
        False,
    ]  # before and after the one kernel, which has no file to be kept by
    assert (len(names["item"]._helper.signatures), names["item"].signatures) == (1, [])
    assert names["item"](np.arange(5), 4, 1) == 5
    with pytest.raises(ValueError, match="too many"):
        names["outer"](np.arange(5), 300)


def test_a_command_says_once_that_it_compiles_and_not_when_it_is_warm(tmp_path):
    install(tmp_path, 2)

    def said(as_log, **environment):
        command = [sys.executable, "-B", "-c", ANNOUNCED, as_log]
        environment = {**os.environ, "NUMBA_CACHE_DIR": "", **environment}
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, capture_output=True, text=True
        )
        assert (done.returncode, done.stdout) == (0, "")
        return done.stderr.splitlines()

    (line,) = said("")
    assert line.startswith("crowdgauge: compiling for this machine")
    assert said("") == []
    shutil.rmtree(blocked := tmp_path / "__pycache__")
    blocked.touch()
    (line,) = said("log", HOME=str(blocked), XDG_CACHE_HOME=str(blocked))
    assert " WARNING compiling for this machine" in line
    assert "NUMBA_CACHE_DIR" in line


def test_a_loop_has_no_reference_counting():
    """If numba ignored the private option, every scanner would be five times slower in silence."""
    with pytest.raises(Exception, match="NRT"):
        loop(lambda size: np.empty(size))(1)


@pytest.mark.parametrize("library", ["numba", "llvmlite"])
def test_only_the_minor_version_under_test_can_be_installed(library):
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    (allowed,) = (each.specifier for each in map(Requirement, listed) if each.name == library)
    tested = Version(version(library))
    assert tested in allowed
    assert f"{tested.major}.{tested.minor + 1}" not in allowed
    assert f"{tested.major}.{tested.minor - 1}.99" not in allowed


def test_no_other_file_imports_a_private_part_of_numba():
    public = {"numba.types", "numba.extending.intrinsic", "llvmlite.ir"}
    users = set()
    for path in [*ROOT.glob("estimators/**/*.py"), *ROOT.glob("stream/**/*.py")]:
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                names = {prefix + alias.name for alias in node.names} - public
                if any(name.startswith(("numba", "llvmlite")) for name in names):
                    users.add(path.relative_to(ROOT).as_posix())
    assert users == {"estimators/compiled.py"}
