"""Finds the users who matter: over a limit, above their own usual, in a cohort or in a loop."""

from estimators.detection.activity import COLUMNS, Activity, Limited, UserSteps
from estimators.detection.cases import Case, Finding
from estimators.detection.detector import Detector

__all__ = ["COLUMNS", "Activity", "Case", "Detector", "Finding", "Limited", "UserSteps"]
