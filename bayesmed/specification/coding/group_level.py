"""Find the variables that describe a group rather than a row."""

from collections.abc import Mapping

import numpy as np

from bayesmed.data.variables import Variable
from bayesmed.errors import DataError, SpecificationError
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas

# The negative log probability that independent rows would agree within every group.
_MIN_EVIDENCE = 12.0


def find_group_level_variables(
    variables: Mapping[str, Variable], parsed: ParsedFormulas
) -> tuple[str, ...]:
    """The treatment and the later variables that are constant within every group."""
    roles, names = parsed.roles, list[str]()
    if roles.groups is None:
        return ()
    groups = variables[roles.groups]
    for name in roles.path:
        variable = variables[name]
        codes = groups.values[~variable.missing_mask]
        group_count = len(np.unique(codes))
        if len(np.unique(np.column_stack([codes, variable.observed_values]), axis=0)) > group_count:
            continue
        match_probability = np.sum(
            (np.unique(variable.observed_values, return_counts=True)[1] / len(codes)) ** 2
        )
        if (
            name == roles.treatment
            or (group_count - len(codes)) * np.log(match_probability) > _MIN_EVIDENCE
        ):
            names.append(name)
    for name in (name for name in names if name != roles.treatment):
        prefix = f"{name!r} is constant within each level of groups={groups.name!r}"
        if variables[name].has_missing:
            raise DataError(
                f"{prefix}, and a group's missing value cannot be imputed row by row. Copy each "
                "group's value to all its rows. If some groups have none, fit one row for each "
                f"group, as in data.groupby({groups.name!r}).mean(), without groups=."
            )
        for parent in parsed.structural[name].variables:
            if parent not in (*names, *roles.covariates):
                raise SpecificationError(
                    f"{prefix}, so {parent!r}, which varies within groups, cannot affect it row "
                    f"by row. Check the groups= column, or remove {parent!r} from its formula."
                )
    return tuple(names)
