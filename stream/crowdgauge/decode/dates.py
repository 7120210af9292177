"""One time as text, to microseconds since 1970: an epoch number, or a date however spelt."""

import numpy as np

from crowdgauge.config.units import SECOND
from crowdgauge.decode.text import Bytes, at, is_digit
from estimators.compiled import loop

# What a reading is worth. LOCAL names no zone, and is returned as if it were UTC.
# ZONE_UNKNOWN is the same, but names a zone that has no one meaning, such as CST.
EXACT, LOCAL, ZONE_UNKNOWN, BAD, AMBIGUOUS = range(5)
UNKNOWN_ORDER, DAY_FIRST, MONTH_FIRST = range(3)

_PLUS, _COMMA, _MINUS, _DOT, _COLON = b"+,-.:"
_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec"
_AM, _PM, _UTC, _FILLER = 13, 14, 15, 16
_MEANINGS = {month: i + 1 for i, month in enumerate(_MONTHS.split())}
_MEANINGS = {"t": _FILLER, "z": _UTC, **_MEANINGS, "am": _AM, "pm": _PM, "utc": _UTC, "gmt": _UTC}
_MEANINGS |= dict.fromkeys("mon tue wed thu fri sat sun st nd rd th at of".split(), _FILLER)  # noqa: SIM905
_WORDS = np.array([(int.from_bytes(w.encode()), meaning) for w, meaning in _MEANINGS.items()])
# The abbreviations that mean one zone, with its hours ahead of UTC. CST, IST and BST mean several.
_ZONES = {"WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "MSK": 3, "SAST": 2}
_ZONES |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10}
_ZONES |= {"HKT": 8, "SGT": 8, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13}
_ZONE_HOURS = np.array([(int.from_bytes(name.encode()), hours) for name, hours in _ZONES.items()])
_NO_ZONE, _UNKNOWN_ZONE = 99, 100
_DAY = 86400 * SECOND
_MONTH_DAYS = np.array([0, 31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31])
_POWERS = 10 ** np.arange(19)


@loop
def _number(data: Bytes, i: int, end: int) -> tuple[int, int]:
    """The value of the run of digits at i (of its first 18), and the run's end."""
    value, first = 0, i
    while i < end and is_digit(at(data, i)):
        if i - first < 18:
            value = value * 10 + at(data, i) - 48
        i += 1
    return value, i


@loop
def _fraction(data: Bytes, i: int, end: int) -> tuple[int, int]:
    """The millionths in the decimals at i, if there are any, and their end."""
    if i + 1 < end and at(data, i) in (_DOT, _COMMA) and is_digit(at(data, i + 1)):
        value, stop = _number(data, i + 1, min(end, i + 7))
        return value * _POWERS[i + 7 - stop], _number(data, stop, end)[1]
    return 0, i


@loop
def _instant(year: int, month: int, day: int, clock: int) -> tuple[int, int]:
    """Days from the civil date as in Howard Hinnant's algorithm; `clock` is added to midnight."""
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    if not (1900 <= year <= 9999 and 1 <= month <= 12 and 1 <= day <= _MONTH_DAYS[month]):
        return 0, BAD
    if month == 2 and day == 29 and not leap:
        return 0, BAD
    year -= month <= 2
    days = 365 * year + year // 4 - year // 100 + year // 400
    days += (153 * ((month + 9) % 12) + 2) // 5 + day - 719469
    return days * _DAY + clock, LOCAL


@loop
def _clock(digits: int) -> int:
    """Microseconds in HHMMSS, or -1."""
    hour, minute, second = digits // 10000, digits // 100 % 100, digits % 100
    return (
        (hour * 3600 + minute * 60 + second) * SECOND
        if hour < 24 and minute < 60 and second <= 60
        else -1
    )


