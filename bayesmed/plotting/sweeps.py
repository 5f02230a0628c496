"""Figures of a sensitivity analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Transform
from scipy.interpolate import RegularGridInterpolator

from bayesmed._utils.messages import format_items
from bayesmed.effects.summary import format_effect_label
from bayesmed.errors import SpecificationError
from bayesmed.plotting.axes import LegendHandles, add_legend, get_or_create_axes, set_labels
from bayesmed.plotting.categorical import (
    compute_panel_height,
    dodge_series,
    draw_intervals,
    set_row_labels,
)
from bayesmed.plotting.naming import format_axis_label, select_effects, select_single_effect
from bayesmed.plotting.style import ALERT_COLOR, GRAY, REFERENCE_LINE, ArtistProperties, SeriesStyle
from bayesmed.sensitivity.result import SweepResult, get_effect_columns
from bayesmed.sensitivity.tipping import find_tipping_points

_MARKER: ArtistProperties = {"linestyle": "none", "zorder": 4, "clip_on": False}
_FLAG_MARKER: ArtistProperties = _MARKER | {
    "marker": "o",
    "markersize": 10,
    "color": "black",
    "fillstyle": "none",
}
_FAILURE_MARKER: ArtistProperties = _MARKER | {"marker": "X", "markersize": 8, "color": ALERT_COLOR}
_TIPPING_MARKER: ArtistProperties = _MARKER | {"marker": "D", "markersize": 7, "color": ALERT_COLOR}
_FAILURE_OFFSET = 0.03  # in axes coordinates, because a failed grid point has no estimate
# A sweep's rows, by legend label.
type _EffectTables = Mapping[str, pd.DataFrame]


def plot_sweep(
    sweep: SweepResult, effect: str | None, threshold: float, ax: Axes | None = None
) -> Axes:
    """Plot bands against one parameter, contours against two, or intervals by label."""
    table = sweep.table
    effect_keys = table[get_effect_columns(table)].itertuples(index=False)
    labels = pd.Series(map(format_effect_label, effect_keys), table.index)
    varying = [name for name in sweep.varied if table[name].nunique() > 1]
    is_numeric = all(pd.api.types.is_numeric_dtype(table[name]) for name in varying)
    if len(varying) > 2:
        raise SpecificationError(
            "plot() supports at most two parameters, and this sweep varies "
            f"{format_items(varying)}. "
            "Sweep again with one value for the others, or slice it: dataclasses.replace(sweep, "
            f"table=sweep.table[sweep.table[{varying[-1]!r}] == {table[varying[-1]].iloc[0]}])"
            ".plot()"
        )
    if len(varying) == 2 and is_numeric:
        selected = [select_single_effect(labels, effect)]
    else:
        selected = select_effects(labels, effect, max_defaults=1)
    single_label = f"{_get_estimate_label(table)} and 95% interval"
    tables = {
        label if len(selected) > 1 else single_label: table[labels == label] for label in selected
    }
    effect_name = selected[0] if len(selected) == 1 else selected[0].partition("[")[0]
    effect_title = format_axis_label(sweep.description, effect_name, sweep.scale)
    plotted = varying or list(sweep.varied)
    fixed = [_format_setting(sweep, n, table[n].iloc[0]) for n in sweep.varied if n not in plotted]

    if sweep.kind == "prior" or not is_numeric or not varying:
        row_labels = [
            ", ".join(_format_setting(sweep, name, row[name]) for name in plotted)
            for _, row in table[labels == selected[0]].iterrows()
        ]
        ax = get_or_create_axes(ax, compute_panel_height(row_labels, len(tables)))
        handles = _draw_interval_rows(ax, tables, row_labels, threshold)
        set_labels(ax, effect_title, title=", ".join(fixed))
    elif len(varying) == 1:
        ax = get_or_create_axes(ax)
        handles = _draw_bands(ax, sweep, tables, varying[0], threshold)
        set_labels(ax, _format_parameter_label(sweep, varying[0]), effect_title, ", ".join(fixed))
    else:
        ax = get_or_create_axes(ax, 4.8)
        handles = _draw_contours(ax, sweep, table[labels == selected[0]], varying, threshold)
        x_label, y_label = (_format_parameter_label(sweep, name) for name in varying)
        set_labels(ax, x_label, y_label, "\n".join([effect_title, *fixed]))
    flagged, failed = _select_flagged_and_failed(pd.concat(tables.values()))
    if flags := {flag for text in flagged["flags"] for flag in text.split(", ")}:
        handles[f"Flagged: {', '.join(sorted(flags))}"] = Line2D([], [], **_FLAG_MARKER)
    if len(failed):
        handles["Failed"] = Line2D([], [], **_FAILURE_MARKER)
    add_legend(ax, handles)
    return ax


def _format_parameter_label(sweep: SweepResult, name: str) -> str:
    if sweep.kind == "confounding":
        description = sweep.description
        return f"Error correlation ρ of {description.mediators[0]} and {description.outcome}"
    return f"{name} (per SD)" if sweep.per == "sd" else name


def _format_setting(sweep: SweepResult, name: str, value: float | str) -> str:
    if sweep.kind == "prior":
        return f"Prior scale × {value:g}" if name == "scale" else str(value)
    return f"{name}: {value}" if isinstance(value, str) else f"{name} = {value:g}"


def _format_threshold_label(threshold: float) -> str:
    return f"Threshold: {threshold:g}"


def _select_flagged_and_failed(table: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    has_failed = table["mean"].isna()
    return table[~has_failed & (table["flags"].fillna("") != "")], table[has_failed]


def _mark_flags_and_failures(
    ax: Axes, table: pd.DataFrame, x: str, y: str, failure_transform: Transform
) -> None:
    """Mark rows of ``table`` at columns ``x`` and ``y``.

    For a failed row, ``failure_transform`` must read the ``"mean"`` column in axes coordinates.
    """
    flagged, failed = _select_flagged_and_failed(table)
    # An empty, unclipped line would distort the constrained layout.
    if len(flagged):
        ax.plot(flagged[x], flagged[y], **_FLAG_MARKER)
    if len(failed):
        failed = failed.assign(mean=_FAILURE_OFFSET)
        ax.plot(failed[x], failed[y], transform=failure_transform, **_FAILURE_MARKER)


def _draw_interval_rows(
    ax: Axes, tables: _EffectTables, row_labels: Sequence[str], threshold: float
) -> LegendHandles:
    handles: LegendHandles = {}
    for i, (label, table) in enumerate(tables.items()):
        y = dodge_series(len(row_labels), i, len(tables))
        handles[label] = draw_intervals(
            ax, y, table["mean"], table["lower"], table["upper"], SeriesStyle(i)
        )
        _mark_flags_and_failures(ax, table.assign(_y=y), "mean", "_y", ax.get_yaxis_transform())
    handles[_format_threshold_label(threshold)] = ax.axvline(threshold, **REFERENCE_LINE)
    set_row_labels(ax, row_labels)
    return handles


def _draw_bands(
    ax: Axes, sweep: SweepResult, tables: _EffectTables, parameter: str, threshold: float
) -> LegendHandles:
    handles: LegendHandles = {}
    tipping_values: list[float] = []
    for i, (label, table) in enumerate(tables.items()):
        table, style = table.sort_values(parameter), SeriesStyle(i)
        x, mean, lower, upper = (table[c] for c in (parameter, "mean", "lower", "upper"))
        band = ax.fill_between(x, lower, upper, **style.band)
        line = ax.plot(x, mean, marker=style.marker, markersize=4, **style.line)[0]
        handles[label] = (band, line)
        # The band has zero width at a grid point with no successful neighbour.
        is_isolated = mean.notna() & mean.shift(1).isna() & mean.shift(-1).isna()
        ax.vlines(x[is_isolated], lower[is_isolated], upper[is_isolated], color=style.color)
        _mark_flags_and_failures(ax, table, parameter, "mean", ax.get_xaxis_transform())
        points = find_tipping_points(replace(sweep, table=table), None, threshold, parameter)
        tipping_values += points.loc[points["status"] == "tips", "value"].tolist()
    handles[_format_threshold_label(threshold)] = ax.axhline(threshold, **REFERENCE_LINE)
    reference = sweep.reference[parameter]
    handles[f"The fit: {reference:.3g}"] = ax.axvline(
        reference, color="black", linestyle=":", linewidth=1.2
    )
    if tipping_values:
        label = f"Tipping point: {', '.join(f'{value:.3g}' for value in tipping_values)}"
        handles[label] = ax.plot(
            tipping_values,
            [threshold] * len(tipping_values),
            markeredgecolor="black",
            **_TIPPING_MARKER,
        )[0]
    return handles


def _draw_contours(
    ax: Axes, sweep: SweepResult, table: pd.DataFrame, parameters: Sequence[str], threshold: float
) -> LegendHandles:
    x_name, y_name = parameters
    x, y = (np.linspace(table[name].min(), table[name].max(), 121) for name in parameters)

    def interpolate_column(column: str) -> np.ndarray:
        grid = table.pivot(index=x_name, columns=y_name, values=column)
        interpolator = RegularGridInterpolator((grid.index, grid.columns), grid.to_numpy())
        return np.ma.masked_invalid(interpolator(tuple(np.meshgrid(x, y))))

    # Interpolating the limits separately detects a sign change between adjacent grid points.
    mean, lower, upper = map(interpolate_column, ("mean", "lower", "upper"))
    margin = np.maximum(lower - threshold, threshold - upper)
    region_label, color = f"95% interval includes {threshold:g}", SeriesStyle(0).color
    handles: LegendHandles = {
        _get_estimate_label(table): Line2D([], [], color=color, linewidth=1.2)
    }
    if np.ma.count(mean):
        if margin.min() < 0:
            region = ax.contourf(x, y, margin, [2 * margin.min(), 0], colors="0.93", hatches=["//"])
            region.set(edgecolor="0.7", linewidth=0, gid="includes")
            handles[region_label] = Patch(facecolor="0.93", edgecolor=GRAY, hatch="///")
        else:
            handles[f"No {region_label}"] = Line2D([], [], linestyle="none")
        if margin.min() < 0 < margin.max():
            ax.contour(x, y, margin, [0], colors=ALERT_COLOR, linewidths=2.4)
            handles["Tipping points"] = Line2D([], [], color=ALERT_COLOR, linewidth=2.4)
        contours = ax.contour(x, y, mean, 7, colors=color, linewidths=1.2, linestyles="solid")
        for text in ax.clabel(contours, fontsize="small", colors="black"):
            text.set(path_effects=[withStroke(linewidth=3, foreground="white")], clip_on=False)
    handles["Grid points"] = ax.plot(table[x_name], table[y_name], ".", color=GRAY, markersize=4)[0]
    _mark_flags_and_failures(ax, table, x_name, y_name, ax.transData)
    reference = [sweep.reference[name] for name in parameters]
    handles["The fit"] = ax.plot(*reference, marker="*", markersize=13, color="black", **_MARKER)[0]
    ax.use_sticky_edges = False
    ax.margins(0.04)
    return handles


def _get_estimate_label(table: pd.DataFrame) -> str:
    return "Estimate" if "one_step" in set(table.get("method", ())) else "Posterior mean"
