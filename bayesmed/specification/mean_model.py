"""The model that the g-formula uses, in which least squares supplies the working models' means."""

from dataclasses import replace

import numpy as np

from bayesmed.data.support import LinkKind, Support
from bayesmed.families.gaussian import Gaussian
from bayesmed.formula.factors import Operation
from bayesmed.specification.graph import Specification
from bayesmed.specification.submodel import Submodel

# The proportion of its observed range by which an exponentiated variable may exceed that range.
_RANGE_MARGIN = 0.1


def select_least_squares_submodels(spec: Specification) -> list[Submodel]:
    """The working models whose coefficients least squares estimates again.

    A bounded mediator whose whole distribution is needed is excluded, since its coefficients
    locate that distribution on the latent scale.
    """
    return [
        s for s in map(spec.submodels.get, spec.roles.downstream) if s and _is_refitted(spec, s)
    ]


def is_mean_sufficient(spec: Specification, name: str, *, is_corrected: bool = True) -> bool:
    """Whether the mean outcome depends on the distribution of ``name`` only through its mean."""
    order = spec.downstream_order
    earlier = {
        *spec.roles.baseline,
        spec.roles.groups,
        *order[: order.index(name) if name in order else 0],
    }
    for child in _list_children(spec, name):
        is_linear = _has_linear_mean(child, is_corrected)
        if not (is_linear and is_mean_sufficient(spec, child.name, is_corrected=is_corrected)):
            return False
        for coefficient in child.predictors[0]:
            factors = [f for f in coefficient.factors if f.variable not in earlier]
            is_alone = len(factors) == 1 and factors[0].operation == Operation.LINEAR
            if not is_alone and any(factor.variable == name for factor in factors):
                return False
    return True


def has_centered_residual(spec: Specification, name: str) -> bool:
    """Whether a variable minus its reported predictor has a mean of zero."""
    submodel = spec.submodels[name]
    is_gaussian = isinstance(submodel.family, Gaussian) and submodel.support.is_identity
    return is_gaussian or _is_refitted(spec, submodel)


def make_mean_model(spec: Specification, *, is_corrected: bool) -> Specification:
    """Replace each working model by the part that the effects depend on.

    Unless least squares has corrected the coefficients, a bounded variable keeps its latent scale.
    """
    submodels = dict(spec.submodels)
    for name in spec.roles.downstream:
        submodel = submodels[name]
        if not submodel.family.is_working_model:
            continue
        is_linear = _has_linear_mean(submodel, is_corrected)
        if is_linear and is_mean_sufficient(spec, name, is_corrected=is_corrected):
            submodels[name] = replace(submodel, modifiers=(), support=Support())
        elif _is_exponentiated(spec, submodel):
            submodels[name] = replace(submodel, support=_censor_at_range(submodel))
    return replace(spec, submodels=submodels)


def _has_linear_mean(submodel: Submodel, is_corrected: bool) -> bool:
    if not submodel.family.is_working_model:
        return (
            submodel.family.has_linear_mean and submodel.has_mean_kernel and not submodel.modifiers
        )
    support = submodel.support
    return support.link.kind != LinkKind.LOG if is_corrected else support.is_identity


def _is_refitted(spec: Specification, submodel: Submodel) -> bool:
    if not submodel.family.is_working_model:
        return False
    if submodel.support.link.kind == LinkKind.LOG:
        return not submodel.support.atoms
    return submodel.support.is_identity or is_mean_sufficient(spec, submodel.name)


def _list_children(spec: Specification, name: str) -> list[Submodel]:
    """The g-formula's submodels that use ``name``; in a pattern mixture, response models too."""
    downstream = [spec.submodels[other] for other in spec.roles.downstream]
    indicators = {parent for s in downstream for parent in s.parents if parent in spec.indicators}
    return [
        s for s in (*downstream, *map(spec.submodels.get, indicators)) if s and name in s.parents
    ]


def _is_exponentiated(spec: Specification, submodel: Submodel) -> bool:
    """Whether a mean contains exp() of the variable's error, which a heavy tail makes infinite."""
    is_logged = submodel.support.link.kind == LinkKind.LOG
    for child in _list_children(spec, submodel.name):
        operations = {
            f.operation
            for c in child.predictors[0]
            for f in c.factors
            if f.variable == submodel.name
        }
        has_log_link = child.family.is_nonnegative or child.support.link.kind == LinkKind.LOG
        if has_log_link or (is_logged and operations - {Operation.LOG, Operation.GREATER}):
            return True
    return False


def _censor_at_range(submodel: Submodel) -> Support:
    support = submodel.support
    if support.link.kind == LinkKind.LOGIT:
        return support
    latent = support.link.to_latent(submodel.variable.observed_values)
    margin = _RANGE_MARGIN * np.ptp(latent)
    limits = support.link.from_latent(np.array([latent.min() - margin, latent.max() + margin]))
    is_censored = np.isfinite(support.thresholds)
    return replace(
        support,
        bounds=tuple(np.where(is_censored, support.bounds, limits).tolist()),
        thresholds=tuple(np.where(is_censored, support.thresholds, limits).tolist()),
    )
