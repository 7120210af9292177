import gzip
import json
import os
import pty
import random
import subprocess
import sys
from collections import Counter

import pytest
from crowdgauge.cli.first_start import COMPILING
from crowdgauge.sources import file_reader

from tests.rig.service import COMMAND

FLAGS = "--user", "user", "--symbol", "action", "--time", "ts"
START = 1_700_000_000


def lines(times):
    return "".join(json.dumps({"user": t % 11, "action": t % 3, "ts": t}) + "\n" for t in times)


def profile_of(users):
    return {str(count): n for count, n in Counter(Counter(users).values()).items()}


@pytest.mark.parametrize("shape", ["lognormal", "zipf", "uniform"])
def test_estimates_match_the_simulated_truth(crowdgauge, analyze, tmp_path, shape):
    _, events, _ = crowdgauge("simulate", "--shape", shape, "--truth", tmp_path / "truth.json")
    truth = json.loads((tmp_path / "truth.json").read_text())
    (report,) = analyze(events, *FLAGS, "--heavy", "20/h")
    activity = report["activity"]
    assert activity["profile"] == profile_of(json.loads(e)["user"] for e in events.splitlines())
    assert activity["new_users"]["value"] == pytest.approx(truth["expected_new_users"], rel=0.15)
    assert activity["audience"]["value"] == pytest.approx(truth["expected_audience"], rel=0.2)
    heavy = sum(rate > 20 / 3600 for rate in truth["rates"])
    assert activity["heavy_users"]["value"] == pytest.approx(heavy, rel=0.25, abs=1)
    for shares in (report["symbols"]["mle"], *report["symbols"]["msbe"].values()):
        assert shares == pytest.approx(truth["symbols"], abs=0.03)
    assert abs(report["symbols"]["burstiness"]) < 4


def test_a_seed_gives_the_same_events(crowdgauge):
    runs = [crowdgauge("simulate", "--seed", seed, "--duration", "1m")[1] for seed in (1, 1, 2)]
    assert runs[0] == runs[1] != runs[2]


def test_every_record_of_an_unsorted_file_counts(analyze, monkeypatch):
    times = list(range(START, START + 40 * 86400, 5000))
    (ordered,) = analyze(lines(times), *FLAGS, "--slot", "1d")
    random.Random(1).shuffle(times)
    monkeypatch.setattr(file_reader, "CHUNK_BYTES", 3000)
    (shuffled,) = analyze(lines(times), *FLAGS, "--slot", "1d")
    assert shuffled["activity"] == ordered["activity"]
    assert shuffled["activity"]["profile"] == profile_of(t % 11 for t in times)


def test_a_window_is_exactly_the_last_of_the_input(analyze):
    times = list(range(START, START + 9000, 7))
    hour, minute = analyze(lines(times[::-1]), *FLAGS, "--window", "1h", "--window", "1m")
    for report, length in ((hour, 3600), (minute, 60)):
        assert report["activity"]["events"] == sum(t > times[-1] - length for t in times)
        assert report["records"]["counted"] == len(times)


@pytest.mark.parametrize("count", [5, 500])
def test_a_date_in_2099_is_rejected(analyze, count):
    (report,) = analyze(lines([START, 4_070_908_800, *range(START + 1, START + count)]), *FLAGS)
    assert report["records"]["rejected"] == {"future": 1}
    assert report["activity"]["duration_seconds"] == count - 1


def test_a_date_in_1970_is_set_aside_without_stretching_the_span(analyze):
    (report,) = analyze(lines([0, *range(START, START + 500)]), *FLAGS)
    assert (report["activity"]["events"], report["activity"]["duration_seconds"]) == (500, 499)
    assert report["records"]["rejected"] == {"late": 1}


def test_groups_follow_the_whole_stream(analyze):
    reports = analyze(lines(range(100)), "--user", "user", "--group-by", "action")
    assert [(r["group"], r["activity"]["events"]) for r in reports] == [
        *((None, 100), ("0", 34), ("1", 33), ("2", 33))
    ]


def test_no_pair_spans_two_files(crowdgauge, tmp_path):
    (tmp_path / "1.txt").write_text("a\na\nb\na\n")
    (tmp_path / "2.txt").write_text("a\nb\nb\n")
    _, out, _ = crowdgauge("analyze", tmp_path / "1.txt", tmp_path / "2.txt", "--json")
    assert json.loads(out)["reports"][0]["symbols"]["msbe"]["aa"]["a"] == pytest.approx(0.2**0.5)


def test_the_report_is_in_plain_words_and_shows_ids_as_text(crowdgauge, tmp_path):
    odd = json.dumps({"user": "[red]\x1b[2J", "action": "[/x]", "ts": 1_704_067_200}) + "\n"
    (tmp_path / "a.jsonl").write_text(crowdgauge("simulate")[1] + odd * 500 + "oops\n")
    status, out, _ = crowdgauge("analyze", tmp_path / "a.jsonl", *FLAGS, "--group-by", "region")
    assert status == 0
    assert "\x1b" not in out
    for words in ("1 rejected as malformed", "Audience", "likely", r"[red]\x1b[2J", "[/x]", "asia"):
        assert words in out


def test_a_long_input_shows_a_progress_bar_on_a_terminal(tmp_path):
    (tmp_path / "long.txt").write_bytes(b"a-symbol\nanother\n" * 1_000_000)
    screen, terminal = pty.openpty()
    command = [COMMAND, "analyze", tmp_path / "long.txt", "--json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    assert b"Reading" in os.read(screen, 10_000)
    assert json.loads(done.stdout)["reports"][0]["records"]["counted"] == 2_000_000


def test_a_real_access_log(crowdgauge, real_logs):
    path = real_logs / "web-access.log.gz"
    (report,) = json.loads(crowdgauge("analyze", path, "--json")[1])["reports"]
    with gzip.open(path, "rt") as log:
        assert report["activity"]["profile"] == profile_of(line.split()[0] for line in log)


def test_an_analysis_whose_kernels_are_kept_imports_none_of_the_slow_parts_of_scipy(
    crowdgauge, tmp_path
):
    """Each takes a tenth of a second, and numba imports them for a kernel's `in` or `nansum`."""
    log = tmp_path / "events.jsonl"
    log.write_text(crowdgauge("simulate", "--story", "--rate", "10/s")[1])
    script = f"""
import sys
from crowdgauge.cli.main import main
assert main(["analyze", "{log}"]) == 0
print({{"scipy.linalg", "scipy.special", "scipy.stats"}} & {{*sys.modules}})
"""
    command = [sys.executable, "-c", script]
    runs = (subprocess.run(command, capture_output=True, check=True, text=True) for _ in range(4))
    warm = next(run for run in runs if COMPILING not in run.stderr)
    assert warm.stdout.splitlines()[-1] == "set()"
