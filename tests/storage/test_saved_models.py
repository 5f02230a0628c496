"""A saved fit opens as the model that was fitted, in either format and under other defaults."""

import json
from dataclasses import fields, replace

import numpy as np
import pandas as pd
import preliz as pz
import pytest
from pandas.testing import assert_frame_equal

import bayesmed as bm
from bayesmed.families.registry import FAMILIES
from bayesmed.formula.terms import Atom, Formula
from bayesmed.priors.distributions import DISTRIBUTIONS
from bayesmed.priors.parsing import parse_prior
from bayesmed.sensitivity.missingness import extend_specification
from bayesmed.simulation import estimators
from bayesmed.specification.inputs.parsed_formulas import parse_formulas
from bayesmed.specification.mechanisms.base import Mechanism
from bayesmed.specification.resolved import resolve_model
from bayesmed.storage import netcdf, schema
from bayesmed.storage.encoding import decode_prior, encode_prior
from tests.support import format2
from tests.support.format2 import (
    CASES,
    FIXTURE_DIRECTORY,
    compute_results,
    describe_model,
    load_fit,
)
from tests.support.trial import build_model as build_trial
from tests.support.trial import make_trial_data


def read_expected(name):
    return json.loads((FIXTURE_DIRECTORY / f"{name}.json").read_text())


def change_defaults(monkeypatch):
    """Simulate a release with other presets, families, priors and covariate models."""

    def make_response_formulas(_, context):
        roles, variables = context.roles, context.variables
        incomplete = [name for name in roles.downstream if variables[name].has_missing]
        return {n: Formula(f"observed({n})", ((Atom(roles.treatment),),)) for n in incomplete}

    def make_baseline_formulas(roles, variables):
        return [Formula(n, ()) for n in roles.baseline if variables[n].has_missing]

    def infer_family(variable, **_):
        return FAMILIES["categorical" if variable.levels else "student_t"]

    def parse_without_auxiliary(arguments, columns):
        return parse_formulas(replace(arguments, auxiliary=None), columns)

    monkeypatch.setattr(Mechanism, "make_response_formulas", make_response_formulas)
    for target, value in {
        "bayesmed.specification.build.make_baseline_formulas": make_baseline_formulas,
        "bayesmed.specification.build.parse_formulas": parse_without_auxiliary,
        "bayesmed.specification.coding.variables.infer_family": infer_family,
        "bayesmed.specification.layout.regression.SELECTION_WIDTH": 9.0,
        "bayesmed.specification.layout.regression._INTERCEPT_WIDTH": 3.0,
    }.items():
        monkeypatch.setattr(target, value)


@pytest.fixture(params=[2, 3], ids=["format 2", "format 3"])
def load_under_other_defaults(request, tmp_path, monkeypatch):
    def load_fixture(name):
        path = FIXTURE_DIRECTORY / f"{name}.nc"
        if request.param == 3:
            path = tmp_path / "fit.nc"
            load_fit(name).save(path, include_data=name != "without_data")
        assert netcdf.read_file(path)[0] == request.param
        change_defaults(monkeypatch)
        return load_fit(name, path)

    return load_fixture


@pytest.mark.parametrize("name", CASES)
def test_released_fit_loads_with_stored_model_and_results(name, load_under_other_defaults):
    fit, expected = load_under_other_defaults(name), read_expected(name)
    assert describe_model(fit.model) == expected["model"]
    results = compute_results(fit)
    assert results.keys() == expected["results"].keys()
    for key, values in expected["results"].items():
        is_text = isinstance(values[0], str)
        assert results[key] == (values if is_text else pytest.approx(values, 1e-5, 1e-8)), key


def test_replaced_model_uses_current_defaults(load_under_other_defaults):
    model = load_under_other_defaults("auxiliary").model.replace()
    assert model.families["y"] == "student_t"
    assert str(model.spec.submodels["observed(y)"].formula) == "observed(y) ~ t"
    assert "a" not in model.spec.variables


@pytest.mark.parametrize(
    ("name", "message"),
    [("legacy_labels", "Don't know"), ("legacy_totals", "total"), ("legacy_prior", "nu=-5")],
)
def test_legacy_input_is_accepted_only_in_stored_model(name, message):
    fit = bm.load(FIXTURE_DIRECTORY / f"{name}.nc", data=format2.make_data(name))
    assert describe_model(fit.model) == read_expected(name)["model"]
    sweep = fit.sensitivity({"observed(m) ~ y": [0.01]}, progressbar=False)
    assert np.isfinite(sweep.table["mean"]).all()
    with pytest.raises(bm.BayesmedError, match=message):
        load_fit(name).model.replace()


def test_concatenated_frame_with_string_column_round_trips(tmp_path):
    data = make_trial_data(100).astype({"g": "string[pyarrow]"})
    model = build_trial(pd.concat([data[:50], data[50:]]))
    model.fit(50, chains=2, method="laplace", random_seed=1).save(tmp_path / "fit.nc")
    assert bm.load(tmp_path / "fit.nc").model.data["g"].tolist() == data["g"].tolist()


def test_fixtures_cover_every_family_inferred_by_format_2():
    covered = {f for name in CASES for f in read_expected(name)["model"]["families"].values()}
    assert covered == {
        *("gaussian", "sinh_arcsinh", "sinh_arcsinh_by_arm", "lognormal", "hurdle_gamma"),
        *("negative_binomial", "bernoulli", "bernoulli_probit", "ordinal", "categorical"),
    }


