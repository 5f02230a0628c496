"""Local optimisation of the log posterior.

Throughout, a point has shape (free,). The columns of a ``basis`` span the directions to optimise,
and precondition them: each is about one posterior SD long.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from bayesmed.errors import FitError
from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.modes.basis import Basis
from bayesmed.inference.modes.curvature import compute_precision, fit_laplace_approximation
from bayesmed.inference.modes.mode import Mode
from bayesmed.priors.group_transform import GroupTransform

# The nats by which the profile path between two separate modes must fall below the lower one.
MIN_BARRIER = 2.0
_MAX_REFINEMENTS, _MAX_TRANSFORM_UPDATES = 3, 6


def maximize_log_posterior(
    density: Density, start: np.ndarray, basis: Basis, gradient_tolerance: float = 0.02
) -> tuple[np.ndarray, float]:
    """Maximise over ``start + basis @ u`` by L-BFGS; return the optimum and its log density."""
    last_finite_loss = np.inf

    def compute_loss(u: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal last_finite_loss
        evaluation = density(start + basis.combine_directions(u), gradient=True)
        with np.errstate(invalid="ignore", over="ignore"):  # checked next
            loss = -evaluation.log_posterior[0]
            gradient = -basis.project_gradients(evaluation.gradient[0])
        if not (np.isfinite(loss) and np.isfinite(gradient).all()):
            return last_finite_loss + 1e4, u  # makes the line search backtrack
        last_finite_loss = loss
        return loss, gradient

    def stop_if_expired(_: np.ndarray) -> None:
        if is_expired():
            raise StopIteration

    result = minimize(
        compute_loss,
        np.zeros(basis.direction_count),
        jac=True,
        method="L-BFGS-B",
        callback=stop_if_expired,
        options={
            "gtol": gradient_tolerance,
            "ftol": 1e-14,
            "maxcor": 25,
            "maxiter": 1000,
            "maxls": 12,
        },
    )
    return start + basis.combine_directions(result.x), -result.fun


def maximize_with_refinement(
    density: Density, start: np.ndarray, basis: Basis, gradient_tolerance: float = 0.02
) -> tuple[Density, np.ndarray, float]:
    """Repeat ``maximize_log_posterior`` on finer rules while quadrature error causes the optimum.

    A coarse rule overestimates the likelihood at large coefficients, which attracts the optimiser.
    Refining fully at such a point would slow every later evaluation.

    Returns the density on the last rules, the optimum and its log density.
    """
    for _ in range(_MAX_REFINEMENTS):
        point, log_density = maximize_log_posterior(density, start, basis, gradient_tolerance)
        finer, _ = density.refine_quadrature(
            point, tolerance_multiplier=10, max_steps=2, is_provisional=True
        )
        if finer is density or log_density - finer(point).log_posterior[0] < MIN_BARRIER:
            return density, point, log_density
        density = finer
    return density, point, float(density(point).log_posterior[0])


def refine_at_optimum(density: Density, point: np.ndarray) -> Density:
    """Refine the quadrature at ``point`` to the accuracy that comparing modes requires."""
    return density.refine_quadrature(point, tolerance_multiplier=5, is_provisional=True)[0]


def find_mode(density: Density, start: np.ndarray, basis: Basis) -> tuple[Density, Mode]:
    """Alternate optimisation and quadrature refinement; return the refined density and its mode."""
    if basis.blocks.size:
        density, start, basis = _fit_group_transform(density, start, basis)
    for _ in range(6):
        density, point, _ = maximize_with_refinement(density, start, basis)
        finer = refine_at_optimum(density, point)
        mode = fit_laplace_approximation(finer, point, basis)
        if not np.isfinite(mode.log_posterior):
            raise FitError(
                "The log posterior is not finite at the initial point. Check fixed= and priors=."
            )
        gradient = finer(point, gradient=True).gradient[0] @ mode.covariance_factor
        if np.linalg.norm(gradient) < 0.25 or is_expired():
            return finer, mode
        density, start, basis = finer, point, mode.basis
    return density, mode


def _fit_group_transform(
    density: Density, point: np.ndarray, basis: Basis
) -> tuple[Density, np.ndarray, Basis]:
    """Alternate optimisation with updates of ``Density.group_transform``, until the SDs converge.

    Once the effects are standardised given their SDs, the joint mode has the marginal mode of those
    SDs. In a fixed parameterisation it would be degenerate, so they are fixed at first.
    """
    identity = np.eye(basis.global_count)
    for _ in range(_MAX_TRANSFORM_UPDATES):
        fixed = density.find_coordinates("spread", "association")[
            : 0 if density.group_transform else None
        ]
        point, _ = maximize_log_posterior(
            density, point, basis.constrain_columns(identity[fixed]), 0.1
        )
        blocks = compute_precision(density, point, Basis(basis.columns[:, :0], basis.blocks))[
            1
        ].blocks
        theta, parameters = density.constrain_points(point)[0], density.parameters
        previous = density.group_transform or GroupTransform.create_noncentered(
            **parameters.group_layout
        )
        transform = previous.refit_approximation(parameters.compute_psi(theta), blocks)
        density = replace(density, group_transform=transform)
        point = density.unconstrain_thetas(theta)[0]
        basis = fit_laplace_approximation(density, point, basis).basis
        if np.allclose(transform.typical_sds, previous.typical_sds, 0.1, 0) or is_expired():
            break
    return density, point, basis
