"""Brings the checkpoints of earlier releases up to date as they are read."""

from stream.state.format import State


def with_window_layouts(state: State) -> State:
    """Give each window its own layout, which the first release kept only in the identity."""
    identity, windows = state["identity"], state["pipeline"]["windows"]
    if "ring" not in windows[0]:
        for window, length in zip(windows, identity["window"], strict=True):
            window["ring"] = [length, identity["slot"] and length // identity["slot"]]
            window["patterns"] = [identity["pattern length"], identity["disjoint"]]
    return state
