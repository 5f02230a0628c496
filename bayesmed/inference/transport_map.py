"""Triangular transport maps, and their compiled evaluation.

A map takes x to ``x + offset(t) + output_basis.T @ (L(t) − I) @ input_basis @ (x − center)``, where
t is ``projection_vector @ x`` and L is lower triangular. The last term leaves t unchanged, so the
Jacobian determinant is the derivative of the induced map of t times the product of L's diagonal.
The Jacobian is part of the density, so a poor map reduces efficiency but introduces no bias.

References
----------
Parno and Marzouk (2018), Transport map accelerated Markov chain Monte Carlo.
"""

import math
from dataclasses import dataclass

import numpy as np

from bayesmed._jit.arena import Arena
from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.matrices import add_transposed_product, multiply_matrix_vector
from bayesmed._jit.memory import Floats, allocate_words, call_routine, free_words, get_float_pointer
from bayesmed._jit.records import Record, get_record
from bayesmed._jit.vectors import fill_vector


class TransportRecord(Record):
    """A ``TransportMap``, and the density that it is applied before."""

    inner_routine: int
    inner_record: int
    x_size: int
    free_count: int
    rank: int
    projection_vector: Floats
    knot_count: int
    # By knot: `values` and the offset of t, then the derivatives of both times `knot_spacing`.
    splines: Floats
    input_center: Floats  # input_basis @ center
    input_basis: Floats
    output_basis: Floats
    first_knot: float
    knot_spacing: float


@dataclass(frozen=True, eq=False)
class TransportMap:
    """A map whose offset and L are cubic Hermite splines of t, extrapolated linearly.

    Attributes
    ----------
    projection_vector, center : ndarray, shape (free,)
    input_basis, output_basis : ndarray, shape (rank, free)
    knots : ndarray, shape (knot,)
        Evenly spaced values of t.
    values, derivatives : ndarray, shape (knot, free + rank²)
        The offset, then L in row-major order with the log of its diagonal.
    """

    projection_vector: np.ndarray
    center: np.ndarray
    input_basis: np.ndarray
    output_basis: np.ndarray
    knots: np.ndarray
    values: np.ndarray
    derivatives: np.ndarray

    def wrap_routine(
        self, inner_routine: int, inner_record: int, x_size: int, arena: Arena
    ) -> tuple[int, int]:
        """Return the addresses of a routine and a record that apply this map, then the inner pair.

        Both routines have the signature of ``evaluate_density``, for points of length ``x_size``.
        """
        spacing, free_count = self.knots[1] - self.knots[0], len(self.center)
        splines = [
            np.column_stack([table, table[:, :free_count] @ self.projection_vector])
            for table in (self.values, spacing * self.derivatives)
        ]
        record = TransportRecord(
            inner_routine=inner_routine,
            inner_record=inner_record,
            x_size=x_size,
            free_count=free_count,
            rank=len(self.input_basis),
            projection_vector=arena.store_floats(self.projection_vector),
            knot_count=len(self.knots),
            splines=arena.store_floats(np.hstack(splines)),
            input_center=arena.store_floats(self.input_basis @ self.center),
            input_basis=arena.store_floats(self.input_basis),
            output_basis=arena.store_floats(self.output_basis),
            first_knot=self.knots[0],
            knot_spacing=spacing,
        )
        return evaluate_transported.address, arena.store_record(record)


