"""Settings that are typed as text and mean a number: 90s, 100/h, 512MiB, HOST:PORT."""

import fnmatch
import ipaddress
import re

SECOND = 1_000_000  # every time and span inside the service is in microseconds
LEAST_MEMORY = 400 * 2**20

_NUMBER = r"\d+(?:\.\d+)?"
_DECIMAL = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SPAN = re.compile(rf"({_NUMBER})(ms|[smhdw])")
# Numbers with dots or with several colons, then a slash and a number. Other ids may have a slash.
_LIKE_A_RANGE = re.compile(r"\s*(\d+(\.[\d*]*)+|([\da-fA-F]*:){2,}[\da-fA-F.]*)\s*/[-\d./\s]*")
_LONGEST = 3650 * 86400


class Spelled(str):
    """Text that was checked when it was made. It stays as typed, for labels and messages."""

    __slots__ = ("__dict__",)


class Duration(Spelled):
    def __init__(self, text: str) -> None:
        if not text or _SPAN.sub("", text):
            raise ValueError(f'"{text}" is not a duration; write one like 30s, 5m, 1h or 7d')
        self.seconds = sum(float(n) * _SECONDS[unit] for n, unit in _SPAN.findall(text))
        if not 0.01 <= self.seconds <= _LONGEST:
            raise ValueError(f'"{text}" is out of range; a duration runs from 10ms to 3650d')
        self.micros = round(self.seconds * SECOND)


class Rate(Spelled):
    def __init__(self, text: str) -> None:
        match = re.fullmatch(rf"({_NUMBER})/({_NUMBER})?(ms|[smhdw])", text)
        if not match or not float(match[1]) or not float(match[2] or 1):
            raise ValueError(f'"{text}" is not a rate; write one above zero, like 100/h or 5/10m')
        self.period = float(match[2] or 1) * _SECONDS[match[3]]
        self.per_second = float(match[1]) / self.period


class Limit(Spelled):
    """A rate, after the name of the group that it is for and "=" if it is not for everyone."""

    def __init__(self, text: str) -> None:
        group, equals, rate = text.rpartition("=")
        if equals and not group.strip():
            raise ValueError(f'"{text}" names no group; write RATE or GROUP=RATE, like acme=100/h')
        self.group, self.rate = group.strip() or None, Rate(rate.strip())


class Exemption(Spelled):
    """An id. If it has * or ? it is a pattern too, and with a / it may be a range of addresses."""

    def __init__(self, text: str) -> None:
        self._pattern = re.compile(fnmatch.translate(text.replace("[", "[[]")))
        try:
            self._range = ipaddress.ip_network(text, strict=False) if "/" in text else None
        except ValueError:
            self._range = None
        if not self._range and _LIKE_A_RANGE.fullmatch(text):
            raise ValueError(
                f'"{text}" is not a range of addresses; write one like 10.0.0.0/8 or 2001:db8::/32'
            )
        self.is_one_id = not self._range and not {"*", "?"} & set(text)

    def covers(self, user: str) -> bool:
        if self._range is None:
            return bool(self._pattern.match(user))
        try:
            return ipaddress.ip_interface(user).ip in self._range
        except ValueError:
            return False


class Size(Spelled):
    def __init__(self, text: str) -> None:
        match = re.fullmatch(rf"({_NUMBER}) ?([mg])(i?)b?", text, re.IGNORECASE)
        if not match:
            raise ValueError(f'"{text}" is not a size; write one like 512MiB or 2GiB')
        power = 2 if match[2] in "mM" else 3
        self.bytes = int(float(match[1]) * (1024 if match[3] else 1000) ** power)
        if not LEAST_MEMORY <= self.bytes <= 2**40:
            raise ValueError(f'"{text}" is out of range; memory runs from 400MiB to 1024GiB')


class Address(Spelled):
    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"(?:\[(.+)\]|([^:\s]*)):(\d{1,5})", text)
        if not match or int(match[3]) > 65535:
            raise ValueError(f'"{text}" is not an address; write HOST:PORT, like 127.0.0.1:9750')
        self.host: str = match[1] or match[2] or "127.0.0.1"
        self.port = int(match[3])


class Filter(Spelled):
    """A field, then one of Prometheus's four label matchers and a value, or a comparison."""

    def __init__(self, text: str) -> None:
        match = re.fullmatch(r"([^=!~<>]+?)\s*(=~|!~|!=|==?|[<>]=?)\s*(.*)", text, re.DOTALL)
        if not match or re.fullmatch(rf"=[<>]\s*-?{_NUMBER}", match[2] + match[3]):
            raise ValueError(
                f'"{text}" is not a filter; write FIELD=VALUE, FIELD!=VALUE, FIELD=~REGEX, '
                "FIELD!~REGEX, or FIELD>=NUMBER with one of >, >=, < and <="
            )
        self.field: str = match[1].strip()
        self.comparison: str | None = match[2] if match[2][0] in "<>" else None
        self.negated = match[2].startswith("!")
        self.value: str = re.sub(r'^"(.*)"$', r"\1", match[3])
        if self.comparison and not re.fullmatch(_DECIMAL, self.value.strip(), re.ASCII):
            raise ValueError(f'"{text}" needs a number after {self.comparison}, like 500 or 0.25')
        try:
            self.regex = re.compile(self.value) if match[2].endswith("~") else None
        except re.error as error:
            raise ValueError(f'"{text}" has a bad regular expression: {error}') from None


class Capture(Spelled):
    """A field and a regular expression. Named groups are new fields; a plain one replaces it."""

    def __init__(self, text: str) -> None:
        field, _, pattern = text.partition("=")
        self.field: str = field.strip()
        try:
            self.regex = re.compile(pattern.removeprefix("~"))
        except re.error as error:
            raise ValueError(f'"{text}" has a bad regular expression: {error}') from None
        if not self.field or not self.regex.groups:
            raise ValueError(
                f'"{text}" is not a capture; write FIELD=REGEX with a group in it, such as '
                "query=key=(?P<key>[^&]+)"
            )
        self.groups: dict[str, int] = dict(self.regex.groupindex) or {self.field: 1}


def spell(seconds: float) -> str:
    """A span in its two largest units, such as 3d 11h."""
    if seconds < 60:
        return f"{seconds:.3g}s"
    left = round(seconds)
    parts: list[str] = []
    for unit in "dhms":
        count, left = divmod(left, int(_SECONDS[unit]))
        if count or parts:
            parts.append(f"{count}{unit}" if count else "")
    return " ".join(parts[:2]).strip()
