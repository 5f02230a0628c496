"""The observed data as one PyMC random variable."""

from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.logprob.abstract import _logprob
from pytensor.graph import Constant
from pytensor.raise_op import CheckAndRaise
from pytensor.tensor.random.op import RandomVariable

from bayesmed.backends.likelihood_op import PicklableLikelihood, RowLogLikelihood
from bayesmed.errors import SpecificationError
from bayesmed.predictive.replicate import draw_replicates
from bayesmed.specification.graph import Specification

_OTHER_DATA_MESSAGE = (
    "The likelihood of to_pymc('marginalize') is compiled for the model's data, and observed_data "
    "has other values. Use model.replace(data=...).to_pymc(), or to_pymc('latent')."
)


class ObservedDataRV(RandomVariable):
    """The modelled columns given θ.

    ``pm.CustomDist`` would create this class at run time and register its log density in the
    current process only, so that an unpickled model would have none.
    """

    __props__ = (*RandomVariable.__props__, "likelihood")  # type: ignore[assignment]
    name, signature, dtype = "observed_data", "(p),(v)->(v)", "float64"
    _print_name = ("ObservedData", r"\operatorname{ObservedData}")

    def __init__(self, likelihood: PicklableLikelihood, **properties: Any) -> None:
        super().__init__(**properties)
        self.likelihood = likelihood

    def rng_fn(self, rng: np.random.Generator, *parameters: Any, **options: Any) -> np.ndarray:
        spec = self.likelihood.spec
        replicated = draw_replicates(
            spec, parameters[0].reshape(1, -1), rng, np.arange(spec.row_count)
        )
        return np.column_stack(
            [replicated.get_masked_values(name)[0] for name in list_modelled_variables(spec)]
        )


@_logprob.register(ObservedDataRV)
def _build_logp(
    op: ObservedDataRV, values: Any, rng: Any, size: Any, *parameters: Any, **_: Any
) -> Any:
    spec, [value] = op.likelihood.spec, values
    weights, data = spec.likelihood_weights, stack_columns(spec)
    row_values = RowLogLikelihood(op.likelihood)(pt.flatten(parameters[0]))
    if not isinstance(value, Constant):
        is_equal = pt.eq(value, data) | (pt.isnan(value) & np.isnan(data))
        row_values = CheckAndRaise(ValueError, _OTHER_DATA_MESSAGE)(row_values, is_equal.all())
    elif not np.array_equal(value.data, data, equal_nan=True):
        raise SpecificationError(_OTHER_DATA_MESSAGE)
    return pt.mul(row_values, 1.0 if weights is None else weights)


class ObservedData(pm.Distribution):
    """The PyMC distribution of ``ObservedDataRV``."""

    rv_type = ObservedDataRV

    @classmethod
    def dist(cls, *parameters: Any, **options: Any) -> Any:
        return super().dist(parameters, **options)

    @classmethod
    def rv_op(cls, *parameters: Any, likelihood: PicklableLikelihood, **options: Any) -> Any:
        options.setdefault("rng", pt.random.shared_rng(seed=None))
        return ObservedDataRV(likelihood)(*parameters, return_next_rng=True, **options)[1]


def list_modelled_variables(spec: Specification) -> list[str]:
    """Return the columns of ``ObservedData``: non-baseline variables and response indicators."""
    return [name for name in spec.submodels if name not in spec.roles.baseline]


def stack_columns(spec: Specification) -> np.ndarray:
    """Return the value of ``ObservedData``, of shape (row, variable), with NaN where missing."""
    return np.column_stack([spec.values[name] for name in list_modelled_variables(spec)])
