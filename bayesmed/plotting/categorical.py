"""Layout of a categorical axis, with several series dodged about each category."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from bayesmed.plotting.axes import wrap_text
from bayesmed.plotting.style import LITERAL_TEXT, SeriesStyle

_LABEL_WIDTH = 28  # characters


def set_row_labels(ax: Axes, labels: Sequence[object]) -> None:
    """Label y = 0, 1, … from the top."""
    ax.set_yticks(range(len(labels)), [wrap_text(s, _LABEL_WIDTH) for s in labels], **LITERAL_TEXT)
    ax.set_ylim(len(labels) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)


def compute_panel_height(labels: Sequence[object], series_count: int) -> float:
    """Return the height in inches of axes with one row per label."""
    line_count = max(wrap_text(label, _LABEL_WIDTH).count("\n") + 1 for label in labels)
    return max(2.2, 1.2 + len(labels) * (0.17 * max(line_count, series_count) + 0.15))


def compute_series_spacing(series_count: int) -> float:
    """Return the distance between adjacent series within a category."""
    return 0.8 / max(series_count, 3)


def dodge_series(category_count: int, series_index: int, series_count: int) -> np.ndarray:
    """Return one series' coordinate in each of the categories at 0, 1, …"""
    offset = (series_index - (series_count - 1) / 2) * compute_series_spacing(series_count)
    return np.arange(category_count) + offset


def draw_intervals(
    ax: Axes, y: np.ndarray, mean: ArrayLike, lower: ArrayLike, upper: ArrayLike, style: SeriesStyle
) -> Line2D:
    """Draw a point and a horizontal interval at each ``y``, and return the legend handle."""
    ax.hlines(y, lower, upper, color=style.color)
    return ax.plot(mean, y, **style.point)[0]
