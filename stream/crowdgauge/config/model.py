"""Every setting, once. Flags, YAML keys and the reference page are all made from this."""

import ipaddress
import re
import zoneinfo
from typing import Annotated, Any, Literal, get_args

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

import estimators
from crowdgauge.config.layout import Layout
from crowdgauge.config.units import (
    LEAST_MEMORY,
    Address,
    Capture,
    Duration,
    Exemption,
    Filter,
    Limit,
    Rate,
    Size,
)

MAX_SLOTS = 1440  # in a sliding window each slot is a pane, with its own tables
PLACES_OF_A_PATTERN = 25  # for the exempt users that it covers; each costs memory in every group
DEFAULT_MEMORY = Size("2GiB")
_Proxy = Literal["alb", "cloudfront", "envoy", "haproxy", "proxy_manager", "squid"]
_LayoutFormat = Literal["combined", _Proxy, "gin", "iis", "s3", "uvicorn", "layout"]
_Format = Literal["json", "csv", _LayoutFormat, "logfmt", "text", "parquet", "avro", "protobuf"]
LAYOUT_FORMATS = get_args(_LayoutFormat)


def about(text: str, example: str = "", **bounds: Any) -> Meta:
    """A setting's help, and the word that stands for its value after the flag."""
    return Meta(description=text, extra={"metavar": example}, **bounds)