@loop
def read_compact(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """YYYYMMDD, then as many as there are of HH, MM, SS and three digits of milliseconds."""
    whole, stop = _number(data, start, end)
    digits, millis = end - start, 0
    if digits == 17:
        whole, millis, digits = whole // 1000, whole % 1000, 14
    whole *= _POWERS[14 - digits]
    date, clock = whole // 10**6, _clock(whole % 10**6)
    if stop != end or clock < 0 or not 1990 <= date // 10000 < 2100:
        return 0, BAD
    return _instant(date // 10000, date // 100 % 100, date % 100, clock + 1000 * millis)


@loop
def read_epoch(data: Bytes, start: int, end: int) -> tuple[int, int]:
    """A bare number. Its size gives its unit: each is a thousand times the last from 1973 on."""
    whole, i = _number(data, start, end)
    digits = i - start
    if digits == 0 or digits > 19:
        return 0, BAD
    # As epochs, these would lie in the 1970s, or after 2500.
    if i == end and digits in (8, 12, 14, 17):
        time, worth = read_compact(data, start, end)
        if worth == LOCAL or (digits == 12 and 1990 <= whole // _POWERS[8] < 2100):
            return time, worth
    millionths, stop = _fraction(data, i, end)
    if stop + 1 < end and at(data, stop) | 32 == 101 and digits == 1:
        decimals, places = _number(data, i + 1, stop)[0], min(max(stop - i - 1, 0), 18)
        power, stop = _number(data, stop + 1 + (at(data, stop + 1) == _PLUS), end)
        # A spreadsheet's 1.44202E+09 has lost its minutes and seconds.
        if stop != end or power > 18 or places < 6:
            return 0, BAD
        value = (whole + decimals / _POWERS[places]) * _POWERS[power]
        while value >= 1e11:
            value /= 1000
        return round(value * SECOND), EXACT
    if stop != end:
        return 0, BAD
    if digits <= 11:
        return whole * SECOND + millionths, EXACT
    if digits <= 14:
        return whole * 1000 + millionths // 1000, EXACT
    return whole // (1 if digits <= 17 else 1000 if digits == 18 else 100), EXACT


@loop
def time_of_day(data: Bytes, i: int, end: int) -> tuple[int, int]:
    """H:MM, H:MM:SS or HHMMSS at i, with any decimals: its microseconds (or -1), and its end.

    Oracle, and Finnish and Danish spreadsheets, write dots for the colons.
    """
    digits, stop = _number(data, i, end)
    if stop - i != 6:
        mark = _DOT if stop < end and at(data, stop) == _DOT else _COLON
        for _ in range(2):
            digits *= 100
            if stop < end and at(data, stop) == mark:
                part, i = _number(data, stop + 1, end)
                if i != stop + 3:
                    return -1, i
                digits, stop = digits + part, i
    millionths, stop = _fraction(data, stop, end)
    return (_clock(digits) + millionths if _clock(digits) >= 0 else -1), stop


@loop
def _word(data: Bytes, i: int, end: int) -> tuple[int, int]:
    """What the word at i means, going by its first three letters (0: unknown), and its end."""
    code, first = 0, i
    while i < end and 97 <= at(data, i) | 32 <= 122:
        if i - first < 3:
            code = code << 8 | at(data, i) | 32
        i += 1
    for k in range(len(_WORDS)):
        if _WORDS[k, 0] == code:
            return _WORDS[k, 1], i
    return 0, i


@loop
def _zone(data: Bytes, i: int, end: int) -> int:
    """The hours ahead of UTC that the abbreviation data[i:end] means, if it is one in capitals."""
    code = 0
    for k in range(i, end):
        if not (3 <= end - i <= 5 and 65 <= at(data, k) <= 90):
            return _NO_ZONE
        code = code << 8 | at(data, k)
    for k in range(len(_ZONE_HOURS)):
        if _ZONE_HOURS[k, 0] == code:
            return int(_ZONE_HOURS[k, 1])
    return _UNKNOWN_ZONE


@loop
def _latest_year(month: int, day: int, clock: int, now: int) -> int:
    """The last year in which a date like syslog's "Mar 1" has come, in some zone."""
    year = 1971 + now // (365 * _DAY)
    for _ in range(10):  # Leap days can be eight years apart.
        time, worth = _instant(year, month, day, clock)
        if worth != BAD and time <= now + _DAY:
            break
        year -= 1
    return year


@loop
def read_date(data: Bytes, i: int, end: int, order: int, now: int) -> tuple[int, int, int]:
    """Numbers and words in any order, so ISO 8601, common-log and mail dates need no own case.

    Also return the place of the time of day, or -1.
    """
    clock_at = -1
    a = b = c = numbers = month = offset = 0
    clock, zoning, shifted, year_first, dotted = -1, LOCAL, False, False, False
    while i < end:
        byte = at(data, i)
        dated = numbers == (2 if month else 3)
        if is_digit(byte):
            value, stop = _number(data, i, end)
            width = stop - i
            mark = at(data, stop) if width <= 2 and stop < end else 0
            if mark == _COLON or (dated and (width == 6 or mark == _DOT)):
                if clock >= 0:
                    return 0, BAD, -1
                clock_at = i
                clock, stop = time_of_day(data, i, end)
                if clock < 0:
                    return 0, BAD, -1
            elif width == 8 and numbers == 0:
                a, b, c = value // 10000, value // 100 % 100, value % 100
                numbers, year_first = 3, True
            elif dated or width == 3 or width > 4:
                return 0, BAD, -1
            else:
                if numbers == 0:
                    year_first, dotted = width == 4, stop < end and at(data, stop) == _DOT
                a, b, c, numbers = b, c, value, numbers + 1
            i = stop
        elif clock >= 0 and not shifted and byte in (_PLUS, _MINUS):
            value, stop = _number(data, i + 1, end)
            hours, minutes = divmod(value, 100) if stop - i == 5 else (value, 0)
            if stop - i == 3 and stop < end and at(data, stop) == _COLON:
                minutes, stop = _number(data, stop + 1, end)
            if stop == i + 1 or hours > 23 or minutes > 59:
                return 0, BAD, -1
            offset = (hours * 60 + minutes) * 60 * SECOND * (1 if byte == _PLUS else -1)
            # What follows an offset only names it: "CEST", "[Europe/Paris]".
            i, zoning, shifted = end if dated else stop, EXACT, True
        elif 97 <= byte | 32 <= 122:
            first = i
            meaning, i = _word(data, i, end)
            if 1 <= meaning <= 12 and not month:
                month = meaning
            elif meaning in (_AM, _PM) and 0 <= clock < 13 * 3600 * SECOND:
                clock = clock % (12 * 3600 * SECOND) + (meaning == _PM) * 12 * 3600 * SECOND
            elif meaning == _UTC:
                zoning = EXACT
            elif meaning != _FILLER:
                hours = _zone(data, first, i)
                if hours == _NO_ZONE or clock < 0 or zoning != LOCAL:
                    return 0, BAD, -1
                zoning = ZONE_UNKNOWN if hours == _UNKNOWN_ZONE else EXACT
                offset = hours * 3600 * SECOND * (zoning == EXACT)
        else:
            i += 1
    if month and numbers == 1 and clock >= 0:
        year, day = _latest_year(month, c, clock - offset, now), c
    elif numbers != (2 if month else 3):
        return 0, BAD, -1
    elif month:
        year, day = (b, c) if year_first else (c, b)
    elif year_first:
        year, month, day = a, b, c
    elif order == MONTH_FIRST:
        month, day, year = a, b, c
    elif order == DAY_FIRST or dotted:
        day, month, year = a, b, c
    else:
        return 0, AMBIGUOUS, -1
    year += 0 if year >= 100 else 2000 if year < 70 else 1900
    time, worth = _instant(year, month, day, max(clock, 0) - offset)
    return time, zoning if worth == LOCAL else worth, clock_at
