"""PyMC distributions that are defined by a standard normal score. Import it only when needed."""

from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import SymbolicRandomVariable, _support_point
from pymc.logprob.abstract import _logcdf, _logprob
from pymc.pytensorf import collect_default_updates

from bayesmed.families.base import Tensor, Tensors
from bayesmed.families.continuous_base import Continuous


class NormalTransformRV(SymbolicRandomVariable):
    """``location + family.compute_error(z, aux)`` for a standard normal z.

    Its inputs are the location, ``aux`` and an RNG. ``pm.CustomDist`` would create this class at
    run time, and ``pickle`` could not find it.
    """

    default_output = 0
    family: Continuous


def make_normal_transform(family: Continuous, eta: Tensors, aux: Tensors) -> Tensor:
    """Return the distribution of a family from its ``compute_error`` and ``compute_normal_score``.

    Both must use only arithmetic and the NumPy ufuncs that accept PyTensor variables.
    """
    parameters = [pt.as_tensor_variable(x) for x in (eta[0], *aux)]
    location, *inner_aux = inputs = [x.type() for x in parameters]
    values = location + family.compute_error(pm.Normal.dist(shape=location.shape), inner_aux)
    [(rng, next_rng)] = collect_default_updates(inputs=inputs, outputs=[values]).items()
    op = NormalTransformRV(
        inputs=[*inputs, rng],
        outputs=[values, next_rng],
        extended_signature="()," * len(inputs) + "[rng]->(),[rng]",
    )
    op.family, op.name = family, type(family).__name__
    op._print_name = op.name, rf"\operatorname{{{op.name}}}"
    return op(*parameters, rng)


@_logprob.register(NormalTransformRV)
def _build_logp(op: NormalTransformRV, values: Tensors, *inputs: Tensor, **_: Any) -> Tensor:
    error = values[0] - inputs[0]
    z = op.family.compute_normal_score(error, inputs[1:-1])
    return pm.logp(pm.Normal.dist(), z) + pt.log(pt.grad(z.sum(), error))


@_logcdf.register(NormalTransformRV)
def _build_logcdf(op: NormalTransformRV, value: Tensor, *inputs: Tensor, **_: Any) -> Tensor:
    z = op.family.compute_normal_score(value - inputs[0], inputs[1:-1])
    return pm.logcdf(pm.Normal.dist(), z)


@_support_point.register(NormalTransformRV)
def _get_support_point(op: NormalTransformRV, variable: Tensor, *inputs: Tensor) -> Tensor:
    return inputs[0]


def make_probit_distribution(predictor: Tensor) -> Tensor:
    """Return Bernoulli(Φ(``predictor``)), through its log-odds, which is stable in both tails."""
    normal = pm.Normal.dist()
    return pm.Bernoulli.dist(logit_p=pm.logcdf(normal, predictor) - pm.logcdf(normal, -predictor))
