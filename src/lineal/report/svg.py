"""Figures as SVG that holds positions only to the resolution drawn."""

import io
import re
from typing import Any

_RESOLUTION = 0.25  # points, which is finer than a screen's pixel
_MARKER_SIZE = 8  # points; a smaller coordinate is part of a marker's shape, and holds no data
_POSITION = re.compile(r'(?: (?:x|y|d)="[^"<>]*"|translate\([^)<>]*\))(?=[^<>]*>)')
_DECIMAL = re.compile(r"-?\d+\.\d+")


def render_svg(figure: Any) -> str:
    """matplotlib writes six decimals, from which a reader could recover each row's values."""
    file = io.StringIO()
    figure.savefig(file, format="svg", dpi=130, metadata={"Date": None, "Creator": None})
    return _POSITION.sub(lambda match: _DECIMAL.sub(_round_coordinate, match[0]), file.getvalue())


def _round_coordinate(match: re.Match[str]) -> str:
    value = float(match[0])
    return (
        match[0] if abs(value) < _MARKER_SIZE else f"{round(value / _RESOLUTION) * _RESOLUTION:g}"
    )
