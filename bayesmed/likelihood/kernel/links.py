"""Kernel: the compiled equivalent of ``data.support.Link``."""

from bayesmed._jit.compiling import helper, inline
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp, log
from bayesmed.data.support import MAX_LOGIT, LinkKind
from bayesmed.likelihood.kernel.records import LinkRecord


@helper
def map_from_latent(link: LinkRecord, n: int, values: Floats) -> None:
    """Map ``n`` latent values to the variable's units, in place."""
    origin, width, shift, inverse = link.origin, link.width, link.shift, 1.0 / link.factor
    for i in range(n):
        values[i] = (values[i] - shift) * inverse
    for i in range(n if link.kind == LinkKind.LOG else 0):
        values[i] = exp(values[i])
    for i in range(n if link.kind == LinkKind.LOGIT else 0):
        values[i] = 1.0 / (1.0 + exp(-min(max(values[i], -MAX_LOGIT), MAX_LOGIT)))
    for i in range(n):
        values[i] = origin + width * values[i]


@helper
def map_to_latent(link: LinkRecord, n: int, values: Floats, out: Floats) -> None:
    """Write the latent values of ``n`` values."""
    origin, inverse, shift, factor = link.origin, 1.0 / link.width, link.shift, link.factor
    for i in range(n):
        out[i] = (values[i] - origin) * inverse
    for i in range(n if link.kind == LinkKind.LOGIT else 0):
        out[i] = out[i] / (1.0 - out[i])
    for i in range(n if link.kind != LinkKind.IDENTITY else 0):
        out[i] = log(out[i])
    for i in range(n):
        out[i] = shift + factor * out[i]


@inline
def differentiate_link(link: LinkRecord, value: float) -> tuple[float, float]:
    """Return the Jacobian d value / d latent, and d log(Jacobian) / d latent."""
    unit = (value - link.origin) / link.width
    # g⁻¹ has derivative 1, u or u (1 − u), so all three links are one quadratic in u.
    constant = 1.0 if link.kind == LinkKind.IDENTITY else 0.0
    square = 1.0 if link.kind == LinkKind.LOGIT else 0.0
    jacobian = constant + (1.0 - constant) * unit * (1.0 - square * unit)
    log_jacobian_grad = (1.0 - constant) * (1.0 - 2.0 * square * unit)
    return jacobian * link.width / link.factor, log_jacobian_grad / link.factor
