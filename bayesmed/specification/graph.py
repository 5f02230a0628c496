"""A model as a directed graph of variables, any of which may have missing values."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bayesmed.data.frame import InputRules
from bayesmed.data.names import format_indicator_name
from bayesmed.data.sampling_design import SamplingDesign
from bayesmed.data.variables import Variable
from bayesmed.formula.terms import Term
from bayesmed.specification.mechanisms.base import Mechanism
from bayesmed.specification.parameters import Parameters
from bayesmed.specification.roles import Roles
from bayesmed.specification.submodel import (
    Bounds,
    Submodel,
)


@dataclass(frozen=True, eq=False)
class Regime:
    """A value of the treatment, coded, for every row."""

    label: str
    values: np.ndarray


@dataclass(frozen=True, eq=False)
class Specification:
    """Validated data, submodels in causal order, and their parameters."""

    variables: Mapping[str, Variable]
    submodels: Mapping[str, Submodel]
    parameters: Parameters
    roles: Roles
    contrast: tuple[Regime, Regime]
    mechanism: Mechanism
    rows: np.ndarray  # row indices in the user's frame
    design: SamplingDesign | None  # None for a simple random sample
    notes: tuple[str, ...]
    adjustment_terms: tuple[Term, ...]  # the terms common to all default response formulas
    selection_variables: tuple[str, ...]  # those under Heckman selection or a pattern mixture
    bounds: Mapping[str, Bounds]  # in the format of `bounds=`, whether passed or inferred
    input_rules: InputRules
    group_level: tuple[str, ...]  # the treatment and later variables that are constant in groups

    @property
    def assumption(self) -> str:
        """The name of the mechanism."""
        return self.mechanism.name

    @property
    def weights(self) -> np.ndarray | None:
        """Survey weights, which sum to Kish's effective sample size."""
        return None if self.design is None else self.design.weights

    @property
    def likelihood_weights(self) -> np.ndarray | None:
        """The exponent of each row's likelihood."""
        return None if self.design is None else self.design.likelihood_weights

    @cached_property
    def downstream_order(self) -> tuple[str, ...]:
        """``roles.downstream``, with each variable after those whose residuals it uses."""
        return tuple(name for name in self.submodels if name in self.roles.downstream)

    @property
    def row_count(self) -> int:
        return len(self.rows)

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        return {name: variable.values for name, variable in self.variables.items()}

    @cached_property
    def groups(self) -> np.ndarray:
        if self.roles.groups is None:
            return np.zeros(self.row_count, dtype=np.int64)
        return self.values[self.roles.groups].astype(np.int64)

    @cached_property
    def is_first_in_group(self) -> np.ndarray:
        """The mask of the rows that contribute the likelihood of a group-level variable."""
        return np.isin(np.arange(self.row_count), np.unique(self.groups, return_index=True)[1])

    @cached_property
    def incomplete(self) -> tuple[str, ...]:
        """The variables with missing values, in causal order."""
        return tuple(name for name in self.submodels if self.variables[name].has_missing)

    @cached_property
    def indicators(self) -> dict[str, str]:
        """Map each response indicator's name to the name of its variable."""
        return {name: v.indicator_of for name, v in self.variables.items() if v.indicator_of}

    def get_response_model(self, name: str) -> Submodel | None:
        """The model of whether ``name`` is observed, if there is one."""
        return self.submodels.get(format_indicator_name(name))

    @cached_property
    def arms(self) -> dict[str, np.ndarray]:
        """Row masks by treatment arm; the halves of a continuous treatment."""
        treatment = self.variables[self.roles.treatment]
        if treatment.levels:
            return {str(label): treatment.values == i for i, label in enumerate(treatment.levels)}
        cut = min(np.median(treatment.observed_values), np.unique(treatment.observed_values)[-2])
        return {f"≤ {cut:.3g}": treatment.values <= cut, f"> {cut:.3g}": treatment.values > cut}


def group_rows_by_pattern(
    spec: Specification, names: Sequence[str], rows: np.ndarray
) -> Iterator[tuple[tuple[str, ...], np.ndarray]]:
    """Yield each missingness pattern, as a subset of ``names``, with its indices in ``rows``."""
    label = np.zeros(len(rows), dtype=np.int64)
    for name in names:
        label = np.unique(2 * label + spec.variables[name].missing_mask[rows], return_inverse=True)[
            1
        ]
    order = np.argsort(label, kind="stable")
    for members in np.split(rows[order], np.flatnonzero(np.diff(label[order])) + 1):
        if len(members):
            yield (
                tuple(name for name in names if spec.variables[name].missing_mask[members[0]]),
                members,
            )
