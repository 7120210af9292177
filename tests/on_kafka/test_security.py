"""Logins to Kafka's own TLS and SASL, and the message for each way of getting them wrong."""

import re
import socket
import sys
import time
from pathlib import Path
from urllib.parse import parse_qs, quote_plus

import pytest
from crowdgauge.config.load import from_file
from crowdgauge.sources.kafka import cluster
from crowdgauge.sources.kafka.oauth import PREFIX, Tokens

from tests.rig.certificates import Authority
from tests.rig.live import reaches, stalled, status, users
from tests.rig.secured import PASSWORD, USER, as_flags, token_for
from tests.rig.service import Service, free_port, until
from tests.rig.web import JsonService

WRONG, TOKEN = "wr0ng-secret", token_for(USER, 86400)


@pytest.fixture
def ours(secured):
    return secured.authority


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    return Authority(tmp_path_factory.mktemp("theirs"))


@pytest.fixture
def refusal(crowdgauge, secured, caplog, monkeypatch):
    """The one line that `run` ends with, on a listener of the broker or at an address."""
    monkeypatch.setattr(cluster, "_STARTING_SECONDS", 0.2)

    def run(listener, options):
        source = "--kafka", secured.addresses.get(listener, listener), "--topic=events"
        status, out, err = crowdgauge("run", *source, "--user=u", "--listen=:0", *as_flags(options))
        logged = [r.getMessage() for r in caplog.records if not r.name.startswith("kafka")]
        assert (status, err.count("\n")) == (2, 1)
        assert not any(secret in f"{out}{err}{logged}" for secret in (PASSWORD, TOKEN, WRONG))
        return err

    return run


@pytest.fixture
def round_trip(crowdgauge, secured):
    """Whether `simulate` can write through a listener, and `check` can read what it wrote."""

    def run(listener, options):
        source = "--kafka", secured.addresses[listener], "--topic", secured.topic()
        written = crowdgauge("simulate", "--rate=50/h", *source, *as_flags(options))
        assert written[0] == 0, written
        _, out, err = crowdgauge("check", "--user=user", *source, *as_flags(options))
        return re.search(r"latest records: [1-9]\d* counted\n", out) and not err

    return run


def tls(authority, **more):
    return {"security_protocol": "SSL", "ssl_cafile": authority.ca, **more}


def login(mechanism, password=PASSWORD):
    return {
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_mechanism": mechanism,
        "sasl_plain_username": USER,
        "sasl_plain_password": password,
    }


def bearer(**settings):
    named = {PREFIX + name: value for name, value in settings.items()}
    return {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "OAUTHBEARER", **named}


def issue(path, credentials, body):
    form = {"grant_type": ["client_credentials"], "scope": ["read all"]}
    if (credentials, parse_qs(body)) != (f"{USER}:{quote_plus(PASSWORD)}", form):
        return 401, {"error": "invalid_client", "error_description": credentials}
    return 200, {"access_token": TOKEN, "expires_in": 100}


def grant(endpoint, secret=PASSWORD, **more):
    url = endpoint.url + "/token"
    return bearer(
        token_endpoint_url=url, client_id=USER, client_secret=secret, scope="read all", **more
    )


def test_tls(round_trip, ours):
    assert round_trip("TLS", tls(ours))
    assert round_trip("MUTUAL", tls(ours, ssl_certfile=ours.cert, ssl_keyfile=ours.key))
    assert round_trip("MISNAMED", tls(ours, ssl_check_hostname="false"))


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"])
def test_passwords(round_trip, ours, refusal, mechanism):
    secure = tls(ours, security_protocol="SASL_SSL")
    assert "refused the user name or password" in refusal("BOTH", login(mechanism, WRONG) | secure)
    assert round_trip("BOTH", login(mechanism) | secure)


def test_a_token_from_an_endpoint(round_trip, ours, refusal):
    with JsonService(issue, ours.server()) as endpoint:
        options = grant(endpoint, cafile=ours.ca, extensions="logicalCluster=lkc-1,pool=p")
        assert round_trip("SASL", options)
        assert endpoint.asked == ["/token"] * 2  # one for each command, not for each connection
        assert "refused the client" in refusal("SASL", grant(endpoint, WRONG, cafile=ours.ca))
        assert "certificate of the OAuth token" in refusal("SASL", grant(endpoint))
    assert "no answer from the OAuth token" in refusal("SASL", options)


def test_a_token_from_a_file(round_trip, refusal, tmp_path):
    file = tmp_path / "token"
    file.write_text(WRONG)
    assert "refused the OAuth token" in refusal("SASL", bearer(token_file=file))
    file.write_text(TOKEN + "\n")
    assert round_trip("SASL", bearer(token_file=file))


def test_a_session_that_expires_every_two_seconds_is_renewed(secured, run):
    topic, began = secured.topic(), time.monotonic()
    service = run(
        "--kafka", secured.addresses["BRIEF"], "--topic", topic, *as_flags(login("PLAIN"))
    )
    for turn in range(1, 6):
        time.sleep(max(0, began + 1.2 * turn - time.monotonic()))
        secured.produce(topic, users([turn]))
        reaches(turn, service)
    assert "WARNING" not in service.log


def test_a_login_that_is_refused_for_a_while_is_named_and_then_recovers(secured, run, tmp_path):
    """A broker ends a session when its token expires, and then judges the next token."""
    topic, file = secured.topic(), tmp_path / "token"
    file.write_text(token_for(USER, 8))
    service = run(
        "--kafka", secured.addresses["SASL"], "--topic", topic, *as_flags(bearer(token_file=file))
    )
    until(lambda: stalled(service) == {(topic, 0): "denied"})
    assert "refused the OAuth token" in status(service)["problem"]
    secured.produce(topic, users(range(5)))
    file.write_text(TOKEN)
    reaches(5, service)


