import re

import pytest


@pytest.mark.parametrize(("windows", "too_many"), [(1, False), (14, True)])
def test_check_counts_each_windows_history(crowdgauge, tmp_path, windows, too_many):
    (log := tmp_path / "events.jsonl").write_text('{"user": "a"}\n')
    flags = [f"--window={hours + 1}h" for hours in range(windows)]
    out = crowdgauge("check", "--file", log, "--user=user", "--memory=512MiB", *flags)[1]
    assert int(re.search(r"(\d+) for history", out)[1]) == 10 * windows
    assert ("may outgrow that memory" in out) == too_many
