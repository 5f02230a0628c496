"""Expand a formula's terms into design-matrix columns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product

import numpy as np

from bayesmed.data.variables import Variable
from bayesmed.errors import DataError, LimitError, SpecificationError
from bayesmed.formula.factors import (
    Factor,
    Operation,
    make_level_indicator,
    multiply_factors,
)
from bayesmed.formula.splines import make_spline_tables
from bayesmed.formula.terms import (
    MAX_POWER,
    SPLINE_FUNCTIONS,
    Atom,
    Formula,
    Term,
    has_lower_limit,
)

_MAX_COLUMNS = 2_000
_MAX_CELLS = 100_000_000  # 0.8 GB, and the collinearity check makes a few copies


@dataclass(frozen=True)
class Column:
    """One column of a design matrix."""

    name: str
    factors: tuple[Factor, ...]
    term: Term = ()

    @property
    def is_offset(self) -> bool:
        return any(atom.is_offset for atom in self.term)

    def __call__(self, values: Mapping[str, np.ndarray], row_count: int) -> np.ndarray:
        return multiply_factors(self.factors, values, row_count)


def is_categorical(atom: Atom, variable: Variable) -> bool:
    """Whether an atom expands to one indicator per level."""
    return atom.function == "C" or bool(variable.levels and not variable.is_quantitative)


def expand_formula(formula: Formula, variables: Mapping[str, Variable]) -> tuple[Column, ...]:
    """Return a formula's columns, the intercept first."""
    term_sets = {frozenset(term) for term in ((), *formula.terms)}
    row_count = len(variables[formula.response].values)
    columns = [Column("Intercept", ())]
    for term in formula.terms:
        # As in R, an atom keeps its reference level if the term without that atom is absent.
        atom_columns = [
            _expand_atom(atom, variables[atom.variable], frozenset(term) - {atom} not in term_sets)
            for atom in term
        ]
        column_count = len(columns) + math.prod(map(len, atom_columns))
        if column_count > _MAX_COLUMNS or column_count * row_count > _MAX_CELLS:
            raise LimitError(
                f"The model of {formula.response!r} needs at least {column_count:,} columns for "
                f"{row_count:,} rows; the limits are {_MAX_COLUMNS:,} columns and {_MAX_CELLS:,} "
                "cells. Use fewer interactions, or groups= for a variable with many levels."
            )
        for combination in product(*atom_columns):
            names, factors = zip(*combination, strict=True)
            columns.append(Column(":".join(names), factors, term))
    if any(column.name == "Intercept" for column in columns[1:]):
        raise DataError("Column 'Intercept' has a name reserved for the intercept. Rename it.")
    return tuple(columns)


def _expand_atom(atom: Atom, variable: Variable, has_all_levels: bool) -> list[tuple[str, Factor]]:
    """Return the name and the factor of each column of ``atom``."""
    name = variable.name
    if is_categorical(atom, variable):
        if atom.function not in ("", "C") or atom.is_offset:
            raise SpecificationError(f"{atom} needs numbers, but {name!r} holds labels.")
        return [
            (f"{name}[{variable.levels[code]}]", make_level_indicator(variable, code))
            for code in range(0 if has_all_levels else 1, len(variable.levels))
        ]
    factors = _make_numeric_factors(atom, variable.to_numeric().observed_values)
    if variable.levels and (atom.function or variable.levels != (0, 1)):
        numbers = np.array(variable.levels, dtype=float)
        factors = [Factor(name, Operation.TABLE, table=tuple(f(numbers))) for f in factors]
    if len(factors) == 1:
        return [(str(atom), factors[0])]
    return [(f"{atom}[{i}]", factor) for i, factor in enumerate(factors, 1)]


def _make_numeric_factors(atom: Atom, observed_values: np.ndarray) -> list[Factor]:
    """Return the factors of a numeric atom, after checking its domain on ``observed_values``."""
    name, function, minimum = atom.variable, atom.function, observed_values.min(initial=np.inf)
    if function in SPLINE_FUNCTIONS:
        df, is_natural = int(atom.argument), function == "ns"
        knot_count, tables = make_spline_tables(observed_values, df, is_natural)
        return [Factor(name, Operation.SPLINE, knot_count, table=table) for table in tables]
    if function == "log+":
        if minimum + atom.argument <= 0:
            raise DataError(f"{atom} is undefined where {name!r} is {minimum:g}.")
        return [Factor(name, Operation.LOG, -atom.argument)]
    if function in ("scale", "center"):
        multiplier = 1 / observed_values.std(ddof=1) if function == "scale" else 1
        return [Factor(name, Operation.LINEAR, observed_values.mean(), multiplier)]
    if function == ">":
        return [Factor(name, Operation.GREATER, atom.argument)]
    if has_lower_limit(atom) and minimum < 0:
        raise DataError(f"{atom} requires non-negative values, but {name!r} holds {minimum:g}.")
    if function == "log":
        return [Factor(name, Operation.LOG)]
    if function in ("sqrt", "**"):
        power = 0.5 if function == "sqrt" else atom.argument
        if not 0 < power <= MAX_POWER:
            raise SpecificationError(f"{atom}: a power must be above 0 and at most {MAX_POWER}.")
        return [Factor(name, Operation.POWER, power)]
    return [Factor(name)]
