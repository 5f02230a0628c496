"""The estimator on synthetic samples: continuous variables, doses, twins, designs and refusals."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import bayesmed as bm
from tests.support.synthetic import EFFECTS, FORMULAS, delete_values, draw_trial

LINEAR = {"learners": LinearRegression(), "folds": 2}


def assert_covers(summary, expected, max_se):
    rows = summary.loc[list(expected)]
    assert (rows["se"] < max_se).all()
    assert (np.abs(rows["estimate"] - pd.Series(expected)) < 3 * rows["se"]).all()


@pytest.mark.parametrize("assumption", ["A2", "A3", "A4"])
def test_default_learners_remove_curved_confounding_under_mnar(assumption):
    rng, n = np.random.default_rng(0), 5000
    x = rng.uniform(-2, 2, n)
    t = 1 * (rng.random(n) < expit(0.6 * x**2 - 0.8))
    m = t + 0.5 * x**2 + rng.gamma(2.5, 0.6, n) - 2
    y = 0.5 * t + 0.8 * m + x**2 + rng.gamma(2.5, 0.6, n) - 3
    has_m = rng.random(n) < expit(0.8 + (1 - 0.5 * t) * m)
    cause = {"A2": has_m, "A3": 0.4 * y + 0.5, "A4": 0.6 * m + 0.5}[assumption]
    data = pd.DataFrame({"t": t, "x": x, "m": m, "y": y})
    data = data.assign(m=data.m.where(has_m), y=data.y.where(rng.random(n) < expit(0.5 + cause)))
    result = bm.Model(data, *FORMULAS, assumption).estimate_one_step(folds=3)
    assert_covers(result.summary(), EFFECTS, max_se=0.1)
    assert "incomplete" not in result.diagnose().flags
    slopes = result.slopes.loc["observed(m) ~ m"]
    assert (np.abs(slopes["estimate"] - [1.0, 0.5]) < 3 * slopes["se"]).all()
    assert result.learner_weights.loc["y ~ t + m", "spline"] > 0.5


@pytest.mark.parametrize(
    "contrast",
    [
        (lambda d: d.t + 0.3, lambda d: d.t + 0.8),
        (-0.5, 0.5),
        (0.0, lambda d: d.t + 0.5),
        (lambda d: d.t, lambda d: np.minimum(d.t, 0.5)),
    ],
    ids=["shifts", "values", "value and shift", "cap"],
)
def test_dose_regimes_match_closed_form(contrast):
    rng, n = np.random.default_rng(1), 3000
    x = rng.normal(size=n)
    t = rng.normal(0.5 * x)
    m = rng.normal(0.5 * t + 0.3 * x)
    y = rng.normal(0.4 * t + (0.8 + 0.3 * t) * m + x)
    data = pd.DataFrame({"t": t, "x": x, "m": m, "y": y})
    control, treated = (side(data) if callable(side) else side for side in contrast)

    def compute_mean(a, b):
        return np.mean(0.4 * a + (0.8 + 0.3 * a) * (0.5 * b + 0.3 * x))

    crossed = compute_mean(treated, control)
    expected = {
        "nie": compute_mean(treated, treated) - crossed,
        "nde": crossed - compute_mean(control, control),
    }
    result = bm.Model(data, *FORMULAS, contrast=contrast).estimate_one_step(folds=2)
    assert_covers(result.summary(), expected, max_se=0.09)


def test_matched_twins_with_informative_weights_and_missing_mediator():
    rng, n = np.random.default_rng(2), 9000
    x = rng.normal(size=n)
    t = 1 * (rng.random(n) < expit(0.6 * x))
    z = rng.normal(0.5 * t + 0.7 * x)
    m = rng.normal(0.3 * t + 0.4 * z)
    y = rng.normal(0.4 * t + 0.6 * z + 0.5 * m + x)
    data = pd.DataFrame({"t": t, "x": x, "z": z, "m": m, "y": y})
    data["w"] = np.where((z > 0.5) & (t == 1), 3.0, 1.0)
    data = delete_values(data[rng.random(n) < 1 / data["w"]], rng, m=0.8)
    formulas = "t", "m ~ t + z + x", "y ~ t + z + m + x"
    model = bm.Model(data, *formulas, "MAR", post_treatment="z ~ t + x", weights="w")
    result = model.estimate_one_step(**LINEAR)
    assert_covers(result.summary(), {"iie": 0.25, "ide": 0.7}, max_se=0.06)
    expected = {"t_y": 0.4, "t_z_y": 0.3, "t_z_m_y": 0.1, "t_m_y": 0.15, "remainder": 0.0}
    assert_covers(result.summary("recanting_twin"), expected, max_se=0.06)


def test_standard_errors_match_efficiency_bound():
    data = draw_trial(8000)[1]
    data["m"], data["y"] = data["m"] - 0.5 * data["t"], data["y"] - 0.4 * data["t"]
    summary = bm.Model(data, *FORMULAS).estimate_one_step(**LINEAR).summary()
    # The arms' densities of m differ by 0.5 SD, so their ratio has second moment exp(0.25).
    variances = {"nie": 2 * np.expm1(0.25) + 4 * 0.8**2, "nde": 2 * np.exp(0.25) + 2}
    variances["ate"] = 4 * (1 + 0.8**2)
    np.testing.assert_allclose(summary["se"][:3], np.sqrt(pd.Series(variances) / 8000), rtol=0.05)


def test_clusters_of_duplicates_add_no_precision():
    data = draw_trial(1000)[1].assign(unit=np.arange(1000))
    original = bm.Model(data, *FORMULAS).estimate_one_step(**LINEAR).summary()
    model = bm.Model(pd.concat([data] * 4), *FORMULAS, clusters="unit")
    np.testing.assert_allclose(
        model.estimate_one_step(**LINEAR).summary()["se"], original["se"], rtol=0.15
    )


def test_strata_remove_variance_between_them():
    data = draw_trial(2000)[1].assign(x=np.arange(2000) % 2)
    data["y"] += 10 * data["t"] * data["x"]
    model = bm.Model(data.assign(stratum=data["x"]), *FORMULAS)
    simple, stratified = (
        m.estimate_one_step(folds=2).summary()["se"]["ate"]
        for m in (model, model.replace(strata="stratum"))
    )
    assert simple**2 - stratified**2 == pytest.approx(25 / 2000, rel=0.1)


def test_groups_are_adjusted_for():
    rng, data = draw_trial(2000)
    site = rng.integers(6, size=2000)
    data = data.assign(site=site, m=data["m"] + site % 3, y=data["y"] + 3 * (site % 3))
    result = bm.Model(data, *FORMULAS, groups="site").estimate_one_step(**LINEAR)
    assert_covers(result.summary(), EFFECTS, max_se=0.1)


@pytest.mark.parametrize("missing_count", [1, 3])
def test_few_missing_values_in_one_arm_change_little(missing_count):
    data = draw_trial(600)[1]
    expected = bm.Model(data, *FORMULAS).estimate_one_step(**LINEAR).summary()
    rows = np.flatnonzero(data["t"])[: 2 * missing_count]
    data.loc[rows[::2], "m"] = data.loc[rows[1::2], "y"] = np.nan
    for assumption in ("MAR", "A2", "A3", "A4"):
        summary = bm.Model(data, *FORMULAS, assumption).estimate_one_step(**LINEAR).summary()
        assert (np.abs(summary["estimate"] - expected["estimate"]) < 0.6 * expected["se"]).all()


TWO_MEDIATORS = {"mediator": ["z ~ t", "m ~ t + z + x"], "outcome": "y ~ t + z + m + x"}
CONFOUNDED = TWO_MEDIATORS | {"mediator": "m ~ t + z + x", "post_treatment": "z ~ t"}
UNDETERMINED = {"treatment": "dose", "contrast": (0.0, lambda d: d.dose)} | {
    name: formula.replace(" t", " dose") for name, formula in CONFOUNDED.items()
}


@pytest.mark.parametrize(
    ("incomplete", "arguments", "kind", "message"),
    [
        ("x", {}, None, "missing values in the treatment, a covariate.*'x'"),
        ("y", {"missingness": bm.PatternMixture({"y": 1})}, None, "PatternMixture"),
        ("y", {"missingness": bm.Heckman()}, None, "Heckman"),
        ("zm", TWO_MEDIATORS | {"missingness": "A1"}, None, "Under A1.*'z', 'm'"),
        ("z", CONFOUNDED, None, "kind='interventional' with missing values.*'z'"),
        ("my", {"missingness": {"m": "y + t", "y": "t"}}, None, "depends on 'y'"),
        ("my", {"missingness": "A2", "fixed": {"observed(y) ~ m": 1}}, None, "Hold that slope"),
        ("m", {"fixed": {"y ~ m": 0}}, None, "cannot hold 'y ~ m'"),
        ("m", {}, "controlled", "kind='controlled'"),
        ("m", CONFOUNDED, "natural", "not identified"),
        ("m", {"outcome": "label ~ t + m"}, None, "nominal outcome 'label'"),
        ("m", {"groups": "site"}, None, "Pass the column as clusters="),
        ("m", UNDETERMINED, "organic", "each regime in contrast= determines the other"),
    ],
)
def test_unsupported_model_is_refused_by_name(incomplete, arguments, kind, message):
    rng, data = draw_trial(200)
    data = data.assign(z=rng.normal(size=200), dose=rng.normal(size=200))
    data = data.assign(
        label=rng.choice(list("abc"), 200), site=2 * rng.integers(5, size=200) + data.t
    )
    data = delete_values(data, rng, **dict.fromkeys(incomplete, 0.8))
    defaults = dict(zip(("treatment", "mediator", "outcome"), FORMULAS, strict=True))
    model = bm.Model(data, **defaults | {"missingness": "MAR"} | arguments)
    with pytest.raises(bm.SpecificationError, match=message):
        model.estimate_one_step(**LINEAR, kind=kind)


def test_too_few_rows_or_clusters_are_refused():
    data = draw_trial(200)[1].assign(unit=np.arange(200) % 4)
    with pytest.raises(bm.DataError, match="folds=5 exceeds the 4 clusters"):
        bm.Model(data, *FORMULAS, clusters="unit").estimate_one_step()
    with pytest.raises(bm.DataError, match="complete rows"):
        bm.Model(data[:18], *FORMULAS).estimate_one_step()
