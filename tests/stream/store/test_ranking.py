import numpy as np
import pytest
from crowdgauge.store.columns import paired
from crowdgauge.store.ranking import busiest


@pytest.mark.parametrize("seed", range(40))
def test_the_busiest_are_those_that_a_full_sort_puts_first(seed):
    rng = np.random.default_rng(seed)
    rows, limits = rng.choice([0, 3, 50, 3000]), rng.choice([0, 1, 2, 7, 400], 3)
    counts = rng.integers(rng.choice([2, 5, 10**6]), size=rows, dtype=np.int32)
    counts = np.sort(counts) if seed % 4 == 0 else counts
    names, groups = (rng.integers(most, size=rows, dtype=np.int32) for most in (2, 5))
    keys, salts = (rng.integers(2**64, size=size, dtype=np.uint64) for size in (rows, 5))
    if seed % 3 == 0:  # as with the symbols of pooled groups
        keys = paired(keys % np.uint64(3), salts[groups])
    labels = np.array([0, 1, 1, 2, -1], np.int32)

    found = busiest((counts, names, keys, groups), salts, labels, limits).tolist()

    best_first = np.lexsort((paired(keys, salts[groups]), -names, -counts)).tolist()
    for label, limit in enumerate(limits):
        wanted = [row for row in best_first if counts[row] and labels[groups[row]] == label][:limit]
        own, found = found[: len(wanted)], found[len(wanted) :]
        assert sorted(own) == sorted(wanted)
        assert len(wanted) < limit or own[:1] == wanted[-1:]
    assert not found
