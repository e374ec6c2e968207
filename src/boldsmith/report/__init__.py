"""Figures and the HTML page."""

from boldsmith.report.report import Report, evaluate

__all__ = ["Report", "evaluate"]
