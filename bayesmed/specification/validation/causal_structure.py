"""Validate the causal order of the formulas, and that each arm has observed values."""

from collections.abc import Mapping

import numpy as np

from bayesmed._utils.messages import format_items
from bayesmed.data.names import parse_indicator_name
from bayesmed.data.variables import Variable
from bayesmed.errors import DataError, SpecificationError
from bayesmed.formula.terms import Formula
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas
from bayesmed.specification.roles import Roles


def validate_formulas(parsed: ParsedFormulas) -> None:
    """Raise unless each cause precedes its effects, and the treatment affects a mediator."""
    roles, order = parsed.roles, parsed.roles.path
    if repeated := sorted({name for name in order if order.count(name) > 1}):
        raise SpecificationError(
            f"{format_items(repeated)} has two roles. Use a separate column for each."
        )
    for index, name in enumerate(roles.downstream):
        scale = parsed.scales.get(name, Formula(name, ()))
        for parent in (*parsed.structural[name].variables, *scale.variables):
            if parse_indicator_name(parent):
                raise SpecificationError(
                    f"{parent} cannot predict {name!r}. Use missingness=bm.PatternMixture(...)."
                )
            if parent in roles.downstream[index:]:
                raise SpecificationError(
                    f"The formulas form a cycle or are out of order: {name!r} depends on "
                    f"{parent!r}, which does not come before it in {' → '.join(order)}."
                )
    for mediator in roles.mediators:
        if not any(mediator in formula.variables for formula in parsed.structural.values()):
            raise SpecificationError(
                f"The mediator {mediator!r} is not in the formula of {roles.outcome!r}. Add it."
            )
    first_causes = (*roles.post_treatment, *roles.mediators)
    if not any(roles.treatment in parsed.structural[name].variables for name in first_causes):
        raise SpecificationError(
            f"The treatment {roles.treatment!r} is not in the formula of {roles.mediators[0]!r}, "
            "so nothing can be mediated. Add it."
        )
    if roles.groups in (*order, *roles.covariates, *roles.auxiliary):
        raise SpecificationError(
            f"groups={roles.groups!r} already adds group intercepts to every submodel. Remove it "
            "from the formulas."
        )


def validate_arms(variables: Mapping[str, Variable], roles: Roles) -> None:
    """Raise if a downstream variable is never observed in some arm."""
    treatment = variables[roles.treatment]
    for name in roles.downstream:
        codes = set(np.unique(treatment.values[~variables[name].missing_mask]))
        if unobserved := [arm for code, arm in enumerate(treatment.levels) if code not in codes]:
            raise DataError(
                f"Column {name!r} is never observed in the arm {format_items(unobserved)} of "
                f"{treatment.name!r}, so no effect can be estimated there. Remove that arm."
            )
