"""The coordinates in which default priors are independent.

Each column is residualised on the columns of its marginal terms, then scaled: a main effect on the
intercept, an interaction on both main effects, x² on x. So priors do not depend on a variable's
units, origin or reference level.

References
----------
Gelman (2008). Scaling regression inputs by dividing by two standard deviations. Statistics in
Medicine 27, 2865-2873.
"""

from collections.abc import Mapping, Sequence
from functools import reduce
from itertools import groupby

import numpy as np

from bayesmed.data.variables import Variable
from bayesmed.formula.collinearity import validate_full_rank
from bayesmed.formula.design import Column, is_categorical
from bayesmed.formula.terms import SPLINE_FUNCTIONS, Atom, Term

# The difference between two levels counts as two SDs, as it is for a balanced indicator.
_LEVEL_DIFFERENCE_IN_SDS = 2.0


def compute_contrast_covariance_factor(size: int) -> np.ndarray:
    """Return an upper-triangular factor of the covariance of exchangeable levels' contrasts."""
    return np.linalg.cholesky((np.eye(size) + 1) / 2)[::-1, ::-1]


def compute_standardization_matrix(
    response: str, columns: Sequence[Column], variables: Mapping[str, Variable]
) -> np.ndarray:
    """Compute the matrix that maps standardised coefficients to the data's units.

    Parameters
    ----------
    response : str
        The modelled variable, which error messages name.
    columns : sequence of Column
        The intercept first, and each term's columns contiguous.
    variables : mapping of Variable

    Returns
    -------
    ndarray of shape (columns, columns)

    Raises
    ------
    DataError
        If a column is constant, or columns are collinear.
    """
    values = {name: variable.values for name, variable in variables.items()}
    design = np.array([column(values, len(values[response])) for column in columns])
    validate_full_rank(response, columns, design)
    basis = np.eye(len(columns))
    for term, members in groupby(range(1, len(columns)), key=lambda j: columns[j].term):
        block = list(members)
        nested = [j for j, column in enumerate(columns) if _has_marginal_term(term, column.term)]
        rows = ~np.isnan(design[block[0]])
        targets, predictors = design[block][:, rows], design[nested][:, rows]
        projection = _solve_least_squares(targets, predictors)
        basis[np.ix_(nested, block)] = -projection
        atom_scales = [_compute_atom_scale(a, variables[a.variable], columns, block) for a in term]
        scale = reduce(np.kron, atom_scales)
        if not any(_has_units(atom, variables[atom.variable]) for atom in term):
            scale = scale * _LEVEL_DIFFERENCE_IN_SDS
        else:
            residual = targets - projection.T @ predictors
            residual = _make_reference_invariant(residual, term, variables)
            scale = scale / np.sqrt(np.mean(residual**2))
        basis[:, block] = basis[:, block] @ scale
    return basis


def _solve_least_squares(targets: np.ndarray, predictors: np.ndarray) -> np.ndarray:
    """Regress (targets, rows) on (predictors, rows); the result is (predictors, targets)."""
    norms = np.maximum(np.linalg.norm(predictors, axis=1), 1e-300)[:, None]
    return np.linalg.lstsq((predictors / norms).T, targets.T, rcond=1e-13)[0] / norms


def _make_reference_invariant(
    residual: np.ndarray, term: Term, variables: Mapping[str, Variable]
) -> np.ndarray:
    """Reduce residuals (columns, rows) to magnitudes that are invariant to the reference level."""
    if len(residual) == 1 or not any(is_categorical(a, variables[a.variable]) for a in term):
        return residual
    return np.sqrt((residual**2).sum(axis=0) + residual.sum(axis=0) ** 2)


def _has_units(atom: Atom, variable: Variable) -> bool:
    """Whether an atom has units. A binary atom is scaled by the range of its values instead."""
    is_indicator = len(variable.levels) == 2 or is_categorical(atom, variable)
    return not is_indicator and atom.function not in (">", *SPLINE_FUNCTIONS)


def _compute_atom_scale(
    atom: Atom, variable: Variable, columns: Sequence[Column], block: list[int]
) -> np.ndarray:
    """Return one atom's Kronecker factor in the scale of the term whose columns are ``block``."""
    atom_index = columns[block[0]].term.index(atom)
    size = len({columns[j].factors[atom_index] for j in block})
    if len(variable.levels) == 2:
        return np.eye(size) / np.ptp(columns[block[0]].factors[atom_index](np.arange(2.0)))
    is_contrast = is_categorical(atom, variable) and size < len(variable.levels)
    return compute_contrast_covariance_factor(size) if is_contrast else np.eye(size)


def _has_marginal_term(term: Term, other: Term) -> bool:
    """Whether shifting a variable's origin can turn ``term`` into ``other``."""

    def has_marginal_atom(atom: Atom, part: Atom) -> bool:
        if atom.variable != part.variable:
            return False
        is_lower_power = part.function == "" or (
            part.function == "**" and part.argument < atom.argument
        )
        is_hurdle = atom.function == "log" and part == Atom(part.variable, ">")
        return atom == part or (atom.function == "**" and is_lower_power) or is_hurdle

    has_repeated_variable = len({part.variable for part in other}) < len(other)
    return (
        set(term) != set(other)
        and (set(other) < set(term) or not has_repeated_variable)
        and all(any(has_marginal_atom(atom, part) for atom in term) for part in other)
    )
