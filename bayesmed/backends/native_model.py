"""A specification as a generative ``pm.Model``, with one random variable for each submodel."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from bayesmed._utils.messages import format_items, suggest_choices
from bayesmed.backends import names
from bayesmed.backends.native_variables import add_missing_values, add_observed_variable
from bayesmed.backends.picklable_model import PicklableModel
from bayesmed.backends.prior_variables import PriorFunctions, build_theta, call_extension
from bayesmed.backends.tensors import build_predictor
from bayesmed.data.names import sanitize_name
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Tensor, Tensors
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Predictor, Submodel

# By predictor, a function from the variables' complete values to a term that is added to it.
type TermFunctions = Mapping[str, Callable[[Mapping[str, Any]], Any]]

_RESERVED_NAMES = ("row", "coefficient", "coefficients", "constant", "constants")


def build_native_model(
    spec: Specification, terms: TermFunctions, priors: PriorFunctions
) -> pm.Model:
    """Build the model. It sets no initial values, which PyMC's model transforms would reject."""
    columns = [name for name in (*spec.roles.variables, spec.roles.groups) if name]
    if reserved := [name for name in columns if name in _RESERVED_NAMES]:
        raise SpecificationError(
            f"to_pymc('latent') reserves the name {format_items(reserved)}. Rename the column."
        )
    labels = [label for s in spec.submodels.values() for label in _list_labels(s)]
    for label in (label for label in terms if label not in labels):
        raise SpecificationError(
            f"terms names {label!r}, which is not a predictor. {suggest_choices(label, labels)}"
        )
    coords: dict[str, Any] = {"row": spec.rows}
    for name in (name for name in columns if spec.variables[name].levels):
        coords[sanitize_name(f"{name}_level")] = list(spec.variables[name].levels)
    with PicklableModel(coords=coords) as model:
        values = _CompletedValues(spec, build_theta(spec.parameters, priors), terms)
        for name in spec.submodels:
            values.add_variable(name)
    return model


def _list_labels(submodel: Submodel) -> dict[str, int]:
    """Return the index of each predictor that accepts a term, by label; -1 for the log scale."""
    family = submodel.family
    scales = family.get_predictor_scales(submodel.variable)
    labels = {scale.label: index for index, scale in enumerate(scales)}
    if family.row_parameters and not submodel.variable.indicator_of:
        labels[f"{family.row_parameters[0]}({submodel.name})"] = -1
    return labels


