"""Posterior predictive plots: the observed data against replicates with simulated missingness."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import PercentFormatter

from bayesmed.diagnostics.replicates import (
    compute_pattern_proportions,
    draw_subsample_replicates,
    stack_observed_and_replicated,
)
from bayesmed.errors import SpecificationError
from bayesmed.estimators.result import FitResult
from bayesmed.plotting.axes import LegendHandles, add_legend, create_panels, set_labels
from bayesmed.plotting.categorical import (
    compute_panel_height,
    compute_series_spacing,
    dodge_series,
    set_row_labels,
)
from bayesmed.plotting.style import NEUTRAL_BAND, SeriesStyle

_REPLICATE_COUNT, _BIN_COUNT, _MAX_PATTERNS = 200, 20, 8
# By category or bin centre, an array of shape (1 + replicates,) that starts with the observed data.
type _Proportions = Mapping[Any, np.ndarray]
type _ProportionsByArm = Mapping[str, _Proportions]


def plot_predictive(fit: FitResult, axes: Sequence[Axes] | None = None) -> Sequence[Axes]:
    """Plot a panel for each post-baseline variable, and one for the missingness patterns."""
    panels = _compute_panels(fit)
    if axes is None:
        heights = [
            compute_panel_height(_list_categories(by_arm), len(by_arm)) if is_categorical else 2.6
            for _, by_arm, is_categorical in panels
        ]
        axes = create_panels(heights)
    axes = list(np.ravel(np.asarray(axes, dtype=object)))
    if len(axes) != len(panels):
        raise SpecificationError(
            f"ax= requires {len(panels)} axes, one per panel, not {len(axes)}."
        )
    for ax, (name, proportions, is_categorical) in zip(axes, panels, strict=True):
        handles = (_draw_categories if is_categorical else _draw_histogram)(ax, proportions)
        label = "Proportion of observed values" if name else "Proportion of the arm"
        if is_categorical:
            set_labels(ax, label, title=name or "Patterns of missing values")
        else:
            set_labels(ax, name, label)
        if ax is axes[0]:
            handles["95% of replicates"] = Patch(**NEUTRAL_BAND)
            add_legend(ax, handles, f"Observed, by {fit.spec.roles.treatment}")
    return axes


def _compute_panels(fit: FitResult) -> list[tuple[str, _ProportionsByArm, bool]]:
    """Return (variable, proportions, is categorical); the patterns' variable is ``""``."""
    spec, rng = fit.spec, np.random.default_rng(fit.random_seed)
    replicates = draw_subsample_replicates(spec, fit.posterior.flat_theta, rng, _REPLICATE_COUNT)
    masked_values = stack_observed_and_replicated(spec, replicates)
    arms = {arm: m[replicates.rows] for arm, m in spec.arms.items() if m[replicates.rows].any()}
    panels: list[tuple[str, _ProportionsByArm, bool]] = []
    for name, values in masked_values.items():
        levels, grid = spec.variables[name].levels, spec.submodels[name].support.grid
        edges = np.arange(len(levels) + 1) - 0.5 if levels else _compute_bin_edges(values, *grid)
        categories = levels or (edges[1:] + edges[:-1]) / 2
        by_arm = {
            arm: dict(zip(categories, _compute_histograms(values[:, mask], edges).T, strict=True))
            for arm, mask in arms.items()
        }
        panels.append((name, by_arm, bool(levels)))
    patterns = {
        arm: compute_pattern_proportions(
            spec, {name: values[:, mask] for name, values in masked_values.items()}
        )
        for arm, mask in arms.items()
    }
    if any(patterns.values()):
        panels.append(("", _select_frequent_patterns(patterns), True))
    return panels


def _compute_bin_edges(values: np.ndarray, origin: float, step: float) -> np.ndarray:
    """Return bin edges that cover the central 99% of the data and of the replicates.

    Parameters
    ----------
    values : ndarray of shape (1 + replicates, rows)
    origin, step : float
        The lattice of a discrete variable's values; ``step`` is 0 if none is specified.
    """
    quantiles = [np.nanquantile(part, [0.005, 0.995]) for part in (values[0], values[1:])]
    lower, upper = np.min(quantiles), np.max(quantiles)
    if step or np.all(np.nan_to_num(values[0]) % 1 == 0) or lower == upper:
        # Every bin contains the same number of lattice points.
        origin, step = (origin, step) if step else (0.0, 1.0)
        width = step * max(np.ceil((upper - lower) / step / _BIN_COUNT), 1)
        first_edge = origin + step * (np.floor((lower - origin) / step) - 0.5)
        return np.arange(first_edge, upper + width, width)
    return np.linspace(lower, upper, _BIN_COUNT + 1)


def _compute_histograms(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    """Map (data sets, rows) values to (data sets, bins) proportions of the non-missing values."""
    observed_values = [row[~np.isnan(row)] for row in values]
    return np.array([np.histogram(row, edges)[0] / max(len(row), 1) for row in observed_values])


def _list_categories(by_arm: _ProportionsByArm) -> list[Any]:
    return list(dict.fromkeys(name for proportions in by_arm.values() for name in proportions))


def _select_frequent_patterns(by_arm: _ProportionsByArm) -> _ProportionsByArm:
    """Restrict every arm to the ``_MAX_PATTERNS`` patterns that are most frequent in the data."""
    zeros = np.zeros_like(next(p for proportions in by_arm.values() for p in proportions.values()))
    names = _list_categories(by_arm)
    names.sort(key=lambda name: -sum(p.get(name, zeros)[0] for p in by_arm.values()))
    return {arm: {n: p.get(n, zeros) for n in names[:_MAX_PATTERNS]} for arm, p in by_arm.items()}


def _summarize_proportions(proportions: _Proportions) -> np.ndarray:
    """Return the observed proportions and the replicates' 95% limits, of shape (3, categories)."""
    table = np.array(list(proportions.values())).T
    return np.vstack([table[0], np.quantile(table[1:], [0.025, 0.975], axis=0)])


def _draw_categories(ax: Axes, by_arm: _ProportionsByArm) -> LegendHandles:
    names, bar_height = _list_categories(by_arm), 0.9 * compute_series_spacing(len(by_arm))
    handles: LegendHandles = {}
    for i, (arm, proportions) in enumerate(by_arm.items()):
        observed, lower, upper = _summarize_proportions(proportions)
        y, style = dodge_series(len(names), i, len(by_arm)), SeriesStyle(i)
        ax.barh(y, upper - lower, bar_height, lower, color=style.color, alpha=0.35, linewidth=0)
        handles[arm] = ax.plot(observed, y, markersize=5, clip_on=False, **style.point)[0]
    set_row_labels(ax, [f"{name:g}" if isinstance(name, float) else name for name in names])
    ax.use_sticky_edges = False
    ax.set_xlim(left=0)
    ax.xaxis.set_major_formatter(PercentFormatter(1))
    return handles


def _draw_histogram(ax: Axes, by_arm: _ProportionsByArm) -> LegendHandles:
    handles: LegendHandles = {}
    for i, (arm, proportions) in enumerate(by_arm.items()):
        observed, lower, upper = _summarize_proportions(proportions)
        x, style = list(proportions), SeriesStyle(i)
        ax.fill_between(x, lower, upper, **style.band)
        handles[arm] = ax.plot(x, observed, marker=style.marker, markersize=4, **style.line)[0]
    ax.set_ylim(bottom=0)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    return handles
