"""Gives each record of a Chunk its outcome, and makes a Batch of those that count."""

import logging
from copy import copy
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
from numpy.typing import NDArray

from crowdgauge.config.model import LAYOUT_FORMATS, Counting, Stream
from crowdgauge.decode.batch import Batch, Chunk
from crowdgauge.decode.csv_fields import CsvFields
from crowdgauge.decode.decoded import Decoded, Timed
from crowdgauge.decode.derived import Derived
from crowdgauge.decode.envelope import envelope_field, is_envelope
from crowdgauge.decode.fields import (
    ABSENT,
    BOOLEAN,
    NOT_A_RECORD,
    VALUE,
    AnyFormat,
    Columns,
    Described,
    Fields,
)
from crowdgauge.decode.filters import cannot_judge, keeps
from crowdgauge.decode.json_paths import paths_in
from crowdgauge.decode.layouts.fields import LayoutFields
from crowdgauge.decode.layouts.known import W3C
from crowdgauge.decode.layouts.w3c import W3cFields
from crowdgauge.decode.line_fields import LineFields
from crowdgauge.decode.logfmt_fields import LogfmtFields, keys_in
from crowdgauge.decode.offences import shape_of, shown_time
from crowdgauge.decode.outcomes import MAX_VALUE_BYTES, Outcome
from crowdgauge.decode.registry.framed_json import FramedJsonFields, without_frames
from crowdgauge.decode.repeated_hour import RepeatedHour
from crowdgauge.decode.text import Bytes, Ints, Rows, Text
from crowdgauge.decode.times import TimeError, TimeReader
from crowdgauge.decode.wrappers.split_lines import SplitLines
from crowdgauge.decode.wrappers.unwrapper import WRAPPER_TIME, Unwrapped, Unwrapper
from crowdgauge.errors import UnavailableError, UserError
from crowdgauge.state.format import State

log = logging.getLogger(__name__)

# A field is taken for a typo once this many records lack it and none has had it.
ENOUGH_RECORDS = 1000
_SAMPLES, _SAMPLE_BYTES = 20, 100_000
# Filtered records show how far time has come, but reading all their times would be slow. So it is
# done for enough at each end of a Chunk to outnumber any strays, and for a spread between.
_SAMPLED_AT_ENDS, _SAMPLED_BETWEEN = 32, 256
_REGISTRY_FORMATS = ("avro", "protobuf")


@dataclass(frozen=True, slots=True)
class Prepared:
    """A Chunk after the steps that depend on the Chunks before it. Any thread may do the rest."""

    inner: Unwrapped
    format: AnyFormat | None


