"""How long a start takes: with a large saved state, and with no kernel compiled yet."""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from bench.speed import crowded
from tests.rig.service import until

_USERS, _FEW_USERS = 10_000_000, 1000
_HOURLY = 30_000  # events in the past, whose users nearly fill the sample that history keeps


def restart(rounds, scale=1):
    """Time from the command to readiness and a scrape with every user, as after a crash."""
    users, empty, full = round(_USERS * scale), [], []
    with tempfile.TemporaryDirectory() as folder:
        log, state = Path(folder, "events.csv"), Path(folder, "state")
        save_crowded_state(log, state, users, _HOURLY * scale)
        megabytes, few = sum(each.stat().st_size for each in state.iterdir()) / 1e6, _few(folder)
        for _ in range(rounds):
            empty.append(_start(few, _FEW_USERS, tempfile.mkdtemp(dir=folder)))
            full.append(_start(log, users, state, check=_require_resumed))
    title = f"A restart with {users:,} users and five weeks of history ({megabytes:,.0f} MB)"
    _print_starts(title, full, "an empty start", empty)


def save_crowded_state(log, state, users, hourly):
    with log.open("wb") as file:
        file.writelines(crowded.past(hourly, users))
        file.writelines(crowded.present(users))
    with crowded.service_on(log, "--state-dir", state) as service:
        crowded.wait_for_users(service, users)
        crowded.wait_for_history(service)
        # A save that ends now may have begun before the history was filled.
        time.sleep(10)
        since = time.time()
        with log.open("ab") as file:
            file.writelines(crowded.present(1))
        saved = "state_saved_timestamp_seconds"
        until(lambda: max(service.metric(saved), default=0) > since, crowded.PATIENCE)


def first_start(rounds):
    """Time to the first estimate, with an empty cache of kernels and then with what that left."""
    cold, warm = [], []
    with tempfile.TemporaryDirectory() as folder:
        for _ in range(min(rounds, 3)):
            env = os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=folder)}
            for times in (cold, warm):
                times.append(
                    _start(_few(folder), _FEW_USERS, tempfile.mkdtemp(dir=folder), env=env)
                )
    _print_starts("The first estimate with no kernel compiled", cold, "a later start", warm)


def _few(folder):
    path = Path(folder, "few.csv")
    path.write_bytes(b"".join(crowded.present(_FEW_USERS)))
    return path


def _start(log, users, state, check=lambda service: None, **popen):
    began = time.perf_counter()
    with crowded.service_on(log, "--state-dir", state, **popen) as service:
        crowded.wait_for_users(service, users)
        took = time.perf_counter() - began
        assert "pml_audience" in service.get("/metrics")[1], "the scrape has no estimate"
        check(service)
    return took


def _require_resumed(service):
    assert "going on from the saved state" in service.log, service.log
    assert crowded.has_five_weeks(service), "the history was not saved"


def _print_starts(title, times, other, others):
    ratios = [a / b for a, b in zip(times, others, strict=True)]
    print(
        f"{title}: {median(times):.2f} s against {median(others):.2f} for {other}; "
        f"{median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f})",
        flush=True,
    )
