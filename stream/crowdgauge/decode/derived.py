"""Makes each role's text from a record's fields, where the settings ask for more than one field."""

from collections.abc import Mapping, Sequence

import numpy as np

from crowdgauge.config.model import LAYOUT_FORMATS, Counting
from crowdgauge.decode.captures import captured
from crowdgauge.decode.outcomes import MAX_VALUE_BYTES
from crowdgauge.decode.routes import holds_paths, routes_of
from crowdgauge.decode.search import find
from crowdgauge.decode.text import Bytes, Ints, Text, move
from crowdgauge.decode.users import UserReader
from crowdgauge.decode.weights import weights_in
from crowdgauge.errors import UserError
from estimators.compiled import loop
from estimators.profile import Floats

_STAND_IN = 0x1F  # for the separator within a later part, so that a|b with c is not a with b|c


class Derived:
    def __init__(self, config: Counting, format_name: str) -> None:
        self._config, self._roles = config, config.roles(format_name)
        for setting, role in {
            "user_else": "user",
            "user_and": "user",
            "time_of_day": "time",
        }.items():
            if getattr(config, setting) and role not in self._roles:
                raise UserError(f"--{setting.replace('_', '-')} goes with --{role}; name that too")
        self.users = [self._roles["user"], *config.user_else] if "user" in self._roles else []
        """The fields that may give the user, of which a record needs only one."""
        self.fields = [*self._roles.values(), *config.user_else, *config.user_and]
        self.fields += [config.time_of_day] if config.time_of_day else []
        self.fields += [config.weight] if config.weight else []
        self._readers = {
            name: UserReader(name, config, format_name) for name in (*self.users, *config.user_and)
        }
        self.companions = [name for each in self._readers.values() for name in each.companions]
        self.sources = {name: each.field for each in config.capture for name in each.groups}
        """The field that each captured field is taken from."""
        self._groups = {
            name: (each.regex, group)
            for each in config.capture
            for name, group in each.groups.items()
        }
        self._is_log = format_name in LAYOUT_FORMATS
        self._routed = {
            role
            for role, name in self._roles.items()
            if role in ("symbol", "group") and holds_paths(name) and not config.raw_paths
        } | ({"symbol"} & self._roles.keys() if config.route else set())

    def captured(self, name: str, values: Mapping[str, Text]) -> Text:
        return captured(values[self.sources[name]], *self._groups[name])

    def texts(self, values: Mapping[str, Text]) -> dict[str, Text]:
        """Return the text of each role that has its field among the `values`."""
        texts = {role: values[name] for role, name in self._roles.items() if name in values}
        if self.users:
            texts["user"] = self._user(values)
        if self._config.time_of_day:
            clock = values[self._config.time_of_day]
            both = joined(texts["time"], [clock], ord(" "), ord(" "))
            texts["time"] = both.emptied(clock.lengths == 0)
        for role in self._routed & texts.keys():
            texts[role] = routes_of(texts[role], self._config.route)
        if "symbol" in self._routed:
            # A request with no path that can be shown, such as a TLS handshake, is still a request.
            routes = texts["symbol"]
            unfit = (routes.lengths > MAX_VALUE_BYTES) | ~routes.is_utf8()
            if (unfit := unfit | (self._is_log & (routes.lengths == 0))).any():
                texts["symbol"] = routes.where(unfit, Text.of([b"-"]))
        return texts

    def weights(self, values: Mapping[str, Text]) -> tuple[Floats, Bytes] | None:
        """Return each record's weight, if one is configured, and the outcome that it earns."""
        name = self._config.weight
        return weights_in(values[name], dash_is_zero=self._is_log) if name else None

    def _user(self, values: Mapping[str, Text]) -> Text:
        def ids(name: str) -> Text:
            reader = self._readers[name]
            return reader.read(values[name], [values[each] for each in reader.companions])

        users = ids(self.users[0])
        for name in self.users[1:]:
            users = users.where(users.lengths == 0, ids(name))
        return joined(users, list(map(ids, self._config.user_and)), ord("|"), _STAND_IN)


def joined(first: Text, others: Sequence[Text], separator: int, stand_in: int) -> Text:
    """Return each value with the others after it, or an empty one where the first is empty."""
    for other in others:
        lengths = np.where(first.lengths, first.lengths + 1 + other.lengths, 0)
        both = Text.packed(np.empty(lengths.sum(), np.uint8), lengths)
        _join(
            *(first.data, first.starts, first.ends, other.data, other.starts, other.ends),
            *(separator, stand_in, both.data),
        )
        first = both
    return first


@loop
def _join(
    data: Bytes,
    starts: Ints,
    ends: Ints,
    other: Bytes,
    other_starts: Ints,
    other_ends: Ints,
    separator: int,
    stand_in: int,
    out: Bytes,
) -> None:
    size = 0
    for row in range(len(starts)):
        if ends[row] > starts[row]:
            size = move(data, starts[row], ends[row], out, size)
            out[size] = separator
            i, end = other_starts[row], other_ends[row]
            size = move(other, i, end, out, size + 1)
            i = find(other, i, end, separator)
            while i < end:
                out[size - (end - i)] = stand_in
                i = find(other, i + 1, end, separator)
