"""Choose each variable's family, and the coding that its role and family require."""

from collections.abc import Collection, Mapping
from typing import Any

from bayesmed._utils.messages import format_items
from bayesmed.data.names import normalize_label
from bayesmed.data.variables import Variable
from bayesmed.errors import DataError, SpecificationError
from bayesmed.families.base import Family
from bayesmed.families.defaults import infer_family
from bayesmed.families.registry import resolve_family
from bayesmed.formula.terms import Atom, get_lower_limit, has_lower_limit
from bayesmed.specification.coding.contrast import code_treatment
from bayesmed.specification.coding.supports import find_point_masses
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas
from bayesmed.specification.layout.builder import is_two_valued


def assign_families(
    variables: Mapping[str, Variable],
    arguments: Arguments,
    parsed: ParsedFormulas,
    correlated: Collection[str],
) -> tuple[dict[str, Variable], dict[str, Family]]:
    """Return every variable in its final coding, and the family of each modelled variable.

    ``correlated`` names the variables whose errors correlate with those of their responses. The
    binary ones default to probit, because that needs a normal error.
    """
    roles, specified, coded, families = parsed.roles, arguments.families, {}, {}
    for name, variable in variables.items():
        if name == roles.treatment:
            variable = code_treatment(variable, arguments.contrast)
        is_modelled = name in (*roles.downstream, *roles.auxiliary) or variable.has_missing
        family = specified.get(name)
        if family is None and is_modelled:
            atoms = parsed.structural[name].atoms if name in roles.downstream else []
            family = infer_family(
                variable,
                is_baseline=name not in roles.downstream,
                is_rate=any(atom.is_offset and atom.function == "log" for atom in atoms),
                is_bounded=name in arguments.bounds,
            )
            if name in correlated and family.name == "bernoulli":
                family = resolve_family(name, "probit")
        coded[name] = variable = _code_variable(
            variable, family, arguments.event, name == roles.outcome
        )
        if family is not None and is_modelled:
            family.validate_variable(variable)
            families[name] = family
        for atom in (atom for atom in parsed.atoms if atom.variable == name):
            _validate_atom(atom, variable, families.get(name))
    return coded, families


def _validate_atom(atom: Atom, variable: Variable, family: Family | None) -> None:
    """Raise if ``atom`` is undefined at a value that is observed or that could be imputed."""
    name = variable.name
    if atom.function == "C" and family and not family.has_levels:
        raise SpecificationError(
            f"C({name}) needs categories, which the {family.name} family does not have. Drop the "
            f"C(), or use family={{{name!r}: 'ordinal'}} or 'categorical'."
        )
    # At a point mass at zero the log is defined as 0, so that it describes the positive values.
    if not has_lower_limit(atom) or (family and _has_zero_mass(variable, family)):
        return
    minimum = min(variable.levels) if variable.is_quantitative else variable.observed_values.min()
    if (
        atom.function == "log"
        and minimum <= 0
        and (variable.is_quantitative or not variable.levels)
    ):
        raise DataError(f"log({name}) needs positive values, but {name!r} holds {minimum:g}.")
    if family is None or family.has_levels or family.is_working_model:
        return
    if family.requires_bounds and minimum >= 0:
        return
    is_defined = family.is_positive if atom.function == "log" else family.is_nonnegative
    if not is_defined or get_lower_limit(atom) > 0:
        raise SpecificationError(
            f"{atom} needs positive values, which the {family.name} family does not ensure. "
            f"Use family={{{name!r}: 'flexible'}}, 'lognormal', 'gamma' or a hurdle family."
        )


def _has_zero_mass(variable: Variable, family: Family) -> bool:
    return family.is_two_part or (family.is_working_model and find_point_masses(variable)[0] == 0)


def _code_variable(
    variable: Variable, family: Family | None, events: Mapping[str, Any], is_outcome: bool
) -> Variable:
    """Code a variable as numbers or as levels. The event of a binary variable is level 1."""
    name = variable.name
    if family is not None and not family.has_levels:
        if name in events:
            raise SpecificationError(f"event names {name!r}, whose family is {family.name}.")
        if not variable.has_numeric_levels:
            raise DataError(
                f"Column {name!r} holds the labels {format_items(variable.levels, 4)}, but the "
                f"{family.name} family needs numbers. Recode it, or choose another family."
            )
        return variable.to_numeric()
    if not variable.levels and (family or is_two_valued(variable.observed_values)):
        variable = variable.to_coded(is_quantitative=not (family and family.is_nominal))
    if len(variable.levels) != 2:
        if name in events:
            raise SpecificationError(f"event names {name!r}, which does not have two values.")
        return variable
    keys = [normalize_label(level) for level in variable.levels]
    if name in events:
        return variable.change_reference_level(
            1 - int(variable.encode_value(events[name], "event"))
        )
    if variable.is_no_yes:
        variable = variable.change_reference_level(keys.index(min(keys)))
        if sorted(keys) == ["0", "1"]:
            return Variable(name, variable.values, (0, 1), True, True)
    elif is_outcome:
        raise SpecificationError(
            f"The outcome {name!r} holds {format_items(variable.levels)}, and the sign of every "
            "effect depends on which is the event. "
            f"Pass event={{{name!r}: {variable.levels[1]!r}}}."
        )
    return variable
