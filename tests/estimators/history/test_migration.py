from pathlib import Path

import numpy as np
import pytest
from crowdgauge.state import format

from bench.history.protocol import DAY, HOUR
from bench.history.traffic import MONDAY, Weeks
from estimators.history import History

# Saved after 9.75 days of `Weeks.of(11, 60, seed=1)`, whose last eight hours were an outage.
SAVED = format.read((Path(__file__).parent / "layout-1.state").read_bytes())
WINDOW = 4 * HOUR


def test_a_history_of_the_first_layout_opens_whole_and_goes_on():
    history, weeks = History(WINDOW, horizon=3, max_groups=3), Weeks.of(11, 60, seed=1)
    history.restore(SAVED)
    assert [(each.kind, each.observed) for each in history.open_incidents()] == [
        ("audience_drop", 0)
    ]
    assert [(each.checked, each.coverage) for each in history.scores()] == [(20, 0.85), (20, 0.9)]
    outlook = history.outlook(weeks.observed(history.last_end, WINDOW))
    assert outlook.usual_users.value == pytest.approx(193.77, rel=0.05)
    assert outlook.usual_mix["view"].value == pytest.approx(0.6, abs=0.02)
    assert len(history.usual_groups(history.last_end)[0]) == 3

    for end in history.instants(history.last_end, MONDAY + 11 * DAY):
        history.observe(weeks.observed(end, WINDOW))
    table = {name: column[-16:-4] for name, column in history.table().items()}
    missed = np.abs(table["new_users"] - table["actual_new_users"])
    assert missed.sum() < 0.2 * table["actual_new_users"].sum()


def test_a_later_layout_is_refused():
    with pytest.raises(ValueError, match="layout 99"):
        History(WINDOW).restore(SAVED | {"layout": 99})
