"""Finds the users who matter: over a limit, above their own usual, in a cohort or in a loop."""

from estimators.detection.activity import COLUMNS, Activity, AllSteps, Limited, UserSteps
from estimators.detection.cases import Case, Finding
from estimators.detection.detector import Detector

__all__ = ["COLUMNS", "Activity", "AllSteps", "Case", "Detector", "Finding", "Limited", "UserSteps"]
