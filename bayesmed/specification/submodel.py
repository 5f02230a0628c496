"""One node of the graph: a variable's conditional distribution and its linear predictors.

In the NumPy evaluation here, ``values`` maps each parent to an array of shape (rows,) or
(draws, rows), ``theta`` has shape (draws, parameters), and ``groups`` holds each row's group code.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain

import numpy as np

from bayesmed.data.support import Support, compute_bounded_exp
from bayesmed.data.variables import Variable
from bayesmed.families.base import Family
from bayesmed.formula.factors import Factor, multiply_factors
from bayesmed.formula.terms import Formula

Values = Mapping[str, np.ndarray]
# Each side is a number or None; the upper one may name a column of trial counts.
Bounds = tuple[float | None, float | str | None]


@dataclass(frozen=True)
class Coefficient:
    """One summand of a predictor: θ[index] times ``scale`` times the product of ``factors``."""

    index: int
    factors: tuple[Factor, ...]
    is_grouped: bool = False  # if True, group g uses θ[index + g]
    scale: float = 1.0
    multiplier: int = 0  # unless 0, the summand is also multiplied by θ[multiplier]


Predictor = tuple[Coefficient, ...]


@dataclass(frozen=True, eq=False)
class Submodel:
    """The distribution of one variable given its parents."""

    variable: Variable
    family: Family
    formula: Formula
    predictors: tuple[Predictor, ...]
    aux_indices: tuple[int, ...]  # the indices in θ of the family's auxiliary parameters
    # If not empty, those indices for each arm; the ones above then apply where the arm is missing.
    aux_indices_by_arm: tuple[tuple[int, ...], ...] = ()
    treatment_name: str = ""  # the name of the treatment
    # Predictors of the family's row parameters: a log factor on the first, a shift of the second.
    modifiers: tuple[Predictor, ...] = ()
    support: Support = field(default_factory=Support)
    # Each (response indicator, value) that implies the same value of this response indicator.
    implied_by: tuple[tuple[str, int], ...] = ()
    is_group_level: bool = False  # whether the variable is constant within each group
    # Correlated parents that are not causes: those that enter by their residuals, keyed by the
    # index of the residual's multiplier, and those that enter by their values.
    residuals: Mapping[int, str] = field(default_factory=dict)
    associated: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.variable.name

    @property
    def point_masses(self) -> list[float]:
        """The values of an otherwise continuous variable that have positive probability."""
        return [0.0] if self.family.is_two_part else self.support.atoms

    @property
    def has_mean_kernel(self) -> bool:
        """Whether the family's mean is the variable's, which censoring or a link would change."""
        is_unchanged = (
            self.family.is_positive or self.family.requires_bounds or self.support.is_identity
        )
        return bool(self.family.kernels.mean) and is_unchanged and not self.support.atoms

    @cached_property
    def coefficients(self) -> Predictor:
        return tuple(c for predictor in (*self.predictors, *self.modifiers) for c in predictor)

    @cached_property
    def indices(self) -> frozenset[int]:
        """The indices in θ of its parameters."""
        coefficients = (i for c in self.coefficients for i in (c.index, c.multiplier))
        return frozenset(chain(coefficients, self.aux_indices, *self.aux_indices_by_arm))

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(f for c in self.coefficients for f in c.factors))

    @cached_property
    def parents(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(factor.variable for factor in self.factors))

    def evaluate_predictors(
        self, values: Values, theta: np.ndarray, groups: np.ndarray
    ) -> list[np.ndarray]:
        """Evaluate each linear predictor, with shape (draws, rows)."""
        return [evaluate_predictor(p, values, theta, groups) for p in self.predictors]

    def evaluate_auxiliary(
        self, values: Values, theta: np.ndarray, groups: np.ndarray
    ) -> list[np.ndarray]:
        """Evaluate each auxiliary parameter, with a shape that broadcasts to (draws, rows)."""
        aux = [theta[:, [index]] for index in self.aux_indices]
        if self.aux_indices_by_arm:
            arms = np.atleast_2d(values[self.treatment_name]).astype(int)
            by_parameter = np.transpose(self.aux_indices_by_arm)
            aux = [np.take_along_axis(theta, indices[arms], axis=1) for indices in by_parameter]
        for j, modifier in enumerate(self.modifiers):
            change = evaluate_predictor(modifier, values, theta, groups)
            aux[j] = aux[j] + change if j else aux[j] * compute_bounded_exp(change)
        return aux

    def draw_values(
        self, values: Values, theta: np.ndarray, groups: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """Draw the variable given its parents, with shape (draws, rows)."""
        eta, aux = (
            self.evaluate_predictors(values, theta, groups),
            self.evaluate_auxiliary(values, theta, groups),
        )
        drawn = self.family.draw_values(rng, eta, aux)
        if self.is_group_level:
            _, first_rows, inverse = np.unique(groups, return_index=True, return_inverse=True)
            drawn = drawn[:, first_rows[inverse]]
        if not self.family.is_positive:
            drawn = self.support.link.from_latent(drawn)
        return self.support.censor_values(drawn)


def evaluate_predictor(
    predictor: Predictor, values: Values, theta: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Evaluate one linear predictor.

    Parameters
    ----------
    predictor : tuple of Coefficient
    values : dict of str to ndarray of shape (rows,) or (draws, rows)
    theta : ndarray of shape (draws, parameters)
    groups : ndarray of int, shape (rows,)

    Returns
    -------
    ndarray of shape (draws, rows)
    """
    total = np.zeros((len(theta), len(groups)))
    # The columns that are the same in every draw are summed in one matrix product.
    indices, columns = [], []
    for coefficient in predictor:
        column = multiply_factors(coefficient.factors, values, len(groups))
        if coefficient.scale != 1:
            column = coefficient.scale * column
        if coefficient.multiplier:
            column = theta[:, [coefficient.multiplier]] * column
        if coefficient.is_grouped:
            total += theta[:, coefficient.index + groups] * column
        elif column.ndim == 2:
            total += theta[:, [coefficient.index]] * column
        else:
            indices.append(coefficient.index)
            columns.append(column)
    return total + theta[:, indices] @ np.reshape(columns, (len(indices), len(groups)))
