"""The compiled log posterior on unconstrained coordinates x.

``priors.kernel`` maps x to ψ, where the priors apply. A sparse linear map takes ψ to θ, where the
likelihood applies. Latent values follow the parameters in both x and θ, untransformed.
"""

from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import (
    Floats,
    Integers,
    Pointer,
    allocate_words,
    call_routine,
    free_words,
    get_float_pointer,
)
from bayesmed._jit.records import Record, get_record
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.records import ProgramRecord, Task
from bayesmed.priors.group_transform import GroupRecord
from bayesmed.priors.kernel import PriorRecord, backpropagate_priors, evaluate_priors


class DensityRecord(Record):
    """A log posterior."""

    likelihood_routine: int
    program: Pointer[ProgramRecord]
    constant: float  # the log likelihood that `program` omits
    row_weights: Floats
    priors: Pointer[PriorRecord]
    prior_count: int  # the remaining free coordinates are those of `groups`
    groups: Pointer[GroupRecord]
    group_routine: int
    free_count: int
    latent_count: int
    parameter_count: int
    fixed_psi: Floats  # ψ with zeros for the free parameters
    rows: Integers  # with `columns` and `values`, the linear map in coordinate (COO) format
    columns: Integers
    values: Floats
    nonzero_count: int


@helper
def _constrain_point(
    density: DensityRecord, x: Floats, psi: Floats, theta: Floats, log_priors: Floats
) -> None:
    """Write ``psi``, ``theta`` and the log priors of x and of ψ."""
    for j in range(density.parameter_count):
        psi[j], theta[j] = density.fixed_psi[j], 0.0
    log_priors[0], log_priors[1] = evaluate_priors(density.priors, density.prior_count, x, psi)
    if density.groups:
        arguments = density.groups, x[density.prior_count :], psi, log_priors, 0, 0
        call_routine(density.group_routine, arguments)
    rows, columns = density.rows, density.columns
    for k in range(density.nonzero_count):
        theta[rows[k]] += density.values[k] * psi[columns[k]]
    for i in range(density.latent_count):
        theta[density.parameter_count + i] = x[density.free_count + i]


@helper
def _backpropagate_point(
    density: DensityRecord,
    x: Floats,
    psi: Floats,
    grad_theta: Floats,
    grad_psi: Floats,
    grad_x: Floats,
) -> None:
    """Write ``grad_x`` from the log likelihood's ``grad_theta``. ``grad_psi`` is a temporary."""
    fill_vector(grad_psi, density.parameter_count, 0.0)
    rows, columns = density.rows, density.columns
    for k in range(density.nonzero_count):
        grad_psi[columns[k]] += density.values[k] * grad_theta[rows[k]]
    if density.groups:
        start = density.prior_count
        call_routine(
            density.group_routine, (density.groups, x[start:], psi, 0, grad_psi, grad_x[start:])
        )
    backpropagate_priors(density.priors, density.prior_count, x, psi, grad_psi, grad_x)
    for i in range(density.latent_count):
        grad_x[density.free_count + i] = grad_theta[density.parameter_count + i]


@Routine
def evaluate_density(
    address: int,
    point_count: int,
    points: int,
    thetas: int,
    log_priors: int,
    log_likelihoods: int,
    gradients: int,
) -> None:
    """Evaluate the ``DensityRecord`` at ``address``. Arrays are passed by address.

    Parameters
    ----------
    points : shape (point_count, free + latent)
    thetas : output, shape (point_count, parameter + latent)
    log_priors : output, shape (point_count, 2)
        Of x and of ψ.
    log_likelihoods : output, shape (point_count,), or 0 to omit the likelihood
    gradients : output with the shape of ``points``, or 0 to omit them
    """
    density = get_record(DensityRecord, address)
    x_size, psi_size = density.free_count + density.latent_count, density.parameter_count
    theta_size = psi_size + density.latent_count
    grad_thetas, psis = (
        allocate_words(point_count * theta_size),
        allocate_words(point_count * psi_size),
    )
    grad_psi = allocate_words(psi_size)
    fill_vector(get_float_pointer(grad_thetas, 0), point_count * theta_size, 0.0)
    for i in range(point_count):
        x, psi = get_float_pointer(points, i * x_size), get_float_pointer(psis, i * psi_size)
        theta, out = get_float_pointer(thetas, i * theta_size), get_float_pointer(log_priors, 2 * i)
        _constrain_point(density, x, psi, theta, out)
    if log_likelihoods:
        fill_vector(get_float_pointer(log_likelihoods, 0), point_count, density.constant)
        task = Task.GRADIENT.value if gradients else Task.LOG_DENSITY.value
        program, weights = density.program, density.row_weights
        call_routine(
            density.likelihood_routine,
            (program, task, point_count, thetas, weights, log_likelihoods, 0, grad_thetas, 0),
        )
    for i in range(point_count if gradients else 0):
        x, psi = get_float_pointer(points, i * x_size), get_float_pointer(psis, i * psi_size)
        grad_theta, grad_x = (
            get_float_pointer(grad_thetas, i * theta_size),
            get_float_pointer(gradients, i * x_size),
        )
        _backpropagate_point(density, x, psi, grad_theta, get_float_pointer(grad_psi, 0), grad_x)
    for allocation in (grad_thetas, psis, grad_psi):
        free_words(allocation)
