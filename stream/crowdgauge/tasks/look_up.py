"""Looks one user up in a stream's tasks, whichever replica has them."""

import codecs
import ipaddress
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from msgspec import Struct

from crowdgauge.decode.text import Text
from crowdgauge.store.snapshot import WHOLE, WindowSnapshot, key_array
from crowdgauge.tasks.task import Task

_ROUNDING = 1e-12  # Sums of the same weights in another order may differ by about this share.


class Question(Struct, frozen=True):
    """Replicas post questions and answers, so the names of their fields are a promise."""

    key: int
    costs: dict[str, float] = {}  # by window, the user's in all partitions, once that is known


class Answer(Struct, frozen=True):
    """What one task holds of the user, in one window."""

    window: WindowSnapshot
    costlier: int | None  # users who cost more; None if it does not know what the user costs


@dataclass(frozen=True, slots=True)
class UserTrace:
    """What a stream's windows hold of one user."""

    stream: str
    user: str  # as reports spell the id
    key: int
    answers: Mapping[str, Sequence[Answer]]  # by window, from each task that answered
    partial: bool  # some partition did not answer


def answers_of(task: Task, question: Question) -> list[Answer]:
    answers = []
    for store in task.stores:
        with task.lock:
            window = store.look_up(key_array(question.key), task.complete_from)
            known = len(window.watched) or store.name in question.costs
            # The user may have gone on since the question, and must not count as costlier.
            cost = max(cost_in(window), question.costs.get(store.name, 0)) * (1 + _ROUNDING)
            answers.append(Answer(window, store.users_above(cost) if known else None))
    return answers


def cost_in(window: WindowSnapshot) -> float:
    """Return what the user cost in the window of an Answer."""
    return float(window.watched.cost[window.watched.group == WHOLE].sum())


def costs_in(answers: Iterable[Answer]) -> dict[str, float]:
    """Return the user's cost in each window that has them, over all the answers."""
    costs = defaultdict[str, float](float)
    for window in (each.window for each in answers if len(each.window.watched)):
        costs[window.window] += cost_in(window)
    return dict(costs)


def readings(typed: bytes, ipv6_prefix: int) -> dict[int, str]:
    r"""Return the keys that a typed id may mean, the plainest first, and how reports spell each.

    Reports write a byte that is not UTF-8 as \xff, and a user whose name was not kept as # and
    the key. An IPv6 address is counted as its network.
    """
    ids = [
        typed,
        re.sub(rb"\\x([0-9a-fA-F]{2})", lambda byte: codecs.decode(byte[1], "hex"), typed),
    ]
    with suppress(ValueError):
        address = ipaddress.IPv6Interface(typed.decode()).ip
        network = ipaddress.IPv6Network((address, ipv6_prefix), strict=False)
        ids.append(str(address.ipv4_mapped or (network if ipv6_prefix < 128 else address)).encode())
    text = Text.of(ids)
    by_key = {int(typed[1:], 16): typed.decode()} if re.fullmatch(rb"#[0-9a-f]{16}", typed) else {}
    return dict(zip(text.keys().tolist(), text.strings(), strict=True)) | by_key
