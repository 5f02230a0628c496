"""Kernel: adaptive quadrature, which relocates each row's rule to the mode of its integrand.

References
----------
Naylor, J. C. and Smith, A. F. M. (1982). Applications of a method for the efficient computation of
posterior distributions. Applied Statistics 31, 214–225.

Liu, Q. and Pierce, D. A. (1994). A note on Gauss–Hermite quadrature. Biometrika 81, 624–629.
"""

import math

from bayesmed._jit.compiling import helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import log
from bayesmed._jit.vectors import fill_vector
from bayesmed.likelihood.kernel.log_density import add_log_density
from bayesmed.likelihood.kernel.nodes import set_node_values
from bayesmed.likelihood.kernel.records import Block, IntegrationAxis

# A lower curvature indicates a multimodal integrand, for which the generator's scale is better.
_MIN_PRECISION = 0.6


@helper
def _evaluate_probes(block: Block, axis: IntegrationAxis, uses_surrogates: bool) -> Floats:
    """Return the log integrand at center + (−1, 0, 1) × scale, over (parent states, 3, rows)."""
    state_count, out = 3 * axis.parent_state_count, block.probe_log_density
    fill_vector(out, state_count * block.row_count, 0.0)
    needs_grad, block.needs_grad = block.needs_grad, False
    probes, zeros = axis.points[axis.size :], axis.log_weights[axis.size :]
    set_node_values(block, axis, probes, zeros, 3, 0, False, out)
    for j in range(axis.first_evaluated, axis.centering_count):
        submodel = axis.submodels[j]
        routine = submodel.surrogate_density if j and uses_surrogates else submodel.log_density
        add_log_density(block, submodel, routine, axis.depth, state_count, out)
    block.needs_grad = needs_grad
    return out


@helper
def update_centers(block: Block, axis: IntegrationAxis) -> bool:
    """Take one step on ``block.center`` and ``block.scale``, and return whether they converged.

    A parabola through three log densities determines a Newton step and a curvature. It is exact
    for normal errors, and needs no derivative from any family. If the axis allows several steps,
    they are damped, and the scale shrinks quickly only while the probes bracket the mode.
    """
    row_count, log_densities = block.row_count, _evaluate_probes(block, axis, True)
    unconverged_count, is_damped = 0, axis.max_centering_steps > 1
    for parent in range(axis.parent_state_count):
        probes = log_densities[3 * parent * row_count :]
        center, scale = block.center[parent * row_count :], block.scale[parent * row_count :]
        for i in range(row_count):
            left, middle, right = probes[i], probes[row_count + i], probes[2 * row_count + i]
            old = scale[i]
            precision = min(max((2.0 * middle - left - right) / (old * old), _MIN_PRECISION), 1e12)
            step, new = 0.5 * (right - left) / (old * precision), 1.0 / math.sqrt(precision)
            is_bracketed = (middle >= left) & (middle >= right)
            unconverged_count += (abs(step) > 0.6 * old) | (new < 0.6 * old) | (new > 1.6 * old)
            if is_damped:
                new = max(new, 0.25 * old) if is_bracketed else min(max(new, 0.8 * old), 2.0 * old)
                step = min(max(step, -1.5 * old), 1.5 * old)
            center[i], scale[i] = min(max(center[i] + step, -12.0), 12.0), new
    return unconverged_count == 0


@helper
def reset_outlier_centers(block: Block, axis: IntegrationAxis) -> None:
    """Reset a distant center if a heavy-tailed child's value is more probably an outlier."""
    row_count, center, scale, saved = block.row_count, block.center, block.scale, block.saved_scale
    n = axis.parent_state_count * row_count
    for i in range(n):  # the outer probes are then at zero and at the center
        saved[i], scale[i], center[i] = scale[i], abs(center[i]) / 2 + 1e-9, center[i] / 2
    probes = _evaluate_probes(block, axis, False)
    for i in range(n):
        left = i // row_count * 3 * row_count + i % row_count
        log_ratio = math.copysign(1.0, center[i]) * (probes[left + 2 * row_count] - probes[left])
        is_outlier = abs(center[i]) > 0.75 and log_ratio + log(saved[i]) < 0.0
        center[i], scale[i] = (0.0, 1.0) if is_outlier else (2 * center[i], saved[i])
