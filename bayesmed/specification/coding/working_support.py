"""The support of a working model: its link, its censoring thresholds and its interior ties."""

import math
from dataclasses import replace

import numpy as np

from bayesmed.data.support import Link, LinkKind, Support
from bayesmed.data.variables import Variable
from bayesmed.errors import DataError

MIN_TIE_COUNT = 3
# An interior value is a point mass from this proportion of the interior values.
_MIN_TIE_PROPORTION = 0.15
_MAX_GRID_SIZE = 1_000


def make_working_support(
    variable: Variable, bounds: tuple[float, float], link_kind: LinkKind
) -> Support:
    """Treat each point mass as a censored interval. A logit link needs finite ``bounds``."""
    observed = variable.observed_values
    values, counts = np.unique(observed, return_counts=True)
    proportions, step = counts / len(observed), _find_step(values)
    is_interior = (bounds[0] < values) & (values < bounds[1])
    if is_interior.sum() < 2:
        raise DataError(
            f"Column {variable.name!r} has {is_interior.sum()} distinct values strictly inside "
            f"its bounds {bounds}. Use family={{{variable.name!r}: 'ordinal'}}."
        )
    # A bound censors up to the nearest other value, so an empty interval beside it is no misfit.
    thresholds, masses = list(bounds), [0.0, 0.0]
    for side, sign in ((0, -1), (-1, 1)):
        if values[side] == bounds[side]:
            nearest, masses[side] = values[is_interior][side], proportions[side]
            margin = step / 2 or min(abs(nearest - bounds[side]) / 2, 0.1 * observed.std())
            thresholds[side] = nearest + sign * margin
    link, width = Link(), bounds[1] - bounds[0]
    if link_kind == LinkKind.LOG:
        link = Link(LinkKind.LOG)
        thresholds[0] = -math.inf if thresholds[0] <= 0 else thresholds[0]
    elif link_kind == LinkKind.LOGIT and math.isfinite(width):
        # A point mass moves the logit's asymptote away, so a censored normal variable stays one.
        below, above = (step / 2 + mass * width for mass in masses)
        link = Link(LinkKind.LOGIT, bounds[0] - below, width + below + above)
        thresholds = [
            t if m else sign * math.inf
            for t, m, sign in zip(thresholds, masses, (-1, 1), strict=True)
        ]
    if link.kind != LinkKind.LOG:
        link = _match_mean_scale(link, observed, (bounds[0] < observed) & (observed < bounds[1]))

    half_steps = (
        np.pad(np.diff(values) if not step else np.full(len(values) - 1, step), 1, "edge") / 2
    )
    floor = max(thresholds[0], -math.inf if link.kind == LinkKind.IDENTITY else link.origin)
    ceiling = min(
        thresholds[1], link.origin + link.width if link.kind == LinkKind.LOGIT else np.inf
    )
    ties = []
    is_tie = is_interior & (
        counts >= max(_MIN_TIE_PROPORTION * counts[is_interior].sum(), MIN_TIE_COUNT)
    )
    for i in np.flatnonzero(is_tie):
        # No narrower than the interval to which a normal distribution would assign this mass.
        value, radius = float(values[i]), 1.25 * proportions[i] * observed.std()
        start = max(value - max(half_steps[i], radius), value - 0.999 * (value - floor))
        stop = min(value + max(half_steps[i + 1], radius), value + 0.999 * (ceiling - value))
        ties.append((value, float(start), float(stop)))
    limits = float(thresholds[0]), float(thresholds[1])
    return Support(link, bounds, limits, tuple(ties), (float(values[0]), step))


def _find_step(values: np.ndarray) -> float:
    """The spacing of the grid on which sorted distinct values lie, or 0 if there is none."""
    step = float(np.diff(values).min())
    grid_indices = (values - values[0]) / step
    if grid_indices[-1] <= _MAX_GRID_SIZE and np.allclose(
        grid_indices, grid_indices.round(), 0, 1e-6
    ):
        return step
    return 1.0 if np.all(values == values.round()) else 0.0


def _match_mean_scale(link: Link, observed: np.ndarray, is_interior: np.ndarray) -> Link:
    """Scale the latent variable by the mean derivative of the value.

    A coefficient is then about its average effect on the mean, which is what priors, fixed values,
    offsets and group effects refer to.
    """
    unit = (observed - link.origin) / link.width
    derivative = link.width * unit * (1 - unit) if link.kind == LinkKind.LOGIT else 1.0
    factor = float(np.mean(derivative * is_interior))
    shift = float(observed.mean() - factor * link.to_latent(observed).mean())
    return replace(link, shift=shift, factor=factor)
