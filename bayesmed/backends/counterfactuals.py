"""Draw the variables of a native PyMC model under interventions."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from bayesmed._jit.arena import get_address
from bayesmed.backends import names
from bayesmed.backends.graph_evaluator import GraphEvaluator
from bayesmed.backends.quasi_random import InversionGenerator, SobolPoints
from bayesmed.effects.estimands import Intervention
from bayesmed.effects.row_evaluator import GFormulaInputs
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Arrays, Tensors
from bayesmed.specification.submodel import Submodel


@dataclass(frozen=True, eq=False)
class _Copy:
    """A variable drawn under one arm. ``values`` has it, and its residual if that is used."""

    arm: int
    values: dict[str, np.ndarray]


@dataclass
class CounterfactualSampler:
    """Ancestral sampling for a slice of the posterior draws. Arrays are (draw, replicate, row).

    Attributes
    ----------
    known : dict of str to ndarray
        The covariates and mediators whose values replace those in the graph.
    """

    inputs: GFormulaInputs
    evaluator: GraphEvaluator
    points: SobolPoints
    draws: slice
    known: Mapping[str, np.ndarray]
    _copies: dict[tuple[object, ...], _Copy] = field(default_factory=dict)

    def compute_row_means(self, intervention: Intervention) -> np.ndarray:
        """Return the mean of each target of the outcome, with shape (draw, target, row)."""
        spec, scope = self.inputs.spec, dict[str, _Copy]()
        confounders = [name for name in spec.downstream_order if name in spec.roles.post_treatment]
        arms = dict(zip(spec.roles.mediators, intervention.mediators, strict=False))
        steps = [(name, name, intervention.confounder) for name in confounders]
        steps += [(name, name, arms[name]) for name in spec.downstream_order if name in arms]
        if intervention.twin is not None:
            steps += [(f"twin of {name}", name, intervention.twin) for name in confounders]
        for key, name, arm in steps:
            scope[name] = self._draw_copy(key, name, arm, scope)
        name = spec.roles.outcome
        outcome = self.inputs.mean_model.submodels[name]
        eta, aux, _ = self._evaluate_parameters(name, outcome, intervention.outcome, scope)
        means = _compute_conditional_means(outcome, eta, aux)
        if means is None:
            values = self._draw_values(name, outcome, eta, aux)
            means = np.stack([target(values) for target in self.inputs.targets], axis=1)
        return means.mean(axis=2)

    def _draw_copy(self, key: str, name: str, arm: int, scope: Mapping[str, _Copy]) -> _Copy:
        """Draw ``name`` under ``arm``. Copies with one ``key`` have common random numbers."""
        cache_key = (key, arm, *scope.values())
        if cache_key not in self._copies:
            submodel, residual = (
                self.inputs.mean_model.submodels[name],
                names.format_residual_name(name),
            )
            eta, aux, parents = self._evaluate_parameters(key, submodel, arm, scope)
            values = {name: self._draw_values(key, submodel, eta, aux)}
            if tensors := self.evaluator.find_tensors(residual):
                [values[residual]] = self.evaluator.evaluate_tensors(
                    tensors, parents | values, self.draws
                )
            self._copies[cache_key] = _Copy(arm, values)
        return self._copies[cache_key]

    def _evaluate_parameters(
        self, key: str, submodel: Submodel, arm: int, scope: Mapping[str, _Copy]
    ) -> tuple[Arrays, Arrays, dict[str, np.ndarray]]:
        """Return ``eta``, ``aux``, and the values of the variables that they were evaluated at."""
        spec, name, count = self.inputs.spec, submodel.name, len(submodel.predictors)
        labels = [names.format_predictor_name(name, j) for j in range(count)]
        labels += [names.format_auxiliary_name(name, j) for j in range(len(submodel.aux_indices))]
        if not self.evaluator.is_random(name) or not self.evaluator.tensors.keys() >= set(labels):
            raise SpecificationError(
                f"pymc_model does not have this model's distribution of {name!r}. Pass the result "
                "of this model's to_pymc(), without pm.do on that variable; for a fixed mediator, "
                "use kind='controlled' and at=."
            )
        outputs = [self.evaluator.tensors[label] for label in labels]
        values = {**self.known, spec.roles.treatment: self.inputs.regimes[arm].values[None, None]}
        for parent, copy in scope.items():
            # An associated variable is not a cause, so it is redrawn under this arm.
            if parent in submodel.associated and copy.arm != arm:
                earlier = {n: scope[n] for n in list(scope)[: list(scope).index(parent)]}
                copy = self._draw_copy(f"other {parent}", parent, arm, earlier)
            values |= copy.values
        others = [n for n in spec.submodels if n not in values and n not in spec.roles.baseline]
        for parent in self.evaluator.find_inputs(outputs, [*values, *others]):
            if parent in spec.indicators:  # as in a pattern mixture
                values |= self._draw_indicator(key, parent, arm, scope)
            elif parent in others:
                raise SpecificationError(
                    f"In pymc_model {name!r} depends on {parent!r}, which the mediation formula "
                    "does not draw before it. A term may use the treatment, the covariates, and "
                    "earlier post-treatment confounders and mediators."
                )
        results = self.evaluator.evaluate_tensors(outputs, values, self.draws)
        if self.draws.start == 0:
            self._validate_row_independence(name, outputs, values, results)
        results = [x if x.ndim == 3 else x[..., None] for x in results]
        return np.broadcast_arrays(*results[:count], *results)[:count], results[count:], values

    def _validate_row_independence(
        self, name: str, outputs: Tensors, values: Mapping[str, np.ndarray], results: Arrays
    ) -> None:
        """Raise if the results in the first half of the rows depend on ``values`` in the others."""
        spec, changed = self.inputs.spec, dict(values)
        half = spec.row_count // 2
        for parent in values.keys() & spec.variables.keys():
            changed[parent] = values[parent].copy()
            observed = spec.variables[parent].observed_values
            changed[parent][..., half:] = np.resize(observed, spec.row_count - half)
        others = self.evaluator.evaluate_tensors(outputs, changed, self.draws)
        for first, second in zip(results, others, strict=True):
            if first.ndim == 3:
                first, second = first[..., :half], second[..., :half]
            if not np.allclose(first, second, rtol=1e-9, atol=0, equal_nan=True):
                raise SpecificationError(
                    f"A term of {name!r} combines rows, as x - x.mean() does, so it would change "
                    "when the effects set that variable in every row. Use a constant instead, such "
                    "as the mean of the data."
                )

    def _draw_indicator(
        self, key: str, name: str, arm: int, scope: Mapping[str, _Copy]
    ) -> dict[str, np.ndarray]:
        if name in key.split(" ← ") or self.inputs.spec.mechanism.is_selection_model:
            raise SpecificationError(
                f"In pymc_model {key!r} depends on the response indicator {name!r}. Remove it from "
                "terms=, or use missingness=bm.PatternMixture(...)."
            )
        return self._draw_copy(f"{key} ← {name}", name, arm, scope).values

    def _draw_values(self, key: str, submodel: Submodel, eta: Arrays, aux: Arrays) -> np.ndarray:
        eta = [np.broadcast_to(x, (len(x), *self.points.shape)) for x in eta]
        generator = InversionGenerator(self.points, key)
        values = submodel.family.draw_values(generator, eta, aux)  # type: ignore[arg-type]
        if not submodel.family.is_positive:
            values = submodel.support.link.from_latent(values)
        return submodel.support.censor_values(values)


def _compute_conditional_means(outcome: Submodel, eta: Arrays, aux: Arrays) -> np.ndarray | None:
    """Return exact means of shape (draw, target, replicate, row), if the family has a kernel."""
    family, kernels, levels = outcome.family, outcome.family.kernels, outcome.variable.levels
    # A kernel reads one value of each auxiliary parameter that is not a row parameter.
    if outcome.aux_indices_by_arm or not (kernels.probabilities or outcome.has_mean_kernel):
        return None
    draw_count, *shape = eta[0].shape
    means = np.empty((draw_count, len(levels) if kernels.probabilities else 1, *shape))
    parameters, size = np.empty((len(eta) + len(aux) + 1, *shape)), means[0, 0].size
    eta_address, aux_address = (
        get_address("parameters", x, x.shape) for x in (parameters, parameters[len(eta) :])
    )
    for draw, out in enumerate(means):
        for index, values in enumerate((*eta, *aux)):
            parameters[index] = values[draw % len(values)]
        arguments = aux_address, eta_address, get_address("means", out, out.shape, writable=True)
        if kernels.probabilities:
            kernels.probabilities(size, len(eta), len(aux), *arguments)
        elif kernels.mean:
            kernels.mean(size, *arguments)
    if kernels.probabilities and not family.is_nominal:
        return np.einsum("dl...,l->d...", means, outcome.variable.scores)[:, None]
    return means
