"""Standardise each group's effects given their SDs and correlations.

The effects are u = σ z with z standard normal a priori. They shift the predictors by v = A z, where
A holds the SDs and the coefficients that link one effect to another. A group's likelihood is
approximated as exp(bᵀv − vᵀ I v / 2), so z has the conditional precision L Lᵀ = 1 + Aᵀ I A, and

    z = L⁻ᵀ (x + L⁻¹ Aᵀ b)

makes x nearly standard normal whatever A is. This is the centred parameterisation where the data
dominate, and the non-centred one where the prior does. The Jacobian is part of the density, so a
poor approximation reduces efficiency but introduces no bias.

References
----------
Tan (2021), Use of model reparametrization to improve variational Bayes.
Murray (2016), Differentiation of the Cholesky decomposition.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bayesmed._jit.arena import Arena
from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import (
    Floats,
    Integers,
    Pointer,
    allocate_words,
    free_words,
    get_float_pointer,
)
from bayesmed._jit.records import Record
from bayesmed._jit.vector_math import log
from bayesmed._jit.vectors import compute_dot_product, copy_vector, fill_vector


class GroupRecord(Record):
    """A ``GroupTransform``. The group is the last axis of each table."""

    group_count: int
    effect_count: int
    indices: Integers
    sd_indices: Integers
    link_indices: Integers
    information: Floats
    scores: Floats


@dataclass(frozen=True, eq=False)
class GroupTransform:
    """The map from x to the group effects. Indices are those of ψ.

    Attributes
    ----------
    indices : ndarray of int, shape (group, effect)
    sd_indices : ndarray of int, shape (effect,)
    link_indices : ndarray of int, shape (effect, effect)
        A[i, j] is ψ[link_indices[i, j]] times the SD of effect j. ψ starts with 0 and 1.
    information : ndarray, shape (group, effect, effect)
    scores : ndarray, shape (group, effect)
    typical_sds : ndarray, shape (effect,)
    """

    indices: np.ndarray
    sd_indices: np.ndarray
    link_indices: np.ndarray
    information: np.ndarray
    scores: np.ndarray
    typical_sds: np.ndarray

    @classmethod
    def create_noncentered(
        cls, indices: np.ndarray, sd_indices: np.ndarray, link_indices: np.ndarray
    ) -> Self:
        """Return the transform in which x is z."""
        information = np.zeros((len(indices), *link_indices.shape))
        return cls(
            indices, sd_indices, link_indices, information, information[:, 0], 0.0 * sd_indices
        )

    def store_record(self, arena: Arena) -> Pointer[GroupRecord]:
        record = GroupRecord(
            group_count=len(self.indices),
            effect_count=len(self.sd_indices),
            indices=arena.store_integers(self.indices.T),
            sd_indices=arena.store_integers(self.sd_indices),
            link_indices=arena.store_integers(self.link_indices),
            information=arena.store_floats(np.moveaxis(self.information, 0, -1)),
            scores=arena.store_floats(self.scores.T),
        )
        return arena.store_records([record])

    def unconstrain_effects(self, psi: np.ndarray) -> np.ndarray:
        """Return the x of the effects in ``psi``, with shape (group × effect,)."""
        loadings, factors, z = self._factorize_precisions(psi)
        means = np.linalg.solve(factors, (self.scores @ loadings)[..., None])
        return (factors.mT @ z - means).ravel()

    def refit_approximation(self, psi: np.ndarray, covariance_factors: np.ndarray) -> Self:
        """Match the effects in ``psi`` as the conditional mode, and the covariance of their x."""
        loadings, factors, z = self._factorize_precisions(psi)
        roots, inverse = factors @ np.linalg.inv(covariance_factors).mT, np.linalg.inv(loadings)
        values, vectors = np.linalg.eigh(roots @ roots.mT)
        excess = vectors * np.maximum(values - 1, 0)[:, None] @ vectors.mT
        return replace(
            self,
            information=inverse.T @ excess @ inverse,
            scores=(z + excess @ z)[..., 0] @ inverse,
            typical_sds=psi[self.sd_indices],
        )

    def _factorize_precisions(self, psi: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return A, and each group's L and column z."""
        sds = psi[self.sd_indices]
        loadings = psi[self.link_indices] * sds
        precisions = np.eye(len(sds)) + loadings.T @ self.information @ loadings
        return loadings, np.linalg.cholesky(precisions), (psi[self.indices] / sds)[..., None]


@helper
def _subtract_products(a: Floats, b: Floats, n: int, out: Floats) -> None:
    for i in range(n):
        out[i] -= a[i] * b[i]


@helper
def _add_multiple(factor: float, values: Floats, n: int, out: Floats) -> None:
    for i in range(n if factor != 0.0 else 0):
        out[i] += factor * values[i]


@helper
def _solve_triangular(factors: Floats, k: int, n: int, is_transposed: bool, b: Floats) -> None:
    """Overwrite ``b`` (k, n) with L⁻¹ b or L⁻ᵀ b. ``factors`` (k, k, n) has 1 / L's diagonal."""
    for step in range(k):
        a = k - 1 - step if is_transposed else step
        for c in range(a + 1 if is_transposed else 0, k if is_transposed else a):
            entry = c * k + a if is_transposed else a * k + c
            _subtract_products(factors[entry * n :], b[c * n :], n, b[a * n :])
        out, reciprocal = b[a * n :], factors[(a * k + a) * n :]
        for i in range(n):
            out[i] *= reciprocal[i]


