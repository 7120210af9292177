"""What becomes of a record. Each one read has exactly one outcome."""

from enum import IntEnum

MAX_RECORD_BYTES = 16 * 2**20
MAX_VALUE_BYTES = 8192  # of a user, a symbol or a group; servers cap a URL at about this
MAX_DEPTH = 512
MAX_WEIGHT = 1e15  # a float holds whole numbers exactly up to nine times as much


class Outcome(IntEnum):
    COUNTED = 0
    FILTERED = 1
    MALFORMED = 2
    NOT_UTF8 = 3
    NOT_OBJECT = 4
    TOO_DEEP = 5
    TOO_LARGE = 6
    TOMBSTONE = 7
    UNREADABLE_BATCH = 8
    NO_USER = 9
    NO_SYMBOL = 10
    NO_TIME = 11
    BAD_TIME = 12
    AMBIGUOUS_DATE = 13
    LATE = 14
    FUTURE = 15
    NOT_FRAMED = 16
    NEEDS_SCHEMA = 17
    UNKNOWN_SCHEMA = 18
    UNUSABLE_SCHEMA = 19
    NO_WEIGHT = 20
    BAD_WEIGHT = 21
    NEGATIVE_WEIGHT = 22
    HUGE_WEIGHT = 23

    @property
    def label(self) -> str:
        return self.name.lower()


REASONS = {
    "malformed": "not in the expected format, or cut short",
    "not_utf8": "the symbol or the group is not UTF-8 text",
    "not_object": "JSON, but not an object",
    "too_deep": f"nested more than {MAX_DEPTH} deep",
    "too_large": f"over {MAX_RECORD_BYTES >> 20} MiB, or with a user, symbol or group over "
    f"{MAX_VALUE_BYTES:,} bytes",
    "tombstone": "a Kafka record with no value",
    "unreadable_batch": "in a Kafka batch that is corrupt, too large or older than Kafka 0.11",
    "no_user": "the user field is missing, empty, or a placeholder such as - or null",
    "no_symbol": "the symbol field is missing or empty",
    "no_time": "the time field is missing or empty",
    "bad_time": "the time field is not a date or an epoch time",
    "ambiguous_date": "the date could be day first or month first; set --date-order",
    "late": "older than the longest window, or far older than all the rest; check --timezone",
    "future": "dated far ahead of the clock or of the records around it; check --timezone",
    "not_framed": "not in the schema registry's wire format; check --format",
    "needs_schema": "framed for a schema registry, but not JSON; set --format avro or protobuf",
    "unknown_schema": "written with a schema that the registry lacks; check --schema-registry",
    "unusable_schema": "its schema is for another --format, or invalid; the log says which",
    "no_weight": "the weight field is missing, empty or null",
    "bad_weight": "the weight field is not a number, or has an unclear thousands mark, as in 1,500",
    "negative_weight": "the weight is below zero",
    "huge_weight": f"the weight is over {MAX_WEIGHT:.0e}",
}
