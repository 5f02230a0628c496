"""A specification as a ``pm.Model`` whose likelihood is the compiled kernel."""

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmed.backends.likelihood_op import PicklableLikelihood
from bayesmed.backends.observed_data import ObservedData, list_modelled_variables, stack_columns
from bayesmed.backends.picklable_model import PicklableModel
from bayesmed.backends.prior_variables import PriorFunctions, build_theta
from bayesmed.inference.density import Density
from bayesmed.inference.modes.search import find_modes
from bayesmed.specification.graph import Specification


def build_marginal_model(spec: Specification, priors: PriorFunctions) -> pm.Model:
    """Build the model, with the missing values summed or integrated out.

    It sets no initial values, because PyMC's model transforms reject a model that has any.
    """
    density, modes = find_modes(Density.from_specification(spec))
    # PyMC cannot refine the quadrature while sampling, so the tolerance is 20 times tighter.
    for mode in modes:
        z = 1.5 * np.random.default_rng(0).standard_normal((12, density.free_count))
        density, _ = density.refine_quadrature(
            mode.unwhiten_draws(z), mode.covariance_factor, tolerance_multiplier=0.05
        )
    variable_names = list_modelled_variables(spec)
    with PicklableModel(coords={"row": spec.rows, "variable": variable_names}) as model:
        ObservedData(
            "observed_data",
            build_theta(spec.parameters, priors),
            np.zeros(len(variable_names)),  # only its length is used, for shape inference
            likelihood=PicklableLikelihood(spec, density.program.refinement_levels),
            observed=pt.constant(stack_columns(spec)),  # PyMC would impute the NaN of an array
            dims=("row", "variable"),
        )
    return model
