"""Translate an intervention into integration axes for the kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

from bayesmed.effects.estimands import Intervention
from bayesmed.formula.factors import Operation
from bayesmed.likelihood.kernel.records import AxisKind
from bayesmed.likelihood.plan import Axis, PlannedSubmodel, make_marginal_axis, select_sampled_axes
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Coefficient, Submodel, Values

_OTHER_TREATMENT = "treatment ← the other regime"
# Fewer than in the likelihood, because the rows' errors cancel in a mean.
_MAX_QUADRATURE_DIMENSION = 2


@dataclass
class _SubmodelCopies:
    """Copies of submodels, each evaluated under one arm, in causal order."""

    spec: Specification
    arms: Sequence[Values]
    nodes: dict[str, PlannedSubmodel] = field(default_factory=dict)
    arm_by_key: dict[str, int] = field(default_factory=dict)

    def add_copy(self, key: str, name: str, arm: int, parent_keys: Mapping[str, str]) -> str:
        """Add the submodel ``name`` under ``arm`` as ``key``, and return ``key``.

        ``parent_keys`` maps each random parent to the key of its copy.
        """
        submodel, known = self.spec.submodels[name], self.arms[arm]
        unknown = {
            parent: parent_keys[parent] for parent in submodel.parents if parent in parent_keys
        }
        # In a pattern mixture, a variable's model averages over its response indicator.
        for parent in filter(self.spec.indicators.__contains__, submodel.parents):
            if (variable := self.spec.indicators[parent]) in submodel.residuals.values():
                unknown[parent] = f"{parent_keys[variable]} ← {parent}"  # reuse its indicator
            else:
                unknown[parent] = self.add_copy(f"{key} ← {parent}", parent, arm, parent_keys)
        crossed = {p for p, source in unknown.items() if self.arm_by_key.get(source, arm) != arm}
        # An associated variable is not a cause, so it is redrawn under this copy's arm.
        for parent in sorted(crossed.intersection(submodel.associated)):
            twin = f"{parent} under {arm}"
            unknown[parent] = (
                twin if twin in self.nodes else self.add_copy(twin, parent, arm, parent_keys)
            )
        # A residual is computed under the arm in which its variable was drawn.
        if multipliers := {index for index, p in submodel.residuals.items() if p in crossed}:
            treatment = self.spec.roles.treatment
            known = {**known, _OTHER_TREATMENT: self.arms[1 - arm][treatment]}
            submodel = _substitute_other_treatment(submodel, multipliers, treatment)
        self.nodes[key], self.arm_by_key[key] = (
            PlannedSubmodel(submodel, unknown | {name: key}, known),
            arm,
        )
        return key


def _substitute_other_treatment(
    submodel: Submodel, multipliers: set[int], treatment: str
) -> Submodel:
    def convert_coefficient(coefficient: Coefficient) -> Coefficient:
        factors = (
            replace(factor, variable=_OTHER_TREATMENT) if factor.variable == treatment else factor
            for factor in coefficient.factors
        )
        is_residual = coefficient.multiplier in multipliers
        return replace(coefficient, factors=tuple(factors)) if is_residual else coefficient

    predictors = (tuple(map(convert_coefficient, predictor)) for predictor in submodel.predictors)
    return replace(submodel, predictors=tuple(predictors))


def plan_intervention(
    spec: Specification,
    intervention: Intervention,
    arms: Sequence[Values],
    input_axes: Sequence[Axis],
) -> tuple[Axis, ...]:
    """Return the axes of a counterfactual mean, in causal order; the last is the outcome.

    Parameters
    ----------
    arms : sequence of dict
        The data columns under each arm.
    input_axes : sequence of Axis
        The variables whose values are appended to θ.
    """
    roles, copies = spec.roles, _SubmodelCopies(spec, arms)
    parent_keys = {axis.key: axis.key for axis in input_axes}
    confounders = [name for name in spec.downstream_order if name in roles.post_treatment]
    mediator_arms = dict(zip(roles.mediators, intervention.mediators, strict=False))
    for name in confounders:
        parent_keys[name] = copies.add_copy(name, name, intervention.confounder, parent_keys)
    for name in filter(mediator_arms.__contains__, spec.downstream_order):
        parent_keys[name] = copies.add_copy(name, name, mediator_arms[name], parent_keys)
    if intervention.twin is not None:
        for name in confounders:
            parent_keys[name] = copies.add_copy(
                f"twin of {name}", name, intervention.twin, parent_keys
            )
    copies.add_copy(roles.outcome, roles.outcome, intervention.outcome, parent_keys)
    return _build_axes(copies, input_axes)


def plan_mediator(
    spec: Specification, arm: int, arms: Sequence[Values], input_axes: Sequence[Axis]
) -> tuple[Axis, ...]:
    """Return the axes of the first mediator, in a model without post-treatment confounders."""
    copies, name = _SubmodelCopies(spec, arms), spec.roles.mediators[0]
    copies.add_copy(name, name, arm, {axis.key: axis.key for axis in input_axes})
    return _build_axes(copies, input_axes)


def _build_axes(copies: _SubmodelCopies, input_axes: Sequence[Axis]) -> tuple[Axis, ...]:
    """Keep the ancestors of the last copy, and replace an integral by a mean where it is exact."""
    axes: list[Axis] = []
    for key, node in reversed(copies.nodes.items()):
        name = node.submodel.name
        children = [
            axis for axis in axes if axis.generator and axis.generator.unknown.get(name) == key
        ]
        if axes and not children:
            continue
        if node.submodel.family.kernels.probabilities and not axes:
            axes.append(Axis(key, AxisKind.PROBABILITIES, node))
        elif node.submodel.has_mean_kernel and all(
            _is_linear(child, key, axes) for child in children
        ):
            axes.append(Axis(key, AxisKind.MEAN, node))
        else:
            factors = [
                f for child in children if child.generator for f in child.generator.submodel.factors
            ]
            axes.append(make_marginal_axis(key, node, [f for f in factors if f.variable == name]))
    return (*input_axes, *select_sampled_axes(axes[::-1], _MAX_QUADRATURE_DIMENSION))


def _is_linear(child: Axis, key: str, later_axes: Sequence[Axis]) -> bool:
    """Whether the mean outcome depends on the copy ``key``, through ``child``, linearly.

    The copy may multiply earlier variables, because its mean is conditional on them.
    """
    if (
        child.generator is None
        or child.kind != AxisKind.MEAN
        or not child.generator.submodel.family.has_linear_mean
    ):
        return False
    if child.generator.submodel.modifiers:  # the mean of a skewed error depends on its scale
        return False
    unknown, keys = child.generator.unknown, {key, *(axis.key for axis in later_axes)}
    for coefficient in child.generator.submodel.predictors[0]:
        factors = [factor for factor in coefficient.factors if unknown.get(factor.variable) in keys]
        is_single_linear = len(factors) == 1 and factors[0].operation == Operation.LINEAR
        if not is_single_linear and any(unknown[factor.variable] == key for factor in factors):
            return False
    return True
