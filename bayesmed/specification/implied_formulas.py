"""The formulas that follow from the data, and from the names in ``fixed=`` and ``priors=``."""

from collections.abc import Mapping

import numpy as np

from bayesmed.data.names import parse_indicator_name
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.formula.terms import Atom, Formula
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas
from bayesmed.specification.layout.modifiers import MAX_UNSHRUNK_COVARIATES
from bayesmed.specification.roles import Roles

_MIN_SPLINE_VALUES, _MIN_SPLINE_ROWS = 20, 200


def make_baseline_formulas(roles: Roles, variables: Mapping[str, Variable]) -> list[Formula]:
    """Regress each incomplete baseline variable on the more complete ones, treatment included.

    The user writes no formula for these, so a few complete continuous covariates enter as splines.
    """
    order = sorted(roles.baseline, key=lambda name: variables[name].missing_mask.sum())
    atoms = {name: Atom(name) for name in order}
    continuous = [
        name
        for name in roles.covariates
        if not variables[name].has_missing and not variables[name].levels
        if len(np.unique(variables[name].values)) >= _MIN_SPLINE_VALUES
    ]
    if len(continuous) <= MAX_UNSHRUNK_COVARIATES:
        atoms |= {name: Atom(name, "ns", 3.0) for name in continuous}
    formulas = []
    for index, name in enumerate(order):
        has_splines = len(variables[name].observed_values) >= _MIN_SPLINE_ROWS
        terms = tuple((atoms[p] if has_splines else Atom(p),) for p in order[:index])
        formulas += [Formula(name, terms)] * variables[name].has_missing
    return formulas


def extend_response_formulas(
    assumed: Mapping[str, Formula], parsed: ParsedFormulas, variables: Mapping[str, Variable]
) -> tuple[dict[str, Formula], dict[str, float]]:
    """Append to the ``assumed`` formulas the terms that only ``fixed=`` or ``priors=`` name.

    Returns
    -------
    formulas : dict of str to Formula
        The response formulas, by variable.
    fixed : dict of str to float
        Zero for each term appended to an assumed formula; the user overrides the named columns.
    """
    formulas, fixed = dict(assumed), dict[str, float]()
    incomplete = {name for name, variable in variables.items() if variable.has_missing}
    for name, added in parsed.added.items():
        if name not in incomplete:
            raise SpecificationError(
                f"{added.response} has no model, because {name!r} is not a variable with missing "
                "values."
            )
        default = tuple(t for t in parsed.adjustment_terms if all(a.variable != name for a in t))
        terms = assumed[name].terms if name in assumed else default
        existing = {frozenset(map(str, term)) for term in terms}
        new_terms = tuple(t for t in added.terms if frozenset(map(str, t)) not in existing)
        formulas[name] = Formula(added.response, terms + new_terms)
        if name in assumed:
            fixed |= {f"{added.response} ~ {':'.join(map(str, t))}": 0.0 for t in new_terms}
    for formula in formulas.values():
        for parent in filter(None, map(parse_indicator_name, formula.variables)):
            if parent not in incomplete:
                raise SpecificationError(
                    f"The model of {formula.response} uses observed({parent}), but {parent!r} is "
                    "not a variable with missing values. Remove the term."
                )
    return formulas, fixed
