"""Fill the HTML template. Everything is escaped, and figures are embedded as images."""

import base64
from collections.abc import Mapping
from typing import Any

import jinja2

from boldsmith import __version__
from boldsmith.errors import listing
from boldsmith.evaluation.verdicts import QUESTIONS


def _number(value: float | None) -> str:
    if value is None:
        return "–"
    if isinstance(value, int):
        return str(value)
    return f"{value:.1e}" if 0 < abs(value) < 0.001 else f"{value:.3f}"


def render(metrics: Mapping[str, Any], drawings: Mapping[str, bytes]) -> str:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("boldsmith.report"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"number": _number, "listing": listing}
    images = {name: base64.b64encode(drawing).decode() for name, drawing in drawings.items()}
    return templates.get_template("report.html").render(
        metrics, images=images, questions=QUESTIONS, version=__version__
    )
