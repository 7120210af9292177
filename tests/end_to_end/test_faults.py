import json
import resource
import signal
import stat

import pytest

from tests.rig.faults import fault_run
from tests.rig.service import Service, until


def test_kills_and_rotations_leave_file_counts_exact(tmp_path):
    broken, unbroken, done = fault_run(tmp_path, kills=5, seed=2)
    assert broken == unbroken
    assert broken[0][1]["read"] == done["records"]


@pytest.fixture
def log(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text("".join(json.dumps({"u": i % 7, "v": i % 2}) + "\n" for i in range(20)))
    return path


def command(log, user="u"):
    return "run", "--file", log, "--user", user, "--state-dir", log.parent / "state"


def stop(service):
    service.process.send_signal(signal.SIGTERM)
    assert service.process.wait(30) == 0


def test_sigterm_saves_privately_and_a_second_process_is_refused(log, crowdgauge):
    with Service(*command(log), "--save-every=1h") as service:
        service.after(20)
        status, _, err = crowdgauge(*command(log), "--listen=:0")
        assert (status, "another crowdgauge" in err) == (2, True)
        stop(service)
    paths = [log.parent / "state", *(log.parent / "state").iterdir()]
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in paths)
    log.write_text('{"u": "new"}\n')  # so the first 20 can only come from the state
    with Service(*command(log)) as service:
        assert service.after(21)["activity"]["users_seen"] == 8
        assert service.metric("source_gaps_total") == [1]


@pytest.mark.parametrize("fate", ["cut short", "corrupt", "other field"])
def test_unusable_state_is_set_aside_and_the_window_rebuilt(log, fate):
    with Service(*command(log)) as service:
        service.after(20)
        stop(service)
    path = log.parent / "state" / "default.state"
    saved = path.read_bytes()
    path.write_bytes(
        {"cut short": saved[:-9], "corrupt": saved[:-50] + b"!" + saved[-49:]}.get(fate, saved)
    )
    with Service(*command(log, "v" if fate == "other field" else "u")) as service:
        until(lambda: service.get("/-/ready")[0] == 200)
        (report,) = service.reports()
        assert report["records"]["read"] == 20
        assert report["activity"]["users_seen"] == (2 if fate == "other field" else 7)
        assert "starting afresh" in service.log
    assert path.with_suffix(".unused").exists()


def test_a_full_disk_spares_the_last_state_and_the_service(log):
    with Service(*command(log), "--save-every=50ms") as service:
        service.after(20)
        resource.prlimit(service.process.pid, resource.RLIMIT_FSIZE, (600, 600))
        with log.open("a") as file:
            file.write('{"u": 0}\n')
        until(lambda: service.metric("state_save_failures_total") >= [2])
        assert (service.metric("users_seen"), service.get("/-/healthy")[0]) == ([7], 200)
    with Service(*command(log)) as service:
        assert service.after(21)["records"]["read"] == 21
        assert "going on from the saved state" in service.log
