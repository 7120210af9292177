"""The mix of symbols, and what their order says."""

import math

from crowdgauge.config.model import Counting
from crowdgauge.report import SymbolReport
from crowdgauge.store.summary import SymbolSummary
from estimators.profile import Floats
from estimators.symbols import burstiness, estimate_shares


def symbol_report(seen: SymbolSummary, config: Counting) -> SymbolReport:
    """Report the MLE, the MSBE for each configured pattern, and burstiness."""
    names = seen.names
    if not names:
        msbe: dict[str, dict[str, float]] = {pattern: {} for pattern in config.pattern}
        return SymbolReport({}, None, {}, msbe, {}, None, {}, transitions=seen.transitions)

    def by_name(values: Floats) -> dict[str, float]:
        return {n: v for n, v in zip(names, values.tolist(), strict=True) if not math.isnan(v)}

    anchor = names.index(config.anchor) if config.anchor in names else 0
    fused = {p: estimate_shares(seen.counts, seen.patterns, p, anchor) for p in config.pattern}
    bursts = burstiness(seen.counts, seen.patterns)
    return SymbolReport(
        counts=dict(zip(names, seen.counts.tolist(), strict=True)),
        anchor=names[anchor],
        mle=by_name(seen.counts / seen.counts.sum()),
        msbe={pattern: by_name(each.shares) for pattern, each in fused.items()},
        msbe_fallbacks={pattern: each.fallbacks for pattern, each in fused.items()},
        burstiness=bursts.overall,
        burstiness_by_symbol=by_name(bursts.by_symbol),
        transitions=seen.transitions,
    )
