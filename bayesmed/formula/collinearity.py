"""Detect constant and collinear columns of a design matrix."""

from collections.abc import Sequence

import numpy as np

from bayesmed._utils.messages import format_items
from bayesmed.errors import DataError
from bayesmed.formula.design import Column


def validate_full_rank(response: str, columns: Sequence[Column], design: np.ndarray) -> None:
    """Raise for constant or collinear columns. ``design`` has shape (columns, rows)."""
    is_observed = ~np.isnan(design)
    for j, column in enumerate(columns[1:], 1):
        if not (is_observed[j].any() and np.nanmin(design[j]) < np.nanmax(design[j])):
            raise DataError(
                f"The term {column.name!r} in the model of {response!r} is constant in the "
                "observed data. Remove it, or merge the levels that have no rows."
            )
    is_complete = is_observed.all(axis=0)
    for indices in _find_dependent_sets(design[1:, is_complete]) if is_complete.any() else ():
        # Columns may coincide only because rows with other missing values were dropped.
        subset = design[1:][indices]
        if _find_dependent_sets(subset[:, ~np.isnan(subset).any(axis=0)]):
            names = format_items(columns[j + 1].name for j in indices)
            raise DataError(
                f"The terms {names} in the model of {response!r} are collinear: one is a "
                "combination of the others. Remove one."
            )


def _find_dependent_sets(design: np.ndarray) -> list[np.ndarray]:
    """Return the index sets of columns that are linearly dependent, given an intercept."""
    centered = design - design.mean(axis=1, keepdims=True)
    gram = centered @ centered.T
    varying = np.flatnonzero(np.diag(gram) > 0)
    norms = np.sqrt(np.diag(gram)[varying])
    correlation = gram[np.ix_(varying, varying)] / np.outer(norms, norms)
    eigenvalues, eigenvectors = np.linalg.eigh(correlation)
    return [varying[np.abs(vector) > 1e-5] for vector in eigenvectors.T[eigenvalues < 1e-13]]
