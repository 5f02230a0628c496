"""Replace the working models' coefficients in posterior draws by least-squares ones."""

from collections.abc import Iterator, Sequence
from itertools import chain

import numpy as np

from bayesmed.data.sampling_design import MIN_DEGREES_OF_FREEDOM
from bayesmed.estimators.least_squares.regression import Regression, Solution, is_penalty
from bayesmed.inference.draws import thin_draws
from bayesmed.likelihood.imputation import Imputer
from bayesmed.priors.distributions import Flat
from bayesmed.specification.graph import Specification
from bayesmed.specification.mean_model import select_least_squares_submodels

# Completed data sets: the default count, the minimum for large data, and the sandwich's count.
_COMPLETIONS, _MIN_COMPLETIONS, _SANDWICH_COMPLETIONS = 250, 100, 6
_MAX_EXTRA_COMPLETIONS, _MAX_EXTRA_ROWS = 34, 100_000
_MAX_IMPUTED_VALUES = 4_000_000
_CHUNK_SIZE = 500_000  # array elements in memory at once
_METROPOLIS_STEPS = 60
_MAX_MISSING_INFORMATION = 0.9


def correct_draws(spec: Specification, theta: np.ndarray, seed: int) -> np.ndarray:
    """Return θ with least-squares coefficients in each working model, or ``theta`` if it has none.

    Parameters
    ----------
    spec : Specification
    theta : ndarray of shape (..., parameter)
        Draws of the selection model.
    seed : int
    """
    thetas, rng = theta.reshape(-1, theta.shape[-1]), np.random.default_rng([seed, 1])
    if not (regressions := [r for r in _make_regressions(spec, thetas) if r.terms]):
        return theta
    solver = _ImputationSolver(spec, regressions, thetas, rng)
    indices = np.concatenate([regression.indices for regression in regressions])
    covariance, design_covariance = solver.estimate_covariance()
    centres, jacobian = solver.estimate_centres(indices)
    if spec.design and spec.design.has_clusters:
        # An imputed value omits its cluster's random error, but depends on it through θ.
        gain = jacobian / max(
            np.abs(np.linalg.eigvals(jacobian)).max() / _MAX_MISSING_INFORMATION, 1
        )
        cross = np.linalg.solve(np.eye(len(gain)) - gain, gain) @ design_covariance
        covariance = covariance + cross + cross.T

    # A t distribution allows for the covariance being an estimate.
    degrees_of_freedom = [r.degrees_of_freedom for r in regressions if not r.is_variance_known]
    degrees_of_freedom += [spec.design.degrees_of_freedom] if spec.design else []
    t_degrees = max(min(degrees_of_freedom, default=10**6), MIN_DEGREES_OF_FREEDOM)
    noise = rng.standard_normal(centres.shape) @ _factorize_covariance(covariance).T
    noise *= np.sqrt(t_degrees / rng.chisquare(t_degrees, (len(thetas), 1)))
    corrected = thetas.copy()
    corrected[:, indices] = centres + noise - noise.mean(axis=0)
    _apply_remaining_priors(spec, indices, covariance, centres, thetas, corrected, rng)
    return corrected.reshape(theta.shape)


def estimate_residual_sds(spec: Specification, thetas: np.ndarray) -> dict[str, float]:
    """Return the SD of each least-squares regression's errors, by variable."""
    if regressions := _make_regressions(spec, thetas):
        _ImputationSolver(spec, regressions, thetas, np.random.default_rng(0))
    return {regression.submodel.name: regression.variance**0.5 for regression in regressions}


def _make_regressions(spec: Specification, thetas: np.ndarray) -> list[Regression]:
    informative, submodels = _find_informative_rows(spec), select_least_squares_submodels(spec)
    return [
        Regression(spec, submodel, informative[submodel.name], thetas) for submodel in submodels
    ]


