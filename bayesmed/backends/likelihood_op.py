"""The compiled likelihood as a PyTensor Op."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numba
import numpy as np
import pytensor.tensor as pt
from pytensor.graph import Apply, Op, Variable
from pytensor.link.numba.dispatch.basic import (
    generate_fallback_impl,
    register_funcify_and_cache_key,
)

from bayesmed._jit import bounds
from bayesmed._jit.memory import call_routine
from bayesmed.likelihood.kernel.interpreter import run_program
from bayesmed.likelihood.kernel.records import Task
from bayesmed.likelihood.observed import build_marginal_program
from bayesmed.likelihood.program import Program, RefinementLevels
from bayesmed.specification.graph import Specification


class PicklableLikelihood:
    """A likelihood program that is rebuilt when unpickled, for chains in other processes.

    Parameters
    ----------
    spec : Specification
    refinement_levels
        The quadrature refinement level of each integration axis.
    """

    def __init__(self, spec: Specification, refinement_levels: RefinementLevels) -> None:
        self.spec, self.refinement_levels = spec, refinement_levels

    def __reduce__(self) -> tuple[Any, ...]:
        return PicklableLikelihood, (self.spec, self.refinement_levels)

    @cached_property
    def program(self) -> Program:
        marginal = build_marginal_program(self.spec)
        return Program(
            marginal.patterns, marginal.theta_size, marginal.row_count, self.refinement_levels
        )


class RowLogLikelihood(Op):
    """Maps θ to the log likelihood of each row, and (θ, row weights) to the weighted gradient.

    θ and the gradient have shape (parameter_count,). The log likelihood and the weights have
    shape (row_count,).
    """

    def __init__(self, likelihood: PicklableLikelihood) -> None:
        self.likelihood = likelihood

    def make_node(self, *inputs: pt.TensorLike) -> Apply:
        vectors = [pt.as_tensor_variable(vector).astype("float64") for vector in inputs]
        program = self.likelihood.program
        size = program.row_count if len(inputs) == 1 else program.theta_size
        return Apply(self, vectors, [pt.tensor(dtype="float64", shape=(size,))])

    def perform(
        self, node: Apply, inputs: Sequence[np.ndarray], output_storage: list[list[Any]]
    ) -> None:
        program, theta = self.likelihood.program, inputs[0][None]
        result = (
            program.evaluate_rows(theta)
            if len(inputs) == 1
            else program.compute_gradient(theta, inputs[1])[1]
        )
        output_storage[0][0] = result[0]

    def pullback(
        self,
        inputs: Sequence[Variable],
        outputs: Sequence[Variable],
        cotangents: Sequence[Variable],
    ) -> list[Any]:
        if len(inputs) == 2:
            raise NotImplementedError("The likelihood has no second derivative in PyTensor.")
        return [self(inputs[0], cotangents[0])]


@register_funcify_and_cache_key(RowLogLikelihood)
def _funcify_row_log_likelihood(
    op: RowLogLikelihood, node: Apply, **kwargs: Any
) -> tuple[Callable[..., np.ndarray], None]:
    """Return the Numba implementation of ``op``, and no cache key."""
    if bounds.ENABLED:  # `perform` registers the arrays and raises any fault
        return generate_fallback_impl(op, node, **kwargs), None
    program = op.likelihood.program
    # The closures below own the tables through `address`.
    address, row_count, parameter_count = program.address, program.row_count, program.theta_size
    kernel, value_task, gradient_task = (
        run_program.address,
        int(Task.LOG_DENSITY),
        int(Task.GRADIENT),
    )

    @numba.njit
    def compute_row_values(theta: np.ndarray) -> np.ndarray:
        if theta.shape != (parameter_count,):
            raise ValueError("theta must have the shape (parameter_count,).")
        buffer = np.concatenate((np.zeros(row_count), theta))  # [output, θ]
        base = np.int64(buffer.ctypes.data)
        call_routine(kernel, (address, value_task, 1, base + 8 * row_count, 0, 0, base, 0, 0))
        return buffer[:row_count]

    @numba.njit
    def compute_gradient(theta: np.ndarray, weights: np.ndarray) -> np.ndarray:
        if theta.shape != (parameter_count,) or weights.shape != (row_count,):
            raise ValueError("theta and weights must have shapes (parameter_count,), (row_count,).")
        # [gradient, total log likelihood, θ, weights]
        buffer = np.concatenate((np.zeros(parameter_count + 1), theta, weights))
        base = np.int64(buffer.ctypes.data)
        total = base + 8 * parameter_count
        weights_address = total + 8 * (parameter_count + 1)
        call_routine(
            kernel, (address, gradient_task, 1, total + 8, weights_address, total, 0, base, 0)
        )
        return buffer[:parameter_count]

    # `address` is valid only in this process, so the compiled functions must not be cached.
    return (compute_row_values if len(node.inputs) == 1 else compute_gradient), None
