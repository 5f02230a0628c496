"""A family's PyMC distribution with what a data column adds: NaN, a link, censoring and weights."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from pymc.distributions.distribution import (
    SymbolicRandomVariable,
    _support_point,
    support_point,
)
from pymc.logprob.abstract import MeasurableOp, _logprob
from pymc.pytensorf import collect_default_updates
from pytensor.graph import ancestors, clone_replace

from bayesmed.backends.tensors import map_from_latent, map_to_latent
from bayesmed.data.support import Support
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Family, Tensor, Tensors


@dataclass(frozen=True, eq=False)
class ColumnDistribution:
    """The distribution of a vector with one value for each row.

    Attributes
    ----------
    family : Family
    support : Support
        Its link maps the vector to the values of the family's PyMC distribution.
    interior_value : float or None
        A value with a finite density, which is evaluated instead of NaN or an interval. None if
        the vector has neither.
    weights : ndarray of shape (rows,) or None
        The factor on each row's log density.
    source_rows : ndarray of shape (rows,) or None
        For a group-level variable, the row whose draw each row copies.
    """

    family: Family
    support: Support = field(default_factory=Support)
    interior_value: float | None = None
    weights: np.ndarray | None = None
    source_rows: np.ndarray | None = None

    def make_variable(self, eta: Tensors, aux: Tensors) -> Tensor:
        """Return an unregistered random variable, of PyMC's own class if that is sufficient."""
        distribution = self.make_distribution(eta, aux)
        op = distribution.owner.op
        is_plain = self.interior_value is None and self.weights is None
        if is_plain and isinstance(op, MeasurableOp):
            return distribution
        inputs = [parameter.type() for parameter in (*eta, *aux)]
        values = self.make_distribution(inputs[: len(eta)], inputs[len(eta) :])
        updates = collect_default_updates(inputs=inputs, outputs=[values])
        if self.interior_value is not None:
            values = map_from_latent(self.support, values.astype("float64"))
        if self.source_rows is not None:
            values = values[self.source_rows]
        rngs = ["[rng]"] * len(updates)
        column_op = ColumnRV(
            inputs=[*inputs, *updates],
            outputs=[values, *updates.values()],
            extended_signature=f"{','.join(['()'] * len(inputs) + rngs)}->(),{','.join(rngs)}",
        )
        column_op.distribution, column_op.eta_count = self, len(eta)
        column_op.name = "Censored" * bool(self.support.atoms) + _get_class_name(op, self.family)
        column_op._print_name = column_op.name, rf"\operatorname{{{column_op.name}}}"
        return column_op(*eta, *aux, *updates)

    def make_distribution(self, eta: Tensors, aux: Tensors) -> Tensor:
        """Return the family's PyMC distribution, or raise if it has none."""
        distribution = self.family.make_pymc_distribution(eta, aux)
        if distribution is None:
            raise SpecificationError(
                f"to_pymc('latent') cannot use the {self.family.name} family, which has no PyMC "
                f"distribution. Define {type(self.family).__name__}.make_pymc_distribution(), or "
                "use to_pymc('marginalize')."
            )
        return distribution

    def build_logp(self, distribution: Tensor, values: Tensor) -> Tensor:
        """Return each row's log density, which is 0 where ``values`` is NaN."""
        if self.interior_value is None:
            return pm.logp(distribution, values) * (1.0 if self.weights is None else self.weights)
        interior, is_missing = np.float64(self.interior_value), pt.isnan(values)
        is_interval, log_probability = self._build_interval_logp(distribution, values)
        exact = pt.switch(is_missing | is_interval, interior, values)
        if distribution.dtype.startswith("int"):
            logp = pm.logp(distribution, exact.astype(distribution.dtype))
            logp = pt.switch(pt.eq(exact, pt.floor(exact)), logp, -np.inf)
        else:
            latent, log_jacobian = map_to_latent(self.support.link, exact)
            logp = pm.logp(distribution, latent) + log_jacobian
        logp = pt.switch(is_missing, 0.0, pt.switch(is_interval, log_probability, logp))
        return logp if self.weights is None else logp * self.weights

    def _build_interval_logp(self, distribution: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Return the mask of the censored or tied values, and their log probabilities."""
        support, (lower, upper) = self.support, self.support.thresholds
        intervals = [(pt.eq(values, tie), start, stop) for tie, start, stop in support.ties]
        intervals += [(values <= lower, -math.inf, lower)] * math.isfinite(lower)
        intervals += [(values >= upper, upper, math.inf)] * math.isfinite(upper)
        if not intervals:
            return pt.constant(False), 0.0
        # The other rows keep finite limits and log CDFs, because a switch passes on NaN gradients.
        log_cdfs = []
        for side, default in ((0, -2.0), (1, -1.0)):
            limit = pt.full_like(
                values, float(support.link.to_latent(np.array(self.interior_value)))
            )
            log_cdf, is_finite = pt.full_like(values, default), pt.constant(False)
            for is_inside, *limits in intervals:
                if math.isfinite(limits[side]):
                    latent = support.link.to_latent(np.array(limits[side]))
                    limit, is_finite = pt.switch(is_inside, latent, limit), is_finite | is_inside
                else:
                    log_cdf = pt.switch(is_inside, 0.0 if side else -1e30, log_cdf)
            log_cdfs.append(pt.switch(is_finite, pm.logcdf(distribution, limit), log_cdf))
        is_interval = pt.stack([is_inside for is_inside, *_ in intervals]).any(axis=0)
        return is_interval, log_cdfs[1] + pt.log1mexp(log_cdfs[0] - log_cdfs[1])


class ColumnRV(SymbolicRandomVariable):
    """The random variable of a ``ColumnDistribution``. Its inputs are ``eta``, ``aux`` and RNGs."""

    default_output = 0
    distribution: ColumnDistribution
    eta_count: int

    def make_inner_distribution(self, inputs: Tensors) -> tuple[Tensor, dict[Tensor, Tensor]]:
        """Return the family's distribution on new root variables, and the input for each.

        PyMC would otherwise treat a parent in ``inputs`` as part of a derived distribution.
        """
        roots = {x.type(): x for x in inputs if isinstance(x, pt.TensorVariable)}
        eta, aux = list(roots)[: self.eta_count], list(roots)[self.eta_count :]
        return self.distribution.make_distribution(eta, aux), roots


@_logprob.register(ColumnRV)
def _build_logp(op: ColumnRV, values: Tensors, *inputs: Tensor, **_: Any) -> Tensor:
    (distribution, roots), value = op.make_inner_distribution(inputs), values[0].type()
    logp = op.distribution.build_logp(distribution, value)
    return clone_replace(logp, roots | {value: values[0]}, rebuild_strict=False)


@_support_point.register(ColumnRV)
def _build_support_point(op: ColumnRV, variable: Tensor, *inputs: Tensor) -> Tensor:
    distribution, roots = op.make_inner_distribution(inputs)
    source = next(
        x for x in ancestors([distribution]) if x.owner and isinstance(x.owner.op, MeasurableOp)
    )
    point = support_point(source)
    if source is not distribution:  # a shifted or rescaled variable
        point = clone_replace(distribution, {source: point}, rebuild_strict=False)
    if op.distribution.interior_value is not None:
        point = map_from_latent(op.distribution.support, point)
    return clone_replace(point, roots, rebuild_strict=False)


def _get_class_name(op: Any, family: Family) -> str:
    return op._print_name[0] if isinstance(op, MeasurableOp) else type(family).__name__
