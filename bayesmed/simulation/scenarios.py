"""The named simulation scenarios.

They are implemented from their definitions, without the model graph, so that they can test it.

References
----------
Zuo, Ghosh, Ding and Yang. Mediation analysis with the mediator and outcome missing not at random.
arXiv:2212.05577.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmed.families.base import compute_expit

# Gauss-Hermite quadrature for a standard normal variable.
_NODES, _WEIGHTS = np.polynomial.hermite_e.hermegauss(60)
_WEIGHTS = _WEIGHTS / _WEIGHTS.sum()
_ASSUMPTIONS = {"I": "A1", "II": "A2", "III": "A3", "IV": "A4"}
# By scenario, the intercept and the slope on Y in the log-odds of observing Y: first in the main
# version, then in the null version.
_OUTCOME_RESPONSE_COEFFICIENTS = {
    "A.III": ((0.6, 2), (0.3, 2)),
    "B.III": ((0.8, -1), (1.4, 1)),
    "C.III": ((1.8, 1), (1.4, 1)),
    "D.III": ((0.4, 2), (0.3, 2)),
}


@dataclass(frozen=True)
class Scenario:
    """X is standard normal, T is Bernoulli(0.5), and the linear predictor of M is T + X.

    Attributes
    ----------
    mediator : {"bernoulli", "gaussian", "categorical"}
    outcome : {"bernoulli", "gaussian"}
    assumption : str
    outcome_predictor : callable
        The linear predictor of Y, from arrays of m, t and x.
    mediator_response : callable
        The log-odds of observing M, from the full data.
    outcome_response : callable or None
        The log-odds of observing Y, from the full data and M's response indicator. If None, Y is
        always observed.
    """

    mediator: str
    outcome: str
    assumption: str
    outcome_predictor: Callable[[np.ndarray, np.ndarray, np.ndarray], np.ndarray]
    mediator_response: Callable[[pd.DataFrame], np.ndarray]
    outcome_response: Callable[[pd.DataFrame, np.ndarray], np.ndarray] | None

    def draw_data(
        self, row_count: int, rng: np.random.Generator
    ) -> tuple[pd.DataFrame, pd.DataFrame]:
        """Return the full data, and a copy with its missing values masked."""

        def draw_bernoulli(log_odds: np.ndarray) -> np.ndarray:
            return rng.random(row_count) < compute_expit(log_odds)

        x, t = rng.standard_normal(row_count), rng.integers(2, size=row_count)
        if self.mediator == "gaussian":
            m = t + x + rng.standard_normal(row_count)
        else:
            values, probabilities = self._compute_mediator_distribution(t + x)
            cdf = np.cumsum(probabilities, axis=1)[:, :-1]
            m = values[0, np.sum(rng.random((row_count, 1)) > cdf, axis=1)]
        eta, is_gaussian = self.outcome_predictor(m, t, x), self.outcome == "gaussian"
        y = eta + rng.standard_normal(row_count) if is_gaussian else 1.0 * draw_bernoulli(eta)
        full = pd.DataFrame({"t": t, "x": x, "m": m, "y": y})
        is_m_observed = draw_bernoulli(self.mediator_response(full))
        data = full.assign(m=full["m"].where(is_m_observed))
        if self.outcome_response is not None:
            data["y"] = full["y"].where(draw_bernoulli(self.outcome_response(full, is_m_observed)))
        return full, data

    def compute_true_effects(self) -> pd.Series:
        """Compute the population's effects by quadrature."""

        def compute_counterfactual_mean(outcome_arm: int, mediator_arm: int) -> float:
            values, probabilities = self._compute_mediator_distribution(mediator_arm + _NODES)
            eta = self.outcome_predictor(values, np.array(outcome_arm), _NODES[:, None])
            mean = eta if self.outcome == "gaussian" else compute_expit(eta)
            return float(_WEIGHTS @ np.sum(probabilities * mean, axis=1))

        y11, y10, y01, y00 = (compute_counterfactual_mean(a, b) for a in (1, 0) for b in (1, 0))
        return pd.Series(
            {
                "nie": y11 - y10,
                "nde": y10 - y00,
                "ate": y11 - y00,
                "pie": y01 - y00,
                "tde": y11 - y01,
            },
            name="truth",
        )

    def _compute_mediator_distribution(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return M's levels or nodes, and their probabilities; both broadcast to (len(eta), k)."""
        if self.mediator == "gaussian":
            return eta[:, None] + _NODES, _WEIGHTS[None]
        values = np.array([[0.0, 1.0]] if self.mediator == "bernoulli" else [[1.0, 2.0, 3.0]])
        odds = np.exp(eta[:, None] * (values > values.min()))
        return values, odds / odds.sum(axis=1, keepdims=True)


def _make_paper_scenario(letter: str, numeral: str, is_null: bool) -> Scenario:
    """Return one of the scenarios A to D. In the null version, M has no effect on Y."""
    is_binary_mediator = letter in "AB"
    outcome_slope = 0 if is_null else (-1 if is_binary_mediator else 1)
    mediator_intercept, mediator_slope = (0.3, 2) if is_binary_mediator else (1.4, 1)

    def predict_mediator_response(data: pd.DataFrame) -> np.ndarray:
        return (mediator_intercept + mediator_slope * data["m"] + data["t"] + data["x"]).to_numpy()

    def predict_outcome_response(data: pd.DataFrame, is_m_observed: np.ndarray) -> np.ndarray:
        if numeral == "IV":
            return predict_mediator_response(data)
        if numeral == "II":
            return (0.4 + is_m_observed + data["t"] + data["x"]).to_numpy()
        intercept, slope = _OUTCOME_RESPONSE_COEFFICIENTS[f"{letter}.III"][is_null]
        return (intercept + slope * data["y"] + data["t"] + data["x"]).to_numpy()

    return Scenario(
        "bernoulli" if is_binary_mediator else "gaussian",
        "bernoulli" if letter in "AD" else "gaussian",
        _ASSUMPTIONS[numeral],
        lambda m, t, x: outcome_slope * m * (1 + t) + t + x,
        predict_mediator_response,
        None if numeral == "I" else predict_outcome_response,
    )


def _make_categorical_scenario(numeral: str) -> Scenario:
    """Return scenario E, whose mediator has three levels."""

    def predict_response(data: pd.DataFrame, is_m_observed: np.ndarray | None = None) -> np.ndarray:
        return (2 * (data["m"] > 1) + data["t"] + data["x"]).to_numpy()

    return Scenario(
        "categorical",
        "bernoulli",
        _ASSUMPTIONS[numeral],
        lambda m, t, x: t + x + (1 + t) * (1.0 * (m == 2) - (m == 3)),
        predict_response,
        None if numeral == "I" else predict_response,
    )


PAPER_SCENARIOS = {
    f"{letter}.{numeral}{' null' * is_null}": _make_paper_scenario(letter, numeral, is_null)
    for is_null in (False, True)
    for letter in "ABCD"
    for numeral in _ASSUMPTIONS
} | {f"E.{numeral}": _make_categorical_scenario(numeral) for numeral in ("I", "IV")}

# Not in the paper. Y is independent of M in the control arm, so the selection slope's sign is only
# weakly identified and the posterior is bimodal.
_TWO_MODES = Scenario(
    "bernoulli",
    "gaussian",
    "A3",
    lambda m, t, x: -1 + 0.3 * t + m * t + 0 * x,
    PAPER_SCENARIOS["B.III"].mediator_response,
    lambda data, is_m_observed: np.where(data["t"] == 1, np.inf, 2 * data["y"]),
)

SCENARIOS_BY_NAME = PAPER_SCENARIOS | {"two_modes": _TWO_MODES}
SCENARIOS = tuple(PAPER_SCENARIOS)
