"""The compiled priors agree with SciPy, and only their module imports Numba."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from bayesmed.inference.density import Density
from bayesmed.priors.distributions import Beta, Gamma, Laplace, LogNormal, Normal, StudentT

PRIORS = [
    Normal(1.0, 2.0),
    Normal(0.0, 2.0, lower=0.5),
    Normal(0.0, 2.0, upper=-0.5),
    StudentT(1.0, 2.0, 5.0, lower=-1.0, upper=4.0),
    Laplace(0.3, 1.5),
    LogNormal(0.2, 0.5, lower=0.0),
    Gamma(3.0, 2.0, lower=0.0),
    Beta(2.0, 5.0, lower=-1.0, upper=3.0),
]


@pytest.mark.parametrize("prior", PRIORS, ids=str)
def test_compiled_prior_matches_scipy_and_inverts_its_transform(model, prior):
    density = Density.from_specification(model.spec)
    index = density.parameters.free_indices[-1]
    density = replace(density, parameters=density.parameters.replace_priors({index: prior}))
    points, step = np.zeros((6, density.free_count)), 1e-6 * np.eye(density.free_count)[-1]
    points[:, -1] = np.linspace(-2, 2, 6)
    actual = density(points, likelihood=False, gradient=True)
    forward, backward = (density(points + s, likelihood=False) for s in (step, -step))
    to_psi = density.parameters.prior_transform.toarray()[index]

    log_jacobian = np.log(np.abs((forward.theta - backward.theta) @ to_psi))
    expected = prior.to_scipy().logpdf(actual.theta @ to_psi) + log_jacobian
    assert np.ptp(actual.log_prior - expected) < 1e-6
    expected_gradient = (forward.log_prior - backward.log_prior) / 2e-6
    np.testing.assert_allclose(actual.gradient[:, -1], expected_gradient, atol=1e-6)
    np.testing.assert_allclose(density.unconstrain_thetas(actual.theta), points, atol=1e-9)


def test_prior_parsing_does_not_import_numba():
    script = "import sys, bayesmed.priors.parsing; assert 'numba' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)
