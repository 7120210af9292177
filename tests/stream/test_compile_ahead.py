"""The second process that compiles the estimators during a first start."""

import subprocess
import sys
from pathlib import Path

import pytest
from crowdgauge.cli import compile_ahead
from crowdgauge.config.units import Size

from estimators.compiled import loop

KERNELS_USED = """
import gc
from estimators.compiled import _Kernel
for each in gc.get_objects():
    if type(each) is _Kernel:
        for types in each.overloads:
            print(each.__module__, each.__name__, types)
"""


@pytest.fixture
def started(monkeypatch):
    """The second processes, each of which would run for a minute."""
    processes = []

    def start(_, **streams):
        processes.append(subprocess.Popen(["sleep", "60"], **streams))
        return processes[-1]

    monkeypatch.setattr(compile_ahead, "Popen", start)
    monkeypatch.setattr(compile_ahead, "CORES", 2)
    return processes


def compile_a_kernel(source: Path | None):
    """Compile a new kernel. Without a file for its source, it cannot be kept."""
    names, text = {"__name__": __name__}, "def doubled(x):\n    return 2 * x\n"
    if source:
        source.write_text(text)
    exec(compile(text, str(source or "<none>"), "exec"), names)
    assert loop(names["doubled"])(2) == 4


def test_one_process_starts_at_the_first_compile_and_ends_with_the_command(started, tmp_path):
    with compile_ahead.compiling_ahead(Size("1GiB")):
        assert started == []
        compile_a_kernel(tmp_path / "first.py")
        compile_a_kernel(tmp_path / "second.py")
        assert [each.poll() for each in started] == [None]
    assert started[0].returncode == -9


@pytest.mark.parametrize(
    ("memory", "cores", "is_kept"), [("512MiB", 2, True), ("1GiB", 1, True), ("1GiB", 2, False)]
)
def test_none_starts_without_the_memory_a_core_or_a_cache_to_share(
    started, tmp_path, monkeypatch, memory, cores, is_kept
):
    monkeypatch.setattr(compile_ahead, "CORES", cores)
    with compile_ahead.compiling_ahead(Size(memory)):
        compile_a_kernel(tmp_path / "kernel.py" if is_kept else None)
    assert started == []


def test_it_compiles_what_an_analysis_needs_of_the_estimators_and_little_else(crowdgauge, tmp_path):
    def kernels_of(script):
        command = [sys.executable, "-c", script + KERNELS_USED]
        lines = subprocess.check_output(command, text=True).splitlines()
        return {line for line in lines if line.startswith("estimators.")}

    log = tmp_path / "events.jsonl"
    log.write_text(crowdgauge("simulate", "--duration", "1h")[1])
    needed = kernels_of(f"import crowdgauge.cli.main as m; m.main(['analyze', '{log}'])")
    ahead = kernels_of("import crowdgauge.cli.compile_ahead as c; c.use_the_estimators()")
    assert len(ahead & needed) > 2 / 3 * max(len(ahead), len(needed))
