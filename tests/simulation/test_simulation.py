"""Scenarios, simulation from models, and studies."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster

import bayesmed as bm
from bayesmed._utils import executors
from bayesmed._utils.threads import THREAD_LIMIT
from bayesmed.simulation import estimators

PUBLISHED = pd.read_csv(Path(__file__).parents[2] / "studies" / "published.csv")
STUDY_OPTIONS = {"n": 300, "methods": ["posterior", "oracle"], "progressbar": False}


def drop_timings(study):
    return study.replicates.drop(columns="cpu_seconds")


def test_all_34_scenarios_have_the_published_truth():
    assert len(bm.SCENARIOS) == 34
    for (name, null), rows in PUBLISHED.query("method == 'oracle'").groupby(["scenario", "null"]):
        truth = bm.simulate(name, 10, null=null).truth
        np.testing.assert_allclose(truth[rows["effect"].str.lower()], rows["truth"], atol=1e-5)


@pytest.mark.parametrize("name", ["A.III", "B.III", "C.IV", "D.II", "E.IV"])
def test_complete_cases_are_biased_as_published(name):
    simulation = bm.simulate(name, 100_000, random_seed=1)
    actual = estimators.run_estimator("complete_case", simulation, 0, {}, {})[:2]
    published = PUBLISHED.query("scenario == @name and not null and method == 'complete_case'")
    assert np.all(np.abs(actual["estimate"].to_numpy() - published["mean"]) < 0.4 * published["sd"])


def test_model_with_specified_parameters_has_the_expected_effects():
    model = bm.simulate("C.II", random_seed=1).model(family={"m": "gaussian", "y": "gaussian"})
    parameters = {"m ~ t": 0.5, "y ~ m": 2.0, "y ~ t": -1.0, "m ~ sigma": 1.0, "y ~ sigma": 1.0}
    simulation = bm.simulate(
        model, 20_000, parameters=parameters | {"observed(m) ~ Intercept": 2.0}, random_seed=1
    )
    assert simulation.truth[["nie", "nde"]].tolist() == pytest.approx([1.0, -1.0])
    assert simulation.data.isna().mean()[["m", "y"]].tolist() == pytest.approx(
        [0.119, 0.5], abs=0.015
    )
    assert simulation.full.groupby("t")["m"].mean().tolist() == pytest.approx([0, 0.5], abs=0.04)
    with pytest.raises(bm.SpecificationError, match="sigma"):
        bm.simulate(model, parameters={"m ~ t": 1.0})


def test_study_of_a_fit_runs_every_method():
    data = bm.datasets.load_opt()
    model = bm.Model(
        data,
        "group",
        "bleeding ~ group + clinic",
        "depth ~ group + bleeding",
        "A2",
        contrast=("control", "treated"),
    )
    fit = model.fit(100, method="laplace", random_seed=1)
    study = bm.simulation_study(fit, 3, fit={"draws": 100}, directory=None)
    summary = study.summary().xs("nie", level="effect")
    assert len(summary) == 5 and not summary["failed"].any()
    assert (summary["bias"].abs() < 2.5 * summary["model_sd"]).all()


def test_measures_are_computed_from_the_replicates():
    rows = {
        "estimate": [1.0, 3.0],
        "lower": [0.0, 2.5],
        "upper": [2.0, 3.5],
        "flags": ["misfit", ""],
    }
    constant_columns = {
        "scenario": "s",
        "method": "posterior",
        "effect": "nie",
        "truth": 1.5,
        "sd": 0.5,
        "error": "",
    }
    study = bm.Study(pd.DataFrame(rows | constant_columns | {"replicate": [0, 1]}))
    expected = {
        "bias": 0.5,
        "bias_mcse": 1.0,
        "rmse": 1.25**0.5,
        "coverage": 0.5,
        "width": 1.5,
        "unflagged_misses": 0.5,
    }
    assert study.summary().iloc[0][list(expected)].to_dict() == pytest.approx(expected)
    assert study.flags()["misfit"].iloc[0] == 0.5


@pytest.mark.subprocess
def test_results_do_not_depend_on_the_workers(monkeypatch):
    serial = bm.simulation_study(["A.I", "B.I"], 2, directory=None, **STUDY_OPTIONS)
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
        ) as cluster,
        Client(cluster) as client,
    ):
        on_dask = bm.simulation_study(
            ["A.I", "B.I"], 2, directory=None, executor=client.get_executor(), **STUDY_OPTIONS
        )
    pd.testing.assert_frame_equal(drop_timings(on_dask), drop_timings(serial))
    monkeypatch.setattr(executors, "_MIN_SECONDS_FOR_PROCESSES", 0.0)
    token = THREAD_LIMIT.set(2)
    on_processes = bm.simulation_study(["A.I", "B.I"], 2, directory=None, **STUDY_OPTIONS)
    THREAD_LIMIT.reset(token)
    pd.testing.assert_frame_equal(drop_timings(on_processes), drop_timings(serial))


def test_study_passes_timeout_to_each_fit():
    options = STUDY_OPTIONS | {"methods": ["posterior"], "directory": None}
    expired, unexpired = (
        bm.simulation_study("A.I", 2, fit={"timeout": timeout}, **options)
        for timeout in (1e-6, 3600)
    )
    assert expired.flags()["not_converged"].item() == 1
    assert unexpired.flags()["not_converged"].item() == 0
    expected = bm.simulation_study("A.I", 2, **options)
    pd.testing.assert_frame_equal(drop_timings(unexpired), drop_timings(expected))
    with pytest.raises(bm.SpecificationError, match="timeout=0"):
        bm.simulation_study("A.I", 2, fit={"timeout": 0}, **options)


def test_interrupted_study_resumes_and_counts_failures(tmp_path, monkeypatch):
    oracle, calls = estimators.ESTIMATORS["oracle"], []

    def estimate_or_raise(*arguments):
        calls.append(1)
        if len(calls) in (2, 3):
            raise RuntimeError("injected failure") if len(calls) == 2 else KeyboardInterrupt
        return oracle(*arguments)

    monkeypatch.setitem(estimators.ESTIMATORS, "oracle", estimate_or_raise)
    options = STUDY_OPTIONS | {"methods": ["oracle"], "directory": tmp_path}
    with pytest.raises(KeyboardInterrupt):
        bm.simulation_study("A.I", 4, **options)
    with pytest.warns(bm.DiagnosticWarning, match="1 fits failed"):
        study = bm.simulation_study("A.I", 4, **options)
    assert len(calls) == 5
    assert study.summary().iloc[0][["replicates", "failed"]].tolist() == [4, 1]
    assert study.failures()["error"].tolist() == ["RuntimeError: injected failure"]
    bm.simulation_study("A.I", 1, **options | {"n": 301})
    assert len(calls) == 6  # a different design has a different cache directory
