"""Measures of synthetic cohorts, the verdicts drawn from them, and baseline generators."""
