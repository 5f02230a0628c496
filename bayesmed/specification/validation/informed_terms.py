"""Find the terms of a structural formula that no observed row informs."""

from dataclasses import dataclass

import numpy as np

from bayesmed.errors import DataError
from bayesmed.formula.factors import multiply_factors
from bayesmed.specification.graph import Specification

_TOLERANCE = 1e-11


@dataclass(frozen=True)
class UninformedTerm:
    """A coefficient that only its default prior determines."""

    name: str
    response: str
    is_fatal: bool  # it is part of the effects, and no incomplete row informs it either

    def __str__(self) -> str:
        return (
            f"No row informs {self.name!r}: among the rows in which {self.response!r} and its "
            "predictors are observed, that term is constant or a combination of the others."
        )


def find_uninformed_terms(spec: Specification) -> list[UninformedTerm]:
    """Test each column against the ones before it, on the submodel's complete rows."""
    entries, uninformed = spec.parameters.entries, []
    for name in spec.roles.downstream:
        coefficients = [
            c
            for c in spec.submodels[name].predictors[0]
            if entries[c.index].role == "coefficient" and not entries[c.index].is_overridden
            if not c.multiplier
        ]
        design = np.reshape(
            [multiply_factors(c.factors, spec.values, spec.row_count) for c in coefficients],
            (len(coefficients), spec.row_count),
        )
        is_observed = ~spec.variables[name].missing_mask
        is_complete = is_observed & ~np.isnan(design).any(axis=0)
        if is_complete.all():  # collinear columns are rejected when the formula is laid out
            continue
        # A covariate that is collinear with a cause leaves the cause uninformed, so it goes first.
        has_cause = [any(f.variable in spec.roles.path for f in c.factors) for c in coefficients]
        # The triangular factor has the columns' inner products, in as many rows as columns.
        triangle = np.linalg.qr(design[:, is_complete].T, mode="r")
        basis = np.empty((0, len(triangle)))
        for j in np.argsort(has_cause, kind="stable"):
            column = triangle[:, j]
            residual = column - (basis @ column) @ basis
            residual -= (basis @ residual) @ basis
            if (norm := np.linalg.norm(residual)) > _TOLERANCE * np.linalg.norm(column):
                basis = np.vstack([basis, residual / norm])
                continue
            # With no complete row, the terms that are known wherever the response is still count.
            if not is_complete.any() and not np.isnan(design[j, is_observed]).any():
                continue
            is_fatal = has_cause[j] and np.array_equal(is_complete, is_observed)
            uninformed.append(
                UninformedTerm(entries[coefficients[j].index].name, name, bool(is_fatal))
            )
    return uninformed


def validate_terms_are_informed(spec: Specification) -> None:
    """Raise if an effect would depend on a coefficient that no row informs."""
    for term in find_uninformed_terms(spec):
        if term.is_fatal:
            raise DataError(
                f"{term} Remove the term, or set it with fixed= or priors=. If "
                f"{term.response!r} is undefined in the other rows, as after death, it is not "
                "missing there: use a composite outcome, such as the worst score for the dead."
            )
