"""Synthetic designs for the native PyMC model, and its evaluation without a compiler."""

import numpy as np
import pandas as pd
import xarray as xr
from pytensor.compile.mode import Mode

import bayesmed as bm
from bayesmed.estimators.free_variables import list_free_variables
from bayesmed.inference.density import Density

PYTHON_MODE = Mode(linker="py", optimizer="merge")
GAUSSIAN = {"m": "gaussian", "y": "gaussian"}


def make_frame(row_count=120, incomplete=("m", "y")):
    rng = np.random.default_rng(1)
    t, site = rng.integers(2, size=row_count), np.arange(row_count) % 6
    x, z, k, m, y, aux = rng.standard_normal((6, row_count))
    z, m = z + 0.5 * t, m + 0.6 * t + 0.4 * x + 0.3 * z
    y = y + 0.3 * t + 0.5 * m + 0.3 * x
    columns = {"t": t, "x": x, "site": site, "z": z, "m": m, "y": y, "k": k + 0.5 * m + 0.3 * t}
    columns |= {
        "aux": aux + y,
        "w": rng.uniform(0.5, 2, row_count),
        "binary": (y > 0.3).astype(float),
        "label": pd.Series(rng.choice(list("abc"), row_count)),
        "score": np.clip(5 + 3 * m, 0, 10),
        "heaped": np.where(np.abs(y) < 0.4, 0.0, y),
        "cost": np.exp(y),
        "arm": site % 2,
        "policy": rng.standard_normal(6)[site],
    }
    frame = pd.DataFrame(columns)
    return frame.assign(**{n: frame[n].mask(rng.random(row_count) < 0.2) for n in incomplete})


def make_model(mediator="m ~ t + x", outcome="y ~ t * m + x", incomplete="my", **arguments):
    frame = arguments.pop("data") if "data" in arguments else make_frame(incomplete=incomplete)
    defaults = {"treatment": "t", "missingness": "A3", "family": GAUSSIAN}
    return bm.Model(frame, mediator=mediator, outcome=outcome, **defaults | arguments)


def make_dropout_frame():
    frame = make_frame()
    return frame.assign(y=frame["y"].where(frame["m"].notna()))


PARALLEL = {
    "mediator": ["m ~ t + x", "k ~ t + x"],
    "outcome": "y ~ t * m + k + m:k + x",
    "family": GAUSSIAN | {"k": "gaussian"},
}
# The arguments of `make_model`, by design.
DESIGNS = {
    "formula terms": {
        "mediator": "m ~ t + ns(x, 3) + label + offset(log(w))",
        "outcome": "y ~ t + bs(m, 4) + (m > 0) + I(m**2):t + sqrt(w)",
        "scale": {"y": "t + m"},
        "missingness": "A4",
    },
    "censored and tied": {
        "mediator": "score ~ t + x",
        "outcome": "heaped ~ t * score",
        "incomplete": ["score", "heaped"],
        "family": {},
        "bounds": {"score": (0, 10)},
        "missingness": "A2",
    },
    "sites": {"groups": "site", "group_slopes": True, "missingness": "MAR"},
    "group-level mediator": {
        "treatment": "arm",
        "mediator": "policy ~ arm",
        "outcome": "y ~ arm + policy + x",
        "groups": "site",
        "incomplete": "y",
        "family": {"policy": "gaussian", "y": "gaussian"},
    },
    "correlated mediators": PARALLEL | {"missingness": "A2"},
    "associated mediators": {
        "mediator": ["binary ~ t + x", "label ~ t"],
        "outcome": "y ~ t + binary * label",
        "incomplete": ["label"],
        "family": {"y": "gaussian"},
        "missingness": "MAR",
    },
    "confounder and incomplete baseline": {
        "mediator": "m ~ t + z + x",
        "outcome": "y ~ t * m + z + m:z + x",
        "post_treatment": "z ~ t + x",
        "auxiliary": "aux",
        "incomplete": "txmy",
        "family": GAUSSIAN | dict.fromkeys(["x", "z", "aux"], "gaussian"),
        "missingness": "A2",
    },
    "monotone dropout": {"data": make_dropout_frame(), "missingness": "A2"},
    "weights": {"weights": "w", "incomplete": "y", "missingness": "MAR"},
    "heckman": {
        "outcome": "binary ~ t + m + x",
        "incomplete": ["m", "binary"],
        "family": {"m": "sinh_arcsinh", "binary": "probit"},
        "missingness": bm.Heckman(exclusion="w"),
    },
    "pattern mixture": PARALLEL | {"missingness": bm.PatternMixture({"m": 0.7, "y": {1: -0.5}})},
}


def draw_thetas(model, count=1):
    """Return valid parameter values of shape (count, parameter), near the priors' centres."""
    density = Density.from_specification(model.spec)
    points = 0.06 * np.random.default_rng(0).standard_normal((count, density.free_count))
    return density.constrain_points(points)


def make_trace(model, thetas):
    """Return one chain of the free variables, at ``thetas``."""
    parameters = model.spec.parameters
    psi = parameters.compute_psi(thetas[None])
    return xr.Dataset(
        {
            variable.name: (("chain", "draw", *variable.dims), variable.compute_values(psi))
            for variable in list_free_variables(parameters)
        },
        {"chain": [0], "draw": np.arange(len(thetas))},
    )
