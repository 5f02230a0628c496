"""Figures of a simulation study."""

from collections.abc import Iterator

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from bayesmed.effects.summary import format_effect_label
from bayesmed.plotting.axes import (
    LegendHandles,
    add_legend,
    get_or_create_axes,
    set_labels,
    wrap_text,
)
from bayesmed.plotting.categorical import compute_series_spacing, dodge_series
from bayesmed.plotting.naming import format_effect_title, select_single_effect
from bayesmed.plotting.style import GRAY, LITERAL_TEXT, REFERENCE_LINE, SeriesStyle
from bayesmed.simulation.performance import summarize_performance

_NOMINAL_COVERAGE = 0.95


def plot_bias(replicates: pd.DataFrame, effect: str | None = None, ax: Axes | None = None) -> Axes:
    """Draw box plots of the bias: as a percentage, unless any scenario's true effect is zero."""
    effect, table = _select_effect_rows(replicates, effect)
    error, truth = table["estimate"] - table["truth"], table["truth"]
    is_relative = bool((truth.dropna().abs() > 1e-9).all())
    table = table.assign(bias=100 * error / truth if is_relative else error)
    ax = get_or_create_axes(ax, *_compute_figure_size(table))
    handles: LegendHandles = {}
    box_width = 0.8 * compute_series_spacing(table["method"].nunique())
    for method, style, groups in _group_by_method(table):
        ax.boxplot(
            [group["bias"].dropna() for group in groups.values()],
            positions=list(groups),
            widths=0.5 if table["scenario"].nunique() == 1 else box_width,
            manage_ticks=False,
            patch_artist=True,
            showcaps=False,
            boxprops=style.area | {"linewidth": 0.6},
            whiskerprops={"linewidth": 0.6},
            medianprops={"color": "black", "linewidth": 1.6, "solid_capstyle": "butt"},
            flierprops={"marker": ".", "markersize": 2, "markeredgecolor": GRAY},
        )
        handles[method] = Patch(linewidth=0.6, **style.area)
    ax.axhline(0, **REFERENCE_LINE)
    y_label = "Bias (% of the true effect)" if is_relative else "Bias"
    _annotate_axes(ax, table, handles, effect, y_label)
    return ax


def plot_coverage(
    replicates: pd.DataFrame, effect: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the coverage of the 95% intervals ± 2 Monte Carlo standard errors."""
    effect, table = _select_effect_rows(replicates, effect)
    ax = get_or_create_axes(ax, *_compute_figure_size(table))
    handles: LegendHandles = {}
    for method, style, groups in _group_by_method(table):
        summary = pd.concat(map(summarize_performance, groups.values()))
        x, coverage, margin = list(groups), summary["coverage"], 2 * summary["coverage_mcse"]
        ax.vlines(x, *np.clip([coverage - margin, coverage + margin], 0, 1), color=style.color)
        handles[method] = ax.plot(x, coverage, markersize=5, **style.point)[0]
    ax.axhline(_NOMINAL_COVERAGE, linestyle="--", **REFERENCE_LINE)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    _annotate_axes(ax, table, handles, effect, "Coverage of 95% intervals\n± 2 Monte Carlo errors")
    return ax


def _select_effect_rows(table: pd.DataFrame, effect: str | None) -> tuple[str, pd.DataFrame]:
    """Return the label that ``effect`` selects, and its rows of ``table``."""
    levels = table["level"].fillna("") if "level" in table else [""] * len(table)
    labels = [format_effect_label(key) for key in zip(table["effect"], levels, strict=True)]
    label = select_single_effect(labels, effect)
    return label, table[np.array(labels) == label].drop(columns="level", errors="ignore")


def _compute_figure_size(table: pd.DataFrame) -> tuple[float, float]:
    """Return the height and the width in inches."""
    slot_count = table["scenario"].nunique() * (table["method"].nunique() + 1)
    return 4.2, max(7.0, 2.8 + 0.125 * slot_count)


def _group_by_method(
    table: pd.DataFrame,
) -> Iterator[tuple[str, SeriesStyle, dict[float, pd.DataFrame]]]:
    """Yield each method's label, its style, and its rows by each scenario's x coordinate."""
    scenarios, methods = list(table["scenario"].unique()), table.groupby("method", sort=False)
    for i, (method, rows) in enumerate(methods):
        x = dodge_series(len(scenarios), i, len(methods)) if len(scenarios) > 1 else [i]
        groups = {x[scenarios.index(s)]: group for s, group in rows.groupby("scenario", sort=False)}
        yield str(method).replace("_", " ").capitalize(), SeriesStyle(i), groups


def _annotate_axes(
    ax: Axes, table: pd.DataFrame, handles: LegendHandles, effect: str, y_label: str
) -> None:
    """Add the labels and the legend. The x axis lists the methods if there is only one scenario."""
    scenarios, title = list(table["scenario"].unique()), format_effect_title(effect)
    has_multiple_scenarios = len(scenarios) > 1
    names = scenarios if has_multiple_scenarios else list(handles)
    label_width = max(6, min(14, 64 // len(names)))
    ax.set_xticks(range(len(names)), [wrap_text(n, label_width) for n in names], **LITERAL_TEXT)
    ax.set_xlim(-0.5, len(names) - 0.5)
    ax.tick_params(axis="x", length=0)
    if has_multiple_scenarios:
        for j in range(1, len(names), 2):
            ax.axvspan(j - 0.5, j + 0.5, color="0.95", linewidth=0, zorder=0)
        add_legend(ax, handles)
    else:
        title += f", scenario {scenarios[0]}"
    if failure_count := int((table["error"] != "").sum()):
        title += f"\nFailed fits excluded: {failure_count:,} of {len(table):,}"
    set_labels(ax, "Scenario" if has_multiple_scenarios else "", y_label, title)