def _find_informative_rows(spec: Specification) -> dict[str, np.ndarray]:
    """Return, by submodel, the mask of rows in which its variable or a descendant is observed.

    In the other rows an imputation would only reproduce the working model's mean.
    """
    entries, informative = spec.parameters.entries, dict[str, np.ndarray]()
    for name in reversed(list(spec.submodels)):
        rows = ~spec.variables[name].missing_mask
        for child, child_rows in informative.items():
            active = (c for c in spec.submodels[child].coefficients if entries[c.index].fixed != 0)
            if any(factor.variable == name for c in active for factor in c.factors):
                rows = rows | child_rows
        informative[name] = rows
    for name, submodel in spec.submodels.items():
        for source in submodel.residuals.values():
            informative[name] = informative[name] | informative[source]
    return informative


class _ImputationSolver:
    """Imputes the rows that the regressions need, sets their variances, and solves them."""

    def __init__(
        self,
        spec: Specification,
        regressions: Sequence[Regression],
        thetas: np.ndarray,
        rng: np.random.Generator,
    ) -> None:
        self.spec, self.regressions, self.thetas, self.rng = spec, regressions, thetas, rng
        self.rows = np.unique(np.concatenate([r.imputed_rows for r in regressions]))
        self.imputer = None
        if len(self.rows):
            self.imputer = Imputer(spec, self.rows, thin_draws(thetas, 2), is_coarse=True)
        self.is_draw_dependent = bool(len(self.rows)) or any(r.offsets for r in regressions)
        self.sandwich_draws = thin_draws(
            thetas, _SANDWICH_COMPLETIONS if self.is_draw_dependent else 1
        )
        for regression, solution in zip(
            regressions, next(self.solve_regressions(self.sandwich_draws, rng)), strict=True
        ):
            regression.estimate_variance(solution)

    def solve_regressions(
        self, thetas: np.ndarray, rng: np.random.Generator
    ) -> Iterator[list[Solution]]:
        """Yield the solution of every regression, for one chunk of draws at a time."""
        width = max(
            len(r.indices) * (len(r.imputed_rows) + len(r.indices)) for r in self.regressions
        )
        size = max(_CHUNK_SIZE // (width + self.spec.row_count), 1)
        for start in range(0, len(thetas), size):
            chunk = thetas[start : start + size]
            values = self.imputer(chunk, rng) if self.imputer else self.spec.values
            solutions = []
            for regression in self.regressions:
                indices = np.searchsorted(self.rows, regression.imputed_rows)
                imputed = {name: values[name][..., indices] for name in regression.names}
                solutions.append(regression.solve_draws(imputed, chunk))
            yield solutions

    def estimate_covariance(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the complete-data sandwich covariance, and the part due to the sampling design.

        Both are joint over all regressions and averaged over imputations.
        """
        ends = np.cumsum([0, *(len(regression.indices) for regression in self.regressions)])
        total, design_covariance = np.zeros((2, ends[-1], ends[-1]))
        # In a small sample one extreme imputation can dominate, so that needs more completions.
        extra_count = min(_MAX_EXTRA_COMPLETIONS, _MAX_EXTRA_ROWS // self.spec.row_count)
        extra_draws = thin_draws(self.thetas, extra_count if self.imputer else 0)
        for solutions in chain(
            self.solve_regressions(self.sandwich_draws, self.rng),
            self.solve_regressions(extra_draws, self.rng.spawn(1)[0]),
        ):
            for draw in range(len(solutions[0].gram)):
                influence = np.zeros((ends[-1], self.spec.row_count))
                for k, regression in enumerate(self.regressions):
                    block = slice(ends[k], ends[k + 1])
                    row_influence, remainder = regression.compute_influence(solutions[k], draw)
                    influence[block, regression.rows] = row_influence
                    total[block, block] += remainder
                total += (independent := influence @ influence.T)
                if design := self.spec.design:
                    design_covariance += design.compute_covariance(influence) - independent
        count = len(self.sandwich_draws) + len(extra_draws)
        return (total + design_covariance) / count, design_covariance / count

    def estimate_centres(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the least-squares coefficients by draw, and their Jacobian in ``θ[indices]``.

        A subset of draws is solved. Regressing the solutions on the draws' coefficients and
        missingness slopes, and resampling the residuals, extends them to all draws.
        """
        thetas, size = self.thetas, len(indices)
        columns = [*indices, *self.spec.parameters.find_by_role("selection", "shift")]
        count = np.clip(_MAX_IMPUTED_VALUES // (len(self.rows) + 1), _MIN_COMPLETIONS, _COMPLETIONS)
        selected = thin_draws(
            np.arange(len(thetas)), max(count, 4 * len(columns)) if self.is_draw_dependent else 1
        )
        solved = np.vstack(
            [
                np.hstack([s.coefficients for s in chunk])
                for chunk in self.solve_regressions(thetas[selected], self.rng)
            ]
        )
        if len(selected) in (1, len(thetas)):
            return np.broadcast_to(solved, (len(thetas), size)), np.zeros((size, size))
        features = thetas[:, columns] - thetas[selected][:, columns].mean(axis=0)
        sds = np.maximum(features.std(axis=0), 1e-300)
        slopes = np.linalg.lstsq(features[selected] / sds, solved - solved.mean(axis=0))[0]
        fitted = features / sds @ slopes
        residuals = (solved - fitted[selected])[self.rng.permutation(len(thetas)) % len(selected)]
        return fitted + residuals, slopes[:size].T / sds[:size]


def _factorize_covariance(covariance: np.ndarray) -> np.ndarray:
    """Return F with F Fᵀ equal to ``covariance``, which may be singular or badly scaled."""
    sd = np.maximum(np.sqrt(np.abs(np.diag(covariance))), 1e-300)
    values, vectors = np.linalg.eigh(covariance / sd / sd[:, None])
    return sd[:, None] * vectors * np.sqrt(np.maximum(values, 0))


def _apply_remaining_priors(
    spec: Specification,
    indices: np.ndarray,
    covariance: np.ndarray,
    centres: np.ndarray,
    thetas: np.ndarray,
    corrected: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Multiply each draw's normal distribution by the priors that are not penalties, in place.

    Each draw runs a Metropolis-Hastings chain from the working model's value. It alternates
    independence proposals, for weak priors, with random-walk proposals, for dominant ones.

    Parameters
    ----------
    indices : ndarray of shape (coefficient,)
        The least-squares coefficients' indices in θ.
    covariance : ndarray of shape (coefficient, coefficient)
    centres : ndarray of shape (draw, coefficient)
    thetas, corrected : ndarray of shape (draw, parameter)
        The working model's draws, and the draws to update.
    """
    priors = [spec.parameters.entries[i].prior for i in indices]
    subset = [
        j
        for j, i in enumerate(indices)
        if not is_penalty(spec, i) and not isinstance(priors[j], Flat)
    ]
    if not subset:
        return
    block, mean, current = (
        covariance[np.ix_(subset, subset)],
        centres[:, subset],
        thetas[:, indices[subset]],
    )
    precision, factor = np.linalg.inv(block), _factorize_covariance(block)
    step = _factorize_covariance(np.atleast_2d(np.cov(current.T))) * 2.4 / np.sqrt(len(subset))
    distributions = [priors[j].to_scipy() for j in subset]

    def compute_log_prior(points: np.ndarray) -> np.ndarray:
        return np.sum([d.logpdf(x) for d, x in zip(distributions, points.T, strict=True)], axis=0)

    def compute_log_likelihood(points: np.ndarray) -> np.ndarray:
        return -0.5 * np.sum((points - mean) @ precision * (points - mean), axis=1)

    log_prior = compute_log_prior(current)
    for iteration in range(2 * _METROPOLIS_STEPS):
        normal, is_random_walk = rng.standard_normal(current.shape), iteration % 2
        proposal = current + normal @ step.T if is_random_walk else mean + normal @ factor.T
        proposed_log_prior = compute_log_prior(proposal)
        log_ratio = proposed_log_prior - log_prior
        if is_random_walk:
            log_ratio += compute_log_likelihood(proposal) - compute_log_likelihood(current)
        is_accepted = log_ratio > -rng.standard_exponential(len(current))
        current = np.where(is_accepted[:, None], proposal, current)
        log_prior = np.where(is_accepted, proposed_log_prior, log_prior)
    corrected[:, indices] += (
        (current - corrected[:, indices[subset]]) @ precision @ covariance[subset]
    )
    corrected[:, indices[subset]] = current
