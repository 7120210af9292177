"""Turns a snapshot of a window into what a history is told about it."""

from collections import Counter

import numpy as np
from msgspec.structs import replace

from crowdgauge.config.model import Counting
from crowdgauge.config.units import SECOND
from crowdgauge.refit.transitions import commonest
from crowdgauge.store.key_index import positions
from crowdgauge.store.ring import Ring
from crowdgauge.store.snapshot import WHOLE, WindowSnapshot
from crowdgauge.store.summary import Summaries, Summary
from estimators.history import Groups, Observation

BUSIEST = 5  # users, such as a batch job or a tab left open, who alone do not change the mix


def history_time(ring: Ring, time: int) -> float:
    """Return a history's time for this one, in which the ring turns at multiples of its length."""
    return (time - ring.origin % ring.length) / SECOND


def observation_of(
    window: WindowSnapshot, config: Counting, last_end: float | None, whole: Summary | None = None
) -> Observation:
    """Describe the window, whose whole stream's Summary may be at hand. It has no forecasts yet.

    A stream that wakes from silence has a young window. If the history saw that silence, which it
    did if its `last_end` is recent, then nothing is missing.
    """
    ring, clock = window.ring, window.end or 0
    end, opens = history_time(ring, clock + 1), ring.start_of(ring.oldest_at(clock))
    if last_end is not None and end - last_end <= ring.length / SECOND and window.start != opens:
        window, whole = replace(window, start=opens), None
    whole, sizes = whole or Summaries(window, config)[None], window.sizes
    seen, mix = whole.activity, whole.symbols
    symbols = dict(zip(mix.names, mix.counts.tolist(), strict=True)) if mix else None
    # From a sample of the events, a forecast is for users whom we will mostly never see.
    has_keys = seen and config.sample_rate == 1
    return Observation(
        end,
        seen.profile.users if seen else 0,
        whole.events,
        seen.attendance if seen else None,
        window.users.key if has_keys else None,
        int(window.groups.level[0]) if has_keys else 0,
        symbols,
        Groups(sizes.group, sizes.users, sizes.events) if config.group_by else None,
        whole=not window.partial,
        transitions=commonest(mix.transitions) if mix and mix.transitions else None,
    )


def steps_of_the_busiest(window: WindowSnapshot) -> Counter[tuple[str | None, str]]:
    """Count the (previous, symbol) pairs of the few BUSIEST users together."""
    users, found = window.watched, Counter[tuple[str | None, str]]()
    events = users.count * (users.group == WHOLE)
    next_busiest = np.sort(events)[-BUSIEST - 1] if len(events) > BUSIEST else 0
    is_theirs = positions(window.user_steps.user, users.key[events > next_busiest]) >= 0
    steps, known = window.user_steps[is_theirs], window.step_names
    known = known[positions(known.key, np.unique([steps.previous, steps.symbol])) >= 0]
    names = dict(zip(known.key.tolist(), known.name.strings(), strict=True))
    columns = steps.previous.tolist(), steps.symbol.tolist(), steps.by_age.sum(axis=1).tolist()
    for previous, symbol, count in zip(*columns, strict=True):
        if symbol in names:
            found[names.get(previous), names[symbol]] += count
    return found