@pytest.mark.parametrize("name", format2.SWEEPS)
def test_sweep_adds_term_to_fitted_model(name, load_under_other_defaults):
    fit, expected = load_under_other_defaults(name), read_expected(name)["sweep"]
    table = fit.sensitivity(format2.SWEEPS[name], progressbar=False).table
    assert table["effect"].tolist() == expected["effect"]
    # A grid point is sampled again, so it agrees within Monte Carlo error only.
    assert np.all(np.abs(table["mean"] - expected["mean"]) < 0.2 * np.array(expected["sd"]))
    extended = extend_specification(fit._result.model, ["observed(y) ~ y"]).parameters.entries
    assert [e for e in extended if e.name != "observed(y) ~ y"] == list(
        fit.model.spec.parameters.entries
    )


def test_sweep_adds_column_absent_from_model():
    fit = build_trial(make_trial_data(200)).fit(50, chains=2, method="laplace", random_seed=1)
    spec = extend_specification(fit._result.model, ["observed(y) ~ z", "observed(z) ~ m"])
    assert str(spec.submodels["observed(y)"].formula).endswith(" + z")
    assert str(spec.submodels["z"].formula) == "z ~ t + x + g"
    assert str(spec.submodels["observed(z)"].formula) == "observed(z) ~ t + x + g + m"


@pytest.mark.parametrize("name", ["auxiliary", "incomplete_covariate"])
def test_simulation_uses_fitted_model(name, load_under_other_defaults):
    fit = load_under_other_defaults(name)
    model = bm.simulate(fit, 300, random_seed=1).model()
    assert describe_model(model) == read_expected(name)["model"]
    assert describe_model(estimators.make_gaussian_model(model)) == read_expected(name)["model"]


def test_simulation_of_loaded_fit_allows_complete_variable():
    parameters = {"observed(m) ~ Intercept": 50.0}
    model = bm.simulate(load_fit("auxiliary"), parameters=parameters, random_seed=1).model()
    assert model.spec.incomplete == ("y",)
    assert str(model.spec.submodels["observed(y)"].formula) == "observed(y) ~ t + x + a"


def test_simulation_of_loaded_fit_preserves_row_regimes(tmp_path):
    model = build_trial(make_trial_data(200), contrast=(0, lambda data: data.x > 0))
    model.fit(50, chains=2, method="laplace", random_seed=1).save(tmp_path / "fit.nc")
    simulation = bm.simulate(bm.load(tmp_path / "fit.nc"), 200, random_seed=1)
    np.testing.assert_array_equal(simulation.model().spec.contrast[1].values, simulation.data.x > 0)


def test_fit_without_data_migrates(tmp_path, monkeypatch):
    change_defaults(monkeypatch)
    bm.load(FIXTURE_DIRECTORY / "without_data.nc").save(tmp_path / "fit.nc")
    restored = load_fit("without_data", tmp_path / "fit.nc")
    assert describe_model(restored.model) == read_expected("without_data")["model"]


@pytest.mark.parametrize("name", CASES)
def test_migrated_header_matches_saved_header(name):
    fit = load_fit(name)
    expected = schema.RESOLVED_MODEL.encode(resolve_model(fit.model.spec))
    assert fit._result.model_config["resolved"] == expected


def test_released_sweep_round_trips_in_current_format(tmp_path):
    sweep = bm.load(FIXTURE_DIRECTORY.parent / "sweep_format2.nc")
    sweep.save(tmp_path / "sweep.nc")
    loaded = bm.load(tmp_path / "sweep.nc")
    assert_frame_equal(loaded.table, sweep.table)
    assert (loaded.varied, loaded.reference) == (sweep.varied, sweep.reference)


def test_schema_stores_every_record_field():
    records = [value for value in vars(schema).values() if isinstance(value, schema.RecordCodec)]
    assert records
    for record in records:
        stored = {attribute for _, attribute, _ in record.fields}
        assert stored == {field.name for field in fields(record.record_type)}


PRIORS = [
    (pz.HalfNormal(2), "normal", {"location": 0, "scale": 2, "lower": 0}),
    (pz.StudentT(4, 1, 2), "student_t", {"location": 1, "scale": 2, "degrees_of_freedom": 4}),
    (pz.Laplace(1, 2), "laplace", {"location": 1, "scale": 2}),
    (pz.LogNormal(1, 2), "lognormal", {"log_location": 1, "log_scale": 2, "lower": 0}),
    (pz.Gamma(3, 2), "gamma", {"shape": 3, "rate": 2, "lower": 0}),
    (pz.BetaScaled(3, 2, -1, 1), "beta", {"alpha": 3, "beta": 2, "lower": -1, "upper": 1}),
]


@pytest.mark.parametrize(("distribution", "kind", "numbers"), PRIORS)
def test_prior_is_stored_with_named_parameters(distribution, kind, numbers):
    prior = parse_prior(distribution, "")
    assert encode_prior(prior) == pytest.approx({"distribution": kind, **numbers})
    assert decode_prior(encode_prior(prior)) == prior
    assert set(DISTRIBUTIONS) == {"flat", "group", *(case[1] for case in PRIORS)}
