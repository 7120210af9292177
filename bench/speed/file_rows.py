"""Files: `analyze` beside DuckDB, and a followed access log beside mtail."""

import json
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path
from statistics import median

import duckdb

from bench.speed.events import events, json_lines
from bench.speed.ratios import compare, cpu_of, run_whole
from tests.rig.prometheus import program
from tests.rig.service import COMMAND, Service, fetch, free_port, until

DUCKDB = """
import duckdb, json, sys
duckdb.sql("set enable_progress_bar = false")  # It is printed among the results after two seconds.
by_user = f'select count(*) n from {sys.argv[1]} group by "user"'
print(json.dumps(dict(duckdb.sql(f"select n, count(*) from ({by_user}) group by n").fetchall())))
"""
MTAIL = r"""
counter by_client by client
counter by_status by status
/^(?P<client>\S+) \S+ \S+ \[[^\]]+\] "[^"]*" (?P<status>\d{3}) / {
  by_client[$client]++
  by_status[$status]++
}
"""


def _events_file(folder, millions):
    """Return the path of a file of JSON lines, and their number."""
    path, total = Path(folder, "events.jsonl"), 0
    with path.open("wb") as file:
        for seed in range(millions):
            total += len(part := json_lines(1_000_000, seed))
            file.write(b"\n".join([*part, b""]))
    return path, total


def _beside_duckdb(path, few, total, rounds):
    title = f"analyze {path.name} against DuckDB, whole processes"
    whole = compare(title, total, *_analyzing(path), rounds)
    starts = [median(side()["wall"] for _ in range(rounds)) for side in _analyzing(few)]
    print(
        f"  {whole[0]:.2f} s against {whole[1]:.2f}, of which {starts[0]:.2f} and "
        f"{starts[1]:.2f} are what 1,000 lines take; beyond that "
        f"{(whole[1] - starts[1]) / (whole[0] - starts[0]):.2f}x"
    )


def analyze(rounds, millions=10):
    with tempfile.TemporaryDirectory() as folder:
        lines, total = _events_file(folder, millions)
        duckdb.sql(f"copy (from read_json('{lines}')) to '{lines.with_suffix('.csv')}'")
        for path in (lines, lines.with_suffix(".csv")):
            few = path.with_stem("few")
            with path.open("rb") as file:
                few.write_bytes(b"".join(islice(file, 1000)))
            _beside_duckdb(path, few, total, rounds)


def parquet(rounds, millions=10):
    with tempfile.TemporaryDirectory() as folder:
        lines, total = _events_file(folder, millions)
        path, few = lines.with_suffix(".parquet"), lines.with_name("few.parquet")
        duckdb.sql(f"copy (from read_json('{lines}')) to '{path}'")
        duckdb.sql(f"copy (from read_parquet('{path}') limit 1000) to '{few}'")
        _beside_duckdb(path, few, total, rounds)


def _analyzing(path):
    command = [COMMAND, "analyze", path, "--user=user", "--json"]
    reader = f"read_json('{path}', columns={{user: 'varchar'}}, format='newline_delimited')"
    reader = reader if path.suffix == ".jsonl" else f"read_{path.suffix[1:]}('{path}')"
    return (
        partial(run_whole, command, lambda out: out["reports"][0]["activity"]["profile"]),
        partial(run_whole, [sys.executable, "-c", DUCKDB, reader], dict),
    )


def _access_log(count):
    now = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime()).encode()
    line = (
        b'10.0.%d.%d - - [%s] "GET /catalog/items/%d HTTP/1.1" %d 5120 "-" '
        b'"Mozilla/5.0 (X11; Linux x86_64; rv:128.0) Gecko/20100101 Firefox/128.0"\n'
    )
    made = events(count, users=10_000)
    return [
        line % (*divmod(u, 256), now, item, 404 if item % 20 else 200) for _, u, _, item in made
    ]


def _appended(path, lines, process, wait_for):
    """Seconds until lines that are appended at once have been counted."""
    with path.open("ab", buffering=0) as file:
        file.write(lines[0])
        wait_for(1)
        content, wall, cpu = b"".join(lines[1:]), time.perf_counter(), cpu_of(process)
        file.write(content)
        wait_for(len(lines))
    return {"wall": time.perf_counter() - wall, "cpu": cpu_of(process) - cpu}


def _ours_following(lines):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "access.log")).touch()
        with Service("run", "--file", path, "--symbol=status") as service:
            took = _appended(path, lines, service.process, service.after)
            (report,) = service.reports()
    return took | {"counts": (report["activity"]["profile"], report["symbols"]["counts"])}


def _mtail_following(lines):
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "access.log")).touch()
        Path(folder, "count.mtail").write_text(MTAIL)
        port = free_port()
        places = f"--progs={folder}/count.mtail", f"--logs={path}", f"--log_dir={folder}"
        command = [program("mtail"), *places, "--address=127.0.0.1", f"--port={port}"]

        def wait_for(count):
            until(
                lambda: (
                    json.loads(fetch(f"http://127.0.0.1:{port}/debug/vars")[1])["lines_total"]
                    >= count
                )
            )

        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            try:
                until(lambda: '"log_count": 1' in fetch(f"http://127.0.0.1:{port}/debug/vars")[1])
                took = _appended(path, lines, process, wait_for)
                time.sleep(0.2)
                scrape = fetch(f"http://127.0.0.1:{port}/metrics")[1]
            finally:
                process.kill()
    clients = Counter(str(int(float(n))) for n in re.findall(r"^by_client\S+ (\S+)", scrape, re.M))
    statuses = {
        s: int(float(n))
        for s, n in re.findall(r'^by_status.*status="(\d+)"\S* (\S+)', scrape, re.M)
    }
    return took | {"counts": (dict(clients), statuses)}


def followed_log(rounds):
    lines = _access_log(1_000_000)
    sides = partial(_ours_following, lines), partial(_mtail_following, lines)
    compare("A followed access log against mtail", len(lines), *sides, min(rounds, 3))
