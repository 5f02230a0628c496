"""What each response indicator depends on, read from the specification's response models."""

from dataclasses import dataclass

import numpy as np

from bayesmed._utils.messages import format_items
from bayesmed.errors import SpecificationError
from bayesmed.formula.factors import multiply_factors
from bayesmed.specification.graph import Specification

_REMEDY = "Use 'MAR' or 'A1' to 'A4', hold the slopes with fixed=, or use Model.fit."


@dataclass(frozen=True, eq=False)
class ResponsePlan:
    """The log-odds of observing one variable: g(``inputs``) + ``offset`` + ``columns`` γ.

    The model applies to the rows in which every earlier variable is observed.

    Attributes
    ----------
    name : str
    inputs : tuple of str
        The variables besides the treatment on which the learned function g depends.
    parents : frozenset of str
        Every variable and indicator on which response depends, through fixed terms too.
    offset : ndarray of shape (rows,)
        The terms that ``fixed=`` holds; 0 where they are missing.
    columns : dict of str to ndarray of shape (rows,)
        By slope name, a function of the variable in the data's units; NaN where it is missing.
    is_by_arm : bool
        Whether the slopes differ with the treatment.
    """

    name: str
    inputs: tuple[str, ...]
    parents: frozenset[str]
    offset: np.ndarray
    columns: dict[str, np.ndarray]
    is_by_arm: bool


def plan_responses(spec: Specification) -> list[ResponsePlan]:
    """Plan each incomplete variable's response model in causal order, or raise if unsupported."""
    roles = spec.roles
    if others := [name for name in spec.incomplete if name not in roles.downstream]:
        raise SpecificationError(
            f"The one-step estimator does not support missing values in the treatment, a covariate "
            f"or an auxiliary variable, and {format_items(others)} has some. Use Model.fit, which "
            "models them; or fill them in, with a 'missing' level or an indicator column."
        )
    if spec.incomplete and (
        spec.mechanism.has_correlated_errors or not spec.mechanism.is_selection_model
    ):
        raise SpecificationError(
            f"The one-step estimator does not support {type(spec.mechanism).__name__}. Use 'MAR' "
            "or 'A1' to 'A4', or Model.fit."
        )
    names = [name for name in roles.downstream if name in spec.incomplete]
    plans = [_plan_response(spec, name, names[index + 1 :]) for index, name in enumerate(names)]
    upstream = [plan for plan in plans if plan.name != roles.outcome]
    if len(upstream) > 1 and any(plan.columns for plan in upstream):
        raise SpecificationError(
            f"Under {spec.assumption} the one-step estimator estimates the missingness slope of "
            f"one variable besides the outcome, and {format_items(p.name for p in upstream)} are "
            "incomplete. Use 'MAR', hold their slopes with fixed=, or use Model.fit."
        )
    _validate_fixed(spec)
    return plans


def _plan_response(spec: Specification, name: str, later: list[str]) -> ResponsePlan:
    model, entries = spec.get_response_model(name), spec.parameters.entries
    offset, is_by_arm = np.zeros(spec.row_count), False
    learned: set[str] = set()
    parents: set[str] = set()
    columns = {}
    for coefficient in model.coefficients if model else ():
        entry, variables = entries[coefficient.index], {f.variable for f in coefficient.factors}
        if entry.role == "structural" or entry.fixed == 0:
            continue
        parents |= variables
        if entry.fixed is None and name not in variables:
            learned |= (
                variables | {spec.roles.groups or ""} if coefficient.is_grouped else variables
            )
            continue
        column = coefficient.scale * multiply_factors(
            coefficient.factors, spec.values, spec.row_count
        )
        if entry.fixed is not None:
            offset += entry.fixed * np.nan_to_num(column)
        elif "~ by_arm(" in entry.name:
            is_by_arm = True
        elif not coefficient.is_grouped:
            columns[entry.name] = column
    if causes := [n for n in sorted(parents) if spec.indicators.get(n, n) in later]:
        raise SpecificationError(
            f"Whether {name!r} is observed depends on {format_items(causes)}, which is later and "
            f"incomplete; the one-step estimator does not support that. {_REMEDY}"
        )
    inputs = tuple(sorted(learned - {spec.roles.treatment, *spec.indicators}))
    return ResponsePlan(name, inputs, frozenset(parents | learned), offset, columns, is_by_arm)


def _validate_fixed(spec: Specification) -> None:
    """Raise if ``fixed=`` names a coefficient that a learned function replaces."""
    entries = spec.parameters.entries
    supported = {
        coefficient.index
        for name in spec.indicators
        if name in spec.submodels
        for coefficient in spec.submodels[name].coefficients
        if entries[coefficient.index].fixed == 0
        or any(factor.variable in spec.roles.downstream for factor in coefficient.factors)
    }
    held = (i for i, e in enumerate(entries) if e.is_overridden and e.fixed is not None)
    if names := [entries[index].name for index in held if index not in supported]:
        raise SpecificationError(
            f"The one-step estimator learns its functions, so it cannot hold "
            f"{format_items(names)}. fixed= may name only missingness slopes, such as "
            "'observed(m) ~ m'."
        )
