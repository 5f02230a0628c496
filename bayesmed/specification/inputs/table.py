"""The rows and columns that a model uses."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np
import pandas as pd

from bayesmed._utils.messages import format_items, suggest_choices
from bayesmed.data.columns import ColumnOptions, read_variable
from bayesmed.data.frame import InputRules, find_column_index
from bayesmed.data.sampling_design import SamplingDesign
from bayesmed.data.totals import validate_no_totals
from bayesmed.data.variables import MAX_LEVELS, Variable
from bayesmed.errors import DataError, SpecificationError
from bayesmed.families.base import Family
from bayesmed.specification.inputs.arguments import Arguments, get_column_codes
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas

_MIN_ROWS = 10


@dataclass(frozen=True)
class Table:
    """Variables over the rows that the model keeps."""

    variables: dict[str, Variable]
    rows: np.ndarray  # row indices in the user's frame
    design: SamplingDesign | None
    notes: list[str]


def read_table(
    frame: pd.DataFrame,
    arguments: Arguments,
    parsed: ParsedFormulas,
    input_rules: InputRules,
) -> Table:
    """Read the model's columns, and record in ``notes`` which rows are dropped and why."""
    roles = parsed.roles
    names = list(dict.fromkeys([*roles.variables, *filter(None, [roles.groups])]))
    declared = [d for d in (arguments.na_values, arguments.real_values) if isinstance(d, Mapping)]
    for name in chain(names, *declared):
        find_column_index(frame, name)  # raises for an absent or ambiguous column
    for argument in ("family", "event", "bounds"):
        for name in getattr(arguments, argument):
            if name not in names:
                raise SpecificationError(
                    f"{argument} names {name!r}, which is not in the model. "
                    + suggest_choices(name, names)
                )
    labels = {atom.variable for atom in parsed.atoms if atom.function == "C"}
    families = arguments.families
    labels |= {*filter(None, [roles.groups]), *(n for n, f in families.items() if f.is_nominal)}
    is_legacy = input_rules == InputRules.LEGACY
    if not is_legacy:
        numeric = [*(n for n in names if n != roles.groups), *filter(None, [arguments.weights])]
        validate_no_totals(
            frame, {name: get_column_codes(arguments.real_values, name) for name in numeric}
        )

    def read_column(name: str, is_design: bool = False) -> Variable:
        missing, real = (
            get_column_codes(d, name) for d in (arguments.na_values, arguments.real_values)
        )
        # In a covariate, "missing" is the usual name of a deliberate category.
        is_covariate = name in (*roles.covariates, *roles.auxiliary)
        real = [*real, "missing"] if is_covariate else real
        options = ColumnOptions(
            as_labels=name in labels or is_design,
            is_group=name == roles.groups or is_design,
            is_covariate=is_covariate,
            is_legacy=is_legacy,
            max_levels=len(frame) if is_design else MAX_LEVELS,
        )
        return read_variable(
            frame.iloc[:, find_column_index(frame, name)], name, missing, real, options
        )

    raw = [read_column(name) for name in names]
    missing = np.array([variable.missing_mask for variable in raw])
    keep, notes = ~missing.all(axis=0), []
    if not keep.all():
        notes.append(f"{np.sum(~keep):,} rows that are empty in every model column are left out.")
    is_incomplete = missing[[name not in roles.auxiliary for name in names]].any(axis=0)
    if arguments.mechanism.is_complete_case and (dropped := np.sum(keep & is_incomplete)):
        keep &= ~is_incomplete
        notes.append(f"{dropped:,} incomplete rows are dropped, as missingness= specifies.")
    weights = None
    if arguments.weights is not None:
        weights = _validate_weights(read_column(arguments.weights), keep)
        if zero_count := np.sum(keep & (weights == 0)):
            notes.append(f"{zero_count:,} rows with zero weight are left out.")
        keep &= weights > 0
        weights = _normalize_weights(weights[keep])
    rows = np.flatnonzero(keep)
    if len(rows) < _MIN_ROWS:
        empty = [variable.name for variable in raw if variable.missing_mask.all()]
        cause = (
            f"{format_items(empty)} is never observed" if empty else f"a model needs {_MIN_ROWS}"
        )
        raise DataError(f"Only {len(rows)} rows can be used; {cause}.")
    variables = {variable.name: _select_rows(variable, rows) for variable in raw}
    for name in variables.keys() & labels:
        variables[name] = _code_categories(variables[name], families.get(name), parsed)
    if roles.groups is not None and variables[roles.groups].has_missing:
        raise DataError(
            f"groups={roles.groups!r} is missing in {variables[roles.groups].missing_mask.sum()} "
            "rows. Assign those rows to a separate group, or drop them."
        )
    clusters, strata = (
        _select_design_codes(argument, read_column(name, is_design=True), rows) if name else None
        for argument, name in (("clusters", arguments.clusters), ("strata", arguments.strata))
    )
    design = SamplingDesign.from_columns(weights, clusters, strata)
    if design and design.has_clusters_or_strata and roles.groups:
        _validate_groups_span_clusters(variables[roles.groups], design)
    return Table(variables, rows, design, notes)


