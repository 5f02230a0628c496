"""Second derivatives of the log posterior, and the Laplace approximation.

References
----------
Curtis, Powell and Reid (1974), On the estimation of sparse Jacobian matrices.
"""

import numpy as np

from bayesmed.inference.density import Density
from bayesmed.inference.modes.basis import Basis, multiply_blocks
from bayesmed.inference.modes.mode import Mode

MIN_CURVATURE = 0.02
_STEP = 1e-4


def compute_precision(
    density: Density, point: np.ndarray, basis: Basis, *, likelihood: bool = True
) -> tuple[np.ndarray, Basis]:
    """Differentiate the gradient at ``point`` by forward differences, and eliminate the groups.

    One evaluation perturbs the same effect in every group. An entry that depends on a non-finite
    gradient is taken as 0. If ``likelihood`` is False, only the log prior is differentiated.

    Returns
    -------
    precision : ndarray, shape (direction, direction)
        The negative Hessian along the columns of the returned basis: a Schur complement.
    basis : Basis
        Along its columns the group effects follow their conditional mode, and its blocks are
        factors of their conditional covariance.
    """
    (group_count, effect_count, _), dense_count = basis.blocks.shape, basis.columns.shape[1]
    steps = np.zeros((1 + dense_count + effect_count, len(point)))
    steps[1 : 1 + dense_count] = basis.columns.T
    steps[1 + dense_count :, basis.global_count :] = basis.blocks.reshape(
        group_count * effect_count, effect_count
    ).T
    gradients = density(point + _STEP * steps, likelihood=likelihood, gradient=True).gradient
    with np.errstate(invalid="ignore", over="ignore"):
        gradients = basis.project_gradients(gradients)
        hessian = np.nan_to_num((gradients[0] - gradients[1:]) / _STEP, posinf=0, neginf=0)
    precision = hessian[:dense_count, :dense_count]
    if group_count:
        blocks = hessian[dense_count:, dense_count:].T.reshape(basis.blocks.shape)
        factors = factorize_inverse((blocks + blocks.mT) / 2)
        cross = multiply_blocks(factors.mT, hessian[:dense_count, dense_count:])
        columns, blocks = basis.columns.copy(), basis.blocks @ factors
        columns[basis.global_count :] -= multiply_blocks(blocks, cross).T
        precision, basis = precision - cross @ cross.T, Basis(columns, blocks)
    return (precision + precision.T) / 2, basis


def factorize_inverse(precision: np.ndarray, min_curvature: float = MIN_CURVATURE) -> np.ndarray:
    """Return symmetric inverse square roots, with each eigenvalue at least ``min_curvature``."""
    values, vectors = np.linalg.eigh(precision)
    return vectors / np.sqrt(np.maximum(np.abs(values), min_curvature))[..., None, :] @ vectors.mT


def fit_laplace_approximation(
    density: Density, point: np.ndarray, basis: Basis, min_curvature: float = MIN_CURVATURE
) -> Mode:
    """Fit the Laplace approximation at ``point``, with differences along a square ``basis``."""
    precision, basis = compute_precision(density, point, basis)
    inverse = np.linalg.inv(basis.columns[: basis.global_count])
    factor = inverse @ factorize_inverse(inverse.T @ precision @ inverse, min_curvature)
    result = density(point)
    log_posterior, log_likelihood = float(result.log_posterior[0]), float(result.log_likelihood[0])
    return Mode(point, basis.transform_columns(factor), log_posterior, log_likelihood)
