"""Figures of a fit's posterior draws."""

import re
from collections.abc import Sequence

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from scipy import stats

from bayesmed._utils.validation import require_choice
from bayesmed.diagnostics.checks.multimodality import select_reported_modes
from bayesmed.diagnostics.prior_posterior import compute_marginal_prior, find_min_contraction_index
from bayesmed.effects.request import Request
from bayesmed.effects.summary import format_effect_label, stack_effects
from bayesmed.errors import SpecificationError
from bayesmed.estimators.bayesian import estimate_effects
from bayesmed.estimators.result import FitResult
from bayesmed.inference.draws import thin_draws
from bayesmed.plotting.axes import LegendHandles, add_legend, get_or_create_axes, set_labels
from bayesmed.plotting.naming import (
    format_axis_label,
    format_contrast,
    format_effect_title,
    select_effects,
)
from bayesmed.plotting.style import NEUTRAL_BAND, REFERENCE_LINE, ArtistProperties, SeriesStyle

_MAX_SCATTER_DRAWS, _MAX_KDE_DRAWS = 1_500, 4_000  # per mode
_MEAN_MARKER: ArtistProperties = {"markersize": 9, "markerfacecolor": "white", "markeredgewidth": 2}


def plot_effects(
    fit: FitResult, effects: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Plot posterior densities, shaded over their 95% intervals."""
    draws, modes = _flatten_effects(fit.effects), fit.diagnosis.modes
    selected = select_effects(draws, effects)
    ax = get_or_create_axes(ax)
    handles: LegendHandles = {}
    mode_handles: LegendHandles = {}
    for i, name in enumerate(selected):
        style = SeriesStyle(i)
        handles[format_effect_title(name)] = _draw_density(ax, fit, draws[name], style)
        # A mode of low mass is invisible in the density, yet its likelihood may be as high.
        if len(modes) > 1 and name in modes:
            for k, (mean, weight) in enumerate(zip(modes[name], modes["weight"], strict=True)):
                marker: ArtistProperties = SeriesStyle(k).point | {"markeredgecolor": "black"}
                ax.plot(mean, 0, zorder=4, clip_on=False, markerfacecolor=style.color, **marker)
                mode_handles[_format_mode_label(k, weight)] = Line2D(
                    [], [], markerfacecolor="white", **marker
                )
    handles["95% interval"] = Patch(**NEUTRAL_BAND)
    ax.axvline(0, **REFERENCE_LINE)
    ax.set_ylim(bottom=0)
    description = fit.description
    set_labels(
        ax, format_axis_label(description), "Posterior density", format_contrast(description)
    )
    add_legend(ax, handles | mode_handles)
    return ax


def plot_modes(
    fit: FitResult, slope: str | None = None, effect: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot each mode's draws of an effect against a missingness slope.

    By default, the slope and the main effect with the largest absolute correlation are plotted.
    """
    posterior, draws = fit.posterior, _flatten_effects(fit.effects)
    slope_indices = _find_slopes(fit) if slope is None else [_find_coefficient(fit, "slope", slope)]
    names = select_effects(draws, effect)
    mode_draws = {k: _select_mode_draws(fit, k, draws) for k in select_reported_modes(posterior)}

    def compute_correlation(pair: tuple[int, str]) -> float:
        # The modes are not weighted by mass, which favours the pair that separates them.
        x = np.concatenate([theta[:, pair[0]] for theta, _ in mode_draws.values()])
        y = np.concatenate([effects[pair[1]] for _, effects in mode_draws.values()])
        return abs(np.corrcoef(x, y)[0, 1]) if np.ptp(x) and np.ptp(y) else 0.0

    index, name = max(((i, n) for i in slope_indices for n in names), key=compute_correlation)
    ax = get_or_create_axes(ax)
    handles: LegendHandles = {}
    for i, (k, (theta, effects)) in enumerate(mode_draws.items()):
        style, mode = SeriesStyle(i), posterior.modes[k]
        x, y, label = theta[:, index], effects[name], _format_mode_label(i, mode.weight)
        if not len(x):  # the fit was saved without data, so the mode's effects are unavailable
            handles[label] = ax.axvline(mode.theta[:, index].mean(), **style.line)
            continue
        ax.plot(x, y, markersize=3, alpha=0.35, markeredgewidth=0, **style.point)
        handles[label] = ax.plot(x.mean(), y.mean(), zorder=3, **_MEAN_MARKER, **style.point)[0]
    set_labels(ax, fit.parameter_names[index], format_axis_label(fit.description, name))
    add_legend(ax, handles, "Draws and their mean")
    return ax


def plot_prior_posterior(fit: FitResult, name: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot one coefficient's prior and posterior densities, in the units of the data."""
    parameters, theta = fit.spec.parameters, _flatten_coefficients(fit)
    index = (
        find_min_contraction_index(parameters, theta)
        if name is None
        else _find_coefficient(fit, "name", name)
    )
    draws, prior = theta[:, index], compute_marginal_prior(parameters, index)
    ax = get_or_create_axes(ax)
    handles: LegendHandles = {
        "Posterior, with its 95% interval": _draw_density(ax, fit, draws, SeriesStyle(0))
    }
    if prior is None:
        handles["Prior: flat"] = Line2D([], [], linestyle="none")
    else:
        # Limit the x range, or a diffuse prior would reduce the posterior to a vertical line.
        margin = 3 * np.ptp(draws)
        lower, upper = np.quantile(prior.draws, [0.005, 0.995]).clip(
            draws.min() - margin, draws.max() + margin
        )
        x = np.linspace(min(lower, draws.min()), max(upper, draws.max()), 300)
        handles["Prior"] = ax.plot(x, prior.compute_density(x), **SeriesStyle(1).line)[0]
    ax.set_ylim(bottom=0)
    set_labels(ax, fit.parameter_names[index], "Density")
    add_legend(ax, handles)
    return ax


def _flatten_effects(effects: xr.Dataset) -> dict[str, np.ndarray]:
    """Return each scalar effect's draws by label, with the chains concatenated."""
    index, draws = stack_effects(effects)
    return {format_effect_label(name): draws[..., j].ravel() for j, name in enumerate(index)}


def _flatten_coefficients(fit: FitResult) -> np.ndarray:
    return fit.coefficients.reshape(-1, len(fit.parameter_names))


def _get_mode_indices(fit: FitResult) -> np.ndarray:
    return fit.posterior.statistics["mode"].ravel()


def _format_mode_label(index: int, weight: float) -> str:
    mass = "< 0.1%" if weight < 0.001 else "> 99.9%" if 0.999 < weight < 1 else f"{weight:.1%}"
    return f"Mode {index}: mass {mass}"


def _draw_density(ax: Axes, fit: FitResult, draws: np.ndarray, style: SeriesStyle) -> Line2D:
    """Draw a Gaussian kernel density estimate of ``draws``, one value per draw of ``fit``.

    Each mode has a separate rule-of-thumb bandwidth, because a common one would oversmooth.

    References
    ----------
    Silverman (1986). Density Estimation for Statistics and Data Analysis, section 3.4.
    """
    mode_indices = _get_mode_indices(fit)
    components = [draws[mode_indices == k] for k in np.unique(mode_indices)]
    components = [c for c in components if stats.iqr(c) > 1e-12 * np.abs(c).max()]
    if not components:
        return ax.axvline(draws[0], **style.line)
    interval = np.quantile(draws, [0.025, 0.975])
    ranges = [np.quantile(values, [0.0005, 0.9995]) for values in [draws, *components]]
    x = np.union1d(interval, [np.linspace(lower, upper, 200) for lower, upper in ranges])
    y = np.zeros(len(x))
    for component in components:
        sample = thin_draws(component, _MAX_KDE_DRAWS)
        scale = min(sample.std(), stats.iqr(component) / 1.34)
        kernels = stats.norm.pdf(x[:, None], sample, 1.06 * scale * len(sample) ** -0.2)
        y += kernels.mean(axis=1) * len(component) / len(draws)
    ax.fill_between(x, y, where=(interval[0] <= x) & (x <= interval[1]), **style.band)
    return ax.plot(x, y, **style.line)[0]


def _select_mode_draws(
    fit: FitResult, mode_index: int, pooled_effects: dict[str, np.ndarray]
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return one mode's (draws, parameters) coefficients, and its effects by label.

    The draws stored with the mode are used if they outnumber its pooled draws.
    """
    rows = thin_draws(np.flatnonzero(_get_mode_indices(fit) == mode_index), _MAX_SCATTER_DRAWS)
    theta = fit.posterior.modes[mode_index].theta
    if len(rows) >= len(theta) or fit.optional_model is None:
        return _flatten_coefficients(fit)[rows], {n: d[rows] for n, d in pooled_effects.items()}
    coefficients, effects = estimate_effects(fit.spec, theta[None], Request(), fit.random_seed)
    return coefficients[0], _flatten_effects(effects)


def _find_free_parameters(fit: FitResult) -> dict[str, int]:
    """Return the index in θ, by name, of each parameter whose draws vary."""
    is_free = np.ptp(fit.posterior.flat_theta, axis=0) > 1e-12
    return {name: i for i, name in enumerate(fit.parameter_names) if is_free[i]}


def _find_coefficient(fit: FitResult, argument: str, name: str) -> int:
    """Return the index in θ of ``name``, which the user passed as ``argument``."""
    # Normalising whitespace and quotes requires the model.
    if fit.optional_model and len(indices := fit.spec.parameters.find_indices(name)) == 1:
        name = fit.parameter_names[indices[0]]
    free_parameters = _find_free_parameters(fit)
    if name in fit.parameter_names[2:] and name not in free_parameters:
        raise SpecificationError(f"{argument}={name!r} is fixed, so it has no posterior to plot.")
    require_choice(argument, name, free_parameters)
    return free_parameters[name]


def _find_slopes(fit: FitResult) -> list[int]:
    """Return the indices in θ of the free missingness slopes."""
    if fit.optional_model:
        indices = fit.spec.parameters.slope_indices
    else:  # a fit saved without data has parameter names but no roles
        terms = "|".join(map(re.escape, [*fit.description.mediators, fit.description.outcome]))
        pattern = rf"observed\(.* ~ `?(rho|{terms})(?!\w)|.* ~ delta(\[|$)"
        indices = [i for name, i in _find_free_parameters(fit).items() if re.match(pattern, name)]
    if not indices:
        raise SpecificationError(
            "This fit estimates no missingness slope. Pass another coefficient, such as "
            f"slope={list(_find_free_parameters(fit))[-1]!r}."
        )
    return indices
