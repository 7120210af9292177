"""The settings that decide what is counted. State saved under others must not be continued."""

from pathlib import Path

from stream.config.model import Stream
from stream.state.format import State


def identity_of(config: Stream, format_name: str) -> State:
    """Settings that only shape the estimates, such as `heavy`, are left out on purpose."""
    files = (path if path == "-" else str(Path(path).absolute()) for path in config.files)
    return {
        "kafka": config.kafka and sorted(config.kafka.split(",")),
        "topic": sorted(config.topic),
        "topic_pattern": config.topic_pattern,
        "isolation_level": config.kafka_option.get("isolation_level"),
        "file": "\n".join(sorted(files)) or None,
        "format": format_name,
        "set of fields": config.roles(format_name),
        "filter": sorted(map(str, config.filter)),
        "proxy": sorted(config.proxy) or None,
        "columns": config.columns,
        "timezone": config.timezone,
        "date_order": config.date_order,
        "window": [window.micros for window in config.windows],
        "slot": config.slot.micros if config.slot else None,
        "pattern length": config.pattern_length,
        "disjoint": config.disjoint,
        "max_symbols": config.max_symbols,
        "max_groups": config.max_groups,
    }
