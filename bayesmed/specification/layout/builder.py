"""The mutable state in which submodels and parameters are collected."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np

from bayesmed.data.names import format_indicator_name
from bayesmed.data.variables import Variable
from bayesmed.errors import LimitError
from bayesmed.families.base import PredictorScale
from bayesmed.formula.design import Column
from bayesmed.formula.factors import Factor, Operation, make_centered_factors, multiply_factors
from bayesmed.priors.distributions import Flat
from bayesmed.specification.parameters import Parameter, Parameters
from bayesmed.specification.roles import Roles
from bayesmed.specification.submodel import Predictor, Submodel

_MAX_PARAMETERS = 20_000


@dataclass(frozen=True)
class GroupEffect:
    """One column's coefficient in each group. ``coefficients`` sum to the centred column."""

    predictor_index: int
    column: Column
    coefficients: Predictor
    unit: float  # of the effect: the predictor's unit divided by the column's


class Layout:
    """Collects submodels, and assigns each parameter its index in θ.

    Parameters
    ----------
    variables : dict of str to Variable
        The coded variables, including the response indicators.
    roles : Roles
    group_slopes : bool
        Whether the coefficients of the treatment and the mediators vary by group.
    group_level : collection of str
        The variables that are constant within groups.
    stored_names : collection of str or None
        The parameters of a resolved model. An optional parameter must be among them.
    """

    def __init__(
        self,
        variables: Mapping[str, Variable],
        roles: Roles,
        group_slopes: bool,
        group_level: Collection[str],
        stored_names: Collection[str] | None,
    ) -> None:
        self.variables, self.roles, self.group_slopes = variables, roles, group_slopes
        self.group_level, self._stored_names = group_level, stored_names
        self.treatment = variables[roles.treatment]
        self.arm_factors = make_centered_factors(self.treatment, bool(self.treatment.levels))
        self.indicators = {n: v.indicator_of for n, v in variables.items() if v.indicator_of}
        self.submodels: dict[str, Submodel] = {}
        self.shared_indicators: dict[str, str] = {}  # by variable, an identical earlier indicator
        self.scales: dict[str, list[PredictorScale]] = {}
        self.group_effects: dict[str, list[GroupEffect]] = {}
        self._values = {name: variable.values for name, variable in variables.items()}
        self._blocks: dict[int, np.ndarray] = {}
        self._entries = [
            Parameter(name, Flat(), "constant", fixed=value)
            for name, value in (("zero", 0.0), ("one", 1.0))
        ]

    @property
    def parameters(self) -> Parameters:
        return Parameters(tuple(self._entries), self._blocks)

    def is_included(self, name: str) -> bool:
        """Whether to add the optional parameter ``name``."""
        return self._stored_names is None or name in self._stored_names

    def validate_capacity(self, added_count: int) -> None:
        """Raise if ``added_count`` more parameters would exceed the limit."""
        if len(self._entries) + added_count > _MAX_PARAMETERS:
            raise LimitError(
                f"The model needs over {_MAX_PARAMETERS:,} parameters, which is the limit. Merge "
                "levels or groups, or use fewer interactions."
            )

    def set_prior_block(self, block: np.ndarray) -> None:
        """Set the block of A, in ψ = A·θ, for the next ``len(block)`` parameters."""
        self._blocks[len(self._entries)] = block

    def append_parameter(self, entry: Parameter, scale: float = 1.0) -> int:
        """Return the new parameter's index in θ. Its prior applies to ``scale`` times it."""
        if scale != 1:
            self.set_prior_block(np.array([[scale]]))
        self._entries.append(entry)
        return len(self._entries) - 1

    def append_optional(self, entry: Parameter, scale: float = 1.0) -> int:
        """Like ``append_parameter``, but return 0 if the resolved model omits ``entry``."""
        if not self.is_included(entry.name):
            return 0
        self.validate_capacity(1)
        return self.append_parameter(entry, scale)

    def profile_submodel(self, name: str) -> None:
        """Mark the parameters of a submodel as fixed at their mode during sampling."""
        for i in self.submodels[name].indices:
            self._entries[i] = replace(self._entries[i], is_profiled=True)

    def extend_predictor(self, name: str, coefficients: Predictor, index: int = 0) -> None:
        """Append coefficients to predictor ``index`` of a submodel."""
        predictors = list(self.submodels[name].predictors)
        predictors[index] += coefficients
        self.submodels[name] = replace(self.submodels[name], predictors=tuple(predictors))

    def find_coefficients(self, response: str, parent: str) -> tuple[int, ...]:
        """The indices of the coefficients in a submodel whose columns use ``parent``."""
        coefficients = self.submodels[response].predictors[0]
        return tuple(c.index for c in coefficients if any(f.variable == parent for f in c.factors))

    def is_selection(self, response: str, parent: str) -> bool:
        """Whether the coefficient of ``parent`` in a submodel is a missingness slope."""
        source = self.indicators.get(response)
        is_cause = source is not None and parent in (source, *self.roles.downstream)
        return is_cause and self.variables[parent].has_missing

    def get_label(self, response: str, parents: Collection[str]) -> str:
        """The left side of a coefficient's name, which a slope keeps in a shared response model."""
        merged = [name for name in parents if self.shared_indicators.get(name) == response]
        return format_indicator_name(merged[0]) if merged else response

    def evaluate_factors(self, factors: tuple[Factor, ...]) -> np.ndarray:
        """The product of ``factors``, of shape (rows,); NaN where an input is missing."""
        return multiply_factors(factors, self._values, len(self.treatment.values))

    def compute_mean(self, factors: tuple[Factor, ...]) -> float:
        """A column's mean over the rows in which it is observed."""
        return float(np.nanmean(self.evaluate_factors(factors)))

    def measure_unit(self, factors: tuple[Factor, ...]) -> float:
        """A column's SD, or the difference between its values if it has two."""
        values = self.evaluate_factors(factors)
        values = values[~np.isnan(values)]
        return float(np.ptp(values) if is_two_valued(values) else values.std()) or 1.0

    def compute_group_means(self, factor: Factor) -> Factor:
        """The factor that maps each row to its group's mean of ``factor``."""
        groups, values = self.variables[str(self.roles.groups)], self.evaluate_factors((factor,))
        codes, is_observed = groups.values.astype(int), ~np.isnan(values)
        counts = np.bincount(codes, is_observed)
        means = np.bincount(codes, np.nan_to_num(values)) / np.maximum(counts, 1)
        means[counts == 0] = values[is_observed].mean()
        return Factor(groups.name, Operation.TABLE, table=tuple(means.tolist()))


def is_two_valued(values: np.ndarray) -> bool:
    """Whether there are at most two distinct values. Unlike ``np.unique``, it needs no sort."""
    return bool(np.all((values == values.min()) | (values == values.max())))
