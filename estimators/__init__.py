"""Estimates of a crowd from counts and sequences: arrays in, estimates out."""

from estimators.attendance import Attendance
from estimators.dispatch import METHODS, fit_bernoulli, fit_distribution, fit_poisson
from estimators.distance import sorted_l1
from estimators.estimate import Estimate
from estimators.fit import Fit
from estimators.forecast import Forecast, forecast
from estimators.history import History, Observation
from estimators.noise import Noise
from estimators.profile import Profile
from estimators.symbols import msbe
from estimators.true_rates import TrueRates
from estimators.usage import Usage
from estimators.warm import warm_start, warm_state

__all__ = [
    "METHODS",
    "Attendance",
    "Estimate",
    "Fit",
    "Forecast",
    "History",
    "Noise",
    "Observation",
    "Profile",
    "TrueRates",
    "Usage",
    "fit_bernoulli",
    "fit_distribution",
    "fit_poisson",
    "forecast",
    "msbe",
    "sorted_l1",
    "warm_start",
    "warm_state",
]
