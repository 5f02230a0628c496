"""Figures of a model that require no fit: its missingness patterns and its graph."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from bayesmed.plotting.axes import LegendHandles, add_legend, get_or_create_axes, set_labels
from bayesmed.plotting.categorical import (
    compute_panel_height,
    compute_series_spacing,
    dodge_series,
    set_row_labels,
)
from bayesmed.plotting.diagram import Box, draw_diagram
from bayesmed.plotting.style import ALERT_COLOR, GRAY, ArtistProperties, SeriesStyle
from bayesmed.specification.description import merge_rare_patterns
from bayesmed.specification.graph import Specification

_MAX_COVARIATES = 5
_COVARIATES_KEY = ""  # of the vertex that stands for all covariates; not a valid column name
# Each kind of vertex or edge is identified by its legend label.
_COMPLETE, _INCOMPLETE, _INDICATOR = "Fully observed", "Has missing values", "Response indicator"
_VERTEX_STYLES: dict[str, ArtistProperties] = {
    _COMPLETE: {"facecolor": "white", "edgecolor": "black"},
    _INCOMPLETE: {"facecolor": "white", "edgecolor": "black", "linestyle": "--"},
    _INDICATOR: {"facecolor": "0.88", "edgecolor": GRAY},
}
_DEPENDENCE, _ADJUSTMENT = "Dependence", "From covariates"
_SELECTION, _RHO, _DELTA = "From a missing value", "Correlated errors (ρ)", "Shift if missing (δ)"
_HIGHLIGHT: ArtistProperties = {"color": ALERT_COLOR, "linewidth": 2.6, "zorder": 2.5}
_EDGE_STYLES: dict[str, ArtistProperties] = {
    _DEPENDENCE: {"color": "0.15", "linewidth": 1.1, "zorder": 2},
    _ADJUSTMENT: {"color": "0.65", "linewidth": 0.8},
    _SELECTION: _HIGHLIGHT,
    _RHO: _HIGHLIGHT,
    _DELTA: _HIGHLIGHT,
}


def plot_patterns(table: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot each arm's proportion in each pattern, from row counts by (pattern, arm)."""
    table = merge_rare_patterns(table)
    patterns, arm_count = list(table.index), table.shape[1]
    ax = get_or_create_axes(ax, compute_panel_height(patterns, arm_count + 1))
    handles: LegendHandles = {}
    for i, (arm, counts) in enumerate(table.items()):
        bars = ax.barh(
            dodge_series(len(patterns), i, arm_count),
            counts / max(counts.sum(), 1),
            compute_series_spacing(arm_count),
            linewidth=0.6,
            **SeriesStyle(i).area,
        )
        ax.bar_label(bars, [f"{count:,}" for count in counts], padding=3, fontsize="small")
        handles[f"{arm} (n = {counts.sum():,})"] = bars
    set_row_labels(ax, patterns)
    ax.margins(x=0.22)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    set_labels(ax, "Proportion of the arm")
    add_legend(ax, handles, str(table.columns.name))
    return ax


def plot_graph(spec: Specification, ax: Axes | None = None) -> Axes:
    """Plot the variables in causal order, above their response indicators."""
    vertices, edges = _make_vertices(spec), _classify_edges(spec)
    arrows = {
        edge: _EDGE_STYLES[kind] | {"arrowstyle": "<|-|>" if kind == _RHO else "-|>"}
        for edge, kind in edges.items()
    }
    ax = draw_diagram(vertices, _VERTEX_STYLES, arrows, ax)
    kinds = {*(vertex.kind for vertex in vertices.values()), *edges.values()}
    handles: LegendHandles = {k: Patch(**s) for k, s in _VERTEX_STYLES.items() if k in kinds}
    handles |= {k: Line2D([], [], **s) for k, s in _EDGE_STYLES.items() if k in kinds}
    add_legend(ax, handles, inside=True)
    return ax


def _list_adjustment_variables(spec: Specification) -> list[str]:
    return [*spec.roles.covariates, *filter(None, [spec.roles.groups])]


def _make_vertices(spec: Specification) -> dict[str, Box]:
    def classify_vertex(*names: str) -> str:
        return _INCOMPLETE if any(spec.variables[name].has_missing for name in names) else _COMPLETE

    causal_order = [spec.roles.treatment, *spec.roles.downstream]
    vertices = {
        name: Box(name, j, float(0 < j < len(causal_order) - 1), classify_vertex(name))
        for j, name in enumerate(causal_order)
    }
    if names := _list_adjustment_variables(spec):
        omitted_count = len(names) - _MAX_COVARIATES
        text = ", ".join(names[:_MAX_COVARIATES]) + f" and {omitted_count} more" * (
            omitted_count > 0
        )
        vertices[_COVARIATES_KEY] = Box(text, 0, -1, classify_vertex(*names))
    for j, name in enumerate(spec.roles.auxiliary):
        vertices[name] = Box(name, len(causal_order), -0.6 - 0.8 * j, classify_vertex(name))
    next_column = 0  # for the indicators of baseline variables, from right to left
    for name in spec.submodels:
        if (variable := spec.indicators.get(name)) in spec.roles.downstream:
            vertices[name] = Box(name, causal_order.index(variable), -1.6, _INDICATOR)
        elif variable:
            vertices[name] = Box(name, next_column, -2.2, _INDICATOR)
            next_column -= 1
    return vertices


def _classify_edges(spec: Specification) -> dict[tuple[str, str], str]:
    """Return the kind of each edge, by (source, target)."""
    adjustment_variables, indicators, edges = _list_adjustment_variables(spec), spec.indicators, {}
    for name, submodel in spec.submodels.items():
        if name in spec.roles.baseline:  # an imputation model, with no causal interpretation
            continue
        variable = indicators.get(name)
        # A slope or a δ that is fixed at zero has no edge.
        active_parents = {
            factor.variable
            for predictor in submodel.predictors
            for coefficient in predictor
            for factor in coefficient.factors
            if spec.parameters.entries[coefficient.index].fixed != 0
        }
        conditions = [parent for parent, _ in submodel.implied_by]
        for parent in (
            *filter(None, [spec.roles.groups]),
            *submodel.formula.variables,
            *conditions,
        ):
            if parent in indicators and parent not in spec.submodels:  # of an auxiliary variable
                continue
            is_adjustment = parent in adjustment_variables
            edge = (_COVARIATES_KEY if is_adjustment else parent, name)
            if (
                variable
                and parent in spec.incomplete
                and parent in (variable, *spec.roles.downstream)
            ):
                if parent in active_parents:
                    edges[edge] = _SELECTION
            else:
                edges.setdefault(edge, _ADJUSTMENT if is_adjustment else _DEPENDENCE)
        # The remaining edges appear in no formula.
        edges |= {(p, name): _RHO for p in (*submodel.residuals.values(), *submodel.associated)}
        if spec.mechanism.has_correlated_errors and variable in spec.selection_variables:
            edges[variable, name] = _RHO
        elif not variable:
            edges |= {(p, name): _DELTA for p in sorted(active_parents) if p in indicators}
    return edges
