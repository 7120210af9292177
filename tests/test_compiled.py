"""The cache of compiled kernels, across processes."""

import subprocess
import sys

HEAD = "from estimators.compiled import loop\n"
OUTER = """
from inner import OFFSET, scaled
@loop
def outer(x):
    return scaled(x) + OFFSET
"""
RUN = "from outer import outer; print(outer(1), len(outer.stats.cache_hits))"


def test_a_kernel_is_kept_until_something_that_it_uses_changes(tmp_path):
    def run(factor, offset):
        scaled = f"@loop\ndef scaled(x):\n    return {factor} * x\n"
        (tmp_path / "constants.py").write_text(f"OFFSET = {offset}\n")
        (tmp_path / "inner.py").write_text(f"{HEAD}from constants import OFFSET\n{scaled}")
        command = [sys.executable, "-B", "-c", RUN]
        return subprocess.check_output(command, cwd=tmp_path, text=True).split()

    (tmp_path / "outer.py").write_text(HEAD + OUTER)
    assert [run(2, 10), run(2, 10)] == [["12", "0"], ["12", "1"]]
    assert [run(3, 10), run(3, 20)] == [["13", "0"], ["23", "0"]]
