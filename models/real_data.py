"""A real analysis by hand: normal errors or logistic links, latent values, non-centred sites.

Variables are standardised. A discrete value cannot be latent under NUTS, so the caller removes the
rows that lack one. A response model without a missing parent is ignorable, and is omitted.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.tensor import TensorVariable
from scipy.special import expit

from models.estimands import draw_row_weights


@dataclass(frozen=True)
class Data:
    """Arrays over the rows, in which NaN is missing.

    Attributes
    ----------
    arms : ndarray, shape (row, arm)
        Indicators of the arms other than the control. The effects are those of the first.
    covariates : ndarray, shape (row, covariate)
    mediators : ndarray, shape (row, mediator)
    outcome : ndarray, shape (row,)
    sites : ndarray of int, shape (row,), or None
    """

    arms: np.ndarray
    covariates: np.ndarray
    mediators: np.ndarray
    outcome: np.ndarray
    sites: np.ndarray | None


def build_model(
    data: Data, assumption: str | None, has_interaction: bool, has_site_slopes: bool
) -> pm.Model:
    """Build the selection model. ``A2`` to ``A4`` take one mediator."""
    all_rows = np.arange(len(data.outcome))
    is_complete = ~np.isnan(data.covariates).any(axis=0)
    fixed = np.column_stack([np.ones(len(all_rows)), data.arms, data.covariates[:, is_complete]])

    def make_predictor(name: str, columns: list, slope_columns: tuple = ()) -> TensorVariable:
        coefficients = pm.Normal(f"{name}_coef", 0, 2.5, shape=fixed.shape[1] + len(columns))
        eta = fixed @ coefficients[: fixed.shape[1]]
        eta = sum((coefficients[fixed.shape[1] + j] * c for j, c in enumerate(columns)), eta)
        if data.sites is not None:
            varying = [1.0, *(slope_columns if has_site_slopes else ())]
            sd = pm.HalfNormal(f"{name}_site_sd", 1, shape=len(varying))
            z = pm.Normal(f"{name}_site_z", shape=(len(varying), data.sites.max() + 1))
            eta = sum(((sd[j] * z[j])[data.sites] * c for j, c in enumerate(varying)), eta)
        return eta

    with pm.Model() as model:
        x: list[TensorVariable] = []
        for j in np.flatnonzero(~is_complete):
            x.append(_observe_variable(f"x{j}", data.covariates[:, j], make_predictor(f"x{j}", x)))
        arms = tuple(data.arms.T)
        m = [
            _observe_variable(f"m{j}", values, make_predictor(f"m{j}", x, arms))
            for j, values in enumerate(data.mediators.T)
        ]
        products = [arm * value for arm in arms for value in m] if has_interaction else []
        eta = make_predictor("y", [*x, *m, *products], (*arms, *m))
        y = _observe_variable("y", data.outcome, eta, is_imputed=assumption == "A3")
        parents = {"A2": [m[0]], "A3": [m[0], y], "A4": [m[0], m[0]]}.get(assumption or "", [])
        for name, values, parent in zip(
            ("rm", "ry"), (data.mediators[:, 0], data.outcome), parents, strict=False
        ):
            if np.isnan(values).any():
                eta = make_predictor(name, [*x, parent])
                pm.Bernoulli(name, logit_p=eta, observed=(~np.isnan(values)).astype(int))
    return model


def _is_binary(values: np.ndarray) -> bool:
    return bool(np.isin(values, (0, 1)).all())


def _observe_variable(
    name: str, values: np.ndarray, eta: TensorVariable, is_imputed: bool = True
) -> TensorVariable | np.ndarray:
    """Condition on the observed values, and return the column with its missing values latent."""
    if _is_binary(values):
        pm.Bernoulli(name, logit_p=eta, observed=values.astype(int))
        return values
    sd, is_missing = pm.HalfNormal(f"{name}_sd", 2.5), np.isnan(values)
    observed, missing = np.flatnonzero(~is_missing), np.flatnonzero(is_missing)
    pm.Normal(name, eta[observed] if missing.size else eta, sd, observed=values[observed])
    if not (is_imputed and missing.size):
        return values
    latent = pm.Normal(f"{name}_unobserved", eta[missing], sd)
    return pt.as_tensor(np.nan_to_num(values))[missing].set(latent)


def compute_effects(
    posterior: Mapping[str, ArrayLike], data: Data, rng: np.random.Generator
) -> dict[str, np.ndarray]:
    """Return the NIE and NDE of each draw. A binary outcome takes one binary mediator."""
    is_complete = ~np.isnan(data.covariates).any(axis=0)
    x = np.hstack(
        [data.covariates[:, is_complete], np.nan_to_num(data.covariates[:, ~is_complete])]
    )
    control = np.column_stack([np.ones(len(x)), 0 * data.arms, x])
    draws = {str(name): np.asarray(posterior[name]) for name in posterior}
    arm_count, (width, mediator_count) = (
        data.arms.shape[1],
        (control.shape[1], data.mediators.shape[1]),
    )

    def compute_terms(name: str, index: tuple[int, ...]) -> list[np.ndarray]:
        """Return the control's predictor, the treatment's coefficient, and any site slopes."""
        coefficients = draws[f"{name}_coef"][index]
        terms = np.zeros((1 + arm_count + mediator_count, len(x)))
        terms[0], terms[1] = control @ coefficients[:width], coefficients[1]
        if data.sites is not None:
            effects = draws[f"{name}_site_sd"][index][:, None] * draws[f"{name}_site_z"][index]
            terms[: len(effects)] += effects[:, data.sites]
        return [terms[0], terms[1], terms[1 + arm_count :]]

    is_binary = [_is_binary(values) for values in (*data.mediators.T, data.outcome)]
    nie, nde = np.empty((2, *draws["y_coef"].shape[:-1]))
    for index in np.ndindex(nie.shape):
        means = np.empty((2, mediator_count, len(x)))  # by arm
        for j in range(mediator_count):
            base, shift, _ = compute_terms(f"m{j}", index)
            means[:, j] = expit([base, base + shift]) if is_binary[j] else [base, base + shift]
        base, shift, site_slopes = compute_terms("y", index)
        slopes = draws["y_coef"][index][width:].reshape(-1, mediator_count, 1)
        by_arm = [
            (base, slopes[0] + site_slopes),
            (base + shift, slopes[:2].sum(axis=0) + site_slopes),
        ]
        y00, y10, y11 = (
            m[0] * expit(eta + slope[0]) + (1 - m[0]) * expit(eta)
            if is_binary[-1]
            else eta + np.sum(slope * m, axis=0)
            for (eta, slope), m in ((by_arm[a], means[b]) for a, b in ((0, 0), (1, 0), (1, 1)))
        )
        weights = draw_row_weights(len(x), rng)
        nie[index], nde[index] = weights @ (y11 - y10), weights @ (y10 - y00)
    return {"nie": nie, "nde": nde}
