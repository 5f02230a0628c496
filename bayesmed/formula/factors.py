"""Functions of one variable, whose products are the columns of a design matrix."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from bayesmed.data.variables import Variable, look_up_codes
from bayesmed.formula.splines import evaluate_spline


class Operation(IntEnum):
    """The functions that a formula can apply."""

    LINEAR = 0
    TABLE = 1
    POWER = 2
    LOG = 3
    GREATER = 4
    SPLINE = 5
    SOFTSIGN = 6


@dataclass(frozen=True)
class Factor:
    """A function of one variable v. A design-matrix column is a product of factors.

    =========  =====================================================================
    operation  value
    =========  =====================================================================
    LINEAR     u = (v − argument) · multiplier
    SOFTSIGN   u / √(1 + u²), which is linear near ``argument`` and bounded
    TABLE      table[v]
    POWER      v ** argument
    LOG        log(v − argument), and 0 at v = argument
    GREATER    v > argument
    SPLINE     a ``table`` from ``make_spline_tables``, with ``argument`` knots
    =========  =====================================================================
    """

    variable: str
    operation: Operation = Operation.LINEAR
    argument: float = 0.0
    multiplier: float = 1.0
    table: tuple[float, ...] = ()

    def __call__(self, values: np.ndarray) -> np.ndarray:
        if self.operation == Operation.LINEAR:
            return (
                values
                if (self.argument, self.multiplier) == (0, 1)
                else (values - self.argument) * self.multiplier
            )
        if self.operation == Operation.SOFTSIGN:
            standardized = (values - self.argument) * self.multiplier
            return standardized / np.hypot(1, standardized)
        # An imputed value can lie half a grid step below a bound of 0. As in the kernel, a root
        # or a log then takes its absolute value.
        if self.operation == Operation.POWER:
            return (np.abs(values) if self.argument % 1 else values) ** self.argument
        if self.operation == Operation.LOG:
            # Zero stays zero, so that the log of a two-part variable describes its positive part.
            return np.log(np.where(values == self.argument, 1.0, np.abs(values - self.argument)))
        if self.operation == Operation.GREATER:
            return np.where(np.isnan(values), np.nan, values > self.argument)
        if self.operation == Operation.TABLE:
            return look_up_codes(self.table, values)
        return evaluate_spline(self.table, int(self.argument), values)


def multiply_factors(
    factors: tuple[Factor, ...], values: Mapping[str, np.ndarray], row_count: int
) -> np.ndarray:
    """Evaluate the product of ``factors`` on ``values``, arrays of shape (rows,) by variable."""
    if not factors:
        return np.ones(row_count)
    first, *remaining = (factor(values[factor.variable]) for factor in factors)
    return math.prod(remaining, start=first)


def make_level_indicator(variable: Variable, code: int) -> Factor:
    """Return the factor that is 1 at level ``code`` and 0 elsewhere."""
    if len(variable.levels) == 2:  # linear, so that a mean can be substituted for the variable
        return (
            Factor(variable.name) if code else Factor(variable.name, argument=1.0, multiplier=-1.0)
        )
    table = tuple(float(other_code == code) for other_code in range(len(variable.levels)))
    return Factor(variable.name, Operation.TABLE, table=table)


def make_value_factor(variable: Variable) -> Factor:
    """Return the factor that equals a numeric variable's value, whether or not it is coded."""
    if variable.levels:
        return Factor(variable.name, Operation.TABLE, table=tuple(map(float, variable.levels)))
    return Factor(variable.name)


def make_centered_factors(variable: Variable, is_nominal: bool) -> dict[str, Factor]:
    """Return mean-zero factors by name suffix. A nominal variable has no reference level."""
    name, observed_values, levels = variable.name, variable.observed_values, variable.levels
    if len(levels) in (0, 2):
        return {"": Factor(name, argument=float(observed_values.mean()))}
    if is_nominal:
        proportions = np.bincount(observed_values.astype(int)) / len(observed_values)
        tables = np.eye(len(levels)) - proportions[:, None]
        return {
            f"[{level}]": Factor(name, Operation.TABLE, table=tuple(table))
            for level, table in zip(levels, tables, strict=True)
        }
    centered = np.array(levels, dtype=float) - variable.to_numeric().observed_values.mean()
    return {"": Factor(name, Operation.TABLE, table=tuple(centered))}
