"""The models in ``tests/fixtures/format2``, and the results that are recorded for each file.

Running this file with bayesmed 0.2.0 writes the fixtures that do not exist yet.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import preliz as pz

import bayesmed as bm

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures" / "format2"
_BASE_ARGUMENTS = {"treatment": "t", "mediator": "m ~ t + x", "outcome": "y ~ t + m + x"}
# By fixture: the columns to rename to m, y and x, and the arguments of Model.
CASES = {
    "gaussian": ({"m_full": "m", "y_full": "y"}, {}),
    "sinh_arcsinh": ({}, {"missingness": "A3"}),
    "sinh_arcsinh_by_arm": ({"y_by_arm": "y", "m_full": "m"}, {"missingness": "MAR"}),
    "negative_binomial": ({"count": "y", "binary": "m"}, {"missingness": "A4"}),
    "hurdle_gamma": ({"cost": "y", "binary": "m"}, {"missingness": "A3"}),
    "lognormal": (
        {"positive": "m", "y_full": "y"},
        {"missingness": "A1", "outcome": "y ~ t + log(m) + x"},
    ),
    "ordinal_categorical": ({"grade": "m", "label": "y"}, {"missingness": "A2"}),
    "incomplete_covariate": ({"x_incomplete": "x", "binary": "m"}, {"missingness": "A2"}),
    "mar_complete_mediator": ({"m_full": "m"}, {"missingness": "MAR"}),
    "auxiliary": ({"binary": "m"}, {"missingness": "A2", "auxiliary": "a"}),
    "sites": (
        {"binary": "m", "y_full": "y"},
        {"missingness": "A1", "groups": "site", "group_slopes": True},
    ),
    "weights": ({"binary": "m"}, {"missingness": "A2", "weights": "w"}),
    "heckman": ({"binary": "m"}, {"missingness": bm.Heckman(["m", "y"], exclusion="a")}),
    "pattern_mixture": (
        {"binary": "m"},
        {"missingness": bm.PatternMixture({"y": {0: 0.123456789, 1: pz.Normal(-1, 0.2)}})},
    ),
    "without_data": ({"binary": "m"}, {"missingness": "A4", "auxiliary": "a"}),
    # Format 2 prints C(dose level) as "dose level", and bs(x, df=3) without its df.
    "formula_terms": (
        {"binary": "m"},
        {
            "missingness": "A2",
            "mediator": "m ~ t + C(dose level) + scale(w)",
            "outcome": "y ~ t + m + bs(x, df=3) + (a > 0.123456789)",
            "shadow": "w",
            "priors": {"m ~ dose level": pz.StudentT(4, 0, 2), "observed(y) ~ y": (0, 0.1)},
            "fixed": {"observed(y) ~ site[b]": 0.123456789},
        },
    ),
    # Input that only the rules of 0.2.0 accept.
    "legacy_labels": (
        {"answer": "m", "y_full": "y"},
        {"missingness": "A1", "outcome": "y ~ t + m + x + region + C(code)"},
    ),
    "legacy_totals": ({"binary": "m", "y_full": "y"}, {"missingness": "MAR", "weights": "w"}),
    "legacy_prior": (
        {"binary": "m"},
        {"missingness": "A2", "priors": {"y ~ x": pz.StudentT(-5, 0, 2)}},
    ),
}
SWEEPS = {
    "auxiliary": {"observed(y) ~ y": [0.2]},
    "mar_complete_mediator": {"observed(y) ~ y": [0.2]},
}


def make_data(name):
    row_count = 240 if name == "sinh_arcsinh_by_arm" else 90
    rng = np.random.default_rng(1)
    t = np.arange(row_count) % 2
    x, a, m_error, y_error = rng.normal(size=(4, row_count))
    m = 0.8 * t + 0.5 * x + m_error
    y = 0.5 * t + 0.6 * m + 0.4 * x + 0.3 * a + y_error
    is_m_observed, is_y_observed, is_x_observed = rng.random((3, row_count)) < 0.8
    columns = {
        "t": t,
        "x": x,
        "a": a,
        "w": rng.uniform(1, 3, row_count),
        "site": rng.choice(["a", "b", "c"], row_count),
        "dose level": rng.choice([1, 2, 5], row_count),
        "x_incomplete": np.where(is_x_observed, x, np.nan),
        "m_full": m,
        "y_full": y,
    }
    mediators = {
        "m": m,
        "binary": (m > 0.4).astype(float),
        "positive": np.exp(m / 2),
        "grade": pd.cut(m, [-np.inf, 0, 1, np.inf], labels=["low", "middle", "high"]),
    }
    outcomes = {
        "y": y,
        "y_by_arm": y + 4 * t * rng.normal(size=row_count) ** 2,
        "count": rng.poisson(np.exp(1 + 0.5 * y)),
        "cost": np.where(rng.random(row_count) < 0.3, 0, np.exp(y / 2)),
        "label": rng.choice(["bus", "car", "train"], row_count),
    }
    columns |= {key: pd.Series(values).where(is_m_observed) for key, values in mediators.items()}
    columns |= {key: pd.Series(values).where(is_y_observed) for key, values in outcomes.items()}
    columns |= {
        "answer": columns["grade"].cat.rename_categories({"high": "Don't know"}),
        "region": [b"north", b"south", b"south"] * (row_count // 3),
        "code": rng.choice(["1.1", "1.10", "1.2"], row_count),
    }
    renamed = CASES[name][0]
    data = pd.DataFrame(columns).round(3).drop(columns=renamed.values()).rename(columns=renamed)
    if name == "legacy_totals":
        data.loc[0, "w"] = 16.0**-65  # an XPORT zero, which 0.2.0 kept as a positive weight
        data.loc[row_count] = {**data[["x", "y", "w"]].sum(), "t": 1}
    return data


def load_fit(name, path=None):
    data = pd.read_csv(FIXTURE_DIRECTORY / f"{name}.csv") if name == "without_data" else None
    return bm.load(path or FIXTURE_DIRECTORY / f"{name}.nc", data=data)


def describe_model(model):
    """Return the model's structure, which needs no compiled kernel."""
    spec = model.spec
    return {
        "assumption": spec.assumption,
        "families": model.families,
        "formulas": [str(submodel.formula) for submodel in spec.submodels.values()],
        "priors": model.priors().reset_index().to_numpy().tolist(),
        "fixed": {e.name: e.fixed for e in spec.parameters.entries if e.fixed is not None},
    }


