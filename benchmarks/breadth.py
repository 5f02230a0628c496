"""Every family, assumption and design on one synthetic trial, and every call on one fit."""

import io
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesmed as bm
from benchmarks.worker import record_duration

_FIT_OPTIONS = {"random_seed": 1, "progressbar": False}

type _Sampler = Callable[[np.random.Generator, np.ndarray], np.ndarray]
_FAMILIES: dict[str, _Sampler] = {
    "gaussian": lambda rng, eta: rng.normal(eta),
    "sinh_arcsinh": lambda rng, eta: eta + rng.gamma(4, 0.5, len(eta)),
    "student_t": lambda rng, eta: eta + rng.standard_t(5, len(eta)),
    "lognormal": lambda rng, eta: rng.lognormal(eta / 2, 0.5),
    "gamma": lambda rng, eta: rng.gamma(4, np.exp(eta / 2) / 4),
    "hurdle_gamma": lambda rng, eta: _draw_hurdle(rng, eta, "gamma"),
    "hurdle_lognormal": lambda rng, eta: _draw_hurdle(rng, eta, "lognormal"),
    "bernoulli": lambda rng, eta: rng.logistic(eta) > 0,
    "bernoulli_probit": lambda rng, eta: rng.normal(eta) > 0,
    "categorical": lambda rng, eta: rng.gumbel(np.outer(eta, [0, 1, -1])).argmax(axis=1),
    "ordinal": lambda rng, eta: np.digitize(rng.logistic(eta), [-1, 0.5, 2]),
    "poisson": lambda rng, eta: rng.poisson(np.exp(0.5 + eta / 2)),
    "negative_binomial": lambda rng, eta: rng.poisson(rng.gamma(3, np.exp(0.5 + eta / 2) / 3)),
}
_DESIGNS: dict[str, dict[str, Any]] = {
    **{name: {"missingness": name} for name in ("A2", "A3", "A4", "MAR", "complete_case")},
    "Heckman": {"missingness": bm.Heckman()},
    "pattern mixture": {"missingness": bm.PatternMixture({"y": (0.0, 0.5)})},
    "two mediators": {"mediator": ["z ~ t + x", "m ~ t + x + z"], "outcome": "y ~ t * m + z + x"},
    "post-treatment": {
        "post_treatment": "z ~ t + x",
        "mediator": "m ~ t + x + z",
        "outcome": "y ~ t * m + z + x",
    },
    "incomplete covariate": {"outcome": "y ~ t * m + x + incomplete"},
    "spline": {"outcome": "y ~ t * m + bs(x, df=5)"},
    "40 sites": {"groups": "site"},
    "weights": {"weights": "w"},
}
_CASES = [
    *(f"{family} {role}" for role in ("mediator", "outcome") for family in _FAMILIES),
    *_DESIGNS,
]


def _draw_hurdle(rng: np.random.Generator, eta: np.ndarray, positive_family: str) -> np.ndarray:
    return _FAMILIES[positive_family](rng, eta) * (rng.logistic(1 + eta) > 0)


def _build_model(case: str, n: int) -> bm.Model:
    """About 20% of m (not at random) and of y is missing. Families default to Gaussian."""
    rng, (family, _, role) = np.random.default_rng(n), case.partition(" ")
    family = {"m" if role == "mediator" else "y": family} if family in _FAMILIES else {}
    x, t, site = rng.standard_normal(n), rng.integers(2, size=n), rng.integers(40, size=n)
    z, shift = rng.normal(0.5 * t), rng.normal(0, 0.3, 40)[site] * (case == "40 sites")
    m = _FAMILIES[family.get("m", "gaussian")](rng, 0.5 * t + 0.5 * x + shift).astype(float)
    score = (m - m.mean()) / m.std()
    y = _FAMILIES[family.get("y", "gaussian")](rng, 0.7 * score.clip(-3, 3) + 0.3 * (t + x) + shift)
    m_observed = rng.random(n) < expit(1.5 + 0.7 * score + 0.3 * x)
    y_observed = rng.random(n) < expit(0.8 + m_observed + 0.3 * t)
    columns = {"m": np.where(m_observed, m, np.nan), "y": np.where(y_observed, y, np.nan), "z": z}
    incomplete = np.where(rng.random(n) < 0.9, rng.standard_normal(n), np.nan)
    data = pd.DataFrame(columns).assign(
        t=t, x=x, site=site, incomplete=incomplete, w=rng.gamma(4, size=n)
    )
    arguments = {"mediator": "m ~ t + x", "outcome": "y ~ t * m + x", "missingness": "A2"}
    return bm.Model(data, "t", family=family, **arguments | _DESIGNS.get(case, {}))


