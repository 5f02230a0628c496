"""One submodel's penalised least-squares problem, solved for many completed data sets at once."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from bayesmed.data.support import LinkKind
from bayesmed.formula.factors import multiply_factors
from bayesmed.priors.distributions import Flat, Normal
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import has_centered_residual
from bayesmed.specification.submodel import Submodel, evaluate_predictor

# A prior that is flat, or applied afterwards, becomes a normal with this multiple of its scale.
_DIFFUSE_SCALE_MULTIPLIER = 100.0


def is_penalty(spec: Specification, index: int) -> bool:
    """Whether a coefficient's prior enters least squares, instead of being applied afterwards.

    Under a sampling design the Gram matrix misstates the precision of the data, so a user's prior
    is applied afterwards, against the design-based covariance.
    """
    entry = spec.parameters.entries[index]
    is_normal = isinstance(entry.prior, Normal) and not entry.prior.is_bounded
    return is_normal and not (spec.design and entry.is_overridden)


@dataclass(frozen=True)
class Solution:
    """Least squares on each of several completed data sets."""

    coefficients: np.ndarray  # (draw, coefficient), in the data's units
    residuals: np.ndarray  # (draw, row)
    design: np.ndarray  # (draw, coefficient, imputed row)
    gram: np.ndarray  # (draw, coefficient, coefficient), weighted


class Regression:
    """Least squares for a submodel's free coefficients. Fixed and group terms are offsets.

    Parameters
    ----------
    spec : Specification
    submodel : Submodel
    rows : ndarray of bool
        The rows that inform the submodel.
    thetas : ndarray of shape (draw, parameter)
        Draws of the working model, which set the scale of priors that are not normal.
    """

    def __init__(
        self, spec: Specification, submodel: Submodel, rows: np.ndarray, thetas: np.ndarray
    ) -> None:
        self.spec, self.submodel, parameters = spec, submodel, spec.parameters
        free = set(parameters.find_by_role("coefficient"))
        # Another variable's residual serves imputation only; the formula's mean excludes it.
        skipped = {i for i, name in submodel.residuals.items() if has_centered_residual(spec, name)}
        predictor = [c for c in submodel.predictors[0] if c.multiplier not in skipped]
        self.terms = [c for c in predictor if c.index in free and not c.multiplier]
        self.offsets = tuple(c for c in predictor if c.index not in free or c.multiplier)
        self.indices = np.array([term.index for term in self.terms], dtype=int)
        self.names = dict.fromkeys(
            [submodel.name, *(f.variable for c in predictor for f in c.factors)]
        )
        rows = rows & spec.is_first_in_group if submodel.is_group_level else rows
        is_imputed = np.any([spec.variables[name].missing_mask for name in self.names], axis=0)
        self.complete_rows = np.flatnonzero(rows & ~is_imputed)
        self.imputed_rows = np.flatnonzero(rows & is_imputed)
        self.rows = np.concatenate([self.complete_rows, self.imputed_rows])
        weights = spec.likelihood_weights
        self.weights = np.ones(len(self.rows)) if weights is None else weights[self.rows]

        # The problem is solved on the standardised coefficients, whose priors are independent.
        self.to_prior_space = parameters.prior_transform[self.indices].toarray()
        self.basis = np.linalg.inv(self.to_prior_space[:, self.indices])
        priors = [parameters.entries[i].prior for i in self.indices]
        self.is_normal = np.array([is_penalty(spec, i) for i in self.indices], dtype=bool)
        self.prior_mean = np.array([p.location if isinstance(p, Normal) else 0.0 for p in priors])
        scales = np.array([p.scale if isinstance(p, Normal) else p.transform[1] for p in priors])
        posterior_sds = np.where(np.ptp(thetas, axis=0) > 0, thetas.std(axis=0), np.nan)[
            self.indices
        ]
        is_applied_later = np.array([not isinstance(p, Flat) for p in priors], dtype=bool)
        diffuse = _DIFFUSE_SCALE_MULTIPLIER * np.where(
            is_applied_later & (posterior_sds > 0), posterior_sds, scales
        )
        self.prior_precision = np.where(self.is_normal, scales, diffuse) ** -2.0

        self.known = {name: spec.values[name][self.complete_rows] for name in self.names}
        self.design = self._build_design(self.known, 1, len(self.complete_rows))[0]
        self.gram = self.design * self.weights[: len(self.complete_rows)] @ self.design.T
        # Until ``estimate_variance`` runs, the priors only keep the problem well posed.
        self.variance = 1e-6 * float(self._apply_link(submodel.variable.observed_values).var())
        self.is_variance_known = parameters.entries[submodel.aux_indices[0]].fixed is not None

    def solve_draws(self, imputed: Mapping[str, np.ndarray], thetas: np.ndarray) -> Solution:
        """Fit each draw's data. ``imputed`` has shape (imputed row,) or (draw, imputed row)."""
        draw_count, complete_count = len(thetas), len(self.complete_rows)
        design = self._build_design(imputed, draw_count, len(self.imputed_rows))
        weighted = design * self.weights[complete_count:]
        gram = self.gram + weighted @ design.transpose(0, 2, 1)
        response = np.hstack(
            [
                self._subtract_offsets(self.known, thetas, self.complete_rows),
                self._subtract_offsets(imputed, thetas, self.imputed_rows),
            ]
        )
        moments = response[:, :complete_count] * self.weights[:complete_count] @ self.design.T
        moments += (weighted @ response[:, complete_count:, None])[..., 0]
        # ψ = basis⁻¹ β + a shift from the fixed coefficients; a diffuse prior is centred at ψ.
        psi = thetas @ self.to_prior_space.T
        shift = psi - thetas[:, self.indices] @ self.to_prior_space[:, self.indices].T
        centre = np.where(self.is_normal, self.prior_mean, psi) - shift
        penalty = self.variance * self.prior_precision
        right_hand_side = (moments + penalty * centre)[..., None]
        solved = np.linalg.solve(gram + np.diag(penalty), right_hand_side)[..., 0]
        response[:, :complete_count] -= solved @ self.design
        response[:, complete_count:] -= (solved[:, None] @ design)[:, 0]
        return Solution(solved @ self.basis.T, response, design, gram)

    def estimate_variance(self, solution: Solution) -> None:
        """Set the error variance, which weighs the data against the priors."""
        sigma = self.spec.parameters.entries[self.submodel.aux_indices[0]].fixed
        mean_square = np.average(solution.residuals**2, axis=1, weights=self.weights).mean()
        degrees = self.degrees_of_freedom
        # With no degrees of freedom the residuals are zero, so use the marginal variance.
        estimate = mean_square * len(self.rows) / degrees if degrees > 0 else 1e6 * self.variance
        self.variance = sigma**2 if sigma else max(float(estimate), 1e-8 * self.variance)

    @property
    def degrees_of_freedom(self) -> int:
        return len(self.rows) - len(self.indices)

    def compute_influence(self, solution: Solution, draw: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the influence, of shape (coefficient, row), and the covariance that it omits.

        A residual's variance is reduced by its leverage. Adding that fraction of the pooled
        variance is exact under homoscedasticity, and remains finite at a leverage of 1.
        """
        design = np.hstack([self.design, solution.design[draw]])
        penalty = self.variance * self.prior_precision
        inverse = np.linalg.inv(solution.gram[draw] + np.diag(penalty))
        sensitivity = inverse @ design * self.weights
        leverage = 1.0 if self.is_variance_known else np.sum(sensitivity * design, axis=0)
        remainder = self.variance * (
            sensitivity * leverage @ sensitivity.T + inverse * penalty @ inverse
        )
        residuals = 0.0 if self.is_variance_known else solution.residuals[draw]
        return self.basis @ sensitivity * residuals, self.basis @ remainder @ self.basis.T

    def _apply_link(self, values: np.ndarray) -> np.ndarray:
        return np.log(values) if self.submodel.support.link.kind == LinkKind.LOG else values

    def _subtract_offsets(
        self, values: Mapping[str, np.ndarray], thetas: np.ndarray, rows: np.ndarray
    ) -> np.ndarray:
        offsets = evaluate_predictor(self.offsets, values, thetas, self.spec.groups[rows])
        return self._apply_link(values[self.submodel.name]) - offsets

    def _build_design(
        self, values: Mapping[str, np.ndarray], draw_count: int, row_count: int
    ) -> np.ndarray:
        design = np.empty((draw_count, len(self.terms), row_count))
        for j, term in enumerate(self.terms):
            design[:, j] = multiply_factors(term.factors, values, row_count)
        return self.basis.T @ design
