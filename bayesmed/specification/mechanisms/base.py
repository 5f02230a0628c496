"""The protocol of a missingness mechanism.

References
----------
Little and Rubin (2019). Statistical Analysis with Missing Data, 3rd edition.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

import numpy as np

from bayesmed._utils.messages import suggest_choices
from bayesmed.data.names import format_indicator_name, normalize_name
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Family
from bayesmed.formula.terms import Atom, Formula, Term, deduplicate_terms
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.response_models import ResponseModel, add_logistic_response
from bayesmed.specification.roles import Roles


@dataclass(frozen=True)
class ResponseContext:
    """The inputs from which a mechanism makes its response formulas."""

    roles: Roles
    variables: Mapping[str, Variable]
    families: Mapping[str, Family]
    adjustment_terms: tuple[Term, ...]  # the treatment and the covariates, except shadow variables
    written: Mapping[str, Formula]  # the parsed `written_models`
    exclusion: tuple[Term, ...]  # the parsed `exclusion_columns`
    selection_variables: tuple[str, ...]  # the result of `select_variables`

    def make_auxiliary_terms(self, name: str) -> list[Term]:
        """Each auxiliary variable that is observed for a non-respondent, and its indicator."""
        terms: list[Term] = []
        for auxiliary in (self.variables[other] for other in self.roles.auxiliary):
            if not auxiliary.missing_mask[self.variables[name].missing_mask].all():
                is_duplicate = self.has_same_pattern(auxiliary.name, [t[0].variable for t in terms])
                terms.append((Atom(auxiliary.name),))
                if auxiliary.has_missing and not is_duplicate:
                    terms.append((Atom(format_indicator_name(auxiliary.name)),))
        return terms

    def has_same_pattern(self, name: str, others: Sequence[str]) -> bool:
        """Whether one of the columns in ``others`` is missing in the same rows as ``name``."""
        masks = (self.variables[other].missing_mask for other in others if other in self.variables)
        return any(np.array_equal(self.variables[name].missing_mask, mask) for mask in masks)


class Mechanism(Protocol):
    """A model of the response indicators. The defaults are ignorable logistic regressions.

    A subclass sets ``name`` and overrides what differs. ``build_specification`` calls
    ``validate_data``, ``select_variables``, ``make_response_formulas``, ``add_response_model`` and
    ``make_overrides``, in that order. A mechanism with options is a frozen dataclass.

    Attributes
    ----------
    name : str
        The key in the registry and in saved files.
    is_preset : bool
        Whether ``missingness=`` accepts ``name`` as a string.
    is_complete_case : bool
        Whether incomplete rows are dropped.
    is_selection_model : bool
        Whether response is modelled given the values. If False, the values are modelled given
        response, so ``add_response_model`` may add indicators to the variables' predictors.
    has_correlated_errors : bool
        Whether the error of each selection variable correlates with that of its response.
    """

    name: ClassVar[str]
    is_preset: ClassVar[bool] = False
    is_complete_case: ClassVar[bool] = False
    is_selection_model: ClassVar[bool] = True
    has_correlated_errors: ClassVar[bool] = False

    @property
    def title(self) -> str:
        """The sentence that names the mechanism in a report."""
        return f"{self.name} (missing not at random)."

    @property
    def written_models(self) -> Mapping[str, str]:
        """The right sides of the user's response formulas, by variable."""
        return {}

    @property
    def exclusion_columns(self) -> tuple[str, ...]:
        """The columns that predict only response."""
        return ()

    def validate_data(self, roles: Roles, variables: Mapping[str, Variable]) -> None:
        """Raise ``SpecificationError`` if the mechanism does not apply to these variables."""
        for name in map(normalize_name, self.written_models):
            if name not in variables:
                raise SpecificationError(
                    f"missingness names {name!r}, which is not in the model. "
                    + suggest_choices(name, variables)
                )

    def select_variables(self, incomplete: Sequence[str]) -> tuple[str, ...]:
        """The selection variables: those of ``incomplete`` that have a special response model."""
        return ()

    def make_response_formulas(self, context: ResponseContext) -> dict[str, Formula]:
        """The response formula of each incomplete downstream variable, and the written ones."""
        variables, formulas, earlier = context.variables, {}, list[str]()
        complete = [n for n in self.list_predictors(context.roles) if not variables[n].has_missing]
        for name in (n for n in context.roles.downstream if variables[n].has_missing):
            causes = self.list_causes(
                context, name, [Atom(format_indicator_name(n)) for n in earlier]
            )
            terms = [
                *((atom,) for atom in causes),
                *context.adjustment_terms,
                *((Atom(other),) for other in complete),
                *context.make_auxiliary_terms(name),
            ]
            formulas[name] = Formula(format_indicator_name(name), deduplicate_terms(terms))
            # Identical indicators would be collinear.
            if not context.has_same_pattern(name, earlier):
                earlier.append(name)
        return formulas | {n: f for n, f in context.written.items() if variables[n].has_missing}

    def list_causes(self, context: ResponseContext, name: str, earlier: list[Atom]) -> list[Atom]:
        """The leading terms of the response formula of ``name``, given the earlier indicators."""
        return earlier

    def list_predictors(self, roles: Roles) -> tuple[str, ...]:
        """The downstream variables that enter every response formula if they are complete."""
        # A mediator or the outcome is omitted, because it may be the shadow variable.
        return roles.post_treatment

    def add_response_model(self, layout: Layout, model: ResponseModel) -> None:
        """Add the submodel and the parameters of one response indicator to ``layout``."""
        add_logistic_response(layout, model)

    def make_overrides(self, treatment: Variable) -> tuple[dict[str, Any], dict[str, Any]]:
        """Priors and fixed values by parameter name; ``priors=`` and ``fixed=`` override them."""
        return {}, {}


Missingness = str | Mapping[str, str] | Mechanism | None


def validate_incomplete(mechanism: Mechanism, names: Iterable[str], valid: Sequence[str]) -> None:
    """Raise unless ``names`` are all in ``valid``, the incomplete downstream variables."""
    for name in names:
        if name not in valid:
            choices = f"{suggest_choices(name, valid)} " if valid else ""
            raise SpecificationError(
                f"{type(mechanism).__name__} names {name!r}, which is not a mediator or outcome "
                f"with missing values. {choices}For an incomplete treatment or covariate, fit "
                "with missingness='MAR', then vary its missingness with "
                f"fit.sensitivity({{'observed({name}) ~ {name}': [-1, 0, 1]}})."
            )
