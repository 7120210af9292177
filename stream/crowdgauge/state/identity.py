"""The settings that decide what is counted, and whether saved state fits them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from crowdgauge.config.model import Stream
from crowdgauge.state.format import State

# Windows are carried over a change of these, one by one.
_LAYOUT = {"window", "slot", "pattern length", "disjoint", "max_symbols", "max_groups"}


@dataclass(frozen=True, slots=True)
class Difference:
    """How the present settings differ from those of some saved state, by the settings' names."""

    changed: tuple[str, ...]  # so that the saved counts mean something else
    widened: tuple[str, ...]  # so that more is read, besides all that was before

    def __bool__(self) -> bool:
        return bool(self.changed or self.widened)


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
        "weight": config.weight,
        "filter": sorted(map(str, config.filter)),
        "proxy": sorted(config.proxy) or None,
        "columns": config.columns,
        "layout": config.layout and str(config.layout),
        "records": config.records,
        "user_else": list(config.user_else) or None,
        "user_and": list(config.user_and) or None,
        "time_of_day": config.time_of_day,
        "ipv6_prefix": config.ipv6_prefix if config.ipv6_prefix < 128 else None,
        "capture": sorted(map(str, config.capture)) or None,
        "route": list(config.route) or None,
        "raw_paths": config.raw_paths or None,
        "timezone": config.timezone,
        "date_order": config.date_order,
        "window": [window.micros for window in config.windows],
        "slot": config.slot.micros if config.slot else None,
        "pattern length": config.pattern_length,
        "disjoint": config.disjoint,
        "max_symbols": config.max_symbols,
        "max_groups": config.max_groups,
    }


def difference(saved: State, present: State) -> Difference:
    """Compare two identities. A setting added since the save is None while it is unused."""
    keys = [key for key in present if key not in _LAYOUT and present[key] != saved.get(key)]
    if _same_cluster(saved, present):
        keys = [key for key in keys if key not in ("kafka", "cluster")]
    widened = [key for key in keys if _is_wider(key, saved.get(key), present[key])]
    return Difference(tuple(key for key in keys if key not in widened), tuple(widened))


def _same_cluster(saved: State, present: State) -> bool:
    """Go by the cluster's own id, or failing that by whether any broker is in both lists."""
    if saved.get("cluster") and present.get("cluster"):
        return bool(saved["cluster"] == present["cluster"])
    return bool(set(saved["kafka"] or ()) & set(present["kafka"] or ()))


def _is_wider(key: str, saved: Any, present: Any) -> bool:
    match key:
        case "topic":
            return set(saved) < set(present)
        case "topic_pattern":
            return saved is None
        case "file" if saved and present:
            return set(saved.split("\n")) < set(present.split("\n"))
    return False
