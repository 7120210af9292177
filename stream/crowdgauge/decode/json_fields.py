"""Finds dotted paths in JSON records without building an object for any of them.

A JSON library makes Python objects for each record and holds the GIL while it does, which
caps the whole job: msgspec, the fastest, takes about 200 ns a record before any column is made.
Each record is read on its own, so a bad one cannot disturb its neighbours. Its structure must be
whole, but a flaw within a value that is not wanted, such as a stray quote or the number 000, is
passed over.
"""

from collections.abc import Sequence

import numpy as np

from crowdgauge.decode.batch import Chunk
from crowdgauge.decode.fields import BOOLEAN, VALUE, Fields
from crowdgauge.decode.json_paths import (
    CHILD,
    CHOSEN,
    ELEMENT,
    FIRST_EDGE,
    INDEX,
    JOINED,
    KEY,
    LAST_EDGE,
    LENGTH,
    LENGTHS,
    NAMES_KEY_OF,
    UNWANTED,
    parts_of,
    tree_of,
)
from crowdgauge.decode.json_strings import (
    IN_QUOTES,
    QUOTE,
    finish_number,
    next_quote,
    skip_space,
    unescape,
)
from crowdgauge.decode.outcomes import MAX_DEPTH, Outcome
from crowdgauge.decode.search import NONE_SEEN, NOTHING_ELSE, search
from crowdgauge.decode.text import Bytes, Ints, at, move, word_at
from estimators.compiled import loop

_OPEN_OBJECT, _OPEN_ARRAY, _COMMA, _COLON, _CLOSE_OBJECT = b"{[,:}"
_PART = -3  # in place of a node, for an element of an array that is joined
_AFTER_VALUE = tuple(b",}]"), NOTHING_ELSE
_TO_CLOSER = 2  # in ASCII, from { to } and from [ to ]
_MALFORMED = int(Outcome.MALFORMED)
_NOT_OBJECT, _TOO_DEEP = int(Outcome.NOT_OBJECT), int(Outcome.TOO_DEEP)
# Python's own encoder writes the last three, so real topics have them.
_WORDS = np.frombuffer(b"true false null NaN Infinity -Infinity ", np.uint8)
# Records mostly have the same keys in the same order, so a short key is remembered by its turn:
# the node that it lies in, its length from quote to colon, its two words and masks, and its node.
_PARENT, _SIZE, _LOW, _HIGH, _LOW_MASK, _HIGH_MASK, _NODE = range(7)
_REMEMBERED, _LONGEST_REMEMBERED, _NO_PARENT = 64, 16, -100
_WORD_STARTS = np.full(256, -1, np.int64)
_WORD_STARTS[list(b"tfnNI-")] = [0, 5, 11, 16, 20, 29]


class JsonFields:
    def __init__(self, paths: Sequence[str]) -> None:
        spelt = [".".join(parts_of(path)) for path in paths]
        self._distinct = list(dict.fromkeys(spelt))
        self._order = list(map(self._distinct.index, spelt))
        self._tree = tree_of(self._distinct)

    def split(self, chunk: Chunk) -> Fields:
        found, records = Fields.blank(chunk, len(self._distinct)), chunk.records
        _scan(
            *(records.data, records.starts, records.ends, *self._tree),
            *(found.starts, found.ends, found.kinds, found.outcomes),
            np.empty((MAX_DEPTH + 1, 3), np.int64),
            np.empty((len(self._tree.nodes) + 1, 3), np.int64),
            np.full((_REMEMBERED, _NODE + 1), _NO_PARENT),
        )
        if len(self._order) == len(self._distinct):
            return found
        columns = found.starts[self._order], found.ends[self._order], found.kinds[self._order]
        return Fields(found.data, *columns, found.outcomes)


@loop
def _child(
    data: Bytes,
    start: int,
    end: int,
    node: int,
    lengths: int,
    nodes: Ints,
    edges: Ints,
    keys: Bytes,
) -> int:
    """Return the node that the key data[start:end] leads to, if its length is among `lengths`."""
    if lengths >> ((end - start) & 31) & 1:
        for number in range(nodes[np.uint64(node), FIRST_EDGE], nodes[np.uint64(node), LAST_EDGE]):
            edge = np.uint64(number)  # An unsigned index spares numba's test for a negative one.
            if edges[edge, LENGTH] == end - start:
                key, k = edges[edge, KEY], 0
                while start + k < end and at(data, start + k) == at(keys, key + k):
                    k += 1
                if start + k == end:
                    return int(edges[edge, CHILD])
    return UNWANTED


