"""The forest plot of effects under several assumptions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from bayesmed.plotting.axes import LegendHandles, add_legend, get_or_create_axes, set_labels
from bayesmed.plotting.categorical import (
    compute_panel_height,
    dodge_series,
    draw_intervals,
    set_row_labels,
)
from bayesmed.plotting.naming import format_effect_title, select_effects
from bayesmed.plotting.style import REFERENCE_LINE, SeriesStyle


def draw_forest(
    table: pd.DataFrame, x_label: str, effects: str | Sequence[str] | None, ax: Axes | None
) -> Axes:
    """Draw ``effects`` for each row of ``table``, which has the columns of ``compare``."""
    selected = select_effects((c for c in table if f"{c}_lower" in table), effects)
    row_labels = [_format_row_label(name, row) for name, row in table.iterrows()]
    ax = get_or_create_axes(ax, compute_panel_height(row_labels, len(selected)))
    handles: LegendHandles = {}
    for i, name in enumerate(selected):
        mean, lower, upper = (table[name + suffix] for suffix in ("", "_lower", "_upper"))
        y = dodge_series(len(table), i, len(selected))
        handles[format_effect_title(name)] = draw_intervals(
            ax, y, mean, lower, upper, SeriesStyle(i)
        )
    ax.axvline(0 if table.attrs.get("scale", "difference") == "difference" else 1, **REFERENCE_LINE)
    set_row_labels(ax, row_labels)
    set_labels(ax, x_label)
    add_legend(ax, handles, "Mean and 95% interval")
    return ax


def _format_row_label(name: object, row: pd.Series) -> str:
    lines = [str(name)]
    if np.isfinite(elpd_diff := row.get("elpd_diff", np.nan)):
        standard_error = f" ± {row['diff_se']:.1f}" if "diff_se" in row else ""
        difference = f"Δelpd {elpd_diff:.1f}{standard_error}".replace("-", "−")
        lines.append(difference if elpd_diff else "best elpd")
    if isinstance(flags := row.get("flags"), str) and flags:
        lines.append(f"({flags})")
    return "\n".join(lines)
