"""Missing at random: response depends only on observed values.

References
----------
Rubin (1976). Inference and missing data. Biometrika 63, 581-592.
"""

from bayesmed.data.names import format_indicator_name
from bayesmed.formula.factors import Factor
from bayesmed.formula.terms import Atom
from bayesmed.priors.distributions import Normal
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.regression import SELECTION_WIDTH
from bayesmed.specification.layout.response_models import ResponseModel, make_response_factors
from bayesmed.specification.mechanisms.presets import Preset
from bayesmed.specification.parameters import Parameter
from bayesmed.specification.roles import Roles
from bayesmed.specification.submodel import Coefficient


class MissingAtRandom(Preset):
    """Response depends on complete variables, and on earlier ones where they are observed."""

    name, title = "MAR", "MAR (missing at random)."

    def list_predictors(self, roles: Roles) -> tuple[str, ...]:
        return roles.downstream

    def add_response_model(self, layout: Layout, model: ResponseModel) -> None:
        super().add_response_model(layout, model)
        if model.name not in layout.shared_indicators:
            for name in model.earlier:
                _add_observed_value(layout, model.formula.response, name)


def _add_observed_value(layout: Layout, response: str, name: str) -> None:
    """Add the product of the variable ``name`` and its indicator to a response model."""
    for suffix, factor in make_response_factors(layout, Atom(name)).items():
        label = f"{response} ~ if_observed({name}){suffix}"
        indices = layout.find_coefficients(response, name)
        entry = Parameter(label, Normal(0.0, SELECTION_WIDTH), "adjustment", disabled_by=indices)
        if index := layout.append_optional(entry, layout.measure_unit((factor,))):
            factors = (factor, Factor(format_indicator_name(name)))
            layout.extend_predictor(response, (Coefficient(index, factors),))
