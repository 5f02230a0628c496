"""Find each numeric variable's support: its bounds, its link, and its point masses."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from bayesmed._utils.messages import format_items
from bayesmed.data.support import Link, LinkKind, Support
from bayesmed.data.variables import Variable
from bayesmed.errors import DataError, SpecificationError
from bayesmed.families.base import Family
from bayesmed.formula.terms import Atom, get_lower_limit, has_lower_limit
from bayesmed.specification.coding.working_support import MIN_TIE_COUNT, make_working_support
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas
from bayesmed.specification.submodel import Bounds

# An extreme value is a point mass from this proportion of the observed values.
_MIN_BOUND_PROPORTION = 0.02


def assign_supports(
    variables: Mapping[str, Variable],
    families: Mapping[str, Family],
    arguments: Arguments,
    parsed: ParsedFormulas,
    correlated: Collection[str],
) -> tuple[dict[str, Bounds], dict[str, Support]]:
    """Return the bounds, passed or inferred, and the support of each modelled variable.

    ``correlated`` names the variables whose errors correlate with those of their responses.
    """
    bounds, supports = {}, {}
    for name, family in families.items():
        variable = variables[name]
        atoms = [atom for atom in parsed.atoms if atom.variable == name]
        # Only a structural formula selects the log link; a response formula does not.
        in_means = [a for f in parsed.structural.values() for a in f.atoms if a.variable == name]
        has_log_link = any(a.function == "log" for a in in_means) and bool(
            variable.observed_values.min() > 0
        )
        bounds[name] = arguments.bounds.get(name) or _infer_bounds(
            variable,
            family,
            has_log_link=has_log_link,
            is_positive=any(map(has_lower_limit, atoms)),
        )
        if family.is_working_model and not has_log_link:
            _validate_lower_bound(bounds[name][0], atoms)
        # Heckman's kernel reads the latent value through a factor, and no factor is a logit.
        kind = LinkKind.IDENTITY if name in correlated else LinkKind.LOGIT
        kind = LinkKind.LOG if has_log_link else kind
        supports[name] = _make_support(name, variables, family, bounds[name], kind)
    return bounds, supports


def _validate_lower_bound(lower: float | None, atoms: list[Atom]) -> None:
    """Raise if an imputed value could be negative inside a log or a root."""
    for atom in filter(has_lower_limit, atoms):
        limit = get_lower_limit(atom)
        if lower is None or lower < limit:
            raise SpecificationError(
                f"{atom} is undefined below {limit:g}, but the lower bound of {atom.variable!r} "
                f"is {lower}. Pass bounds={{{atom.variable!r}: ({max(limit, 0):g}, upper)}}."
            )


def _infer_bounds(
    variable: Variable, family: Family, *, has_log_link: bool, is_positive: bool
) -> Bounds:
    """The default bounds of a variable that ``bounds=`` does not name.

    ``is_positive`` is True if a formula takes its log or root, which needs a lower bound.
    """
    if not (family.is_working_model or family.requires_bounds):
        return None, None
    if family.requires_bounds and family.kernels.quantile:
        return 0.0, 1.0
    lower, upper = find_point_masses(variable)
    if family.requires_bounds:
        return 0.0, upper
    if has_log_link:
        return lower, upper
    # Proportions, and percentages that approach 100, are bounded even without ties.
    minimum, maximum = variable.observed_values.min(), variable.observed_values.max()
    if minimum >= 0 and (maximum <= 1 or 98 < maximum <= 100):
        limit = 1.0 if maximum <= 1 else 100.0
        return 0.0 if lower is None else lower, limit if upper is None else upper
    return float(minimum) if is_positive else lower, upper


def find_point_masses(variable: Variable) -> Bounds:
    """The smallest and the largest value, each only if it is frequent."""
    observed = variable.observed_values
    min_count = max(MIN_TIE_COUNT, _MIN_BOUND_PROPORTION * len(observed))
    lower, upper = (
        float(v) if np.sum(observed == v) >= min_count else None
        for v in (observed.min(), observed.max())
    )
    return lower, upper


def _make_support(
    name: str,
    variables: Mapping[str, Variable],
    family: Family,
    bounds: Bounds,
    link_kind: LinkKind,
) -> Support:
    """Describe how ``name`` is recorded. A working model uses ``link_kind`` if it can."""
    variable = variables[name]
    lower, upper = _validate_bounds(variable, variables, family, bounds)
    if family.requires_bounds:
        link = Link(LinkKind.LOGIT, lower, upper - lower) if family.kernels.quantile else Link()
        return Support(link, (lower, upper))
    if family.is_working_model:
        return make_working_support(variable, (lower, upper), link_kind)
    link = Link(LinkKind.LOG) if family.is_positive else Link()
    lower = -math.inf if family.is_positive and lower <= 0 else lower
    return Support(link, (lower, upper), (lower, upper))


def _validate_bounds(
    variable: Variable, variables: Mapping[str, Variable], family: Family, bounds: Bounds
) -> tuple[float, float]:
    """Return ``bounds`` as numbers. Raise if the family rejects them or the data exceed them."""
    name, is_binomial = variable.name, family.requires_bounds and not family.kernels.quantile
    if bounds != (None, None) and not (family.kernels.normal_score or family.requires_bounds):
        raise SpecificationError(
            f"bounds names {name!r}, whose {family.name} family has no censored form. Use "
            "'flexible', 'gaussian', 'lognormal' or a sinh-arcsinh family; or 'beta', 'binomial' "
            "or 'beta_binomial'."
        )
    if family.requires_bounds and None in bounds:
        raise SpecificationError(
            f"The {family.name} family needs both limits of {name!r}, as in bounds={{{name!r}: "
            f"(0, {variable.observed_values.max():g})}}."
            + " The upper one is the number of trials, or a column that holds it."
            * is_binomial
        )
    lower = -math.inf if bounds[0] is None else bounds[0]
    upper: float | np.ndarray
    if isinstance(bounds[1], str):
        trials = variables[bounds[1]]
        if not is_binomial or trials.has_missing or not trials.has_numeric_levels:
            raise SpecificationError(
                f"bounds[{name!r}] names the column {trials.name!r}. That needs the 'binomial' or "
                "'beta_binomial' family, and a number of trials in every row."
            )
        upper = trials.to_numeric().values
    else:
        upper = math.inf if bounds[1] is None else bounds[1]
    if is_binomial and np.any(np.mod([lower, *np.atleast_1d(upper)], 1)):
        raise SpecificationError(f"bounds[{name!r}] must be whole numbers for {family.name}.")
    outside = (variable.values < lower) | (variable.values > upper)
    if outside.any():
        values = format_items(np.unique(variable.values[outside]).tolist(), 4)
        raise DataError(
            f"Column {name!r} holds {values}, outside its bounds {bounds}. Correct the values, "
            "list codes for missing in na_values=, or pass other "
            f"bounds={{{name!r}: (lower, upper)}}."
        )
    if family.requires_bounds and family.kernels.quantile:
        remedy = "Use 'flexible', which has a point mass at each bound."
        at_bound = (variable.observed_values == lower) | (variable.observed_values == upper)
        family.raise_if_outside_support(
            variable, at_bound, f"values strictly inside {bounds}", remedy
        )
    return lower, float(np.max(upper))