def time_fits(sizes: list[int]) -> dict:
    """Seconds for each method, after a first fit that loads the case's kernels."""
    warnings.simplefilter("ignore", bm.DiagnosticWarning)
    rows = []
    for case in _CASES:
        _build_model(case, 300).fit(20, tune=20, **_FIT_OPTIONS)
        for n in sizes:
            row: dict = {"case": case, "n": n}
            for method in ("laplace", "nuts"):
                with record_duration(row, f"{method}_s"):
                    fit = _build_model(case, n).fit(method=method, **_FIT_OPTIONS)
                row.setdefault("laplace_used", fit.method)
            postprocessing_s = fit.timings["effects"] + fit.timings["diagnostics"]
            row["converged"] = "not_converged" not in fit.diagnose().flags
            rows.append(row | {"postprocessing_fraction": postprocessing_s / row["nuts_s"]})
    return {"rows": rows}


def time_calls(n: int) -> dict:
    """Each public call in the order a user would make it, so with its first-use imports."""
    warnings.simplefilter("ignore")
    seconds: dict = {}
    with record_duration(seconds, "Model()"):
        model = _build_model("bernoulli mediator", n)
    with record_duration(seconds, "fit"):
        fit = model.fit(**_FIT_OPTIONS)
    mar_fit, results = model.replace(missingness="MAR").fit(method="laplace", **_FIT_OPTIONS), {}

    def render_figure(axes: Any) -> None:
        np.ravel(axes)[0].figure.savefig(io.BytesIO())

    with tempfile.TemporaryDirectory() as directory:
        path, quiet = Path(directory) / "fit.nc", {"progressbar": False}
        grid = {"observed(y) ~ y": [-1, -0.5, 0, 0.5, 1]}
        for name, call in {
            "identification": model.identification,
            "summary": fit.summary,
            "report": fit._repr_html_,
            "four-way effects": lambda: fit.summary("four_way", at=0),
            "idata": lambda: fit.idata,
            "loo": fit.loo,
            "compare": lambda: bm.compare({"A2": fit, "MAR": mar_fit}),
            "impute(20)": lambda: fit.impute(20),
            "maximum_likelihood": model.maximum_likelihood,
            "sensitivity, 5 grid points": lambda: results.update(
                sweep=fit.sensitivity(grid, **quiet)
            ),
            "tipping_points": lambda: results["sweep"].tipping_points(),
            "prior_sweep, 4 scales": lambda: fit.prior_sweep(**quiet),
            "confounding_sensitivity": fit.confounding_sensitivity,
            "simulate": lambda: bm.simulate(fit, random_seed=1),
            "plot": lambda: render_figure(fit.plot()),
            "plot_modes": lambda: render_figure(fit.plot_modes()),
            "plot_prior_posterior": lambda: render_figure(fit.plot_prior_posterior()),
            "plot_predictive": lambda: render_figure(fit.plot_predictive()),
            "sweep.plot": lambda: render_figure(results["sweep"].plot()),
            "to_pymc": model.to_pymc,
            "save": lambda: fit.save(path),
            "load": lambda: bm.load(path),
        }.items():
            with record_duration(seconds, name):
                call()
    return {"seconds": seconds}
