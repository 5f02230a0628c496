"""The confounding correction of a nonlinear outcome, against its closed form."""

import numpy as np
import pytest

import bayesmed as bm
from tests.support.synthetic import QUICK_FIT_OPTIONS, draw_trial


def test_lognormal_outcome_correction_matches_closed_form():
    _, data = draw_trial(300)
    family, rho = {"m": "gaussian", "y": "lognormal"}, 0.4
    model = bm.Model(data.assign(y=np.exp(data.y / 4)), "t", "m ~ t", "y ~ t + m", family=family)
    fit = model.fit(**QUICK_FIT_OPTIONS)
    coefficients = fit.idata.posterior["coefficients"]
    m_intercept, m_t, m_sd, y_intercept, y_t, y_m, y_sd = (
        coefficients.sel(coefficient=name).to_numpy()
        for name in (
            "m ~ Intercept",
            "m ~ t",
            "m ~ sigma",
            "y ~ Intercept",
            "y ~ t",
            "y ~ m",
            "y ~ sigma",
        )
    )
    crossed_mean = np.exp(y_intercept + y_t + y_m * m_intercept + ((y_m * m_sd) ** 2 + y_sd**2) / 2)
    offset = rho / np.sqrt(1 - rho**2) * y_sd * m_t / m_sd
    nde = fit.confounding_sensitivity([0, rho]).table.query("effect == 'nde'")["mean"].to_numpy()
    assert nde[1] - nde[0] == pytest.approx(np.mean(crossed_mean * np.expm1(offset)), rel=1e-6)
