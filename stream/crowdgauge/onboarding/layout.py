"""The format of a sample, and the names of the fields that its records have."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from typing import Any

from msgspec.structs import replace

from crowdgauge.config.model import LAYOUT_FORMATS, Counting, Stream
from crowdgauge.decode.csv_fields import HEADER_WITHIN, SEPARATORS, cells_of
from crowdgauge.decode.decoder import Decoder
from crowdgauge.decode.envelope import KEY, header_fields
from crowdgauge.decode.json_paths import pairs_in, parsed, paths_in, shown_key
from crowdgauge.decode.logfmt_fields import keys_in
from crowdgauge.decode.offences import shape_of
from crowdgauge.decode.outcomes import REASONS
from crowdgauge.decode.recognition import MESSAGE_NAME, is_table, log_format_of
from crowdgauge.decode.registry.framed_json import without_frames
from crowdgauge.decode.registry.wire import schema_id
from crowdgauge.errors import UserError
from crowdgauge.onboarding.sample import Sample
from crowdgauge.report import Records

MOST_FIELDS = 200  # maps keyed by id give a new path for each record
_LOOKED_AT = 500
_MOST_HOLDERS = 4


def format_of_sample(sample: Sample, config: Counting) -> str:
    """By content, since a topic has no extension and a file's may mislead."""
    if config.format:
        return config.format
    values = sample.unwrapped(config, "json")[0].values(_LOOKED_AT)
    lines = [value.decode(errors="replace") for value in values] or [""]
    named_plain = config.records or config.columns or sample.format in ("csv", "text")
    if found := log_format_of(lines, len(lines) / 2 if named_plain else 0):
        return found
    if config.columns:
        return "csv"
    if any(each.field == "line" for each in config.capture):
        return "text"
    if 2 * (ids := _schema_ids(sample)).total() > len(sample):
        return _registered_format(ids.most_common(1)[0][0], config)
    # Lines are symbols if they are single words that recur. In a .txt, either is enough.
    words = all(re.fullmatch(r"\s*[^\s,;|]{1,100}\s*", line) for line in lines)
    recurring = 2 * len(set(lines)) <= len(lines)
    if (words or recurring) if sample.format == "text" else (words and recurring):
        return "csv" if sample.format == "csv" else "text"
    if sample.format == "csv" or is_table(lines):
        return "csv"
    typical = sorted(lines, key=len)[len(lines) // 2]  # and not a server's last words
    raise UserError(
        f'the lines are in no known format; one is of the shape "{shape_of(typical)}". Give the '
        "log_format or LogFormat that wrote them with --layout, name their parts with "
        f"{_other_way(typical.encode())}, or take each for a symbol with --format text"
    )


def _schema_ids(sample: Sample) -> Counter[int]:
    """Count the schema ids of the records that have a registry's frame."""
    ids: Counter[int] = Counter()
    for records in (chunk.records for chunk in sample.chunks):
        framed = records[without_frames(records).starts != records.starts]
        ids.update(schema_id(framed.raw(row)) for row in range(len(framed)))
    return ids


def _registered_format(number: int, config: Counting) -> str:
    if not (isinstance(config, Stream) and config.schema_registry):
        raise UserError(
            "the records are in a schema registry's wire format; add --schema-registry URL"
        )
    from crowdgauge.decode.registry.client import Registry  # It loads ssl and HTTP.

    if (found := Registry(config).format_of(number)) not in ("avro", "protobuf"):
        raise UserError(
            f"the registry has no Avro or Protobuf schema with the id {number}, which the records "
            "name; check that --schema-registry is the one that their producer uses"
        )
    return found


def _other_way(line: bytes) -> str:
    return "--format logfmt" if len(keys_in(line)) > 1 else "--capture 'line=(?P<user>...)'"


def holders_in(sample: Sample) -> list[str]:
    """List the JSON paths that may hold the real records: arrays of objects, and messages."""

    def walk(value: Any, keys: tuple[str, ...]) -> Iterator[str]:
        if isinstance(value, list) and value and isinstance(value[0], dict) and not pairs_in(value):
            yield ".".join(keys)
            value = value[0]
        if isinstance(value, dict) and len(keys) < _MOST_HOLDERS:
            for key in (key for key in value if shown_key(key) == key):
                yield from walk(value[key], (*keys, key))
        elif isinstance(value, str) and keys and MESSAGE_NAME.fullmatch(keys[-1]):
            # A path can enter JSON that is held in a string, unless an array lies on the way.
            needs_setting = len(keys) > 1 or not value.startswith("{")
            yield from [".".join(keys)] * (needs_setting and any(mark in value for mark in '"=['))

    records = (parsed(value.decode(errors="replace")) for value in sample.values(50))
    paths = Counter(path for record in records for path in walk(record, ()) if path)
    return [path for path, _ in paths.most_common(_MOST_HOLDERS)]


def field_names(sample: Sample, config: Counting) -> list[str]:
    """The commonest first. `config` has the format."""
    values = sample.values(_LOOKED_AT)
    match config.format:
        case "text":
            names = []  # A line has only the fields that are captured from it.
        case "logfmt":
            names = list(chain.from_iterable(map(keys_in, values)))
        case "csv":
            names = _header([config.columns.encode()] if config.columns else values)
            if not config.columns and (sample.partitions or _is_data(names, values)):
                raise UserError(
                    "the records are like CSV with no header, of the shape "
                    f'"{shape_of(values[-1].decode(errors="replace"))}"; name their columns with '
                    f"--columns. For a log, give its --layout, or {_other_way(values[-1])}"
                )
        case name if name in ("avro", "protobuf", *LAYOUT_FORMATS):
            names = _declared_paths(sample, config)
        case _:
            names = list(chain.from_iterable(map(paths_in, values)))
    for chunk in sample.chunks:
        if chunk.keys is not None and chunk.headers is not None:
            names += [KEY] * min(int((chunk.keys.lengths > 0).sum()), _LOOKED_AT)
            names += header_fields(chunk.headers[:_LOOKED_AT])
    return [name for name, _ in Counter(filter(None, names)).most_common(MOST_FIELDS)]


def _declared_paths(sample: Sample, config: Counting) -> list[str]:
    """A Decoder reads schemas and headers only while it looks for a field, so it is given one."""
    assert config.format
    sought = next(iter(config.layout.names)) if config.layout else "time"
    decoder = Decoder(
        replace(config, user=None, symbol=sought, filter=(), user_else=(), user_and=()),
        config.format,
    )
    rejected: Counter[str] = Counter()
    for chunk in sample.copies():
        with suppress(UserError):  # that no record has it
            rejected.update(Records.of(decoder.decode(chunk)[1]).rejected)
    if rejected and not decoder.paths:
        reason = rejected.most_common(1)[0][0]
        raise UserError(f"the records cannot be read as {config.format}: {REASONS[reason]}")
    return decoder.paths


def _header(values: list[bytes]) -> list[str]:
    """The first line as wide as most lines are, under the separator that makes them widest."""
    lines = [value.decode(errors="replace") for value in values]
    best: list[str] = []
    for mark in SEPARATORS:
        rows = [cells_of(line, mark) for line in lines]
        width, agreeing = Counter(map(len, rows)).most_common(1)[0]
        wide = [row for row in rows[:HEADER_WITHIN] if len(row) == width]
        if wide and 2 * agreeing >= len(rows) and width > len(best):
            best = next((row for row in wide if 2 * sum(map(bool, row)) > width), wide[0])
    return best


def _is_data(cells: list[str], values: list[bytes]) -> bool:
    """Whether a would-be header has a number, a date or an email, or a value from lower down."""
    if any(re.fullmatch(r"\d[\d\s.:/TZ+-]*|\S+@\S+", cell) for cell in cells):
        return True
    rows = (
        cells_of(value.decode(errors="replace"), mark) for value in values for mark in SEPARATORS
    )
    lower = (row for row in rows if len(row) == len(cells) and row != cells)
    return any(
        cell and cell == below for row in lower for cell, below in zip(cells, row, strict=True)
    )
