"""Brings the state of a history that an earlier release saved to today's layout."""

import numpy as np

from estimators.history.steps import State

LAYOUT = 4  # of the state; a change needs a migration here


def migrated(state: State) -> State:
    """What an earlier layout lacks starts as not known. The state that is given is not changed."""
    if state["layout"] > LAYOUT:
        raise ValueError(f"this history has layout {state['layout']}; {LAYOUT} is the latest")
    if state["layout"] < 2:
        state = state | {"transitions": None}
    if state["layout"] < 3:
        rows = np.pad(state["analogs"]["values"], ((0, 0), (0, 3)), constant_values=np.nan)
        analogs = state["analogs"] | {"values": rows, "total": 0.0}
        forecasters = [_with_volume(each) for each in state["forecasters"]]
        state = state | {"volume": None, "analogs": analogs, "forecasters": forecasters}
    if state["layout"] < 4:
        state = state | {"forecasters": [_with_own_error(each) for each in state["forecasters"]]}
    return state


def _with_own_error(forecaster: State) -> State:
    """The blend's own usual error starts as the average candidate's."""
    blend = forecaster["blend"]
    return forecaster | {"blend": blend | {"usual_error": blend["usual_error"][[0, 0, 1]]}}


def _with_volume(forecaster: State) -> State:
    """Give each of the five ways an eighth candidate, and the blend its finer memories.

    The first candidate was the window's own forecast, which is no longer one.
    """
    places, blend, said = 7 * np.arange(1, 6), forecaster["blend"], forecaster["said"]
    old = np.insert(blend["errors"][..., 1:], places, 0, axis=2)
    errors, quarters = np.zeros((46, *old.shape[1:])), old[2:]
    errors[1:3], errors[3], errors[4:16] = old[:2], quarters.mean(axis=0), quarters.repeat(3, 0)
    errors[16:18] = errors[3]
    values = np.insert(np.delete(said["values"], 10, axis=1), 10 + places, np.nan, axis=1)
    return forecaster | {"blend": blend | {"errors": errors}, "said": said | {"values": values}}
