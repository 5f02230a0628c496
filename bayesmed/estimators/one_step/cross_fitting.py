"""Cross-fit each nuisance function, and stack its candidate learners by their held-out loss.

The cross-fitting folds also serve as the super learner's validation folds ("short-stacking"), so
each candidate is fitted once in each fold.

References
----------
van der Laan, Polley and Hubbard (2007). Super learner. Statistical Applications in Genetics and
Molecular Biology 6.

Ahrens, Hansen, Schaffer and Wiemann (2024). Model averaging and double machine learning.
arXiv:2401.01645.
"""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import nnls
from threadpoolctl import ThreadpoolController

from bayesmed._utils.executors import run_tasks
from bayesmed._utils.threads import THREAD_LIMIT
from bayesmed.errors import FitError
from bayesmed.estimators.one_step import library
from bayesmed.estimators.one_step.sample import Features
from bayesmed.estimators.one_step.settings import OneStepSettings
from bayesmed.estimators.one_step.spline_models import SplineRegressor

_MIN_ROWS_FOR_THREADS = 20_000  # below this, OpenMP's threads cost boosting more than they save


class CrossFitter:
    """Fits nuisance functions on the complement of each fold.

    An array of shape (folds, rows) has, in row k, the values of a function fitted without fold k.

    Attributes
    ----------
    folds : ndarray of int, shape (rows,)
    learner_weights : dict
        By nuisance function, each candidate's weight.
    """

    def __init__(
        self, folds: np.ndarray, settings: OneStepSettings, executor: Executor | None
    ) -> None:
        self.folds, self._settings, self._executor = folds, settings, executor
        self.is_held_out = folds == np.arange(settings.fold_count)[:, None]
        self.learner_weights: dict[str, dict[str, float]] = {}
        self._seed = settings.random_seed % 2**32

    def select_held_out(self, values: np.ndarray) -> np.ndarray:
        """Reduce the first two axes (folds, rows) to each row's value in its own fold."""
        return values[self.folds, np.arange(len(self.folds))]

    def run_folds[T](self, function: Callable[..., T], tasks: Sequence[tuple[Any, ...]]) -> list[T]:
        """Call ``function`` with each fold's arguments on the executor."""
        results = dict(run_tasks(function, tasks, self._executor))
        return [results[index] for index in range(len(tasks))]

    def _fit_library(
        self,
        name: str,
        fit: Callable[..., library.Predictor],
        learners: Mapping[str, Any],
        tasks: Sequence[tuple[Sequence[np.ndarray], Sequence[np.ndarray]]],
    ) -> list[list[np.ndarray]]:
        """Return, by fold and query, predictions of shape (rows, learners)."""
        if any(len(training[0]) == 0 for training, _ in tasks):
            raise FitError(
                f"A fold has no training rows for {name}. Too few rows are complete in one arm; "
                "use Model.fit."
            )
        return self.run_folds(_fit_candidates, [(fit, learners, *t, self._seed) for t in tasks])

    def fit_regression(
        self,
        name: str,
        features: Features,
        target: np.ndarray,
        weights: np.ndarray,
        queries: Sequence[tuple[np.ndarray, np.ndarray]],
    ) -> tuple[np.ndarray, list[np.ndarray]]:
        """Learn the mean of ``target``, of shape (folds, rows), by the super learner.

        Parameters
        ----------
        queries : sequence of (matrix, mask)
            Further features to predict at, where the mask of shape (folds, rows) is true.

        Returns
        -------
        fitted : ndarray of shape (rows,)
            The held-out predictions at ``features``.
        predictions : list of ndarray of shape (folds, rows)
        """
        matrix, held_out_target = features.matrix, self.select_held_out(target)
        is_binary = bool(np.isin(target[:, weights > 0], (0, 1)).all())
        learners = self._settings.learners or library.make_regression_library(features, is_binary)
        queries = [(matrix, self.is_held_out), *queries]
        tasks = [
            ((matrix[rows], target[k, rows], weights[rows]), [q[mask[k]] for q, mask in queries])
            for k, rows in enumerate(~self.is_held_out & (weights > 0))
        ]
        results = self._fit_library(name, library.fit_regression, learners, tasks)
        errors = self.merge_folds([result[0] for result in results]) - held_out_target[:, None]
        stack = self._solve_stack(
            name, learners, errors.T * weights @ errors, np.zeros(len(learners))
        )
        predictions = [np.zeros(target.shape) for _ in queries]
        for index, (_, mask) in enumerate(queries):
            predictions[index][mask] = np.concatenate([r[index] @ stack for r in results])
        return self.select_held_out(predictions[0]), predictions[1:]

    def fit_representer(
        self,
        name: str,
        features: Features,
        weights: np.ndarray,
        shifted: np.ndarray,
        shifted_weights: np.ndarray,
    ) -> tuple[np.ndarray, float]:
        """Minimise Σ ``weights`` α(``features``)² − 2 Σ ``shifted_weights`` α(``shifted``).

        Parameters
        ----------
        shifted : ndarray of shape (copies, rows, columns)
        shifted_weights : ndarray of shape (folds, copies, rows)

        Returns
        -------
        representer : ndarray of shape (folds, rows)
            Zero where ``weights`` is.
        shifted_total : float
            The held-out value of Σ ``shifted_weights`` α(``shifted``).
        """
        is_used, tasks, test_weights = weights > 0, [], []
        for is_test, by_copy in zip(self.is_held_out, shifted_weights, strict=True):
            rows = is_used & ~is_test
            training, test = (by_copy != 0) & ~is_test, (by_copy != 0) & is_test
            arguments = features.matrix[rows], weights[rows], shifted[training], by_copy[training]
            tasks.append((arguments, [features.matrix[is_used], shifted[test]]))
            test_weights.append(by_copy[test])
        learners = library.make_riesz_library(features, self._settings.riesz_learners)
        results = self._fit_library(name, _fit_representer, learners, tasks)
        candidates = np.zeros((*self.is_held_out.shape, len(learners)))
        candidates[:, is_used] = [result[0] for result in results]
        held_out = self.select_held_out(candidates)
        totals = np.sum([w @ r[1] for w, r in zip(test_weights, results, strict=True)], axis=0)
        stack = self._solve_stack(name, learners, held_out.T * weights @ held_out, totals)
        return candidates @ stack, float(totals @ stack)

    def fit_splines(
        self, features: Features, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        """Return held-out spline predictions of ``targets``, of shape (rows, columns)."""
        tasks = [(features, targets, weights, is_test) for is_test in self.is_held_out]
        return self.merge_folds(self.run_folds(_fit_splines, tasks))

    def merge_folds(self, by_fold: Sequence[np.ndarray]) -> np.ndarray:
        """Restore the order of the rows, from one array of held-out rows for each fold."""
        values = np.concatenate(by_fold)
        merged = np.empty_like(values)
        merged[np.nonzero(self.is_held_out)[1]] = values
        return merged

    def _solve_stack(
        self, name: str, learners: Mapping[str, Any], gram: np.ndarray, moments: np.ndarray
    ) -> np.ndarray:
        weights = minimize_on_simplex(gram, moments)
        self.learner_weights[name] = dict(zip(learners, weights.tolist(), strict=True))
        return weights


def minimize_on_simplex(gram: np.ndarray, moments: np.ndarray) -> np.ndarray:
    """Minimise βᵀ ``gram`` β − 2 βᵀ ``moments`` over non-negative β that sum to 1."""
    scale, size = np.trace(gram) or 1.0, len(moments)
    gram, moments = gram / scale + 1e-10 * np.eye(size), moments / scale
    # Completing the square gives |Aβ|² on the simplex. Rescaling the NNLS solution with one more
    # row, (Σβ − 1)², then yields the constrained minimiser exactly.
    factor = np.linalg.cholesky(gram)
    residuals = factor.T - np.linalg.solve(factor, moments)[:, None]
    system = np.vstack([residuals / (np.abs(residuals).max() or 1.0), np.ones(size)])
    weights = nnls(system, np.eye(size + 1)[-1], maxiter=100 * size)[0]
    return weights / weights.sum()


@cache
def _find_openmp_libraries() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="openmp")