@loop
def _element(index: int, node: int, nodes: Ints, edges: Ints) -> int:
    """Return the node of an element of the array that lies at `node`."""
    if node < 0:
        return UNWANTED
    for edge in range(nodes[node, FIRST_EDGE], nodes[node, LAST_EDGE]):
        if edges[edge, INDEX] == index:
            return int(edges[edge, CHILD])
    return _PART if nodes[node, JOINED] else int(nodes[node, ELEMENT])


@loop
def _finish_word(data: Bytes, i: int, end: int) -> int:
    k = _WORD_STARTS[at(data, i)]
    while k >= 0 and i < end and _WORDS[k] != 32 and at(data, i) == _WORDS[k]:
        i, k = i + 1, k + 1
    return i if k >= 0 and _WORDS[k] == 32 else -1


@loop
def _ends_value(data: Bytes, i: int, end: int) -> bool:
    return i == end or at(data, i) == _COMMA or at(data, i) | 32 == _CLOSE_OBJECT


@loop
def _join(data: Bytes, first: int, last: int, start: int, stop: int) -> int:
    """Move data[start:stop] back to follow data[first:last] and a comma. Return the new end."""
    if first < last and start < stop:
        data[np.uint64(last)] = _COMMA
        last += 1
    return move(data, start, stop, data, last)


@loop
def _hold(held: Ints, waiting: int, start: int, end: int, node: int) -> int:
    """Note a value that is to be read later, and return how many are now waiting."""
    held[waiting, 0], held[waiting, 1], held[waiting, 2] = start, end, node
    return min(waiting + (node >= 0), len(held) - 1)


@loop
def _is_remembered(
    known: Ints, turn: np.uint64, data: Bytes, i: int, end: int, parent: int
) -> bool:
    if known[turn, _PARENT] != parent or i + known[turn, _SIZE] >= end:
        return False
    if i + _LONGEST_REMEMBERED > len(data):
        return False
    low = np.int64(word_at(data, i)) & known[turn, _LOW_MASK] ^ known[turn, _LOW]
    high = np.int64(word_at(data, i + 8)) & known[turn, _HIGH_MASK] ^ known[turn, _HIGH]
    return bool(low | high == 0)


@loop
def _remember(
    known: Ints, turn: np.uint64, data: Bytes, i: int, size: int, parent: int, node: int
) -> None:
    if size <= _LONGEST_REMEMBERED and i + _LONGEST_REMEMBERED <= len(data):
        known[turn, _PARENT], known[turn, _SIZE], known[turn, _NODE] = parent, size, node
        for half in range(2):
            width = size - 8 * half
            mask = -1 if width >= 8 else (1 << 8 * max(width, 0)) - 1
            known[turn, _LOW_MASK + half] = mask
            known[turn, _LOW + half] = np.int64(word_at(data, i + 8 * half)) & mask