class Counting(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """What is read from a record, and what is estimated from it."""

    user: Annotated[
        str | None, about("who acted: a path such as actor.id, or @key or @header.NAME", "PATH")
    ] = None
    user_else: Annotated[
        tuple[str, ...], about("the field to use if those before it name no user", "PATH")
    ] = ()
    user_and: Annotated[
        tuple[str, ...], about("a further part of the user's id, such as a tenant", "PATH")
    ] = ()
    symbol: Annotated[str | None, about("what they did", "PATH")] = None
    time: Annotated[
        str | None, about("when: ISO 8601, a common-log date, or epoch s, ms, µs or ns", "PATH")
    ] = None
    time_of_day: Annotated[
        str | None, about("the clock time, if the time field has only the date", "PATH")
    ] = None
    weight: Annotated[
        str | None, about("what an event costs, such as tokens or bytes; limits count it", "PATH")
    ] = None
    group_by: Annotated[str | None, about("one more report for each value", "PATH")] = None
    filter: Annotated[
        tuple[Filter, ...],
        about(
            "keep only records where FIELD=VALUE, !=VALUE, =~REGEX, !~REGEX or >=NUMBER",
            "RULE",
        ),
    ] = ()
    format: Annotated[
        _Format | None,
        about(f"{', '.join(get_args(_Format))}; by default a file's own, else json", "NAME"),
    ] = None
    layout: Annotated[
        Layout | None, about("the nginx log_format or Apache LogFormat that wrote the log", "LINE")
    ] = None
    records: Annotated[
        str | None, about("where outer JSON holds the records, as an array or as text", "PATH")
    ] = None
    columns: Annotated[str | None, about("the names for CSV that has no header", "A,B,C")] = None
    proxy: Annotated[
        tuple[str, ...], about("a public address or range of your own proxies or CDN", "CIDR")
    ] = ()
    ipv6_prefix: Annotated[
        int, about("count IPv6 users by this many leading bits, such as 64", "BITS", ge=1, le=128)
    ] = 128
    capture: Annotated[
        tuple[Capture, ...],
        about("make a field of each named group that a regex finds in a field", "FIELD=REGEX"),
    ] = ()
    route: Annotated[
        tuple[Annotated[str, Meta(pattern="^/")], ...],
        about("a template for URL paths, such as /users/:name or /static/*", "TEMPLATE"),
    ] = ()
    raw_paths: Annotated[bool, about("keep the ids in URL paths, which otherwise become :id")] = (
        False
    )
    timezone: Annotated[str, about("the zone of times that name none", "ZONE")] = "UTC"
    date_order: Annotated[
        Literal["dmy", "mdy"] | None, about("how to read a date like 01/02/2024", "dmy|mdy")
    ] = None
    window: Annotated[
        tuple[Duration, ...],
        about("the span of a report; run defaults to 1h, analyze to the whole input", "1h"),
    ] = ()
    slot: Annotated[
        Duration | None, about("the time step in which a user counts as present or not", "1m")
    ] = None
    heavy: Annotated[
        tuple[Limit, ...],
        about("a user's limit, or GROUP=RATE for one group's; by default from history", "100/h"),
    ] = ()
    false_discovery_rate: Annotated[
        float, about("the share of flagged users that may be merely lucky", "0.05", gt=0, lt=1)
    ] = 0.05
    exempt: Annotated[
        tuple[Exemption, ...],
        about("who is never flagged: an id, a pattern such as probe-*, or a CIDR range", "USER"),
    ] = ()
    horizon: Annotated[
        float, about("how many more windows the audience looks ahead", "N", gt=0, le=1000)
    ] = 10
    method: Annotated[
        str, about(f"how rates are fitted: {', '.join(estimators.METHODS)}", "NAME")
    ] = "smooth"
    sample_rate: Annotated[
        float, about("the share of all events that the input holds", "0.1", ge=1e-6, le=1)
    ] = 1
    pattern: Annotated[
        tuple[Annotated[str, Meta(pattern="^[ab]{2,4}$")], ...],
        about("the MSBE's patterns, of 2 to 4 letters a and b", "aab"),
    ] = ("aa", "ab", "ba", "bb")
    anchor: Annotated[
        str | None, about("the MSBE's anchor; by default the most frequent symbol", "SYMBOL")
    ] = None
    disjoint: Annotated[bool, about("count the MSBE's patterns without overlap")] = False
    top: Annotated[int, about("how many of the busiest users to list", "N", ge=0, le=1000)] = 10
    max_symbols: Annotated[
        int, about('symbols reported by name; the rest are "other"', "N", ge=1, le=500)
    ] = 100
    max_groups: Annotated[
        int, about("how many groups, the largest, get a report and series", "N", ge=1, le=5000)
    ] = 100

    def __post_init__(self) -> None:
        if self.layout and self.format is None:
            force_setattr(self, "format", "layout")
        if (self.format == "layout") != bool(self.layout):
            raise ValueError("--layout goes with no format but layout, which needs it")
        if self.raw_paths and self.route:
            raise ValueError("--raw-paths turns routes off, so it does not go with --route")
        if self.method not in estimators.METHODS:
            raise ValueError(
                f'method "{self.method}" is not one of {", ".join(estimators.METHODS)}'
            )
        try:
            zoneinfo.ZoneInfo(self.timezone)
        except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(
                f'timezone "{self.timezone}" is not known; write one like Europe/Paris'
            ) from None
        for proxy in self.proxy:
            try:
                ipaddress.ip_network(proxy, strict=False)
            except ValueError:
                raise ValueError(
                    f'proxy "{proxy}" is not an address or a range; write one like 203.0.113.0/24'
                ) from None
        groups = [limit.group for limit in self.heavy]
        for group in (group for group in groups if groups.count(group) > 1):
            whom = f'group "{group}"' if group else "everyone"
            raise ValueError(f"--heavy gives two limits for {whom}; keep one")
        if any(groups) and not self.group_by:
            raise ValueError("--heavy GROUP=RATE needs --group-by, to tell whose group it is")
        if not self.pattern:
            raise ValueError("pattern is empty; name at least one, such as aa")
        if len({window.micros for window in self.window}) < len(self.window):
            raise ValueError("two windows have the same length; remove one")
        for window in self.window:
            self.check_slot(window)

    @property
    def windows(self) -> tuple[Duration, ...]:
        """The windows that slide, in a service or a replay."""
        return self.window or (Duration("1h"),)

    @property
    def pattern_length(self) -> int:
        return max(map(len, self.pattern))

    @property
    def listed(self) -> int:
        """The most users in a table of the busiest. Exempt ones take none of the `top` places."""
        return self.top + sum(1 if each.is_one_id else PLACES_OF_A_PATTERN for each in self.exempt)

    @property
    def limits(self) -> dict[str | None, Rate]:
        """The limits that are set, by group. None is for all who have no limit of their own."""
        return {limit.group: limit.rate for limit in self.heavy}

    def is_exempt(self, user: str) -> bool:
        return bool(self.exempt) and any(each.covers(user) for each in self.exempt)

    @property
    def names_a_role(self) -> bool:
        return bool(self.user or self.symbol or self.time)

    @property
    def fields(self) -> list[str]:
        """Every field that a setting names."""
        named = [self.user, *self.user_else, *self.user_and, self.symbol, self.time]
        named += [self.time_of_day, self.weight, self.group_by]
        named += [each.field for each in self.filter] + [each.field for each in self.capture]
        return list(dict.fromkeys(filter(None, named)))

    def roles(self, format_name: str) -> dict[str, str]:
        """The field that plays each of "user", "symbol", "time" and "group"."""
        named = {"user": self.user, "symbol": self.symbol, "time": self.time}
        roles = {role: name for role, name in {**named, "group": self.group_by}.items() if name}
        if format_name == "text" and "user" not in roles:
            return {"symbol": "line"} | roles
        usual = {"user": "ip", "time": "time"} if format_name in LAYOUT_FORMATS else {}
        if format_name == "uvicorn":  # Its lines have a time only if it was told to write one.
            del usual["time"]
        own = self.layout.names if self.layout else usual.values()
        return {role: name for role, name in usual.items() if name in own} | roles

    def slots_in(self, window: Duration) -> int | None:
        return window.micros // self.slot.micros if self.slot else None

    def check_slot(self, window: Duration) -> None:
        if self.slot is None:
            return
        slots, rest = divmod(window.micros, self.slot.micros)
        if rest or not 2 <= slots <= MAX_SLOTS:
            raise ValueError(
                f"slot {self.slot} does not cut window {window} into 2 to {MAX_SLOTS:,} equal "
                "slots; choose one that does"
            )


class Stream(Counting, frozen=True, kw_only=True):
    """One source of events, and how it is counted."""

    name: Annotated[str, about('the value of the "stream" label', "NAME", min_length=1)] = "default"
    kafka: Annotated[str | None, about("bootstrap brokers, comma-separated", "HOST:PORT")] = None
    topic: Annotated[tuple[str, ...], about("the topic to read", "NAME")] = ()
    topic_pattern: Annotated[
        str | None, about("also read every topic that matches this, now or later", "REGEX")
    ] = None
    kafka_option: Annotated[
        dict[str, Any], about("a kafka-python setting, such as client_rack=a", "KEY=VALUE")
    ] = {}
    schema_registry: Annotated[
        str | None, about("where the schemas of avro and protobuf records are", "URL")
    ] = None
    schema_registry_user: Annotated[
        str | None, about("the registry's user name or API key", "NAME")
    ] = None
    schema_registry_password: Annotated[
        str | None, about("its password, best given as ${env:NAME} or ${file:PATH}", "SECRET")
    ] = None
    schema_registry_ca: Annotated[
        str | None, about("the PEM file of the registry's CA, if that is a private one", "PATH")
    ] = None
    from_beginning: Annotated[bool, about("start at the earliest offset, not one window back")] = (
        False
    )
    consumer_group: Annotated[
        str | None, about("share the partitions with other replicas of this name", "NAME")
    ] = None
    repartition: Annotated[
        bool, about("among replicas, count users who span partitions exactly, not by a sample")
    ] = False
    file: Annotated[
        tuple[Annotated[str, Meta(min_length=1)], ...],
        about("a file or a glob, to read and then follow; - is stdin", "PATH"),
    ] = ()
    grace: Annotated[
        Duration, about("how long a quiet stream's windows wait before they move on", "10s")
    ] = Duration("10s")

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_slot(self.windows[0])
        if (self.kafka is None) != bool(self.file):
            raise ValueError("name one source: --kafka with --topic, --file, or a config with -c")
        if (self.kafka is None) == bool(self.topic or self.topic_pattern):
            raise ValueError("--kafka and --topic go together")
        try:
            re.compile(self.topic_pattern or "")
        except re.error as error:
            raise ValueError(f"topic_pattern is not a regular expression: {error}") from None
        if self.consumer_group is not None and self.kafka is None:
            raise ValueError("--consumer-group needs --kafka")
        if self.repartition and self.consumer_group is None:
            raise ValueError("--repartition needs --consumer-group; one process is exact as it is")
        for name in (*self.topic, self.consumer_group):
            if name is not None and not re.fullmatch(r"[\w.-]{1,249}", name, re.ASCII):
                raise ValueError(f'"{name}" is not a valid name; Kafka allows A-Z 0-9 . _ -')

    @property
    def files(self) -> tuple[str, ...]:
        """The paths and globs to follow, each once."""
        return tuple(dict.fromkeys(self.file))


class Resources(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    memory: Annotated[
        Size, about("the most that the process may use; past it, users are sampled", "SIZE")
    ] = DEFAULT_MEMORY


class Serving(Resources, frozen=True, kw_only=True):
    """Settings of the process, shared by its streams."""

    listen: Annotated[Address, about("where to serve HTTP", "HOST:PORT")] = Address(
        "127.0.0.1:9750"
    )
    refit: Annotated[Duration, about("how often estimates are renewed", "5s")] = Duration("5s")
    state_dir: Annotated[
        str | None, about("keep windows and offsets here, to go on exactly after a restart", "DIR")
    ] = None
    save_every: Annotated[Duration, about("how often state is saved", "10s")] = Duration("10s")
    workers: Annotated[
        int, about("processes that share the consumer group's work here", "N", ge=1, le=256)
    ] = 1
    token_file: Annotated[
        str | None, about("require this token of all HTTP clients; or set CROWDGAUGE_TOKEN", "PATH")
    ] = None
    alertmanager: Annotated[
        tuple[str, ...], about("send incidents, which name users, to this Alertmanager", "URL")
    ] = ()
    external_url: Annotated[
        str | None, about("where people reach the status page, for the links in alerts", "URL")
    ] = None
    tls_cert: Annotated[str | None, about("serve HTTPS with this PEM certificate", "PATH")] = None
    tls_key: Annotated[str | None, about("the certificate's key, if in its own file", "PATH")] = (
        None
    )

    def __post_init__(self) -> None:
        if self.tls_key and not self.tls_cert:
            raise ValueError("--tls-key needs --tls-cert")


class Service(Serving, frozen=True, kw_only=True):
    streams: Annotated[tuple[Stream, ...], Meta(min_length=1)]

    def __post_init__(self) -> None:
        super().__post_init__()
        if len({stream.name for stream in self.streams}) < len(self.streams):
            raise ValueError("two streams have the same name; give each its own")
        if sum("-" in stream.files for stream in self.streams) > 1:
            raise ValueError("two streams read standard input, and each would get only a part")
        groups = [stream.consumer_group for stream in self.streams if stream.consumer_group]
        if len(set(groups)) < len(groups):
            raise ValueError("two streams have the same consumer_group; give each its own")
        if self.workers > 1 and not groups:
            raise ValueError("--workers share the work through Kafka; name a --consumer-group")
        if self.memory.bytes < self.workers * LEAST_MEMORY:
            needed = f"{self.workers * LEAST_MEMORY >> 20}MiB"
            raise ValueError(f"{self.workers} workers need --memory {needed} or more")
