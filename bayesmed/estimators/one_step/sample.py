"""The coded data as feature matrices."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmed.data.variables import Variable, look_up_codes
from bayesmed.errors import LimitError
from bayesmed.formula.design import is_categorical
from bayesmed.formula.terms import Atom
from bayesmed.specification.graph import Specification

_MAX_COLUMNS = 300


@dataclass(frozen=True, eq=False)
class Features:
    """A matrix whose columns are the treatment, the downstream variables, then the covariates.

    Attributes
    ----------
    matrix : ndarray of shape (rows, columns)
    treatment_count : int
        The number of the treatment's columns.
    path_count : int
        The number of the treatment's and the downstream variables' columns.
    """

    matrix: np.ndarray
    treatment_count: int
    path_count: int

    def drop_treatment(self) -> Self:
        count = self.treatment_count
        return type(self)(self.matrix[:, count:], 0, self.path_count - count)

    def append_path_columns(self, columns: np.ndarray) -> Self:
        """Insert ``columns`` after the downstream variables."""
        before, after = np.hsplit(self.matrix, [self.path_count])
        return replace(
            self,
            matrix=np.hstack([before, columns, after]),
            path_count=self.path_count + columns.shape[1],
        )


def compute_scores(variable: Variable) -> np.ndarray:
    """Return each row's value, or its level's score; NaN where it is missing."""
    values = variable.values
    return look_up_codes(variable.scores.tolist(), values) if variable.levels else values


class Sample:
    """A specification's variables as standardised numbers and 0/1 indicators.

    A missing value is coded as 0. Every fit that would read one gives its row zero weight.

    Attributes
    ----------
    weights : ndarray of shape (rows,)
        The survey weights, with mean 1.
    outcome : ndarray of shape (rows,)
        In the data's units; a level's score if the outcome has levels.
    covariates : tuple of str
        The baseline covariates, and the ``groups=`` column.
    """

    def __init__(self, spec: Specification) -> None:
        roles = spec.roles
        self.spec, self.row_count = spec, spec.row_count
        self.treatment = spec.variables[roles.treatment]
        self.covariates = tuple(filter(None, (*roles.covariates, roles.groups)))
        self.weights = np.ones(self.row_count) if spec.weights is None else spec.weights
        self.weights = self.weights / self.weights.mean()
        self.outcome = np.nan_to_num(compute_scores(spec.variables[roles.outcome]))
        self._columns = {
            name: self._encode_values(spec.variables[name], spec.values[name])
            for name in (*roles.path, *roles.auxiliary, *self.covariates)
        }
        widths = {name: columns.shape[1] for name, columns in self._columns.items()}
        if (column_count := sum(widths.values())) > _MAX_COLUMNS:
            raise LimitError(
                f"The variables expand to {column_count:,} columns, most from "
                f"{max(widths, key=widths.__getitem__)!r}, and the one-step estimator's limit is "
                f"{_MAX_COLUMNS}. Merge levels, or pass sites as clusters=."
            )

    def _encode_values(self, variable: Variable, values: np.ndarray) -> np.ndarray:
        atoms = [Atom(variable.name)]
        for submodel in self.spec.submodels.values():
            atoms += [atom for atom in submodel.formula.atoms if atom.variable == variable.name]
        is_nominal = any(is_categorical(atom, variable) for atom in atoms)
        if is_nominal or len(variable.levels) == 2 or variable.name == self.spec.roles.groups:
            return (values[:, None] == np.unique(variable.observed_values)[1:]).astype(float)
        observed = variable.to_numeric().observed_values
        numbers = look_up_codes(variable.levels, values) if variable.levels else values
        return np.nan_to_num((numbers - observed.mean()) / (observed.std() or 1.0))[:, None]

    def get_columns(self, name: str) -> np.ndarray:
        return self._columns[name]

    def make_features(
        self,
        names: Sequence[str],
        treatment: np.ndarray | None = None,
        confounders: np.ndarray | None = None,
    ) -> Features:
        """Assemble the treatment's columns and those of ``names``.

        Parameters
        ----------
        names : sequence of str
        treatment : ndarray of shape (rows,), optional
            Coded values that replace the observed treatment.
        confounders : ndarray of shape (rows, columns), optional
            Replaces the columns of the post-treatment confounders, which must all be in ``names``.
        """
        roles = self.spec.roles
        blocks = [
            self._columns[roles.treatment]
            if treatment is None
            else self._encode_values(self.treatment, treatment)
        ]
        blocks += [self._columns[name] for name in roles.downstream if name in names]
        if confounders is not None:
            blocks[1 : 1 + len(roles.post_treatment)] = [confounders]
        path_count = sum(block.shape[1] for block in blocks)
        blocks += [self._columns[n] for n in (*roles.auxiliary, *self.covariates) if n in names]
        return Features(np.hstack(blocks), blocks[0].shape[1], path_count)
