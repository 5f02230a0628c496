"""Reject a covariate that was computed from the treatment or a mediator.

Every effect holds the covariates fixed, so such a column would block the path that runs through it.
"""

import math
from collections.abc import Mapping
from itertools import product
from typing import NoReturn

import numpy as np

from bayesmed.data.sampling_design import SamplingDesign
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas

# The negative log probability that an unrelated column would pass a test.
_MIN_EVIDENCE = 16.0
_MAX_MONOTONE_PIECES = 4
_MAX_ROWS = 2_000
_MIN_REGRESSION_ROWS, _MAX_REGRESSION_ROWS = 12, 400
# The proportion of variance that rounding to a few digits leaves unexplained.
_ROUNDING_TOLERANCE = 1e-5
_LOG_FACTORIALS = np.array([math.lgamma(k + 1) for k in range(_MAX_ROWS + _MAX_MONOTONE_PIECES)])


def validate_covariates(
    variables: Mapping[str, Variable], parsed: ParsedFormulas, design: SamplingDesign | None
) -> None:
    """Raise if a covariate is a function of a cause, or of a cause and one other variable."""
    roles, adjusted = parsed.roles, {n for f in parsed.structural.values() for n in f.variables}
    names = [name for name in roles.covariates if name in adjusted]
    # Values that repeat within a group or a cluster are no evidence.
    units = design.clusters if design and design.has_clusters else None
    units = variables[roles.groups].values if roles.groups else units
    row_count = len(variables[roles.outcome].values)
    # A regular stride would select a degenerate subset of periodic data.
    rows = np.random.default_rng(0).permutation(row_count)[:_MAX_ROWS]
    causes = roles.path[:-1]
    columns = {name: _get_numbers(variables[name])[rows] for name in (*causes, *names)}
    for cause in causes:
        # The mediator of one row is a function of its group, like any column that describes groups.
        keys = [columns[cause]] if units is None else [columns[cause], units[rows]]
        for name in names:
            table = np.column_stack([columns[name], *keys])
            table = table[~np.isnan(table).any(axis=1)]
            table = table if units is None else np.unique(table, axis=0)
            if _is_function(table[:, 1], table[:, 0]):
                _raise_derived(name, cause, _suggest_term(cause, table[:, 1], table[:, 0]))
    # One regression tests all columns that have the same missingness pattern.
    thinned = {name: column[:_MAX_REGRESSION_ROWS] for name, column in columns.items()}
    by_pattern: dict[bytes, list[str]] = {}
    for name in names:
        by_pattern.setdefault(np.isnan(thinned[name]).tobytes(), []).append(name)
    for members in by_pattern.values():
        targets = np.column_stack([thinned[name] for name in members])
        for cause, other in product(causes, thinned):
            for index in _find_combinations(targets, thinned[cause], thinned[other]):
                remedy = f"{cause}:{other} for a product; a sum needs only {cause} and {other}"
                _raise_derived(members[index], cause, remedy, f" and {other!r}")


def _get_numbers(variable: Variable) -> np.ndarray:
    return variable.to_numeric().values if variable.has_numeric_levels else variable.values


def _raise_derived(name: str, cause: str, term: str, others: str = "") -> NoReturn:
    raise SpecificationError(
        f"The covariate {name!r} is a function of {cause!r}{others}. Effects hold covariates "
        f"fixed, so they would miss every path through it. Remove {name!r} and write the function "
        f"in the formula, as in {term}. If both columns describe sites, name those in groups=."
    )


def _compute_log_permutations(values: np.ndarray) -> float:
    """The log of the number of distinct orders of ``values``."""
    counts = np.unique(values, return_counts=True)[1]
    return float(_LOG_FACTORIALS[len(values)] - _LOG_FACTORIALS[counts].sum())


def _is_function(argument: np.ndarray, result: np.ndarray) -> bool:
    """Whether ``result`` is significantly piecewise monotone in ``argument``, with few pieces."""
    order = np.argsort(argument, kind="stable")
    steps, is_tied = np.diff(result[order]), np.diff(argument[order]) == 0
    if not steps.any() or np.abs(steps[is_tied]).max(initial=0) > 1e-9 * np.abs(steps).max():
        return False
    piece_count = 1 + np.count_nonzero(np.diff(np.sign(steps[(steps != 0) & ~is_tied])))
    if piece_count > _MAX_MONOTONE_PIECES:
        return False
    # An upper bound on the log number of orders that have this many monotone pieces.
    counts, turn_count = np.unique(result, return_counts=True)[1], piece_count - 1
    log_binomials = _LOG_FACTORIALS[counts + turn_count] - _LOG_FACTORIALS[counts]
    log_bound = np.sum(log_binomials - _LOG_FACTORIALS[turn_count])
    return bool(_compute_log_permutations(result) - log_bound > _MIN_EVIDENCE)


def _find_combinations(targets: np.ndarray, first: np.ndarray, second: np.ndarray) -> list[int]:
    """The indices of the columns of ``targets`` that are a sum, product or ratio of both arrays."""
    rows = ~np.isnan(first + second + targets[:, 0])
    a, b, values = first[rows], second[rows], targets[rows]
    if len(a) < _MIN_REGRESSION_ROWS:
        return []
    ratios = [a / b] if np.all(np.abs(b) > 1e-100) else []
    is_exact = _compute_unexplained_variance([a, b, a * b, *ratios], values) < _ROUNDING_TOLERANCE
    return [
        index
        for index in np.flatnonzero(is_exact).tolist()
        if _compute_unexplained_variance([b], values[:, [index]]) > 100 * _ROUNDING_TOLERANCE
        and _compute_log_permutations(values[:, index]) > _MIN_EVIDENCE
        and len(np.unique(np.column_stack([a, b]), axis=0)) > 3
    ]


def _compute_unexplained_variance(predictors: list[np.ndarray], values: np.ndarray) -> np.ndarray:
    """1 − R² of each column of ``values``, of shape (rows, columns), on ``predictors``."""
    design, centred = np.array(predictors).T, values - values.mean(axis=0)
    design = design - design.mean(axis=0)
    design /= np.maximum(np.abs(design).max(axis=0), 1e-300)
    residuals = centred - design @ np.linalg.lstsq(design, centred)[0]
    return (np.sum(residuals**2, axis=0) + 1e-300) / (np.sum(centred**2, axis=0) + 1e-300)


def _suggest_term(cause: str, argument: np.ndarray, result: np.ndarray) -> str:
    """The formula term that reproduces ``result``, or else a spline."""
    with np.errstate(all="ignore"):
        candidates = {
            cause: argument,
            f"log({cause})": np.log(argument),
            f"log({cause} + 1)": np.log1p(argument),
            f"sqrt({cause})": np.sqrt(argument),
            f"I({cause}**2)": argument**2,
        }
    threshold = argument[result == result[argument.argmin()]].max()
    candidates[f"{cause} > {threshold:g}"] = 1.0 * (argument > threshold)
    for term, column in candidates.items():
        if (
            np.isfinite(column).all()
            and _compute_unexplained_variance([column], result[:, None]) < 1e-3
        ):
            return term
    return f"poly({cause}, 2) or ns({cause}, df=3)"
