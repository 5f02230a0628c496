"""Heckman's selection model.

References
----------
Heckman (1979). Sample selection bias as a specification error. Econometrica 47, 153-161.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from bayesmed._utils.sequences import to_name_tuple
from bayesmed.data.support import LinkKind
from bayesmed.errors import SpecificationError
from bayesmed.families.bernoulli import Probit
from bayesmed.families.continuous_base import Continuous
from bayesmed.families.heckman import BinaryHeckman, ContinuousHeckman
from bayesmed.formula.factors import Factor, Operation
from bayesmed.formula.terms import Formula, deduplicate_terms
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.regression import add_regression
from bayesmed.specification.layout.response_models import ResponseModel
from bayesmed.specification.mechanisms.base import Mechanism, ResponseContext, validate_incomplete
from bayesmed.specification.parameters import ONE
from bayesmed.specification.submodel import Coefficient, Submodel


@dataclass(frozen=True)
class Heckman(Mechanism):
    """Heckman's selection model: a variable's error and its response's error correlate by ρ.

    Parameters
    ----------
    variables : str, list of str, or dict, optional
        The mediators or outcome that select this way; by default each incomplete one. A dict
        maps each to the right side of its probit response model. Other missing values are MAR.
    exclusion : str or list of str, optional
        Columns that affect response but not the variable. They join the response model.

    Notes
    -----
    ρ is the coefficient ``"observed(y) ~ rho"``: it accepts a fixed value, a sweep or a prior.

    Examples
    --------
    >>> Heckman("y", exclusion="calls")
    Heckman(variables='y', exclusion='calls')
    """

    variables: str | Sequence[str] | Mapping[str, str] | None = None
    exclusion: str | Sequence[str] = ()

    name, title, has_correlated_errors = "heckman", "Heckman selection.", True

    @property
    def written_models(self) -> Mapping[str, str]:
        return self.variables if isinstance(self.variables, Mapping) else {}

    @property
    def exclusion_columns(self) -> tuple[str, ...]:
        return to_name_tuple(self.exclusion)

    def select_variables(self, incomplete: Sequence[str]) -> tuple[str, ...]:
        validate_incomplete(self, to_name_tuple(self.variables), incomplete)
        return to_name_tuple(self.variables) or tuple(incomplete)

    def make_response_formulas(self, context: ResponseContext) -> dict[str, Formula]:
        formulas = super().make_response_formulas(context)
        for name in context.selection_variables:
            # ρ is the correlation of errors given baseline variables alone, as Heckman defined it.
            default = (*context.adjustment_terms, *context.make_auxiliary_terms(name))
            terms = formulas[name].terms if name in context.written else default
            formulas[name] = Formula(
                formulas[name].response, deduplicate_terms(terms + context.exclusion)
            )
        return formulas

    def add_response_model(self, layout: Layout, model: ResponseModel) -> None:
        if model.is_selected:
            _add_correlated_probit(layout, model.formula, layout.submodels[model.name])
        else:
            super().add_response_model(layout, model)


def _add_correlated_probit(layout: Layout, formula: Formula, source: Submodel) -> None:
    """Add a probit response model whose error correlates with that of ``source``."""
    name, family, link = source.name, source.family, source.support.link
    if not (family.kernels.normal_score or isinstance(family, Probit)):
        raise SpecificationError(
            f"Heckman needs a normal error in {name!r}, which the {family.name} family "
            "lacks. Use 'flexible', 'gaussian', 'sinh_arcsinh', 'lognormal' or 'probit', or "
            "another missingness model."
        )
    probit = ContinuousHeckman(family) if isinstance(family, Continuous) else BinaryHeckman()
    response = add_regression(layout, formula, probit)
    latent = Factor(name, argument=-link.shift / link.factor, multiplier=link.factor)
    latent = Factor(name, Operation.LOG) if link.kind == LinkKind.LOG else latent
    layout.submodels[response.name] = replace(
        response,
        predictors=(*response.predictors, source.predictors[0], (Coefficient(ONE, (latent,)),)),
        aux_indices=source.aux_indices + response.aux_indices,
        aux_indices_by_arm=tuple(
            indices + response.aux_indices for indices in source.aux_indices_by_arm
        ),
        modifiers=source.modifiers,
    )
