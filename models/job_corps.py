"""The Job Corps analysis under A2: a binary mediator and two-part gamma earnings."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from scipy.special import expit

from models.estimands import draw_row_weights
from models.submodels import PRIOR_SD, compute_log_density, make_linear_predictor, make_slope

COVARIATES = ["female", "age", "race", "had_child", "arrested", "education", "prior_earnings"]


def make_design_matrix(data: pd.DataFrame) -> np.ndarray:
    """[1, assigned, covariates]. Centring and a common reference level both accelerate NUTS."""
    columns = []
    for name in COVARIATES:
        for level in data[name].value_counts().loc[lambda count: count > 0].index[1:]:
            indicator = (data[name] == level).to_numpy(float)
            columns.append(indicator - indicator.mean())
    return np.column_stack([np.ones(len(data)), data["assigned"].to_numpy(float), *columns])


def marginalized(data: pd.DataFrame) -> pm.Model:
    """`hurdle_*` parameters model earnings > 0, and `gamma_*` the positive earnings."""
    design = make_design_matrix(data)
    m, y = data["credential"].to_numpy(float), data["earnings"].to_numpy(float)
    has_m, has_y = ~np.isnan(m), ~np.isnan(y)

    with pm.Model() as model:
        m_eta = make_linear_predictor("m_coef", design)
        hurdle_base = make_linear_predictor("hurdle_coef", design)
        hurdle_slope = make_slope("hurdle_m") + make_slope("hurdle_mt") * design[:, 1]
        gamma_base = make_linear_predictor("gamma_coef", design)
        gamma_slope = make_slope("gamma_m") + make_slope("gamma_mt") * design[:, 1]
        shape = pm.HalfNormal("gamma_shape", PRIOR_SD)
        rm_base, rm_m = make_linear_predictor("rm_coef", design), make_slope("rm_m")
        ry_eta = make_linear_predictor("ry_coef", design) + make_slope("ry_rm") * has_m

        for name, is_observed in {"m_observed": True, "m_missing": False}.items():
            rows = np.flatnonzero(has_m == is_observed)
            value = m[rows] if is_observed else np.array([[0.0], [1.0]])
            is_employed = y[rows] > 0
            log_y = np.log(np.where(is_employed, y[rows], 1.0))
            log_ratio = log_y - gamma_base[rows] - gamma_slope[rows] * value
            y_logp = shape * (pt.log(shape) + log_ratio - pt.exp(log_ratio)) - pt.gammaln(shape)
            logp = (
                compute_log_density(value, m_eta[rows])
                + compute_log_density(float(is_observed), rm_base[rows] + rm_m * value)
                + has_y[rows]
                * compute_log_density(is_employed, hurdle_base[rows] + hurdle_slope[rows] * value)
                + is_employed * (y_logp - log_y)
            )
            if not is_observed:
                logp = pt.logsumexp(logp, axis=0)
            model.add_coord(f"{name}_row", rows)
            pm.Potential(
                name, logp + compute_log_density(has_y[rows], ry_eta[rows]), dims=f"{name}_row"
            )
    return model


def effects(
    posterior: Mapping[str, ArrayLike], data: pd.DataFrame, rng: np.random.Generator | None = None
) -> dict[str, np.ndarray]:
    """The NIE and NDE of each draw, as in `models.effects`."""
    names = ["m_coef", "hurdle_coef", "hurdle_m", "hurdle_mt", "gamma_coef", "gamma_m", "gamma_mt"]
    draws = {name: np.asarray(posterior[name]) for name in names}
    control = make_design_matrix(data)
    control[:, 1] = 0
    t, m = np.array([0, 1]).reshape(2, 1, 1), np.array([0, 1]).reshape(2, 1)

    nie, nde = np.empty(draws["gamma_m"].shape), np.empty(draws["gamma_m"].shape)
    for index in np.ndindex(nie.shape):
        draw = {name: values[index] for name, values in draws.items()}
        hurdle, gamma = (
            control @ draw[f"{part}_coef"]
            + (draw[f"{part}_coef"][1] * t + (draw[f"{part}_m"] + draw[f"{part}_mt"] * t) * m)
            for part in ("hurdle", "gamma")
        )
        (y00, y01), (y10, y11) = expit(hurdle) * np.exp(gamma)  # by treatment, then credential
        p0, p1 = expit(control @ draw["m_coef"] + draw["m_coef"][1] * t[:, 0])
        bootstrap_weights = draw_row_weights(len(data), rng)
        nie[index] = bootstrap_weights @ ((p1 - p0) * (y11 - y10))
        nde[index] = bootstrap_weights @ (p0 * (y11 - y01) + (1 - p0) * (y10 - y00))
    return {"nie": nie, "nde": nde}