@loop
def _scan(
    data: Bytes,
    record_starts: Ints,
    record_ends: Ints,
    nodes: Ints,
    edges: Ints,
    keys: Bytes,
    starts: Ints,
    ends: Ints,
    kinds: Bytes,
    outcomes: Bytes,
    stack: Ints,
    held: Ints,
    known: Ints,
) -> None:
    """Each turn of the inmost loop reads one key, or one value with the closers after it.

    `opener`, `parent` and `index` describe the container being read, and `stack` those around it.
    `node` is where in the tree of keys the next value lies. JSON that is `held` in a string is
    read after the record, as a document of its own whose flaws cost only its own fields.
    In an array of pairs, a key has `chosen` its value's node. One that came `early` is held too.
    """
    root = len(starts)
    for row in range(len(record_starts)):
        if outcomes[row]:
            continue
        i, end, node, waiting = record_starts[row], record_ends[row], root, 0
        while True:
            i = first = skip_space(data, i, end)
            outcome, outermost, seen, key_due = _MALFORMED, node == root, NONE_SEEN, False
            depth, opener, parent, lengths, index = 0, 0, UNWANTED, 0, 0
            chosen, early, turn = CHOSEN, -1, np.uint64(0)
            while i < end:
                if key_due:
                    turn = (turn + np.uint64(1)) % np.uint64(_REMEMBERED)
                    if _is_remembered(known, turn, data, i, end, parent):
                        i, key_due = skip_space(data, i + known[turn, _SIZE], end), False
                        node = known[turn, _NODE]
                        if i == end:
                            break
                byte, start, stop, kind = at(data, i), i, i, VALUE
                if byte == QUOTE:
                    start = i + 1
                    i, seen = search(data, start, end, IN_QUOTES, seen)
                    stop, escaped = i, i < end and at(data, i) != QUOTE
                    if escaped:
                        i, seen = next_quote(data, i, end, seen)
                        wanted = parent >= 0 if key_due else node != UNWANTED
                        stop = unescape(data, stop, i) if wanted else i
                    if i == end:
                        break
                    i = skip_space(data, i + 1, end)
                    if key_due:
                        if i == end or at(data, i) != _COLON:
                            break
                        node = _child(data, start, stop, parent, lengths, nodes, edges, keys)
                        if not escaped and node != CHOSEN:
                            _remember(known, turn, data, start - 1, i + 2 - start, parent, node)
                        i, key_due = skip_space(data, i + 1, end), False
                        if node == CHOSEN:
                            early = i if chosen == CHOSEN else -1
                            node, chosen = max(chosen, UNWANTED), CHOSEN
                        continue
                    if node < 0:
                        while node == UNWANTED and not _ends_value(data, i, end):
                            i, seen = next_quote(data, i, end, seen)
                            i = skip_space(data, min(i + 1, end), end)
                    elif node > root and nodes[node, NAMES_KEY_OF] >= 0:
                        owner = nodes[node, NAMES_KEY_OF]
                        chosen = _child(data, start, stop, owner, -1, nodes, edges, keys)
                        if early >= 0:
                            waiting = _hold(held, waiting, early, start, chosen)
                            early, chosen = -1, CHOSEN
                    elif at(data, start) | 32 == _OPEN_OBJECT and nodes[node, ELEMENT] >= 0:
                        waiting = _hold(held, waiting, start, stop, node)
                elif key_due:
                    break
                elif byte | 32 == _OPEN_OBJECT:
                    i = skip_space(data, i + 1, end)
                elif node == UNWANTED:
                    i = search(data, i, end, _AFTER_VALUE, NONE_SEEN)[0]
                else:
                    i, stop = finish_number(data, start, end)
                    if i < 0:
                        i, stop = _finish_word(data, start, end), start
                        if i < 0:
                            break
                        if byte == 116 or byte == 102:
                            stop, kind = i, BOOLEAN
                    i = skip_space(data, i, end)
                    if i == end and depth:
                        break  # The number may be cut short.
                if 0 <= node < root:
                    if stop > start or not kinds[node, row]:
                        cell = np.uint64(node), np.uint64(row)
                        starts[cell], ends[cell], kinds[cell] = start, stop, kind
                elif node == _PART:
                    last = _join(data, starts[parent, row], ends[parent, row], start, stop)
                    ends[parent, row] = last
                if byte | 32 == _OPEN_OBJECT:
                    if depth == MAX_DEPTH:
                        outcome = _TOO_DEEP
                        break
                    stack[depth, 0], stack[depth, 1], stack[depth, 2] = opener, parent, index
                    depth, opener, parent, index = depth + 1, byte, node, 0
                    lengths = nodes[parent, LENGTHS] if parent >= 0 else 0
                    if i < end and at(data, i) != opener + _TO_CLOSER:
                        key_due = opener == _OPEN_OBJECT
                        node = UNWANTED if key_due else _element(0, parent, nodes, edges)
                        continue
                while depth and i < end and at(data, i) == opener + _TO_CLOSER:
                    depth -= 1
                    opener, parent, index = stack[depth, 0], stack[depth, 1], stack[depth, 2]
                    lengths = nodes[parent, LENGTHS] if parent >= 0 else 0
                    i = skip_space(data, i + 1, end)
                if depth == 0 and i == end:
                    outcome = 0 if at(data, first) == _OPEN_OBJECT else _NOT_OBJECT
                if depth == 0 or i == end or at(data, i) != _COMMA:
                    break
                index, key_due = index + 1, opener == _OPEN_OBJECT
                node = UNWANTED if key_due else _element(index, parent, nodes, edges)
                i = skip_space(data, i + 1, end)
            if outermost:
                outcomes[row] = outcome
            if not waiting or outcomes[row]:
                break
            waiting -= 1
            i, end, node = held[waiting, 0], held[waiting, 1], held[waiting, 2]