@helper
def _evaluate_splines(
    transport: TransportRecord, x: Floats, values: Floats, derivatives: Floats, w: Floats
) -> float:
    """Evaluate the splines at the t of ``x``, and return the log Jacobian's derivative in t.

    Parameters
    ----------
    values : output
        The offset, L − I, the offset of t, and the log Jacobian.
    derivatives : output
        Of the first three, with respect to t.
    w : output, shape (rank,)
        ``input_basis @ (x − center)``.
    """
    n, rank = transport.free_count, transport.rank
    t_index, size = n + rank * rank, n + rank * rank + 1
    multiply_matrix_vector(transport.projection_vector, x, 1, n, values)
    scaled_t = (values[0] - transport.first_knot) / transport.knot_spacing
    clipped_t = min(scaled_t, transport.knot_count - 1.0) if scaled_t > 0.0 else 0.0
    knot = min(int(clipped_t), transport.knot_count - 2)
    u, row = clipped_t - knot, transport.splines[2 * size * knot :]
    # On the interval a spline changes by `delta`, and has the end derivatives `m0` and `m1`.
    for i in range(size):
        delta, m0, m1 = row[2 * size + i] - row[i], row[size + i], row[3 * size + i]
        c2, c3 = 3.0 * delta - 2.0 * m0 - m1, m0 + m1 - 2.0 * delta
        derivative = m0 + u * (2.0 * c2 + 3.0 * u * c3)
        values[i] = row[i] + u * (m0 + u * (c2 + u * c3)) + derivative * (scaled_t - clipped_t)
        derivatives[i] = derivative / transport.knot_spacing
    delta = row[2 * size + t_index] - row[t_index]
    m0, m1 = row[size + t_index], row[3 * size + t_index]
    curvature = 6.0 * delta * (1.0 - 2.0 * u) + m0 * (6.0 * u - 4.0) + m1 * (6.0 * u - 2.0)
    spacing, jacobian = transport.knot_spacing, 1.0 + derivatives[t_index]
    grad_t = curvature / (spacing * spacing * jacobian) if scaled_t == clipped_t else 0.0
    values[size] = math.log(jacobian)
    multiply_matrix_vector(transport.input_basis, x, rank, n, w)
    for k in range(rank):
        diagonal = n + k * rank + k
        values[size] += values[diagonal]
        grad_t += derivatives[diagonal]
        scale = math.exp(values[diagonal])
        values[diagonal], derivatives[diagonal] = scale - 1.0, derivatives[diagonal] * scale
        w[k] -= transport.input_center[k]
    return grad_t


@Routine
def evaluate_transported(
    address: int,
    point_count: int,
    points: int,
    thetas: int,
    log_priors: int,
    log_likelihoods: int,
    gradients: int,
) -> None:
    """Evaluate the inner density at the mapped points, and add the log Jacobian to the log prior.

    The arguments are those of ``evaluate_density``, with a ``TransportRecord`` at ``address``.
    """
    transport = get_record(TransportRecord, address)
    x_size, n, rank = transport.x_size, transport.free_count, transport.rank
    size = n + rank * rank + 1
    mapped_points = allocate_words(point_count * (x_size + 1) + 2 * size + 1 + 3 * rank)
    log_jacobians = get_float_pointer(mapped_points, point_count * x_size)
    values = log_jacobians[point_count:]
    derivatives, w = values[size + 1 :], values[2 * size + 1 :]
    a, b = w[rank:], w[2 * rank :]  # temporary vectors
    for index in range(point_count):
        x, mapped = (
            get_float_pointer(points, index * x_size),
            get_float_pointer(mapped_points, index * x_size),
        )
        _evaluate_splines(transport, x, values, derivatives, w)
        for i in range(x_size):
            mapped[i] = x[i] + (values[i] if i < n else 0.0)
        multiply_matrix_vector(values[n:], w, rank, rank, a)
        add_transposed_product(transport.output_basis, a, rank, n, mapped)
        log_jacobians[index] = values[size]
    call_routine(
        transport.inner_routine,
        (
            transport.inner_record,
            point_count,
            mapped_points,
            thetas,
            log_priors,
            log_likelihoods,
            gradients,
        ),
    )
    for index in range(point_count):
        get_float_pointer(log_priors, 2 * index)[0] += log_jacobians[index]
    for index in range(point_count if gradients else 0):
        x, grad_x = (
            get_float_pointer(points, index * x_size),
            get_float_pointer(gradients, index * x_size),
        )
        grad_t = _evaluate_splines(transport, x, values, derivatives, w)
        multiply_matrix_vector(transport.output_basis, grad_x, rank, n, a)
        multiply_matrix_vector(derivatives[n:], w, rank, rank, b)
        for i in range(n):
            grad_t += grad_x[i] * derivatives[i]
        for k in range(rank):
            grad_t += a[k] * b[k]
        fill_vector(b, rank, 0.0)
        add_transposed_product(values[n:], a, rank, rank, b)
        add_transposed_product(transport.input_basis, b, rank, n, grad_x)
        for i in range(n):
            grad_x[i] += grad_t * transport.projection_vector[i]
    free_words(mapped_points)
