"""Reads a column of text as decimal numbers."""

import numpy as np
from numpy.typing import NDArray

from crowdgauge.decode.text import Bytes, Ints, Text, at, is_digit, same_text, trim
from estimators.compiled import loop

_PLUS, _MINUS, _POINT, _ZERO, _EXPONENT = b"+-.0e"
_COMMA, _SPACE, _APOSTROPHE = b", '"
_NO_BREAK, _NARROW_NO_BREAK = 0xA0C2, 0xAF80E2  # spaces, as little-endian UTF-8
_CURRENCIES = Text.of([sign.encode() for sign in "$€£¥₹"])
_SIGNS, _SIGN_STARTS, _SIGN_ENDS = _CURRENCIES.data, _CURRENCIES.starts, _CURRENCIES.ends
_LARGEST_POWER = 400  # past what a float holds


def numbers_in(values: Text) -> NDArray[np.float64]:
    """Return each value as a float, or NaN if it is not a number like 500, -0.25 or 1e3."""
    numbers = np.empty(len(values))
    _read_all(values.data, values.starts, values.ends, numbers)
    return numbers


def spreadsheet_numbers_in(values: Text) -> NDArray[np.float64]:
    """Return each value that is like 0,25 or $1,250.5 or 1 250 as a float, and the rest as NaN.

    1,250 could mean two numbers, so it is NaN. So is 1.250,5, or a column that also has 1.250
    would be misread without a sign of it.
    """
    numbers = np.empty(len(values))
    _read_all_marked(values.data, values.starts, values.ends, numbers)
    return numbers


@loop
def _sign(data: Bytes, i: int, end: int) -> tuple[float, int]:
    """Return 1 or -1, and the place after the sign if there is one."""
    byte = at(data, i) if i < end else 0
    return -1.0 if byte == _MINUS else 1.0, i + (byte in (_PLUS, _MINUS))


@loop
def _digits(data: Bytes, i: int, end: int, value: float) -> tuple[float, int]:
    """Return `value` with the digits from i appended, and the place after them."""
    while i < end and is_digit(at(data, i)):
        value, i = 10 * value + (at(data, i) - _ZERO), i + 1
    return value, i


@loop
def _read(data: Bytes, start: int, end: int) -> float:
    """Up to 15 digits are rounded once, so that 0.3, 0.30 and 3e-1 are the same float."""
    sign, first = _sign(data, start, end)
    digits, i = _digits(data, first, end, 0.0)
    count, power = i - first, 0.0
    if i < end and at(data, i) == _POINT:
        first = i + 1
        digits, i = _digits(data, first, end, digits)
        count, power = count + i - first, float(first - i)
    if i < end and at(data, i) | 32 == _EXPONENT:
        direction, first = _sign(data, i + 1, end)
        exponent, i = _digits(data, first, end, 0.0)
        count, power = count * (i > first), power + direction * exponent
    if not count or i < end:
        return np.nan
    scale = 10.0 ** int(min(abs(power), _LARGEST_POWER))
    return sign * (digits * scale if power > 0 and digits else digits / scale)


@loop
def _read_all(data: Bytes, starts: Ints, ends: Ints, numbers: NDArray[np.float64]) -> None:
    for row in range(len(starts)):
        start, end = trim(data, starts[row], ends[row])
        numbers[row] = _read(data, start, end)


@loop
def _read_marked(data: Bytes, start: int, end: int) -> float:
    digits, i = _digits(data, start, end, 0.0)
    if i == start:
        return np.nan
    may_group, thousands = i - start <= 3 and at(data, start) != _ZERO, 0
    while i < end:
        mark, first = 0, i
        while first < min(end, i + 3) and not is_digit(at(data, first)):
            mark, first = mark | int(np.int64(at(data, first))) << 8 * (first - i), first + 1
        digits, i = _digits(data, first, end, digits)
        groups = may_group and i - first == 3 and thousands in (0, mark)
        if mark in (_COMMA, _POINT) and mark != thousands and first < i == end:
            return np.nan if groups else digits / 10.0 ** (i - first)
        if not (groups and mark in (_COMMA, _SPACE, _APOSTROPHE, _NO_BREAK, _NARROW_NO_BREAK)):
            return np.nan
        thousands = mark
    return digits


@loop
def _read_all_marked(data: Bytes, starts: Ints, ends: Ints, numbers: NDArray[np.float64]) -> None:
    for row in range(len(starts)):
        start, end = trim(data, starts[row], ends[row])
        start, end = _without_currency(data, start, end)
        numbers[row] = _read_marked(data, start, end)


@loop
def _without_currency(data: Bytes, start: int, end: int) -> tuple[int, int]:
    for k in range(len(_SIGN_STARTS)):
        first, last = _SIGN_STARTS[k], _SIGN_ENDS[k]
        size = last - first
        if size < end - start:
            if same_text(data, start, start + size, _SIGNS, first, last):
                return trim(data, start + size, end)
            if same_text(data, end - size, end, _SIGNS, first, last):
                return trim(data, start, end - size)
    return start, end
