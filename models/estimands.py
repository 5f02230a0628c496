"""Natural effects by the mediation formula, in NumPy."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit

from models.submodels import DEFAULT_NODE_COUNT, Family, make_design_matrix, make_gauss_hermite_rule


def effects(
    posterior: Mapping[str, ArrayLike],
    data: pd.DataFrame,
    mediator: Family,
    outcome: Family,
    nodes: int = DEFAULT_NODE_COUNT,
    rng: np.random.Generator | None = None,
) -> dict[str, np.ndarray]:
    """The NIE and NDE of each draw, shaped like `posterior["y_m"]`, which may be a scalar.

    Rows are averaged with Bayesian-bootstrap weights from `rng`, or equally without one.
    """
    names = ["m_coef", "y_coef", "y_m", "y_mt"] + ["m_sd"] * (mediator == "gaussian")
    draws = {name: np.asarray(posterior[name]) for name in names}
    control = make_design_matrix(data)
    control[:, 1] = 0
    points, weights = make_gauss_hermite_rule(nodes)

    def compute_mean_outcome(
        draw: dict[str, np.ndarray], base: np.ndarray, m_eta: np.ndarray, t: int
    ) -> np.ndarray:
        base, slope = base + draw["y_coef"][1] * t, draw["y_m"] + draw["y_mt"] * t
        if outcome == "gaussian":
            return base + slope * (m_eta if mediator == "gaussian" else expit(m_eta))
        if mediator == "gaussian":
            return weights @ expit(base + slope * (m_eta + draw["m_sd"] * points[:, None]))
        p = expit(m_eta)
        return p * expit(base + slope) + (1 - p) * expit(base)

    nie, nde = np.empty(draws["y_m"].shape), np.empty(draws["y_m"].shape)
    for index in np.ndindex(nie.shape):
        draw = {name: values[index] for name, values in draws.items()}
        base, m_eta = control @ draw["y_coef"], control @ draw["m_coef"]
        y00 = compute_mean_outcome(draw, base, m_eta, t=0)
        y10 = compute_mean_outcome(draw, base, m_eta, t=1)
        y11 = compute_mean_outcome(draw, base, m_eta + draw["m_coef"][1], t=1)
        bootstrap_weights = draw_row_weights(len(data), rng)
        nie[index], nde[index] = bootstrap_weights @ (y11 - y10), bootstrap_weights @ (y10 - y00)
    return {"nie": nie, "nde": nde}


def draw_row_weights(row_count: int, rng: np.random.Generator | None) -> np.ndarray:
    weights = np.ones(row_count) if rng is None else rng.standard_exponential(row_count)
    return weights / weights.sum()
