"""The joint density f(M) f(Y | M) P(R^M | ...) P(R^Y | ...), in two forms."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import pymc as pm
import pytensor
import pytensor.tensor as pt
from numpy.typing import ArrayLike
from pytensor.compile.mode import Mode
from pytensor.tensor import TensorLike, TensorVariable

from models.submodels import (
    Assumption,
    Family,
    Response,
    Submodels,
    compute_log_density,
    make_design_matrix,
    make_gauss_hermite_rule,
    make_response_models,
    make_submodels,
)

# Whether M and Y are observed.
_PATTERNS = {
    "complete": (True, True),
    "m_missing": (False, True),
    "y_missing": (True, False),
    "both_missing": (False, False),
}


def build_marginalized_model(
    data: pd.DataFrame, mediator: Family, outcome: Family, assumption: Assumption, nodes: int
) -> pm.Model:
    """Sum or integrate the missing values out, with one potential for each missingness pattern."""
    m, y = data["m"].to_numpy(float), data["y"].to_numpy(float)
    with pm.Model() as model:
        submodels = make_submodels(make_design_matrix(data), mediator, outcome)
        responses = make_response_models(data, assumption)
        for name, (has_m, has_y) in _PATTERNS.items():
            rows = np.flatnonzero((np.isnan(m) != has_m) & (np.isnan(y) != has_y))
            if rows.size:
                known = m[rows] if has_m else None, y[rows] if has_y else None
                model.add_coord(f"{name}_row", rows)
                logp = _compute_pattern_log_likelihood(submodels, responses, rows, *known, nodes)
                pm.Potential(name, logp, dims=f"{name}_row")
    return model


def _compute_pattern_log_likelihood(
    submodels: Submodels,
    responses: dict[str, Response],
    rows: np.ndarray,
    m: TensorLike | None,
    y: TensorLike | None,
    nodes: int,
) -> TensorVariable:
    """The log-likelihood of rows that share a pattern; a missing variable is None.

    A missing variable becomes a leading axis of candidate values, so that the arrays grow from
    (row) to (M, row) to (Y, M, row), and are then reduced in the opposite order.
    """
    m_eta, y_base, y_slope = submodels.m_eta[rows], submodels.y_base[rows], submodels.y_slope[rows]
    m_sd, y_sd = submodels.m_sd, submodels.y_sd
    is_observed = {"m": m is not None, "y": y is not None}

    def make_selection_terms(
        parent: str | None, value: TensorLike | None = None
    ) -> list[TensorVariable]:
        terms = []
        for name, response in responses.items():
            if response.parent == parent:
                eta = response.base[rows]
                if parent is not None:
                    eta = eta + response.slope * value
                terms.append(compute_log_density(float(is_observed[name]), eta))
        return terms

    if m is not None:
        logp = compute_log_density(m, m_eta, m_sd)
    elif y is not None and m_sd is not None and y_sd is not None:
        # f(m) f(y | m) = f(y) f(m | y). Nodes on M given Y stay accurate when M | Y is narrow.
        y_mean, y_var = y_base + y_slope * m_eta, y_sd**2 + (y_slope * m_sd) ** 2
        center = m_eta + y_slope * m_sd**2 * (y - y_mean) / y_var
        m, log_weight = _make_nodes(center, m_sd * y_sd / pt.sqrt(y_var), nodes)
        log_integral = pt.logsumexp(
            log_weight + sum(make_selection_terms("m", m), pt.zeros_like(m)), axis=0
        )
        return sum(
            make_selection_terms("y", y) + make_selection_terms(None),
            compute_log_density(y, y_mean, pt.sqrt(y_var)) + log_integral,
        )
    else:
        m, logp = _make_nodes(m_eta, m_sd, nodes)

    logp = sum(make_selection_terms("m", m), logp)
    y_eta = y_base + y_slope * m
    outer_terms = make_selection_terms(None)
    if y is not None:
        logp += compute_log_density(y, y_eta, y_sd)
        outer_terms += make_selection_terms("y", y)
    elif any(response.parent == "y" for response in responses.values()):
        y, log_weight = _make_nodes(y_eta, y_sd, nodes)
        logp += pt.logsumexp(sum(make_selection_terms("y", y), log_weight), axis=0)
    # Otherwise nothing observed depends on the missing Y, which integrates to one.

    if not is_observed["m"]:
        logp = pt.logsumexp(logp, axis=0)
    return sum(outer_terms, logp)


def _make_nodes(
    eta: TensorVariable, sd: TensorVariable | None, nodes: int
) -> tuple[TensorLike, TensorLike]:
    """The values that a missing variable may take and their log-weights, on a new first axis."""
    shape = (-1,) + (1,) * eta.ndim
    if sd is None:
        values = np.array([0.0, 1.0]).reshape(shape)
        return values, compute_log_density(values, eta)
    points, weights = make_gauss_hermite_rule(nodes)
    return eta + sd * points.reshape(shape), pt.as_tensor(np.log(weights).reshape(shape))


def build_latent_model(
    data: pd.DataFrame, mediator: Family, outcome: Family, assumption: Assumption
) -> pm.Model:
    """Sample the missing values with the parameters. Binary ones need PyMC's Gibbs step."""
    m, y = data["m"].to_numpy(float), data["y"].to_numpy(float)
    with pm.Model() as model:
        submodels = make_submodels(make_design_matrix(data), mediator, outcome)
        responses = make_response_models(data, assumption)
        values = {"m": _impute_variable("m", m, submodels.m_eta, submodels.m_sd, impute=True)}
        y_eta = submodels.y_base + submodels.y_slope * values["m"]
        is_y_parent = any(response.parent == "y" for response in responses.values())
        values["y"] = _impute_variable("y", y, y_eta, submodels.y_sd, impute=is_y_parent)
        for name, response in responses.items():
            eta = response.base
            if response.parent is not None:
                eta = eta + response.slope * values[response.parent]
            pm.Bernoulli(f"r{name}", logit_p=eta, observed=data[name].notna().to_numpy(int))
    return model


