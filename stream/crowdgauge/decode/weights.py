"""Reads a column of text as the weights of events, and says why any of them cannot be used."""

import numpy as np

from crowdgauge.decode.numbers import numbers_in, spreadsheet_numbers_in
from crowdgauge.decode.outcomes import MAX_WEIGHT, Outcome
from crowdgauge.decode.text import Bytes, Text, key_of
from estimators.profile import Floats


def weights_in(values: Text, dash_is_zero: bool) -> tuple[Floats, Bytes]:
    """Return the weights, and an outcome for each. Servers' logs write - for no bytes."""
    weights, outcomes = numbers_in(values), np.zeros(len(values), np.uint8)
    if len(marked := np.flatnonzero(np.isnan(weights) & (values.lengths > len("-")))):
        weights[marked] = spreadsheet_numbers_in(values[marked])
    odd = np.flatnonzero(~((weights >= 0) & (weights <= MAX_WEIGHT)))
    if len(odd):
        reasons = {
            Outcome.COUNTED: dash_is_zero & (values[odd].keys() == np.uint64(key_of("-"))),
            Outcome.NO_WEIGHT: values[odd].lengths == 0,
            Outcome.NEGATIVE_WEIGHT: weights[odd] < 0,
            Outcome.HUGE_WEIGHT: weights[odd] > MAX_WEIGHT,
        }
        outcomes[odd] = np.select([*reasons.values()], [*reasons], Outcome.BAD_WEIGHT)
        weights[odd] = 0
    return weights, outcomes
