"""Factors, predictors and links as PyTensor expressions."""

import math
from collections.abc import Callable, Collection, Sequence

import numpy as np
import pytensor.tensor as pt

from bayesmed.data.support import Link, LinkKind, Support
from bayesmed.families.base import Tensor
from bayesmed.formula.factors import Factor, Operation
from bayesmed.specification.submodel import Coefficient


def build_factor(factor: Factor, values: Tensor) -> Tensor:
    """Return the equivalent of ``factor(values)``."""
    operation, argument = factor.operation, factor.argument
    if operation == Operation.LINEAR:
        return factor(values)
    if operation == Operation.SOFTSIGN:
        standardized = (values - argument) * factor.multiplier
        return standardized / pt.sqrt(1 + standardized**2)
    if operation == Operation.POWER:
        if argument % 1 == 0:
            return values ** int(argument)
        # The inner switch keeps the gradient finite at a point mass at zero.
        is_zero = pt.eq(values, 0)
        return pt.switch(is_zero, 0.0, pt.abs(pt.switch(is_zero, 1.0, values)) ** argument)
    if operation == Operation.LOG:
        return pt.log(pt.switch(pt.eq(values, argument), 1.0, pt.abs(values - argument)))
    if operation == Operation.GREATER:
        return (values > argument).astype("float64")
    if operation == Operation.TABLE:
        return pt.as_tensor(np.array(factor.table))[values.astype("int64")]
    knots, pieces = np.split(np.array(factor.table), [int(argument)])
    index = (values[:, None] >= knots).sum(axis=1)
    distance = values - pt.as_tensor(np.append(knots[0], knots))[index]
    total = 0.0
    for coefficients in pieces.reshape(-1, 4).T:  # Horner's rule
        total = total * distance + pt.as_tensor(coefficients)[index]
    return total


def build_predictor(
    coefficients: Sequence[Coefficient],
    theta: Tensor,
    get_values: Callable[[str], Tensor],
    baseline: Collection[str],
    groups_name: str,
) -> Tensor:
    """Return a linear predictor: a vector over the rows, or a scalar if it has no variable.

    Parameters
    ----------
    coefficients : sequence of Coefficient
    theta : tensor of shape (parameter,)
    get_values : callable
        Returns a variable's complete values, by name.
    baseline : collection of str
        The variables whose columns form one design matrix.
    groups_name : str
        The variable that indexes the grouped coefficients.
    """
    constants, summands, indices, columns = [], [], [], []
    for coefficient in coefficients:
        index, factors = coefficient.index, coefficient.factors
        column = [build_factor(factor, get_values(factor.variable)) for factor in factors]
        column += [coefficient.scale] * (coefficient.scale != 1)
        column += [theta[coefficient.multiplier]] if coefficient.multiplier else []
        if coefficient.is_grouped:
            groups = get_values(groups_name).astype("int64")
            summands.append(math.prod(column, start=theta[index + groups]))
        elif not factors:
            constants.append(math.prod(column, start=theta[index]))
        elif coefficient.multiplier or any(f.variable not in baseline for f in factors):
            summands.append(math.prod(column, start=theta[index]))
        else:
            indices.append(index)
            columns.append(math.prod(column[1:], start=column[0]))
    if columns:
        constants.append(pt.dot(theta[indices], pt.stack(columns)))
    return sum([*constants, *summands], start=pt.constant(0.0, dtype="float64"))


def map_to_latent(link: Link, values: Tensor) -> tuple[Tensor, Tensor]:
    """Return ``link.to_latent(values)``, and the log of its derivative."""
    unit, log_derivative = (values - link.origin) / link.width, math.log(link.factor / link.width)
    if link.kind != LinkKind.IDENTITY:
        log_derivative -= pt.log(unit * (1 - unit) if link.kind == LinkKind.LOGIT else unit)
    return link.to_latent(values), log_derivative


def map_from_latent(support: Support, latent: Tensor) -> Tensor:
    """Return the recorded values: the inverse link of ``latent``, censored at the thresholds."""
    link, values = support.link, latent
    if link != Link():
        values = (latent - link.shift) / link.factor
        if link.kind != LinkKind.IDENTITY:
            values = pt.sigmoid(values) if link.kind == LinkKind.LOGIT else pt.exp(values)
        values = link.origin + link.width * values
    for compare, threshold, bound in zip(
        (pt.le, pt.ge), support.thresholds, support.bounds, strict=True
    ):
        if math.isfinite(threshold):
            values = pt.switch(compare(values, threshold), np.float64(bound), values)
    return values