def _impute_variable(
    name: str, values: np.ndarray, eta: TensorVariable, sd: TensorVariable | None, impute: bool
) -> TensorVariable:
    """Condition on the observed values; with `impute`, make the missing ones latent variables."""

    def make_variable(name: str, rows: np.ndarray, observed: np.ndarray | None) -> TensorVariable:
        if sd is None:
            return pm.Bernoulli(name, logit_p=eta[rows], observed=observed, shape=rows.size)
        return pm.Normal(name, eta[rows], sd, observed=observed, shape=rows.size)

    observed_rows = np.flatnonzero(~np.isnan(values))
    missing_rows = np.flatnonzero(np.isnan(values))
    make_variable(f"{name}_observed", observed_rows, values[observed_rows])
    column = pt.as_tensor(np.nan_to_num(values))
    if impute and missing_rows.size:
        column = column[missing_rows].set(make_variable(f"{name}_unobserved", missing_rows, None))
    return column


def row_log_likelihood(model: pm.Model, point: Mapping[str, ArrayLike]) -> np.ndarray:
    """Each row's observed-data log-likelihood under a marginalised model, in the data's order.

    `point` holds every free variable on its natural scale; other entries are ignored.
    """
    # Interpreting the graph once is much faster than compiling it. Tail nodes may underflow.
    with pytensor.config.change_flags(cxx=""), np.errstate(divide="ignore"):
        evaluate = pytensor.function(
            model.free_RVs,
            model.potentials,
            mode=Mode(linker="py", optimizer=None),
            on_unused_input="ignore",
        )
        values = evaluate(*(np.asarray(point[rv.name], float) for rv in model.free_RVs))
    rows = np.concatenate([model.coords[f"{p.name}_row"] for p in model.potentials])
    return np.concatenate(values)[np.argsort(rows)]