class Decoder:
    def __init__(self, config: Counting, format_name: str) -> None:
        self.roles, self._format_name = config.roles(format_name), format_name
        if "user" not in self.roles and "symbol" not in self.roles:
            raise UserError(
                "name who acted with --user FIELD, what they did with --symbol, or both"
            )
        self._filters, self._derived = config.filter, Derived(config, format_name)
        used = [*self._derived.fields, *(rule.field for rule in config.filter)]
        self._captured = [name for name in dict.fromkeys(used) if name in self._derived.sources]
        self._needed = {*self._derived.fields, *(r.field for r in config.filter if not r.negated)}
        self._needed -= {*self._derived.users} if config.user_else else set()
        self._needed = {self._derived.sources.get(name, name) for name in self._needed}
        names = dict.fromkeys(self._derived.sources.get(name, name) for name in used)
        self._outside = [name for name in names if is_envelope(name) or name == WRAPPER_TIME]
        wanted = dict.fromkeys([*names, *self._derived.companions])
        self.wanted = [name for name in wanted if name not in self._outside]
        """The fields that are looked for within each record."""
        self.format = _open_format(format_name, self.wanted, config) if self.wanted else None
        self._unwrapper = Unwrapper(format_name, config.records, config.fields)
        self.offences: dict[Outcome, str] = {}  # what the first such rejected record was like
        self._times = TimeReader(config.timezone, config.date_order)
        self._unseen = dict.fromkeys(names, 0)  # field: the records that have lacked it
        self._samples: list[bytes] = []
        self.misfit: str | None = None  # why the latest records could not be read at all
        self.missing = ""  # a sentence on the fields that no record has had

    def for_one_partition(self) -> "Decoder":
        """Return a Decoder that shares schemas and all else with this one, but not split lines."""
        own = copy(self)
        own._unwrapper = copy(self._unwrapper)
        own._unwrapper.split_lines = SplitLines()
        return own

    def decode(self, chunk: Chunk) -> tuple[Batch, Ints]:
        """Return one Chunk's events, and the number of records that had each other outcome.

        Raises UserError if the settings do not fit the records.
        """
        decoded = self.read(chunk)
        self.require_fields(ENOUGH_RECORDS)
        return decoded.settle(RepeatedHour())[0], decoded.others

    def read_or_reject(self, chunk: Chunk) -> Decoded:
        """Like `read`, but records that the settings do not fit are rejected.

        It keeps `misfit` and `missing` up to date, for any thread to read.
        """
        try:
            decoded = self.read(chunk)
            self.end_file()
        except UserError as error:
            if self._format_name in _REGISTRY_FORMATS and not isinstance(error, TimeError):
                raise UnavailableError(str(error)) from None  # the registry is at fault
            self.misfit, others = str(error), np.zeros(len(Outcome), np.int64)
            outcome = error.outcome if isinstance(error, TimeError) else Outcome.MALFORMED
            others[outcome] = len(chunk.records)
            others[Outcome.UNREADABLE_BATCH] = chunk.unreadable
            return Decoded(Timed.none(), self.no_events().texts, others, Timed.none())
        if len(decoded.events.rows):
            self.misfit = None
        self._excuse_rare_fields(ENOUGH_RECORDS)
        self.missing = "; ".join(self.missing_fields(1).values())
        return decoded

    def read(self, chunk: Chunk) -> Decoded:
        """Raises UserError if no record of the Chunk could be read with these settings."""
        return self.judge(self.prepare(chunk))[0]

    def prepare(self, chunk: Chunk) -> Prepared:
        """Take off the wrappers, and note any header. Call it in the order of the log."""
        inner = self._unwrapper.unwrap(chunk) if self.format else Unwrapped(chunk)
        if isinstance(self.format, W3cFields):
            return Prepared(inner, self.format.follow(inner.chunk))
        return Prepared(inner, self.format)

    def judge(self, prepared: Prepared) -> tuple[Decoded, Bytes]:
        """Do the rest of `read`. Also return the outcome of each of the unwrapped records."""
        chunk = prepared.inner.chunk
        if self._unseen and len(self._samples) < _SAMPLES:
            small = np.flatnonzero((chunk.records.lengths < _SAMPLE_BYTES) & (chunk.outcomes == 0))
            self._samples += map(without_frames(chunk.records).raw, small[:_SAMPLES])
        outcomes, values, kinds = self._columns(prepared)
        readable = outcomes == 0
        values |= {name: self._derived.captured(name, values) for name in self._captured}
        unjudged = np.zeros(len(outcomes), np.bool_)
        for rule in self._filters:
            unread = cannot_judge(rule, values[rule.field])
            _mark(outcomes, ~(keeps(rule, values[rule.field]) | unread), Outcome.FILTERED)
            unjudged |= unread
        _mark(outcomes, unjudged, Outcome.MALFORMED)
        if self._unseen:
            self._look_for_fields(kinds, readable, outcomes == 0)

        for name in self._derived.users:
            if name in kinds and (flags := kinds[name] == BOOLEAN).any():
                values[name] = values[name].emptied(flags)
        texts = self._derived.texts(values)
        for role, text in texts.items():
            lengths = text.lengths
            if role != "group":
                _mark(outcomes, lengths == 0, Outcome[f"NO_{role.upper()}"])
            _mark(outcomes, lengths > MAX_VALUE_BYTES, Outcome.TOO_LARGE)
            if role in ("symbol", "group"):  # These become labels. Any bytes are still one user.
                _mark(outcomes, ~text.is_utf8(), Outcome.NOT_UTF8)
        weights, verdicts = self._derived.weights(values) or (None, None)
        if verdicts is not None and verdicts.any():
            np.copyto(outcomes, verdicts, where=outcomes == 0)

        times, sample = texts.pop("time", None), Timed.none()
        events = self._timed(chunk, times, np.flatnonzero(outcomes == 0), outcomes)
        if self._filters:
            sample = self._timed(chunk, times, _time_sample(outcomes, chunk.partitions), None)
        tally = np.zeros(len(Outcome), np.int64)
        if outcomes.any():
            tally += np.bincount(outcomes, minlength=NOT_A_RECORD)[: len(Outcome)]
            tally[Outcome.COUNTED] = 0
            texts = {role: text[events.rows] for role, text in texts.items()}
            weights = None if weights is None else weights[events.rows]
            if not len(events.rows):
                self._note_offences(outcomes, chunk.records, times)
        tally[Outcome.UNREADABLE_BATCH] += chunk.unreadable
        return Decoded(events, texts, tally, sample, weights), outcomes

    def no_events(self) -> Batch:
        texts = {role: Text.of([]) for role in self.roles if role != "time"}
        return Batch(np.zeros(0, np.int64), np.zeros(0, np.int32), texts)

    @property
    def paths(self) -> list[str]:
        """The fields that the first records had, or that their schemas have."""
        if isinstance(self.format, Described):
            return self.format.paths
        names_in = keys_in if self._format_name == "logfmt" else paths_in
        return list(dict.fromkeys(chain.from_iterable(map(names_in, self._samples))))

    def require_fields(self, among: int) -> None:
        """Raise if a field has been in none of at least `among` records."""
        self._excuse_rare_fields(among)
        for message in self.missing_fields(among).values():
            raise UserError(message)

    def _excuse_rare_fields(self, among: int) -> None:
        """Warn once of a missing field that only marks records to drop, or has a stand-in."""
        if self._unseen.keys() - self._needed:
            for name, message in self.missing_fields(among).items():
                if name not in self._needed and self._unseen.pop(name, None) is not None:
                    log.warning("%s", message)

    def missing_fields(self, among: int) -> dict[str, str]:
        """Those that have been in none of at least `among` records, each with its message."""
        return {
            name: f'field "{name}" is in none of the first {lacking:,} records; '
            f"they have: {', '.join(each for each in self.paths if each != name)[:600]}"
            f"{_array_hint(name, self.paths)}"
            for name, lacking in list(self._unseen.items())
            if lacking >= among
        }

    def state(self) -> State:
        """What has been learnt from the records so far."""
        header = self.format.header if isinstance(self.format, CsvFields) else ""
        return {
            "header": header,
            "date_order": self._times.order,
            "hourly": self._times.hourly,
            "unseen": list(self._unseen),
            "layouts": [*self.format.headers.items()] if isinstance(self.format, W3cFields) else [],
            "split_lines": [[*key, start] for key, start in self.split_lines.items()],
        }

    def restore(self, state: State) -> None:
        if state["header"] and isinstance(self.format, CsvFields):
            self.format.use_header(state["header"])
        self._times.order, self._unseen = state["date_order"], dict.fromkeys(state["unseen"], 0)
        self._times.hourly = state["hourly"]
        if isinstance(self.format, W3cFields):
            self.format.headers |= dict(state["layouts"])
        self.split_lines.update({(a, b): start for a, b, start in state.get("split_lines", ())})

    @property
    def split_lines(self) -> dict[tuple[int, int], bytes]:
        """The start of each line whose last piece has not come yet."""
        return self._unwrapper.split_lines.held

    def end_file(self) -> None:
        """Raise if the file never came to a header."""
        if isinstance(self.format, CsvFields):
            self.format.finish()

    def _columns(self, prepared: Prepared) -> Columns:
        chunk, splitter = prepared.inner.chunk, prepared.format
        if isinstance(splitter, CsvFields) and not splitter.header:
            chunk = replace(chunk, opens_file=True)  # A header may yet come, after any rows.
        found = splitter.split(chunk) if splitter else Fields.blank(chunk, 0)
        if isinstance(found, Fields):
            values = {name: found.text(i) for i, name in enumerate(self.wanted)}
            found = Columns(
                found.outcomes, values, dict(zip(self.wanted, found.kinds, strict=True))
            )
        for name in self._outside:
            wrapped = name == WRAPPER_TIME
            text = prepared.inner.wrapper_times if wrapped else envelope_field(chunk, name)
            found.values[name] = text
            found.kinds[name] = np.where(text.lengths, VALUE, ABSENT).astype(np.uint8)
        return found

    def _note_offences(self, outcomes: Bytes, records: Text, times: Text | None) -> None:
        for outcome in (Outcome.MALFORMED, Outcome.NOT_OBJECT, Outcome.BAD_TIME):
            for row in np.flatnonzero(outcomes == outcome)[:1].tolist():
                if outcome != Outcome.BAD_TIME:
                    shown = f'of the shape "{shape_of(records.string(row))}"'
                else:
                    shown = shown_time(times.string(row) if times else "")
                self.offences.setdefault(outcome, shown)

    def _timed(self, chunk: Chunk, text: Text | None, rows: Ints, outcomes: Bytes | None) -> Timed:
        """Return those of the rows that have a time, and give the rest their `outcomes`."""
        picked: Rows = slice(None) if len(rows) == len(chunk.records) else rows
        if text is None:
            return Timed(rows, chunk.partitions[picked], chunk.times[picked])
        times, verdicts, shifts = self._times.read(text[picked])
        if verdicts.any():
            if outcomes is not None:
                outcomes[rows] = verdicts
            good = np.flatnonzero(verdicts == 0)
            picked = rows = rows[good]
            times, shifts = times[good], None if shifts is None else shifts[good]
        return Timed(rows, chunk.partitions[picked], times, shifts)

    def _look_for_fields(
        self, kinds: dict[str, Bytes], readable: NDArray[np.bool_], kept: NDArray[np.bool_]
    ) -> None:
        for name in list(self._unseen):
            if kinds[name][readable].any():
                del self._unseen[name]
            else:
                self._unseen[name] += int(
                    (kept if name in self._derived.fields else readable).sum()
                )


