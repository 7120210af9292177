"""The library's modules and subpackages import each other in one direction only."""

import graphlib
import subprocess
import sys
from collections import defaultdict

from tests.test_layers import ROOT, imported_by


def test_there_is_no_circle_between_the_parts():
    """A part is a subpackage or a top-level module. Imports for type checking count too."""
    uses = defaultdict(set)
    for path in ROOT.glob("estimators/**/*.py"):
        part = path.relative_to(ROOT).parts[1].removesuffix(".py")
        uses[part] |= {name[1] for name in imported_by(path) if name[0] == "estimators"} - {part}
    order = list(graphlib.TopologicalSorter(uses).static_order())
    assert order.index("mixture") < order.index("methods")


def test_the_default_fit_does_not_import_scipys_special_functions():
    """They would add about 45 ms to every start."""
    program = """
import sys, estimators
fit = estimators.fit_poisson([1, 1, 2, 3, 50, 900] * 10)
fit.estimate_users_above(700), fit.heavy_probability([50], 20)
rates = estimators.TrueRates.of(estimators.Usage.of(fit.profile), estimators.Noise(2.0))
rates.near(900).users_above(900), rates.quantiles([0.5])
estimators.forecast(fit.profile).audience(1)
print("scipy.special" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", program], cwd=ROOT) == b"False\n"
