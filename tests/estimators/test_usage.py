import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from estimators import Profile, Usage

COUNTS = st.lists(st.integers(1, 30), min_size=1, max_size=300)


@given(COUNTS, st.floats(0, 40))
def test_a_limit_s_effect_is_that_of_applying_it(counts, limit):
    shed = 1 - sum(min(count, limit) for count in counts) / sum(counts)
    for usage in (Usage.of(counts), Usage.of(Profile.of(counts))):
        (effect,) = usage.effects([limit])
        assert effect == pytest.approx((limit, sum(count > limit for count in counts), shed))


@given(COUNTS, st.sampled_from([2, 10, 100]))
def test_the_advised_limit_is_the_lowest_that_hits_so_few(counts, one_in):
    allowed = [c for c in counts if sum(other > c for other in counts) <= len(counts) / one_in]
    expected = min(allowed) if len(counts) >= 2 * one_in else None
    assert Usage.of(Profile.of(counts)).limit_hitting(one_in) == expected


@given(COUNTS, st.sampled_from([1, 7, 10, 100]))
def test_top_shares_are_of_whole_users(counts, percent):
    busiest = sorted(counts, reverse=True)[: -(-len(counts) * percent // 100)]
    assert Usage.of(counts).top_share(percent / 100) == pytest.approx(sum(busiest) / sum(counts))


def test_where_nothing_costs_anything_nothing_is_shed():
    usage = Usage.of([0, 0])
    assert usage.effects([0]) == [(0, 0, 0)]
    assert math.isnan(usage.top_share(0.5))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: Usage.of([1, -1]), "not negative"),
        (lambda: Usage.of([np.nan]), "finite"),
        (lambda: Usage.of([1, 2], users=[1]), "one length"),
        (lambda: Usage.of([1]).effects([np.nan]), "zero or more"),
        (lambda: Usage.of([1]).top_share(10), "between 0 and 1"),
        (lambda: Usage.of([1]).limit_hitting(0), "2 or more"),
    ],
)
def test_bad_input_is_named(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
