"""Score tests for omitted terms: curvature, an interaction, or a trend in the scale."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesmed.formula.factors import make_value_factor, multiply_factors
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Submodel

_MIN_ROWS_PER_COLUMN = 4


@dataclass(frozen=True)
class Trend:
    """A robust score statistic by data set; the first is the observed one."""

    term: str
    is_scale: bool
    statistics: np.ndarray


def compute_trends(
    spec: Specification, submodel: Submodel, values: Mapping[str, np.ndarray], residuals: np.ndarray
) -> list[Trend]:
    """Test the terms that could be added to a submodel, on its complete rows.

    Parameters
    ----------
    values : dict
        Arrays of shape (row,) or (data set, row); NaN is missing.
    residuals : ndarray of shape (data set, row)
    """
    mean_terms, scale_terms = _list_candidates(spec, submodel, values)
    row_count = residuals.shape[1]
    included = [
        multiply_factors(c.factors, values, row_count)
        for c in submodel.predictors[0]
        if not c.is_grouped
    ]
    columns = np.stack(np.broadcast_arrays(residuals, *mean_terms.values(), *included), axis=1)
    is_complete = ~np.isnan(columns).any(axis=1, keepdims=True)
    if is_complete.sum(axis=2).min() < _MIN_ROWS_PER_COLUMN * (len(included) + 1):
        return []
    columns = np.where(is_complete, columns, 0.0)
    tested, design = np.split(
        _standardize_columns(columns, is_complete), [1 + len(mean_terms)], axis=1
    )
    gram = design @ design.transpose(0, 2, 1) + 1e-8 * np.eye(len(included))
    tested = tested - np.linalg.solve(gram, design @ tested.transpose(0, 2, 1)).mT @ design
    trends = [
        Trend(term, False, _compute_score(tested[:, 0], tested[:, 1 + j]))
        for j, term in enumerate(mean_terms)
    ]
    absolute_residuals = _standardize_columns(np.abs(tested[:, :1]), is_complete)[:, 0]
    for term, column in scale_terms.items():
        centred = _standardize_columns(
            np.where(is_complete, column[..., None, :], 0.0), is_complete
        )
        trends.append(Trend(term, True, _compute_score(absolute_residuals, centred[:, 0])))
    return trends


def _list_candidates(
    spec: Specification, submodel: Submodel, values: Mapping[str, np.ndarray]
) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
    """Return the candidate columns by term, for the mean and for the scale."""
    formula, roles = submodel.formula, spec.roles
    nonlinear = {a.variable for a in formula.atoms if a.function not in ("", "scale", "center")}
    present = {frozenset(atom.variable for atom in term) for term in formula.terms}
    mean_terms, scale_terms = {}, {}
    for name in formula.variables:
        variable = spec.variables[name]
        if len(variable.levels) > 2 and not variable.is_quantitative:
            continue
        numbers = (
            make_value_factor(variable)(values[name]) if variable.is_quantitative else values[name]
        )
        observed_values = (
            variable.to_numeric().observed_values
            if variable.is_quantitative
            else variable.observed_values
        )
        z = (numbers - observed_values.mean()) / observed_values.std()
        # Clipped, so that one extreme row does not dominate a statistic.
        scale_terms[name] = clipped = np.clip(z, -4, 4)
        if len(variable.levels) != 2 and name not in nonlinear:
            mean_terms[f"I({name}**2)"] = z**2
        pair = frozenset((roles.treatment, name))
        if name in roles.mediators and pair not in present and roles.treatment in formula.variables:
            mean_terms[f"{roles.treatment}:{name}"] = values[roles.treatment] * clipped
    return mean_terms, scale_terms if submodel.family.row_parameters else {}


def _standardize_columns(columns: np.ndarray, is_complete: np.ndarray) -> np.ndarray:
    """Centre and scale ``columns`` (data set, column, row), keeping incomplete rows at zero."""
    mean = columns.sum(axis=2, keepdims=True) / is_complete.sum(axis=2, keepdims=True)
    centred = (columns - mean) * is_complete
    return centred / np.maximum(np.linalg.norm(centred, axis=2, keepdims=True), 1e-300)


def _compute_score(residuals: np.ndarray, candidate: np.ndarray) -> np.ndarray:
    """Return the score over its sandwich SE, by data set; 0 if ``candidate`` is collinear."""
    products = residuals * candidate
    error = np.linalg.norm(products, axis=1)
    is_informative = np.linalg.norm(candidate, axis=1) > 1e-4
    return np.where(is_informative, products.sum(axis=1) / np.maximum(error, 1e-300), 0.0)
