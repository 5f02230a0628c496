"""Correlations between variables' errors, and between their group effects.

Each is a regression on the other variable's residual or group effect, so the graph stays directed
and every formula still describes the mean of its response.

References
----------
Mundlak (1978). On the pooling of time series and cross section data. Econometrica 46, 69-85.

Bauer, Preacher and Gil (2006). Conceptualizing and testing random indirect effects and moderated
mediation in multilevel models. Psychological Methods 11, 142-163.
"""

from dataclasses import replace
from itertools import combinations, product

import numpy as np

from bayesmed.data.support import LinkKind
from bayesmed.families.continuous_base import Continuous
from bayesmed.formula.factors import Factor, Operation, make_centered_factors
from bayesmed.priors.distributions import Normal
from bayesmed.specification.layout.builder import GroupEffect, Layout
from bayesmed.specification.parameters import ONE, Parameter, ParameterRole
from bayesmed.specification.submodel import Coefficient, Predictor, Submodel

# The prior SD of a regression coefficient between two standardised quantities.
_ASSOCIATION_SD = 1.5


def add_group_associations(layout: Layout) -> None:
    """Correlate the variables' group effects with each other and with the groups' treatment.

    Without this a site confounds the paths (Mundlak 1978), and the mean of the sites' products of
    paths lacks their covariance (Bauer, Preacher and Gil 2006).
    """
    roles = layout.roles
    names = [name for name in roles.downstream if name in layout.group_effects]
    for source, target in combinations(names, 2):
        for effect, source_effect in product(
            layout.group_effects[target], layout.group_effects[source]
        ):
            # Two intercepts, or the two slopes of the path from the treatment through `source`.
            parents = [[f.variable for f in e.column.factors] for e in (effect, source_effect)]
            if parents in ([[], []], [[source], [roles.treatment]]):
                _link_group_effects(layout, target, effect, source, source_effect)
    for name in names if roles.treatment not in layout.group_level else ():
        _add_treatment_means(layout, name)


def _add_treatment_means(layout: Layout, name: str) -> None:
    """Add each group's mean treatment to the predictors of ``name`` (Mundlak's adjustment)."""
    arms = layout.arm_factors.items()
    for (predictor_index, scale), (suffix, arm) in product(enumerate(layout.scales[name]), arms):
        means, unit = layout.compute_group_means(arm), layout.measure_unit((arm,))
        label = f"{scale.label} ~ group_mean({layout.roles.treatment}){suffix}"
        if np.ptp(means.table) > 1e-9 * unit and (
            index := _add_association(layout, label, scale.unit / unit)
        ):
            layout.extend_predictor(name, (Coefficient(index, (means,)),), predictor_index)


def _link_group_effects(
    layout: Layout, target: str, effect: GroupEffect, source: str, source_effect: GroupEffect
) -> None:
    label, source_label = (
        layout.scales[name][e.predictor_index].label
        for name, e in ((target, effect), (source, source_effect))
    )
    name = f"{label} ~ group_intercept({source_label})"
    if effect.column.factors:
        slope = f"group_slope({source_label} on {source_effect.column.name})"
        name = f"{label} ~ {effect.column.name}:{slope}"
    first = source_effect.coefficients[0].index
    sds = effect.coefficients[0].index - 1, first - 1  # an SD precedes its effects
    if index := _add_association(layout, name, effect.unit / source_effect.unit, linked_sds=sds):
        linked = tuple(replace(c, index=first, multiplier=index) for c in effect.coefficients)
        layout.extend_predictor(target, linked, effect.predictor_index)


def _add_association(
    layout: Layout,
    name: str,
    unit: float,
    role: ParameterRole = "association",
    linked_sds: tuple[int, ...] = (),
) -> int:
    """The new parameter's index, or 0 if a resolved model omits it."""
    return layout.append_optional(
        Parameter(name, Normal(0, _ASSOCIATION_SD * unit), role, linked_sds=linked_sds)
    )


def add_error_correlations(layout: Layout) -> None:
    """Correlate the errors of mediators, or of confounders, of which neither causes the other."""
    roles, submodels = layout.roles, layout.submodels
    causes = {name: _find_ancestors(layout, name) for name in roles.downstream}
    # The residuals are taken before any of them is added to a predictor.
    residuals = {name: _make_residual(submodels[name]) for name in roles.downstream}
    for names in (roles.post_treatment, roles.mediators):
        for pair in combinations(names, 2):
            if pair[0] in causes[pair[1]] or any(submodels[n].is_group_level for n in pair):
                continue
            # An additive error is the better predictor, since its mean is zero in every arm.
            source, target = sorted(
                pair, key=lambda n: (not residuals[n], not submodels[n].support.is_identity)
            )
            if target in _find_ancestors(layout, source):
                source, target = target, source
            _correlate_errors(layout, source, target, residuals[source])


def _correlate_errors(layout: Layout, source: str, target: str, residual: Predictor) -> None:
    variable = layout.variables[source]
    columns = {"": (residual, layout.scales[source][0].unit)}
    if not residual:  # the value itself; the g-formula then draws it under the target's treatment
        factors = make_centered_factors(variable, not variable.is_quantitative)
        columns = {
            suffix: ((Coefficient(ONE, (factor,)),), layout.measure_unit((factor,)))
            for suffix, factor in factors.items()
        }
    for predictor_index, scale in enumerate(layout.scales[target]):
        for suffix, (coefficients, unit) in columns.items():
            name = f"{scale.label} ~ {'residual' if residual else 'given'}({source}){suffix}"
            if index := _add_association(layout, name, scale.unit / unit, "residual"):
                linked = tuple(replace(c, multiplier=index) for c in coefficients)
                layout.extend_predictor(target, linked, predictor_index)
                submodel = layout.submodels[target]
                layout.submodels[target] = (
                    replace(submodel, residuals={**submodel.residuals, index: source})
                    if residual
                    else replace(submodel, associated=(*submodel.associated, source))
                )


def _make_residual(submodel: Submodel) -> Predictor:
    """A variable minus its predictor; empty unless its error is additive."""
    family, link = submodel.family, submodel.support.link
    if not isinstance(family, Continuous) or family.is_two_part or family.requires_bounds:
        return ()
    value = Factor(submodel.name, Operation.LOG if link.kind == LinkKind.LOG else Operation.LINEAR)
    # Other variables' group effects are not subtracted; the target has separate links to them.
    negated = (replace(c, scale=-c.scale) for c in submodel.predictors[0] if not c.multiplier)
    return (Coefficient(ONE, (value,)), *negated)


def _find_ancestors(layout: Layout, name: str) -> set[str]:
    parents = [p for p in layout.submodels[name].parents if p in layout.roles.downstream]
    return {*parents, *(a for parent in parents for a in _find_ancestors(layout, parent))}