def compute_results(fit):
    """Compute results that depend on the model and the draws, and that the file does not store."""
    imputed = fit.impute(1, random_seed=5)[0][list(fit.model.spec.incomplete)]
    return {
        "effects": fit.summary("natural")[["mean", "sd"]].to_numpy().ravel().tolist(),
        "elpd": [float(fit.loo().elpd)],
        "log_prior": fit.idata["log_prior"]["coefficients"].to_numpy()[0, :5].tolist(),
        **{
            f"imputed {name}": column[fit.model.data[name].isna()].tolist()
            for name, column in imputed.items()
        },
    }


def _write_fixture(name):
    data = make_data(name)
    model = bm.Model(data, **_BASE_ARGUMENTS | CASES[name][1])
    fit = model.fit(25, chains=2, random_seed=1, progressbar=False)
    fit.save(FIXTURE_DIRECTORY / f"{name}.nc", include_data=name != "without_data")
    if name == "without_data":
        data[["t", "x", "a", "m", "y"]].to_csv(FIXTURE_DIRECTORY / f"{name}.csv", index=False)
    loaded = load_fit(name)
    expected = {"model": describe_model(loaded.model), "results": compute_results(loaded)}
    assert expected["model"] == describe_model(model)
    if name in SWEEPS:
        table = loaded.sensitivity(SWEEPS[name], progressbar=False).table
        expected["sweep"] = table[["effect", "mean", "sd"]].to_dict("list")
    (FIXTURE_DIRECTORY / f"{name}.json").write_text(json.dumps(expected) + "\n")
    print(name, model.families, flush=True)


if __name__ == "__main__":
    from bayesmed.storage.netcdf import FORMAT_VERSION

    assert FORMAT_VERSION == 2, "Run this with bayesmed 0.2.0."
    warnings.simplefilter("ignore")
    for case in CASES:
        if not (FIXTURE_DIRECTORY / f"{case}.json").exists():
            _write_fixture(case)