def _limit_openmp_threads(row_count: int) -> AbstractContextManager[object]:
    if row_count >= _MIN_ROWS_FOR_THREADS and THREAD_LIMIT.get() > 1:
        return nullcontext()
    return _find_openmp_libraries().limit(limits=1)


def _fit_candidates(
    fit: Callable[..., library.Predictor],
    learners: Mapping[str, Any],
    training: Sequence[np.ndarray],
    queries: Sequence[np.ndarray],
    seed: int,
) -> list[np.ndarray]:
    matrix, columns = np.concatenate(queries), []
    with _limit_openmp_threads(len(training[0])):
        for name, learner in learners.items():
            try:
                columns.append(fit(learner, *training, seed)(matrix))
            except (ValueError, TypeError, ArithmeticError) as error:
                raise FitError(f"The learner {name!r} raised {error!r}.") from error
            if not np.isfinite(columns[-1]).all():
                raise FitError(f"The learner {name!r} predicted values that are not finite.")
    return np.split(np.column_stack(columns), np.cumsum([len(query) for query in queries[:-1]]))


def _fit_representer(
    learner: Any,
    matrix: np.ndarray,
    weights: np.ndarray,
    shifted: np.ndarray,
    shifted_weights: np.ndarray,
    seed: int,
) -> library.Predictor:
    if matrix.shape[1] == 0:  # one arm without covariates, which scikit-learn rejects
        return lambda rows: np.full(len(rows), shifted_weights.sum() / weights.sum())
    learner = library.clone_with_seed(learner, seed)
    learner.fit(matrix, weights, shifted, shifted_weights)
    return lambda rows: np.ravel(learner.predict(rows))


def _fit_splines(
    features: Features, targets: np.ndarray, weights: np.ndarray, is_test: np.ndarray
) -> np.ndarray:
    if not (rows := (weights > 0) & ~is_test).any():
        return np.zeros((is_test.sum(), targets.shape[1]))
    learner = SplineRegressor(features.treatment_count, features.path_count)
    learner.fit(features.matrix[rows], targets[rows], weights[rows])
    return learner.predict(features.matrix[is_test])
