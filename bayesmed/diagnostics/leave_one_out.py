"""PSIS leave-one-out cross-validation. The result equals that of ``arviz.loo``.

References
----------
Vehtari, Gelman and Gabry (2017), Practical Bayesian model evaluation using leave-one-out
cross-validation and WAIC.
"""

import warnings

import numpy as np
import xarray as xr
from arviz_stats.utils import ELPDDataLOO
from scipy.linalg import norm

from bayesmed._utils.threads import run_in_chunks
from bayesmed.errors import DiagnosticWarning
from bayesmed.inference.importance.psis import compute_logsumexp, smooth_log_ratios

_BLOCK_SIZE = 32  # rows whose arrays fit in the CPU cache


def compute_leave_one_out(log_likelihood: xr.DataArray, relative_efficiency: float) -> ELPDDataLOO:
    """Estimate the expected log pointwise predictive density.

    Parameters
    ----------
    log_likelihood : DataArray with dimensions (chain, draw, row)
    relative_efficiency : float
        The ESS per draw.
    """
    row_count = log_likelihood.sizes["row"]
    by_draw = log_likelihood.to_numpy().reshape(-1, row_count)
    draw_count = len(by_draw)
    log_weights, (elpd, lppd, pareto_k) = (
        np.empty((row_count, draw_count)),
        np.empty((3, row_count)),
    )

    def score_rows(chunk: slice) -> None:
        for start in range(chunk.start, chunk.stop, _BLOCK_SIZE):
            rows = slice(start, min(start + _BLOCK_SIZE, chunk.stop))
            values = np.ascontiguousarray(by_draw[:, rows].T)
            log_weights[rows], pareto_k[rows] = smooth_log_ratios(-values, relative_efficiency)
            elpd[rows] = compute_logsumexp(log_weights[rows] + values)
            lppd[rows] = compute_logsumexp(values) - np.log(draw_count)

    run_in_chunks(score_rows, row_count, 4 * draw_count)
    max_k = min(1 - 1 / np.log10(draw_count), 0.7)
    if unreliable_count := int(np.sum(pareto_k > max_k)):
        message = (
            f"Pareto k is above {max_k:.2f} in {unreliable_count} rows, so elpd is unreliable."
        )
        warnings.warn(message, DiagnosticWarning, stacklevel=3)
    by_row = log_likelihood.isel(chain=0, draw=0, drop=True)
    return ELPDDataLOO(
        elpd=float(elpd.sum()),
        # SciPy's norm rescales its input; squaring one row's log density can overflow.
        se=float(
            norm(elpd - elpd.mean(), check_finite=False) * np.sqrt(row_count / (row_count - 1))
        ),
        p=float(np.sum(lppd - elpd)),
        n_samples=draw_count,
        n_data_points=row_count,
        scale="log",
        warning=bool(unreliable_count),
        good_k=max_k,
        elpd_i=by_row.copy(data=elpd),
        pareto_k=by_row.copy(data=pareto_k),
        log_weights=log_likelihood.transpose("row", ...).copy(
            data=log_weights.reshape(row_count, *log_likelihood.shape[:2])
        ),
    )