class _CompletedValues(Mapping[str, Tensor]):
    """Each variable's values without NaN. A lookup adds what it needs to the current model.

    So a missing value becomes a free variable only if another variable depends on it.
    """

    def __init__(self, spec: Specification, theta: Tensor, terms: TermFunctions) -> None:
        self._spec, self._theta, self._terms = spec, theta, terms
        self._baseline = [name for name in (*spec.roles.baseline, spec.roles.groups) if name]
        self._columns = {name: self._add_data(name) for name in self._baseline}
        self._parameters: dict[str, tuple[Tensors, Tensors]] = {}
        self._completed: dict[str, Tensor] = {}
        self._added_terms: dict[str, Tensor] = {}
        self._residuals: dict[str, Tensor] = {}
        self._pending: list[str] = []

    def __iter__(self) -> Iterator[str]:
        return iter(dict.fromkeys([*self._baseline, *self._spec.submodels]))

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        return name in self._baseline or name in self._spec.submodels

    def __getitem__(self, name: str) -> Tensor:
        if name not in self:
            raise SpecificationError(
                f"A term uses {name!r}, which is not in the model's formulas. "
                f"{suggest_choices(name, list(self))} For another complete column, use "
                "model.data.iloc[list(pm.modelcontext(None).coords['row'])]."
            )
        if name in self._spec.submodels:
            self.add_variable(name)
        if not self._spec.variables[name].has_missing:
            return self._columns[name]
        if name not in self._completed:
            column = self._columns[name]
            imputed = add_missing_values(self._spec, name, *self._parameters[name])
            completed = pt.switch(pt.isnan(column), imputed, column)
            self._completed[name] = names.make_named_copy(
                completed, names.format_completed_name(name)
            )
        return self._completed[name]

    def add_variable(self, name: str) -> None:
        """Add the random variable of a submodel, after its parents, unless it exists."""
        if name in self._parameters:
            return
        if name in self._pending:
            cycle = [*self._pending[self._pending.index(name) :], name]
            raise SpecificationError(
                f"terms= creates a cycle: {' ← '.join(cycle)}. A term may use only the variables "
                "that precede its own."
            )
        self._pending.append(name)
        eta, aux = self._build_parameters(self._spec.submodels[name])
        self._pending.pop()
        self._parameters[name] = eta, aux
        variable = add_observed_variable(self._spec, name, eta, aux, self._columns.get(name))
        self._columns.setdefault(name, variable)

    def _add_data(self, name: str) -> Tensor:
        values = self._spec.values[name].astype(float)
        data = pm.Data(sanitize_name(name), np.nan_to_num(values), dims="row")
        data.set_value(values)  # the constructor rejects NaN
        return data

    def _build_parameters(self, submodel: Submodel) -> tuple[Tensors, Tensors]:
        spec, name = self._spec, submodel.name
        source = spec.indicators.get(name, "")
        if spec.mechanism.has_correlated_errors and source in spec.selection_variables:
            # Heckman's model repeats the predictor and the parameters of the variable.
            self.add_variable(source)
            own, _, value = submodel.predictors
            source_eta, source_aux = self._parameters[source]
            eta = [self._build_predictor(own), source_eta[0], self._build_predictor(value)]
            aux = [*source_aux, self._theta[submodel.aux_indices[-1]]]
        else:
            eta = [self._build_predictor(p, submodel.residuals) for p in submodel.predictors]
            aux = self._build_auxiliary(submodel)
        for label, index in _list_labels(submodel).items():
            if label in self._terms:
                term = self._added_terms[label] = self._build_term(label)
                if index < 0:
                    aux[0] = aux[0] * pt.exp(term)
                else:
                    eta[index] = eta[index] + term
        shape = self._columns[spec.roles.treatment].shape
        eta = [x if x.ndim else pt.broadcast_to(x, shape) for x in eta]
        return (
            [
                names.make_named_copy(x, names.format_predictor_name(name, j))
                for j, x in enumerate(eta)
            ],
            [
                names.make_named_copy(x, names.format_auxiliary_name(name, j))
                for j, x in enumerate(aux)
            ],
        )

    def _build_term(self, label: str) -> Tensor:
        term, row_count = (
            call_extension(f"terms[{label!r}]", self._terms[label], self),
            self._spec.row_count,
        )
        if term.type.shape not in ((), (None,), (row_count,)):
            raise SpecificationError(
                f"terms[{label!r}] returned the shape {term.type.shape}; it needs one value for "
                f"each row, ({row_count},), or a scalar."
            )
        return term

    def _build_auxiliary(self, submodel: Submodel) -> list[Tensor]:
        aux = [self._theta[index] for index in submodel.aux_indices]
        if submodel.aux_indices_by_arm:
            # As in the kernel, a row whose arm is missing has the parameters of `aux_indices`.
            table = np.array([*submodel.aux_indices_by_arm, submodel.aux_indices])
            arms = self._columns[submodel.treatment_name]
            arms = pt.switch(pt.isnan(arms), len(table) - 1, arms).astype("int64")
            aux = [self._theta[indices][arms] for indices in table.T]
        for j, modifier in enumerate(submodel.modifiers):
            change = self._build_predictor(modifier)
            aux[j] = aux[j] + change if j else aux[j] * pt.exp(change)
        return aux

    def _build_predictor(
        self, predictor: Predictor, residuals: Mapping[int, str] | None = None
    ) -> Tensor:
        residuals, groups = residuals or {}, str(self._spec.roles.groups)
        direct = [c for c in predictor if c.multiplier not in residuals]
        total = build_predictor(direct, self._theta, self.__getitem__, self._baseline, groups)
        for index, source in residuals.items():
            if summands := [replace(c, multiplier=0) for c in predictor if c.multiplier == index]:
                total = total + self._theta[index] * self._get_residual(source, tuple(summands))
        return total

    def _get_residual(self, source: str, summands: Predictor) -> Tensor:
        if source not in self._residuals:
            residual = self._build_predictor(summands) - self._added_terms.get(source, 0.0)
            name = names.format_residual_name(source)
            self._residuals[source] = names.make_named_copy(residual, name)
        return self._residuals[source]