@helper
def _factorize_groups(
    groups: GroupRecord, psi: Floats, products: Floats, factors: Floats, means: Floats
) -> float:
    """Write I A and L, each (k, k, n), and L⁻¹ Aᵀ b; return the log Jacobian."""
    n, k, log_jacobian = groups.group_count, groups.effect_count, 0.0
    fill_vector(products, k * k * n, 0.0)
    fill_vector(factors, k * k * n, 0.0)
    fill_vector(means, k * n, 0.0)
    for entry in range(k * k):
        c, a = entry // k, entry % k
        loading = psi[groups.link_indices[entry]] * psi[groups.sd_indices[a]]
        _add_multiple(loading, groups.scores[c * n :], n, means[a * n :])
        for b in range(k):
            _add_multiple(
                loading, groups.information[(b * k + c) * n :], n, products[(b * k + a) * n :]
            )
    for a in range(k):
        for b in range(a + 1):
            out, reciprocal = factors[(a * k + b) * n :], factors[(b * k + b) * n :]
            for c in range(k):
                loading = psi[groups.link_indices[c * k + a]] * psi[groups.sd_indices[a]]
                _add_multiple(loading, products[(c * k + b) * n :], n, out)
            for c in range(b):
                _subtract_products(factors[(a * k + c) * n :], factors[(b * k + c) * n :], n, out)
            for i in range(n if b < a else 0):
                out[i] *= reciprocal[i]
            for i in range(n if b == a else 0):
                out[i] = 1.0 / math.sqrt(1.0 + out[i])
                log_jacobian += log(out[i])
    _solve_triangular(factors, k, n, False, means)
    return log_jacobian


@helper
def _backpropagate_factors(
    groups: GroupRecord, psi: Floats, work: Floats, grad_psi: Floats
) -> None:
    """Add to ``grad_psi`` the derivatives through A. ``transform_groups`` lays out ``work``."""
    n, k = groups.group_count, groups.effect_count
    products, factors, adjoint = work, work[k * k * n :], work[2 * k * k * n :]
    means, shifted, w = (
        work[3 * k * k * n :],
        work[(3 * k + 1) * k * n :],
        work[(3 * k + 2) * k * n :],
    )
    # Twice the adjoint of the precision is L⁻ᵀ S L⁻¹, with this symmetric S.
    for a in range(k):
        for b in range(a + 1):
            out = adjoint[(a * k + b) * n :]
            fill_vector(out, n, -1.0 if a == b else 0.0)
            _subtract_products(shifted[a * n :], w[b * n :], n, out)
            _subtract_products(w[a * n :], means[b * n :], n, out)
            copy_vector(out, n, adjoint[(b * k + a) * n :])
    for side in range(2):
        for a in range(k):
            _solve_triangular(factors, k, n, True, adjoint[a * k * n :])
        for a in range(0 if side else k):
            for b in range(a):
                upper, lower = adjoint[(a * k + b) * n :], adjoint[(b * k + a) * n :]
                for i in range(n):
                    upper[i], lower[i] = lower[i], upper[i]
    _solve_triangular(factors, k, n, True, w)
    for entry in range(k * k):
        c, a, link = entry // k, entry % k, groups.link_indices[entry]
        if link:
            total = compute_dot_product(groups.scores[c * n :], w[a * n :], n)
            for b in range(k):
                total += compute_dot_product(
                    products[(c * k + b) * n :], adjoint[(b * k + a) * n :], n
                )
            grad_psi[link] += total * psi[groups.sd_indices[a]]
            grad_psi[groups.sd_indices[a]] += total * psi[link]


@Routine
def transform_groups(
    address: Pointer[GroupRecord],
    x: Floats,
    psi: Floats,
    log_prior: Floats,
    grad_psi: Floats,
    grad_x: Floats,
) -> None:
    """Write the effects of ``x`` (group, effect) to ``psi``, and add to ``log_prior[0]``.

    If ``grad_psi`` is not null, it holds the log likelihood's gradient. Then only ``grad_x`` is
    written, and the derivatives of the SDs and the links are added to ``grad_psi``.
    """
    groups = address[0]
    n, k = groups.group_count, groups.effect_count
    allocation = allocate_words((3 * k + 4) * k * n)
    work = get_float_pointer(allocation, 0)
    factors, means = work[k * k * n :], work[3 * k * k * n :]
    shifted, w, z = means[k * n :], means[2 * k * n :], means[3 * k * n :]
    log_jacobian = _factorize_groups(groups, psi, work, factors, means)
    for a in range(k):
        for i in range(n):
            shifted[a * n + i] = z[a * n + i] = means[a * n + i] + x[i * k + a]
    _solve_triangular(factors, k, n, True, z)
    for a in range(k):
        sd, indices, total = psi[groups.sd_indices[a]], groups.indices[a * n :], 0.0
        for i in range(0 if grad_psi else n):
            psi[indices[i]] = sd * z[a * n + i]
        for i in range(n if grad_psi else 0):
            total += grad_psi[indices[i]] * z[a * n + i]
            w[a * n + i] = sd * grad_psi[indices[i]] - z[a * n + i]
        if grad_psi:
            grad_psi[groups.sd_indices[a]] += total
    if grad_psi:
        _solve_triangular(factors, k, n, False, w)
        for a in range(k):
            for i in range(n):
                grad_x[i * k + a] = w[a * n + i]
        _backpropagate_factors(groups, psi, work, grad_psi)
    else:
        log_prior[0] += log_jacobian - 0.5 * compute_dot_product(z, z, k * n)
    free_words(allocation)
