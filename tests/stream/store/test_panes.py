from collections import Counter

import numpy as np
import pytest
from crowdgauge.store.panes import Panes


@pytest.mark.parametrize("weighted", [False, True])
def test_entries_are_found_as_panes_open_grow_pack_reopen_and_expire(weighted):
    random, panes, truth = np.random.default_rng(1), Panes(6, weighted), Counter()
    for turn in range(400):
        newest = turn // 10
        if turn % 10 == 0:
            panes.clear(np.array([newest % 6]))
            truth = Counter({cell: n for cell, n in truth.items() if cell[1] != newest % 6})
        place = (newest - int(random.integers(6)) * (random.random() < 0.1)) % 6
        rows = np.unique(random.integers(3000, size=random.choice([1, 20, 900]))).astype(np.int32)
        counts = random.integers(1, 9, len(rows))
        new = panes.add(rows, np.full(len(rows), place), counts, counts / 4 if weighted else None)
        assert new.tolist() == [(row, place) not in truth for row in rows.tolist()]
        truth.update({(r, place): n for r, n in zip(rows.tolist(), counts.tolist(), strict=True)})

        asked = random.permutation(3001)[: random.choice([1, 40, 3001])]
        at, places, found, weights = panes.picked(asked, len(truth))
        cells, wanted = zip(asked[at].tolist(), places.tolist(), strict=True), {*asked.tolist()}
        expected = {cell: n for cell, n in truth.items() if cell[0] in wanted}
        assert dict(zip(cells, found.tolist(), strict=True)) == expected
        assert weights.tolist() == (found / 4).tolist() if weighted else weights is None