def _select_design_codes(argument: str, variable: Variable, rows: np.ndarray) -> np.ndarray:
    if count := variable.missing_mask[rows].sum():
        raise DataError(
            f"{argument}={variable.name!r} is missing in {count} rows. Fill it in, or drop those "
            "rows."
        )
    return variable.values[rows]


def _validate_groups_span_clusters(groups: Variable, design: SamplingDesign) -> None:
    pairs = np.unique(np.column_stack([groups.values, design.clusters]), axis=0)
    if len(pairs) == len(groups.levels):
        raise SpecificationError(
            f"Every level of groups={groups.name!r} lies in one of the clusters=, so its intercept "
            "absorbs the variation that the clusters measure. Use one of the two arguments."
        )


def _select_rows(variable: Variable, rows: np.ndarray) -> Variable:
    """Select ``rows`` and drop unused levels. Raise if the result is constant or never observed."""
    name, values = variable.name, variable.values[rows]
    observed = values[~np.isnan(values)]
    if not len(observed):
        raise DataError(f"Column {name!r} is never observed. Remove it from the model.")
    if observed.min() == observed.max():
        value = format_items(variable.decode_values(observed[:1]).tolist())
        raise DataError(
            f"Column {name!r} is constant: its only value is {value}. "
            "A treatment needs two arms; remove any other such column from the model."
        )
    if not variable.levels:
        return Variable(name, values)
    coded = Variable(name, values).to_coded(is_quantitative=False)
    levels = tuple(variable.levels[code] for code in coded.levels)
    return Variable(name, coded.values, levels, variable.is_ordered)


def _code_categories(variable: Variable, family: Family | None, parsed: ParsedFormulas) -> Variable:
    """Numbers in C() have no order, unless a family or another term implies one."""
    if variable.levels:
        return variable
    name, is_nominal = variable.name, family is not None and family.is_nominal
    terms = [atom for f in parsed.structural.values() for atom in f.atoms if atom.variable == name]
    is_numeric = any(atom.function != "C" for atom in terms) and not is_nominal
    coded = variable.to_coded(is_quantitative=is_numeric and name in parsed.roles.covariates)
    is_ordinal = family is not None and family.has_levels and not is_nominal
    return replace(coded, is_ordered=is_numeric or is_ordinal)


def _validate_weights(variable: Variable, keep: np.ndarray) -> np.ndarray:
    if variable.levels or not np.all(variable.values[keep] >= 0):
        raise DataError(
            f"weights={variable.name!r} must hold a number of zero or more in every row; it has "
            "missing, negative or text values. Correct them, or drop those rows."
        )
    return variable.values


def _normalize_weights(weights: np.ndarray) -> np.ndarray | None:
    """Scale weights to sum to Kish's effective sample size. Return None if they are equal."""
    if not len(weights) or weights.min() == weights.max():
        return None
    relative = weights / weights.max()
    return relative * relative.sum() / np.sum(relative**2)
