import os
import subprocess
import sys


def test_no_parser_steps_outside_its_buffer(tmp_path):
    checked = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path)}
    checked["NUMBA_OPT"] = "0"  # Most of this test's time is spent compiling.
    command = [sys.executable, "-m", "tests.stream.decode.fuzz"]
    done = subprocess.run(command, env=os.environ | checked, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
