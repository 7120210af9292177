import json
import signal
import subprocess

from tests.rig.service import Service, until


def lines(*users):
    return "".join(json.dumps({"user": user, "action": "view"}) + "\n" for user in users)


def test_the_demo_serves_estimates_and_stops_cleanly():
    with Service("demo") as service:
        until(lambda: service.get("/-/ready")[0] == 200)
        seen = max(service.metric("users_seen"))  # the whole stream's, among its tenants'
        audience = max(service.metric("pml_audience_users", bound="value"))
        assert 0 < seen < audience
        service.process.send_signal(signal.SIGTERM)
        assert service.process.wait(30) == 0


def test_a_followed_file_keeps_half_a_line_until_it_is_whole(tmp_path):
    path = tmp_path / "events.jsonl"
    path.write_text(lines("a", "b") + '{"user":')
    with Service("run", "--file", path, "--user", "user") as service:
        assert service.after(2)["records"]["read"] == 2
        with path.open("a") as file:
            file.write(' "a"}\n')
        assert service.after(3)["activity"]["profile"] == {"1": 1, "2": 1}


def test_when_traffic_stops_gauges_fall_to_zero_estimates_go_and_counters_stay():
    flags = "--user", "user", "--symbol", "action", "--window", "2s", "--grace", "100ms"
    with Service("run", "--file", "-", *flags, stdin=subprocess.PIPE, text=True) as service:
        service.process.stdin.write(lines(*range(50), *range(20)))
        service.process.stdin.flush()
        service.after(70)
        until(lambda: service.metric("window_events") == [0])
        assert service.metric("users_seen") == [0]
        assert service.metric("pml_audience_users") == service.metric("mle_ratio") == []
        assert service.metric("records_total", outcome="counted") == [70]


def test_a_config_file_runs_several_streams_and_windows(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines("x", "y", "y"))
    (tmp_path / "b.txt").write_text("no\nyes\nno\n")
    (tmp_path / "c.yml").write_text(
        "streams:\n"
        "- {name: a, file: a.jsonl, user: user, window: [5m, 1h], filter: user!=x}\n"
        "- {name: b, file: b.txt, anchor: yes, max_symbols: 5}\n"
    )
    with Service("run", "-c", "c.yml", cwd=tmp_path) as service:
        until(lambda: service.get("/-/ready")[0] == 200)
        assert service.metric("window_events", stream="a") == [2, 2]
        assert service.reports()[2]["symbols"]["anchor"] == "yes"


def test_sighup_reloads_keeps_unchanged_state_and_survives_a_bad_file(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines("x", "y", "y"))
    first = "streams:\n- {name: a, file: a.jsonl, user: user}\n"
    (tmp_path / "c.yml").write_text(first)

    def reload(text, said):
        before = service.log.count(said)
        (tmp_path / "c.yml").write_text(text)
        service.process.send_signal(signal.SIGHUP)
        until(lambda: service.log.count(said) > before)

    with Service("run", "-c", "c.yml", cwd=tmp_path) as service:
        service.after(3)
        (tmp_path / "a.jsonl").write_text(lines(*["z"] * 12))  # x and y are now only in memory
        service.after(15)
        reload("streams: [", "not reloaded")
        reload(first.replace("user: user", "user: usr"), 'field "usr" is in none')
        reload(
            first.replace("}", ", top: 1}") + "- {name: b, file: a.jsonl, user: user}",
            "reloaded: 2",
        )
        until(lambda: service.metric("users_seen") == [3, 1])
        assert service.metric("top_user_events", stream="a") == [12]


def test_a_field_that_a_few_records_lack_is_named_but_stops_nothing(tmp_path):
    (tmp_path / "a.jsonl").write_text(lines("x", "y"))
    with Service("run", "--file", tmp_path / "a.jsonl", "--user", "usr") as service:
        assert service.after(2)["records"]["rejected"] == {"no_user": 2}
        until(lambda: "first 2 records; they have: user, action" in service.log)
