"""Adds up a batch's events by group, key and pane, so that a table changes once for each."""

from typing import NamedTuple

import numpy as np

from crowdgauge.decode.distinct import distinct
from crowdgauge.decode.text import Ints, Keys
from crowdgauge.store.columns import Rows32, paired_one
from estimators.compiled import loop
from estimators.profile import Floats


class Tally(NamedTuple):
    """One entry for each group, key and place. Event i is counted in entry `inverse[i]`."""

    keys: Keys  # each is paired with its group's key
    groups: Rows32
    places: Ints
    counts: Ints
    weights: Floats | None
    firsts: Ints  # each entry's first event
    inverse: Rows32


def tally_of(
    keys: Keys, groups: Rows32, places: Ints, group_keys: Keys, weights: Floats | None = None
) -> Tally:
    """Add up columns of events. `group_keys` has the key of each row of the groups."""
    cells = np.empty(len(keys), np.uint64)
    _combine(keys, groups, places, cells)
    each = distinct(cells)
    size = len(each.firsts)
    entries = each.keys, np.empty(size, np.int32), np.empty(size, np.int64)
    _pick(keys, groups, places, group_keys, each.firsts, *entries)
    return Tally(*entries, each.counts, each.sums(weights), each.firsts, each.inverse)


@loop
def _combine(keys: Keys, groups: Rows32, places: Ints, cells: Keys) -> None:
    for i in range(len(keys)):
        cells[i] = paired_one(keys[i], np.uint64((np.int64(groups[i]) << 32) + places[i]))


@loop
def _pick(
    keys: Keys,
    groups: Rows32,
    places: Ints,
    group_keys: Keys,
    firsts: Ints,
    entry_keys: Keys,
    entry_groups: Rows32,
    entry_places: Ints,
) -> None:
    for i in range(len(firsts)):
        event = np.uint64(firsts[i])
        entry_keys[i] = paired_one(keys[event], group_keys[np.uint32(groups[event])])
        entry_groups[i], entry_places[i] = groups[event], places[event]
