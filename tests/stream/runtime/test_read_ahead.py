import random
import threading
import time
from contextlib import closing
from itertools import count
from typing import NamedTuple

import pytest
from crowdgauge.runtime.read_ahead import AHEAD, ReadAhead

with_any_helpers = pytest.mark.parametrize("helpers", [0, 1, 2])


class Item(NamedTuple):
    number: int
    has_more: bool = True
    is_stuck: bool = False
    decodes: int = 0


def decoded(item):
    return item._replace(decodes=item.decodes + 1)


def alone(step, seed):
    """The step, made to take an uneven time, and to fail if two threads are in it at once."""
    inside, pauses = threading.Lock(), random.Random(seed)

    def run(*items):
        assert inside.acquire(blocking=False)
        time.sleep(pauses.choice([0, 0, 0.001]))
        inside.release()
        return step(*items)

    return run


@with_any_helpers
def test_each_item_comes_once_and_in_order_and_few_are_read_ahead(helpers):
    begun, pauses = [], random.Random(0)

    def read():
        begun.append(len(begun))
        return Item(begun[-1], has_more=begun[-1] % 20 != 19)

    with closing(ReadAhead(alone(read, 1), alone(decoded, 2), helpers)) as ahead:
        for number in range(300):
            item = ahead.next()
            time.sleep(pauses.choice([0, 0, 0.002]))
            assert (item.number, item.decodes) == (number, 1)
            assert begun[-1] <= number + AHEAD * item.has_more


@pytest.mark.parametrize("helpers", [1, 2])
def test_a_backlog_is_decoded_while_the_caller_is_away(helpers):
    numbers, last_is_decoded = count(), threading.Event()

    def decode(item):
        if item.number == AHEAD:
            last_is_decoded.set()
        return item

    with closing(ReadAhead(lambda: Item(next(numbers)), decode, helpers)) as ahead:
        ahead.next()
        assert last_is_decoded.wait(30)


@with_any_helpers
def test_a_stuck_item_is_tried_once_for_each_call_and_none_overtakes_it(helpers):
    numbers, tries, got = count(), [], []

    def decode(item):
        tries.append(item.number)
        return item._replace(is_stuck=item.number == 1 and tries.count(1) <= 3)

    with closing(ReadAhead(lambda: Item(next(numbers)), decode, helpers)) as ahead:
        for _ in range(7):
            got.append(item := ahead.next())
            time.sleep(0.01)
            assert not item.is_stuck or tries == [each.number for each in got]
    assert [each.number for each in got] == [0, 1, 1, 1, 1, 2, 3]
    assert [each.is_stuck for each in got] == [False, *[True] * 3, *[False] * 3]


@with_any_helpers
@pytest.mark.parametrize("failing", ["read", "decode"])
def test_an_error_is_raised_after_the_items_before_it(helpers, failing):
    numbers = count()

    def step(name, item):
        if (name, item.number) == (failing, 5):
            raise OSError(name)
        return item

    steps = lambda: step("read", Item(next(numbers))), lambda item: step("decode", item)
    with closing(ReadAhead(*steps, helpers)) as ahead:
        assert [ahead.next().number for _ in range(5)] == [0, 1, 2, 3, 4]
        with pytest.raises(OSError, match=failing):
            ahead.next()


def test_threads_run_only_from_the_first_backlog_until_it_is_closed():
    numbers, before = count(), set(threading.enumerate())
    ahead = ReadAhead(lambda: Item(number := next(numbers), has_more=number > 0), decoded, 2)
    ahead.next()
    assert set(threading.enumerate()) <= before
    ahead.next()
    assert len(set(threading.enumerate()) - before) == 2
    ahead.close()
    assert set(threading.enumerate()) <= before
