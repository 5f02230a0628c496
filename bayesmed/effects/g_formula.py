"""The g-formula: counterfactual means, averaged over the rows with Bayesian-bootstrap weights.

References
----------
Robins (1986), A new approach to causal inference in mortality studies with a sustained exposure
period.
Rubin (1981), The Bayesian bootstrap.
"""

import numpy as np

from bayesmed._utils.threads import run_in_chunks
from bayesmed.effects.row_evaluator import GFormulaInputs, RowEvaluator
from bayesmed.inference.draws import thin_draws
from bayesmed.likelihood.kernel.records import Task

# Data with more than twice this many rows are subsampled.
_SUBSAMPLE_SIZE = 8_192
_CHUNK_SIZE = 100_000  # draws × rows in memory at once


def compute_counterfactual_means(
    inputs: GFormulaInputs, thetas: np.ndarray, seed: int, *, bootstrap: bool = True
) -> np.ndarray:
    """Return the population means, of shape (draw, intervention, outcome level, subgroup).

    Parameters
    ----------
    thetas : ndarray of shape (draw, 2, parameter)
        The parameters of the mean model, then those of the selection model, which imputes
        covariates.
    bootstrap : bool
        If False, the row weights are not random.
    """
    spec, size = inputs.spec, _SUBSAMPLE_SIZE
    row_count = spec.row_count
    population = RowEvaluator(inputs, np.arange(row_count), thetas)
    is_clustered = spec.design is not None and spec.design.has_clusters
    if row_count <= 2 * size or len(thetas) < 50 or inputs.by is not None or is_clustered:
        return _average_rows(population, thetas, seed, float(bootstrap))
    # The subsampling error barely varies between draws, so 4 draws on all rows estimate it. The
    # bootstrap SD on the subsample is rescaled to that of the full data.
    rows = np.sort(np.random.default_rng(seed).choice(row_count, size, replace=False))
    subsample, reference_draws = RowEvaluator(inputs, rows, thetas), thin_draws(thetas, 4)
    offset = _average_rows(population, reference_draws, seed, 0.0)
    offset -= _average_rows(subsample, reference_draws, seed, 0.0)
    means = _average_rows(subsample, thetas, seed, bootstrap * np.sqrt(size / row_count))
    return means + offset.mean(axis=0)


def _average_rows(
    evaluator: RowEvaluator, thetas: np.ndarray, seed: int, bootstrap_scale: float
) -> np.ndarray:
    """Average over the evaluator's rows. ``bootstrap_scale`` multiplies the SD of the weights."""
    inputs, rows, programs = evaluator.inputs, evaluator.rows, evaluator.programs
    spec, subgroups, level_count = inputs.spec, inputs.subgroups, len(inputs.targets)
    means = np.empty((len(thetas), len(inputs.interventions), level_count, len(subgroups)))
    size = min(max(_CHUNK_SIZE // len(rows), 1), len(thetas))
    design = spec.design and spec.design.select_rows(rows)

    def compute_chunks(chunks: slice) -> None:
        # Allocation costs more than the arithmetic, so each thread reuses its buffers.
        widths = 1, level_count, *(program.output_count for program in programs)
        buffers = [np.empty((size, width, len(rows))) for width in widths]
        for chunk in range(chunks.start, chunks.stop):
            draws = slice(chunk * size, (chunk + 1) * size)
            rng = np.random.default_rng([seed, chunk])
            extended, by = evaluator.append_imputed_values(thetas[draws], rng)
            weights, temporary, *outputs = (buffer[: len(extended)] for buffer in buffers)
            if design and design.has_clusters_or_strata:
                weights[:, 0] = design.draw_bootstrap_weights(rng, len(weights))
            else:
                rng.standard_exponential(out=weights)
            if bootstrap_scale != 1:
                weights[:] = 1 + bootstrap_scale * (weights - 1)
            if spec.weights is not None:
                weights *= spec.weights[rows]
            for program, output in zip(programs, outputs, strict=True):
                program.evaluate_rows(extended, Task.EXPECTATION, output)
            totals = _sum_by_subgroup(weights, np.ones(len(rows)), by, subgroups)
            for index in range(len(inputs.interventions)):
                summands = evaluator.iterate_summands(index, outputs, temporary)
                sums = sum(_sum_by_subgroup(weights, term, by, subgroups) for term in summands)
                means[draws, index] = sums / totals

    run_in_chunks(compute_chunks, -(-len(thetas) // size), size * sum(p.cost for p in programs))
    return means


def _sum_by_subgroup(
    weights: np.ndarray, values: np.ndarray, by: np.ndarray, subgroups: np.ndarray
) -> np.ndarray:
    """Reduce ``values`` of shape (draw, level, row) to weighted sums (draw, level, subgroup).

    ``by`` holds each row's subgroup code, and ``subgroups`` the sorted distinct codes.
    """
    if len(subgroups) == 1:
        return np.vecdot(weights, values)[..., None]
    weighted = weights * values
    outer_indices = np.arange(weighted[..., 0].size).reshape(len(weights), -1, 1)
    bins = np.searchsorted(subgroups, by)[..., None, :] + len(subgroups) * outer_indices
    sums = np.bincount(bins.ravel(), weighted.ravel(), outer_indices.size * len(subgroups))
    return sums.reshape(len(weights), -1, len(subgroups))