def test_a_token_is_renewed_before_it_expires_and_outlasts_an_outage():
    now, replies = [0], [(200, "a"), (503, None), (200, "b")]

    def answer(*_):
        status, token = replies.pop(0)
        return status, {"access_token": token, "expires_in": "100"}

    with JsonService(answer) as endpoint:
        tokens, seen = Tokens(grant(endpoint), lambda: now[0]), []
        for now[0] in (70, 80, 81, 90, 150):
            seen.append((tokens.token(), len(endpoint.asked)))
    assert seen == [("a", 1), ("a", 2), ("a", 2), ("b", 3), ("b", 3)]


def test_each_mistake_in_a_handshake_has_its_own_message(ours, theirs, refusal):
    stranger = tls(ours, ssl_certfile=theirs.cert, ssl_keyfile=theirs.key)
    for listener, options, words in [
        ("TLS", tls(theirs), "is not trusted"),
        ("MISNAMED", tls(ours), "is for another name"),
        ("EXPIRED", tls(ours), "has expired"),
        ("MUTUAL", tls(ours), "refused the TLS handshake"),
        ("MUTUAL", stranger, "refused the TLS handshake"),
        ("TLS", {}, "whether it wants TLS"),
        (1, tls(ours), "does not speak TLS"),
        (1, login("PLAIN"), "does not use SASL"),
        ("SASL", {}, "a client certificate or SASL"),
        ("BRIEF", login("SCRAM-SHA-512"), "does not offer that sasl_mechanism"),
        ("MISLEADING", {}, "(advertised.listeners): nothing listens there"),
        ("CONTROLLER", {}, "a controller's port"),
        (f"127.0.0.1:{free_port()}", {}, "nothing listens there"),
        ("127.0.0.1:port", {}, "address or options are not valid"),
    ]:
        assert words in refusal(listener, options)


def test_a_port_that_never_answers_the_tls_hello_does_not_hang_the_start(ours, refusal):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        assert "no broker answered" in refusal(address, tls(ours, bootstrap_timeout_ms=300))


def test_options_that_do_not_fit_together(ours, theirs, refusal, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    for options, words in [
        ({"security_protocol": "TLS"}, "is one of PLAINTEXT, SSL"),
        ({"sasl.password": WRONG}, "needs security_protocol SASL_PLAINTEXT or SASL_SSL"),
        (login("PLAIN") | {"ssl_cafile": ours.ca}, "needs security_protocol SSL or SASL_SSL"),
        (login("SCRAM"), "SCRAM-SHA-512"),
        (login("plain", ""), "PLAIN needs sasl_plain_username and"),
        (login("AWS_MSK_IAM"), "pip install '.[msk]'"),
        (bearer(client_id=USER), "token_file, or all of"),
        (tls(ours, ssl_cafile=ours.ca + "x"), "cannot read ssl_cafile: No such file"),
        (tls(ours, ssl_cafile=__file__), "ssl_cafile must be PEM"),
        (tls(ours, ssl_certfile=ours.cert, ssl_keyfile=theirs.key), "of one pair"),
        ({"ssl_context": "x"}, "not supported"),
        ({"isolation_level": "committed"}, "read_committed or read_uncommitted"),
        ({"group_instance_id": "a"}, "needs --consumer-group"),
    ]:
        assert words in refusal(1, options)


def test_a_config_file_with_secrets_shows_them_nowhere(secured, ours, tmp_path, monkeypatch):
    topic = secured.topic()
    secured.produce(topic, users([1]))
    monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
    (tmp_path / "c.yml").write_text(f"""
        streams:
          - kafka: {secured.addresses["BOTH"]}
            topic: {topic}
            user: u
            kafka_option:
              security.protocol: SASL_SSL
              ssl.ca.location: {ours.ca}
              sasl.mechanisms: SCRAM-SHA-512
              sasl.username: {USER}
              sasl.password: ${{env:KAFKA_PASSWORD}}
    """)
    with Service("run", "-c", tmp_path / "c.yml") as service:
        assert service.after(1)["records"]["counted"] == 1
        pages = [service.get(p)[1] for p in ("/", "/metrics", "/api/v1/estimates", "/-/ready")]
        assert PASSWORD not in "".join([*pages, service.log])


def test_the_recipes_in_the_docs_log_in(round_trip, ours, tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/kafka.md").read_text()
    recipes = re.findall(r"```yaml\n(.*?)```", page, re.DOTALL)
    mounts = {"ca.crt": ours.ca, "user.crt": ours.cert, "user.key": ours.key}
    assert len(recipes) == 3
    with JsonService(lambda *_: (200, {"access_token": TOKEN})) as endpoint:
        monkeypatch.setenv("TOKEN_URL", endpoint.url)
        monkeypatch.setenv("KAFKA_USER", USER)
        monkeypatch.setenv("KAFKA_PASSWORD", PASSWORD)
        for recipe in recipes:
            mounted = re.sub(r"/etc/kafka/\w+/(\S+)", lambda path: mounts[path[1]], recipe)
            (tmp_path / "c.yml").write_text(mounted)
            options = from_file(str(tmp_path / "c.yml"), {}).streams[0].kafka_option
            listener = "BOTH" if "sasl_mechanism" in options else "MUTUAL"
            assert round_trip(listener, {"ssl_cafile": ours.ca} | options)
