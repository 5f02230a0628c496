"""Create axes, and add their labels and legend. Sizes are in inches, and no text is read as TeX."""

import textwrap
from collections.abc import Sequence

import matplotlib.pyplot as plt
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.transforms import Bbox

from bayesmed.plotting.style import LITERAL_TEXT

# By label. The artists of a tuple are superimposed.
type LegendHandles = dict[str, Artist | tuple[Artist, ...]]

_FIGURE_GID = "bayesmed"  # identifies the figures created here, which may be resized


def create_panels(heights: Sequence[float], width: float = 7.5) -> list[Axes]:
    """Create a figure with one column of axes."""
    figure, grid = plt.subplots(
        len(heights),
        figsize=(width, sum(heights)),
        height_ratios=heights,
        layout="constrained",
        squeeze=False,
    )
    figure.set_gid(_FIGURE_GID)
    for ax in grid[:, 0]:
        ax.spines[["top", "right"]].set_visible(False)
    return list(grid[:, 0])


def get_or_create_axes(ax: Axes | None, height: float = 4.0, width: float = 7.5) -> Axes:
    return create_panels([height], width)[0] if ax is None else ax


def wrap_text(text: object, width: int) -> str:
    """Wrap each line of ``text`` at ``width`` characters."""
    lines = str(text).split("\n")
    return "\n".join(textwrap.fill(line, width, break_on_hyphens=False) for line in lines)


def set_labels(ax: Axes, x_label: str = "", y_label: str = "", title: str = "") -> None:
    ax.set_xlabel(wrap_text(x_label, 55), **LITERAL_TEXT)
    ax.set_ylabel(wrap_text(y_label, 40), **LITERAL_TEXT)
    if title:
        ax.set_title(wrap_text(title, 55), fontsize="medium", **LITERAL_TEXT)


def add_legend(
    ax: Axes, handles: LegendHandles, title: str | None = None, *, inside: bool = False
) -> None:
    """Add a legend to the right of the axes, or if ``inside`` in their upper right corner."""
    legend = ax.legend(
        list(handles.values()),
        [" "] * len(handles),  # some versions drop a label that starts with an underscore
        title=title and wrap_text(title, 26),
        loc="upper right" if inside else "upper left",
        bbox_to_anchor=(1 if inside else 1.01, 1),
        borderaxespad=0,
        frameon=False,
        alignment="left",
        handlelength=2.4,
        fontsize="small",
        title_fontsize="small",
    )
    legend.get_title().set(**LITERAL_TEXT)
    for text, label in zip(legend.get_texts(), handles, strict=True):
        text.set(text=wrap_text(label, 26), **LITERAL_TEXT)
    if not inside:
        _resize_for_legend(ax, legend)


def _resize_for_legend(ax: Axes, legend: Legend) -> None:
    """Enlarge the figure or shrink the axes, so that the legend and labels are not clipped."""
    figure, legend_bbox = ax.figure, legend.get_window_extent()
    if isinstance(figure, Figure) and figure.get_gid() == _FIGURE_GID:
        figure.set_figheight(max(figure.get_figheight(), legend_bbox.height / figure.dpi + 1.0))
    elif figure.figure.get_layout_engine() is None:
        # The caller's figure has no layout engine, so shrink the axes as a colour bar does.
        (left, bottom), (right, top) = ax.bbox.get_points()
        tight_bbox, min_width = ax.get_tightbbox() or ax.bbox, 0.4 * ax.bbox.width
        left = min(left + max(figure.bbox.x0 + 4 - tight_bbox.x0, 0), right - min_width)
        bottom += max(figure.bbox.y0 + 4 - tight_bbox.y0, 0)
        bbox = Bbox.from_extents(
            left, bottom, max(right - legend_bbox.width, left + min_width), top
        )
        ax.set_position(bbox.transformed(figure.transSubfigure.inverted()))
        ax.set_in_layout(True)  # set_position() excludes the axes from a later tight_layout()
