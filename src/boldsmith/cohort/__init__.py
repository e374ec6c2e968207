"""The one data type, its readers and writers, and the simulator."""

from boldsmith.cohort.cohort import Cohort, CohortLike, as_cohort
from boldsmith.cohort.simulator import simulate

__all__ = ["Cohort", "CohortLike", "as_cohort", "simulate"]
