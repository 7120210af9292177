"""What a config will need of `memory`, in the words that `check` prints."""

from collections.abc import Sequence

from crowdgauge.config.model import Service
from crowdgauge.onboarding.ceiling import WindowCeiling
from crowdgauge.refit.stream_history import history_bytes
from crowdgauge.runtime.reporter import report_bytes
from crowdgauge.store.budget import BASE_BYTES, HEADROOM, MemoryBudget

_SERIES_BYTES = 120  # of a line in a scrape
# In a window's table, for one who acts in a single pane; and what a symbol and a weight add.
_USER_BYTES, _SYMBOL_BYTES, _WEIGHT_BYTES = 56, 8, 12
_MIB = 2**20


def memory_needs(config: Service, windows: Sequence[WindowCeiling]) -> list[str]:
    """Describe the worst case for the reports, and the users that then fit in each window."""
    budget = MemoryBudget.of(config.memory, config.workers)
    reports = sum(
        each.reports * report_bytes(each.series * _SERIES_BYTES // each.reports) for each in windows
    )
    histories = sum(len(each.windows) * history_bytes(each) for each in config.streams)
    budget.charge(budget, reports + histories)
    # A user is held for the whole stream, and again for their group.
    rows = sum(1 + (each.reports > 1) for each in windows)
    user_bytes = _USER_BYTES + max(
        _SYMBOL_BYTES * bool(each.symbol) + _WEIGHT_BYTES * bool(each.weight)
        for each in config.streams
    )
    users = budget.even_share(rows) * config.workers // user_bytes
    lines = [
        f"Memory: {BASE_BYTES * config.workers // _MIB:,} MiB for the program, up to "
        f"{-(-reports // _MIB):,} MiB for reports and {-(-histories // _MIB):,} for history, and "
        f"about {HEADROOM * user_bytes * rows * 10**6 // _MIB:,} MiB for each million users.",
        f"  Within {config.memory}, at least {float(f'{users:.2g}'):,.0f} users who act once are "
        "counted exactly in every window. Past that, users are sampled.",
    ]
    if histories > budget.for_reports:
        lines.append("  History cannot be sampled, and may outgrow that memory. Raise it.")
    if reports > budget.for_reports_beside(histories):
        lines.append("  If every group has all its users and symbols, fewer groups get a report.")
    return lines
