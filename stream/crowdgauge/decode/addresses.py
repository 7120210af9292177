"""Reads an IP address however a server spells it, and writes it in one spelling (RFC 5952)."""

from typing import TypeAlias

import numpy as np

from crowdgauge.decode.text import Bytes, Text, at, hex_value, is_digit
from estimators.compiled import loop

# An address is the high and low halves of its 128 bits. IPv4 is held as ::ffff:a.b.c.d.
Address: TypeAlias = tuple[np.uint64, np.uint64]
LONGEST_SPELLING = 39
DOT, COLON, OPEN_BRACKET, CLOSE_BRACKET, _PERCENT = b".:[]%"

_ZERO = np.uint64(0), np.uint64(0)
_DIGITS = np.frombuffer(b"0123456789abcdef", np.uint8)
_LONGEST_ZONE = 16


def is_address(value: str) -> bool:
    text = Text.of([value.encode(errors="replace")])
    return read_address(text.data, 0, int(text.ends[0]))[0] >= 0


@loop
def read_address(data: Bytes, start: int, end: int) -> tuple[int, int, Address]:
    """Read data[start:end] as an address, which may have brackets, a zone and a port.

    Return the span of the address without those, and its bits. The span of an IPv4 address
    leaves out any `::ffff:`. The span starts at -1 if the text is no address.
    """
    bracketed = start < end and at(data, start) == OPEN_BRACKET
    first, last, address = _bare_address(data, start + bracketed, end)
    i = last
    if first >= 0 and i < end and at(data, i) == _PERCENT and not is_ipv4(address):
        while i < min(end, last + _LONGEST_ZONE) and at(data, i) != CLOSE_BRACKET:
            i += 1
    if first < 0 or (bracketed and (i == end or at(data, i) != CLOSE_BRACKET)):
        return -1, -1, address
    i += bracketed
    if i + 1 < end and at(data, i) == COLON:
        port, i = _decimal(data, i + 1, end, 5)
        if port > 0xFFFF:
            return -1, -1, address
    return first if i == end else -1, last, address


@loop
def is_ipv4(address: Address) -> bool:
    return bool(address[0] == 0 and address[1] >> np.uint64(32) == 0xFFFF)


@loop
def spell(address: Address, out: Bytes, i: int) -> int:
    """Write an address at out[i], and return where it ends."""
    if is_ipv4(address):
        for k in range(4):
            i = _write_number((_group(address, 6 + k // 2) >> (8 - k % 2 * 8)) & 255, 10, out, i)
            if k < 3:
                out[i] = DOT
                i += 1
        return i
    gap, gap_end, run = 8, 8, 0  # The first longest run of two or more zero groups becomes "::".
    for k in range(8):
        run = 0 if _group(address, k) else run + 1
        if run > max(1, gap_end - gap):
            gap, gap_end = k + 1 - run, k + 1
    for k in range(8):
        inside = gap <= k < gap_end
        if k == gap or (k and not inside) or (inside and k == 7):
            out[i] = COLON
            i += 1
        if not inside:
            i = _write_number(_group(address, k), 16, out, i)
    return i


@loop
def _bare_address(data: Bytes, start: int, end: int) -> tuple[int, int, Address]:
    """Read the longest address that begins at `start`. Return its span and its bits."""
    first = i = last = start
    before_gap, address, groups, gap = _ZERO, _ZERO, 0, -1
    while groups < 8:
        if gap < 0 and last + 1 < end and at(data, last) == at(data, last + 1) == COLON:
            for _ in range(8 - groups):
                address = _appended(address, 0)
            before_gap, address, gap = address, _ZERO, groups
            i = last = last + 2
        dotted, after = read_dotted(data, i, end)
        if after >= 0:
            if i == start:
                return start, after, (np.uint64(0), np.uint64(0xFFFF << 32 | dotted))
            address = _appended(_appended(address, dotted >> 16), dotted & 0xFFFF)
            first, last, groups = i, after, groups + 2
            break
        group, after = 0, i
        while after < min(end, i + 5) and hex_value(at(data, after)) >= 0:
            group, after = group * 16 + hex_value(at(data, after)), after + 1
        if not 0 < after - i <= 4:
            break
        address, groups, last, i = _appended(address, group), groups + 1, after, after + 1
        if last == end or at(data, last) != COLON:
            break
    address = before_gap[0] | address[0], before_gap[1] | address[1]
    if groups > 8 or (groups == 8) != (gap < 0):
        return -1, last, address
    return first if is_ipv4(address) else start, last, address


@loop
def read_dotted(data: Bytes, i: int, end: int) -> tuple[int, int]:
    """Read a.b.c.d at i. Return its 32 bits and where it ends, which is -1 if it is not there."""
    bits = 0
    for part in range(4):
        number, after = _decimal(data, i, end, 3)
        if after == i or number > 255 or (after > i + 1 and at(data, i) == 48):
            return 0, -1
        if part < 3 and (after == end or at(data, after) != DOT):
            return 0, -1
        bits, i = bits << 8 | number, after + 1
    return bits, i - 1


@loop
def _decimal(data: Bytes, i: int, end: int, most_digits: int) -> tuple[int, int]:
    number, end = 0, min(end, i + most_digits)
    while i < end and is_digit(at(data, i)):
        number, i = number * 10 + at(data, i) - 48, i + 1
    return number, i


@loop
def _appended(address: Address, group: int) -> Address:
    high, low = address
    return high << np.uint64(16) | low >> np.uint64(48), low << np.uint64(16) | np.uint64(group)


@loop
def _group(address: Address, k: int) -> int:
    half = address[0] if k < 4 else address[1]
    return int(np.int64(half >> np.uint64(48 - k % 4 * 16))) & 0xFFFF


@loop
def _write_number(number: int, base: int, out: Bytes, i: int) -> int:
    unit = 1
    while unit * base <= number:
        unit *= base
    while unit:
        out[i] = _DIGITS[number // unit % base]
        i, unit = i + 1, unit // base
    return i
