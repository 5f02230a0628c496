"""The priors, densities and submodels that are common to all assumptions."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
import pymc as pm
import pytensor.tensor as pt
from pytensor.tensor import TensorLike, TensorVariable

type Family = Literal["bernoulli", "gaussian"]

PRIOR_SD = 2.5
DEFAULT_NODE_COUNT = 20


def make_design_matrix(data: pd.DataFrame) -> np.ndarray:
    """The columns [1, t, x...], on which every submodel is conditional."""
    covariates = [name for name in data.columns if name.startswith("x")]
    return np.column_stack([np.ones(len(data)), data[["t", *covariates]].to_numpy(float)])


def make_slope(name: str) -> TensorVariable:
    return pm.Normal(name, 0, PRIOR_SD)


def make_linear_predictor(name: str, design: np.ndarray) -> TensorVariable:
    return pt.dot(design, pm.Normal(name, 0, PRIOR_SD, shape=design.shape[1]))


def make_residual_sd(name: str, family: Family) -> TensorVariable | None:
    if family not in ("bernoulli", "gaussian"):
        raise ValueError(f"The family must be 'bernoulli' or 'gaussian', not {family!r}.")
    return pm.HalfNormal(name, PRIOR_SD) if family == "gaussian" else None


def compute_log_density(
    value: TensorLike, eta: TensorLike, sd: TensorLike | None = None
) -> TensorVariable:
    """Normal with mean `eta` or, without an `sd`, Bernoulli with log-odds `eta`."""
    if sd is None:
        return pt.log(pt.sigmoid((2.0 * value - 1.0) * eta))  # compiles to a stable softplus
    return -0.5 * ((value - eta) / sd) ** 2 - pt.log(sd) - 0.5 * np.log(2 * np.pi)


def make_gauss_hermite_rule(nodes: int) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Hermite points and weights for an expectation over N(0, 1)."""
    points, weights = np.polynomial.hermite_e.hermegauss(nodes)
    return points, weights / weights.sum()


@dataclass(frozen=True)
class Submodels:
    """m ~ t + x and y ~ t * m + x. Each row's predictor of Y is y_base + y_slope * m."""

    m_eta: TensorVariable
    m_sd: TensorVariable | None
    y_base: TensorVariable
    y_slope: TensorVariable
    y_sd: TensorVariable | None


def make_submodels(design: np.ndarray, mediator: Family, outcome: Family) -> Submodels:
    return Submodels(
        m_eta=make_linear_predictor("m_coef", design),
        m_sd=make_residual_sd("m_sd", mediator),
        y_base=make_linear_predictor("y_coef", design),
        y_slope=make_slope("y_m") + make_slope("y_mt") * design[:, 1],
        y_sd=make_residual_sd("y_sd", outcome),
    )


@dataclass(frozen=True)
class Response:
    """The log-odds that a variable is observed: base + slope * parent.

    `base` holds every term that is always known; the parent is the one that may be missing.
    """

    base: TensorVariable
    parent: Literal["m", "y"] | None = None
    slope: TensorVariable | None = None


# An assumption maps (design, R^M) to a response model for each variable with missing values.
type Assumption = Callable[[np.ndarray, np.ndarray], dict[str, Response]]


def make_response_models(data: pd.DataFrame, assumption: Assumption) -> dict[str, Response]:
    responses = assumption(make_design_matrix(data), data["m"].notna().to_numpy(float))
    if "y" not in responses and data["y"].isna().any():
        raise ValueError("This assumption needs y in every row; use A2, A3, A4 or MAR.")
    return responses
