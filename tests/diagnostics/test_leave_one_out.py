"""PSIS leave-one-out cross-validation, against ArviZ."""

import arviz as az
import numpy as np
import pytest
import xarray as xr

import bayesmed as bm
from bayesmed.diagnostics.leave_one_out import compute_leave_one_out


@pytest.mark.parametrize(("draws", "efficiency"), [(500, 1.0), (300, 0.4), (25, 1.0)])
def test_leave_one_out_matches_arviz(draws, efficiency):
    rng = np.random.default_rng(draws)
    values = -((rng.standard_normal((4, draws, 70)) * np.geomspace(0.01, 2, 70) + 1) ** 2)
    pointwise = xr.DataArray(values, {"row": np.arange(70) * 2}, ("chain", "draw", "row"))
    tree = xr.DataTree.from_dict({"log_likelihood": xr.Dataset({"y": pointwise})})
    with pytest.warns(UserWarning, match="Pareto"):
        expected = az.loo(tree, pointwise=True, reff=efficiency)
    with pytest.warns(bm.DiagnosticWarning, match="Pareto k is above"):
        actual = compute_leave_one_out(pointwise, efficiency)
    for name in ("elpd", "se", "p", "good_k", "elpd_i", "pareto_k", "log_weights"):
        np.testing.assert_allclose(getattr(actual, name), getattr(expected, name), atol=1e-7)
    assert str(actual) == str(expected)