def _array_hint(name: str, paths: list[str]) -> str:
    """Name the remedy if a missing field is within the elements of an array."""
    arrays = [path.removesuffix(f".0.{name}") for path in paths if path.endswith(f".0.{name}")]
    return "".join(
        f"; to count each element, add --records {a.replace('.0', '')}" for a in arrays[:1]
    )


def _time_sample(outcomes: Bytes, partitions: NDArray[np.int32]) -> Ints:
    """Pick a few readable records at both ends of each partition's, and an even spread of all."""
    count = len(outcomes)
    firsts = np.append(0, np.flatnonzero(partitions[1:] != partitions[:-1]) + 1)
    near = firsts[:, None] + np.arange(-_SAMPLED_AT_ENDS, _SAMPLED_AT_ENDS)
    spread = np.arange(0, count, count // _SAMPLED_BETWEEN + 1)
    rows = np.union1d(near % count, spread) if count else spread
    return rows[outcomes[rows] <= Outcome.FILTERED]


def _mark(outcomes: Bytes, where: NDArray[np.bool_], outcome: Outcome) -> None:
    """The first reason that applies to a record is the one it keeps."""
    if where.any():
        outcomes[where & (outcomes == 0)] = outcome


def _open_format(name: str, fields: list[str], config: Counting) -> AnyFormat:
    if name in W3C:
        return W3cFields(fields, name, config.columns)
    if name in LAYOUT_FORMATS:
        return LayoutFields(fields, name, config)
    match name:
        case "csv":
            return CsvFields(fields, config.columns)
        case "logfmt":
            return LogfmtFields(fields)
        case "parquet":
            if isinstance(config, Stream):
                raise UserError(
                    "Parquet cannot be followed; report on it with `crowdgauge analyze`"
                )
            from crowdgauge.decode.table_fields import TableFields  # pyarrow is an extra

            return TableFields(fields, config)
        case "text":
            return LineFields(fields)
        case "avro" | "protobuf":
            if not isinstance(config, Stream) or config.kafka is None:
                raise UserError(f"{name} is read from Kafka, not from files")
            if config.schema_registry is None:
                raise UserError(f"{name} needs its schemas; add --schema-registry URL")
            from crowdgauge.decode.registry.schema_fields import SchemaFields  # loads ssl and HTTP

            return SchemaFields(fields, name, config)
    return FramedJsonFields(fields)
