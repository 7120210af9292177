"""Opens a kafka-python client with safe settings, or says why it cannot."""

import difflib
import logging
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer
from kafka.errors import KafkaError

from stream.config.secrets import resolved
from stream.errors import UserError
from stream.sources.kafka import oauth, seam
from stream.sources.kafka.probe import cause_of, probe
from stream.sources.kafka.security import secured

CONNECT_SECONDS = 10

_DEFAULTS = {
    "client_id": "crowdgauge",
    "isolation_level": "read_committed",
    "fetch_max_bytes": 16 * 2**20,
    "reconnect_backoff_max_ms": 2000,
    "metadata_max_age_ms": 10_000,  # how soon a new partition is noticed
    "metrics_enabled": False,
}
# The source depends on these.
_FIXED = {
    "group_id": None,
    "enable_auto_commit": False,
    "allow_auto_create_topics": False,
    "auto_offset_reset": "none",
    "max_poll_records": 2**30,
}
# These take Python objects, or do nothing (ssl_ciphers) or fail (ssl_crlfile) in kafka-python 3.0.
_UNUSABLE = {
    *("ssl_context", "ssl_ciphers", "ssl_crlfile", "sasl_oauth_token_provider", "selector"),
    *("kafka_client", "key_deserializer", "value_deserializer", "socket_options"),
    *("metric_reporters", "partition_assignment_strategy", "default_offset_commit_callback"),
}
# librdkafka's names, as vendors' consoles print them.
_ALIASES = {
    "sasl_mechanisms": "sasl_mechanism",
    "sasl_username": "sasl_plain_username",
    "sasl_password": "sasl_plain_password",
    "ssl_ca_location": "ssl_cafile",
    "ssl_certificate_location": "ssl_certfile",
    "ssl_key_location": "ssl_keyfile",
    "ssl_key_password": "ssl_password",
}


def client_options(given: Mapping[str, Any], known: Mapping[str, Any]) -> dict[str, Any]:
    """The user's settings, with text read as the type of the library's default for the key."""
    options: dict[str, Any] = {}
    known = {**known, **dict.fromkeys(oauth.SETTINGS)}
    for spelled, value in given.items():
        key = spelled.replace(".", "_").replace("-", "_")
        key = _ALIASES.get(key, key)
        if key in _UNUSABLE:
            raise UserError(f"kafka option {key} is not supported; remove it")
        if key in _FIXED or key == "bootstrap_servers":
            raise UserError(f"kafka option {key} is set by crowdgauge itself; remove it")
        if key not in known:
            near = difflib.get_close_matches(key, list(known), 1)
            hint = f"did you mean {near[0]}?" if near else "see kafka-python's list of settings"
            raise UserError(f'kafka option "{key}" is not known; {hint}')
        text = resolved(str(value))
        try:
            if key == "api_version":
                options[key] = tuple(
                    int(part) for part in text.strip("([])").replace(",", ".").split(".")
                )
            elif isinstance(known[key], bool):
                options[key] = {"true": True, "false": False}[text.lower()]
            elif isinstance(known[key], int) or key.endswith(("_bytes", "_ms")):
                options[key] = int(text)
            else:
                options[key] = text
        except (ValueError, KeyError):
            like = "2.3" if key == "api_version" else str(known[key] or 0).lower()
            raise UserError(f"kafka option {key} needs a value like {like}") from None
    return secured(options)


def open_consumer(brokers: str, given: Mapping[str, Any], **fixed: Any) -> KafkaConsumer:
    options = _DEFAULTS | client_options(given, KafkaConsumer.DEFAULT_CONFIG) | _FIXED | fixed
    options.setdefault("bootstrap_timeout_ms", CONNECT_SECONDS * 1000)
    options["bootstrap_servers"] = _addresses(brokers)
    with explained(brokers):
        probe(brokers, options)
        consumer = KafkaConsumer(**options)
        seam.read_in_bulk(consumer)
        try:
            consumer.bootstrap(options["bootstrap_timeout_ms"])
        except BaseException:
            consumer.close(timeout_ms=0)
            raise
    return consumer


def open_producer(brokers: str, given: Mapping[str, Any], **fixed: Any) -> KafkaProducer:
    """`fixed` overrides what is `given`."""
    options = _options_of(KafkaProducer, brokers, given)
    options.setdefault("max_block_ms", CONNECT_SECONDS * 1000)
    with explained(brokers):
        probe(brokers, options)
        return KafkaProducer(**options | fixed)


def open_admin(brokers: str, given: Mapping[str, Any]) -> KafkaAdminClient:
    """For brokers that are known to answer. May raise KafkaError."""
    return KafkaAdminClient(**_options_of(KafkaAdminClient, brokers, given))


def _options_of(client: Any, brokers: str, given: Mapping[str, Any]) -> dict[str, Any]:
    """Settings that only another kind of client has are left out."""
    known = KafkaConsumer.DEFAULT_CONFIG | client.DEFAULT_CONFIG
    options = {"bootstrap_timeout_ms": CONNECT_SECONDS * 1000, **_DEFAULTS}
    options |= client_options(given, known) | _FIXED | {"bootstrap_servers": _addresses(brokers)}
    return {key: value for key, value in options.items() if key in client.DEFAULT_CONFIG}


def _addresses(brokers: str) -> list[str]:
    if "@" in brokers:
        raise UserError("the Kafka address holds credentials; give them as kafka options")
    return [address.strip() for address in brokers.split(",")]


@contextmanager
def explained(brokers: str) -> Iterator[None]:
    """Turn a failure to connect into one line. The library's own words are never passed on."""
    heard: list[str] = []

    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            heard.append(record.getMessage())

    logger, listener = logging.getLogger("kafka"), Listener(logging.WARNING)
    logger.addHandler(listener)
    try:
        yield
    except (KafkaError, ValueError, AssertionError) as error:
        if (
            isinstance(error, ValueError | AssertionError)
            or "Configuration" in type(error).__name__
        ):
            raise UserError(f"the Kafka address or options are not valid: {error}") from None
        cause = cause_of(" ".join([repr(error), *heard]))
        raise UserError(f"cannot connect to Kafka at {brokers}: {cause}") from None
    finally:
        logger.removeHandler(listener)
