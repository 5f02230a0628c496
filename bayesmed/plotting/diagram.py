"""A node-link diagram: boxes on a grid, joined by Bézier arrows that avoid the other boxes."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyArrowPatch, FancyBboxPatch
from matplotlib.textpath import text_to_path

from bayesmed.plotting.axes import get_or_create_axes, wrap_text
from bayesmed.plotting.style import LITERAL_TEXT, ArtistProperties

_FONT_SIZE = 10  # points
_BOX_PADDING, _BOX_SPACING, _LEGEND_WIDTH = 0.12, (0.6, 0.45), 1.9  # inches
_BOX_STYLE = "round,pad=0,rounding_size=0.08"
_CURVATURES = sorted(np.linspace(-0.8, 0.8, 33), key=abs)  # `rad` of Matplotlib's arc3


@dataclass(frozen=True)
class Box:
    text: str
    column: float
    row: float
    kind: str

    @property
    def label(self) -> str:
        return wrap_text(self.text, 20)


def draw_diagram(
    boxes: Mapping[str, Box],
    box_styles: Mapping[str, ArtistProperties],
    arrows: Mapping[tuple[str, str], ArtistProperties],
    ax: Axes | None,
) -> Axes:
    """Draw ``boxes``, styled by their kind, and ``arrows`` keyed by (source, target).

    Data coordinates are inches, scaled down if ``ax`` is too small. A margin on the right is
    reserved for a legend.
    """
    half_sizes = {name: _measure_half_size(box.label) for name, box in boxes.items()}
    grid_step = 2 * np.max(list(half_sizes.values()), axis=0) + _BOX_SPACING
    centers = {name: grid_step * (box.column, box.row) for name, box in boxes.items()}
    routes = {edge: _route_arrow(*edge, centers, half_sizes) for edge in arrows}
    corners = [centers[name] + sign * half_sizes[name] for name in boxes for sign in (-1, 1)]
    points = np.vstack([*corners, *(curve for _, curve in routes.values())])
    lower, upper = points.min(axis=0) - 0.1, points.max(axis=0) + 0.1
    width, height = upper - lower
    scale = 1.0
    if ax is not None:
        max_width, max_height = np.divide(ax.bbox.size, ax.figure.dpi)
        scale = min(1.0, max(max_width - _LEGEND_WIDTH, max_width / 2) / width, max_height / height)
    ax = get_or_create_axes(ax, height + 0.1, width + _LEGEND_WIDTH + 0.1)
    ax.set(
        xlim=(lower[0], upper[0] + _LEGEND_WIDTH / scale), ylim=(lower[1], upper[1]), aspect="equal"
    )
    ax.set_axis_off()
    patches, font_size = {}, _FONT_SIZE * scale
    for name, box in boxes.items():
        (x, y), (dx, dy) = centers[name], half_sizes[name]
        patches[name] = ax.add_patch(
            FancyBboxPatch(
                (x - dx, y - dy), 2 * dx, 2 * dy, _BOX_STYLE, zorder=3, **box_styles[box.kind]
            )
        )
        ax.text(x, y, box.label, ha="center", va="center", size=font_size, zorder=4, **LITERAL_TEXT)
    for (source, target), properties in arrows.items():
        arrow = FancyArrowPatch(
            tuple(centers[source]),
            tuple(centers[target]),
            patchA=patches[source],
            patchB=patches[target],
            connectionstyle=f"arc3,rad={routes[source, target][0]}",
            mutation_scale=14 * scale**0.5,
            gid=f"{source} → {target}",
            **properties,
        )
        ax.add_patch(arrow)
    return ax


def _measure_half_size(text: str) -> np.ndarray:
    """Return half the width and half the height, in inches, of the box around ``text``."""
    font, lines = FontProperties(size=_FONT_SIZE), text.split("\n")
    width = max(text_to_path.get_text_width_height_descent(s, font, False)[0] for s in lines)
    return np.array([max(width, 30), 1.25 * _FONT_SIZE * len(lines)]) / (2 * 72) + _BOX_PADDING


def _route_arrow(
    source: str,
    target: str,
    centers: Mapping[str, np.ndarray],
    half_sizes: Mapping[str, np.ndarray],
) -> tuple[float, np.ndarray]:
    """Return the smallest curvature that intersects the fewest boxes, and (80, 2) curve points."""
    start, end, t = centers[source], centers[target], np.linspace(0, 1, 80)[:, None]
    obstacles = [name for name in centers if name not in (source, target)]

    def evaluate_curve(curvature: float) -> np.ndarray:
        control = (start + end) / 2 + curvature * (end - start)[::-1] * (1, -1)
        return (1 - t) ** 2 * start + 2 * t * (1 - t) * control + t**2 * end

    def count_intersections(curvature: float) -> int:
        points = evaluate_curve(curvature)
        return sum(
            (abs(points - centers[name]) < half_sizes[name] + 0.08).all(axis=1).any()
            for name in obstacles
        )

    curvature = float(min(_CURVATURES, key=count_intersections))
    return curvature, evaluate_curve(curvature)
