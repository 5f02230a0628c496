"""A likelihood-ratio test of a square that a formula omits.

A missingness slope can compensate for omitted curvature, so that the replicates match the data.
Refitting with the squared term removes that compensation.
"""

from dataclasses import replace

import numpy as np

from bayesmed.formula.factors import make_centered_factors
from bayesmed.inference.density import Density
from bayesmed.inference.modes.search import find_modes
from bayesmed.priors.distributions import Normal
from bayesmed.specification.graph import Specification
from bayesmed.specification.parameters import Parameter
from bayesmed.specification.submodel import Coefficient


def compute_likelihood_ratio_root(
    spec: Specification, mode: np.ndarray, name: str, parent: str
) -> float:
    """Return the root of the likelihood-ratio statistic for adding ``parent``² to ``name``.

    ``mode`` is θ at the mode of the original model, of shape (parameter,).
    """
    submodel, parameters = spec.submodels[name], spec.parameters
    [factor] = make_centered_factors(spec.variables[parent], False).values()
    variance, index = float(factor(spec.variables[parent].observed_values).var()), len(parameters)
    unit = submodel.family.get_predictor_scales(submodel.variable)[0].unit
    square = Parameter("square", Normal(0.0, unit / variance), "coefficient")
    centred = Coefficient(index, (factor, factor)), Coefficient(index, (), scale=-variance)
    first, *others = submodel.predictors
    extended = replace(
        spec,
        submodels={
            **spec.submodels,
            name: replace(submodel, predictors=(first + centred, *others)),
        },
        parameters=replace(parameters, entries=(*parameters.entries, square)),
    )
    density, modes = find_modes(Density.from_specification(extended))
    thetas = np.vstack([density.constrain_points(modes[0].center), np.append(mode, 0.0)])
    # Both sides are evaluated on the same quadrature rules.
    density, _ = density.refine_quadrature(density.unconstrain_thetas(thetas))
    with_square, without_square = density.program.evaluate_rows(thetas)
    log_ratios = (with_square - without_square) * (1.0 if spec.weights is None else spec.weights)
    return float(np.sqrt(2 * max(log_ratios.sum(), 0)))
