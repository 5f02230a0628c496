"""Public objects round-trip through pickle, deepcopy, joblib and Dask, with or without caches."""

import copy
import gc
import pickle

import joblib
import numpy as np
import pandas as pd
import preliz as pz
import pytest
from distributed import Client, LocalCluster

import bayesmed as bm

QUICK = {"method": "laplace", "random_seed": 1, "progressbar": False}


def evaluate_fit(fit):
    sweep = fit.sensitivity({"observed(m) ~ m": [0.5]}, progressbar=False)
    log_likelihood = fit.idata.log_likelihood.to_dataset().to_dataarray()
    imputed = fit.impute(1)[0]
    return [fit.loo().elpd, log_likelihood.mean(), imputed.y.mean(), *flatten_table(sweep.table)]


def flatten_table(table):
    return table.select_dtypes("number").to_numpy(float).ravel()


def evaluate_pymc_model(pymc_model):
    point = pymc_model.initial_point(random_seed=1)
    # Only the likelihood term references kernel addresses, so the priors are not compiled.
    return [pymc_model.compile_logp(pymc_model.observed_RVs)(point), len(pymc_model.str_repr())]


# Each maps an object to numbers, through the calls that fill its caches.
EVALUATORS = {
    "Simulation": lambda simulation: flatten_table(simulation.model().patterns()),
    "Model": lambda model: flatten_table(model.fit(100, **QUICK).summary()),
    "Fit": evaluate_fit,
    "Sweep": lambda sweep: flatten_table(sweep.table),
    "Comparison": flatten_table,
    "Study": lambda study: flatten_table(study.summary()),
    "MaximumLikelihood": lambda estimate: flatten_table(estimate.summary()),
    "Diagnosis": lambda diagnosis: [check.flagged for check in diagnosis.checks.values()],
    "Identification": lambda identification: [len(identification.nie.status)],
    "pymc": evaluate_pymc_model,
}


def evaluate_objects(objects):
    """Return each object's numbers and representation, and the objects after those calls."""
    results = {name: np.array(EVALUATORS[name](value), float) for name, value in objects.items()}
    representations = {name: repr(value) for name, value in objects.items() if name != "pymc"}
    return results, representations, objects


def assert_same_results(actual, expected):
    for name, values in actual[0].items():
        np.testing.assert_allclose(values, expected[0][name], rtol=1e-6, atol=1e-9, err_msg=name)
        assert type(actual[2][name]) is type(expected[2][name])
    assert actual[1] == expected[1]


def build_objects():
    simulation = bm.simulate("A.II", 200, random_seed=1)
    model = simulation.model()
    fit = simulation.model().fit(200, **QUICK)
    study_options = {"n": 100, "methods": ["oracle"], "directory": None, "progressbar": False}
    return {
        "Simulation": simulation,
        "Model": simulation.model(),
        "Fit": model.fit(200, **QUICK),
        "Sweep": fit.sensitivity({"observed(m) ~ m": [0, 1]}, progressbar=False),
        "Comparison": bm.compare({"A2": fit}),
        "Study": bm.simulation_study("A.II", 2, **study_options),
        "MaximumLikelihood": model.maximum_likelihood(),
        "Diagnosis": fit.diagnose(),
        "Identification": model.identification(),
        "pymc": model.replace(priors={"m ~ t": pz.TruncatedNormal(0, 1, -2, 2)}).to_pymc(),
    }


@pytest.fixture(scope="module")
def expected():
    return evaluate_objects(build_objects())


def copy_by_pickle(value):
    return pickle.loads(pickle.dumps(value))


@pytest.mark.parametrize("make_copy", [copy_by_pickle, copy.deepcopy])
def test_copies_work_after_originals_are_collected(make_copy, expected):
    objects = build_objects()
    for _ in ("before any call", "after the calls"):
        objects = {name: make_copy(value) for name, value in objects.items()}
        gc.collect()
        assert_same_results(evaluate_objects(objects), expected)


@pytest.mark.subprocess
def test_objects_round_trip_through_joblib(expected, tmp_path):
    (returned,) = joblib.Parallel(2)([joblib.delayed(evaluate_objects)(expected[2])])
    assert_same_results(returned, expected)
    joblib.dump(returned[2], tmp_path / "objects.joblib")
    loaded = joblib.load(tmp_path / "objects.joblib", mmap_mode="r")
    assert_same_results(evaluate_objects(loaded), expected)
    pd.testing.assert_frame_equal(
        bm.compare({"A2": returned[2]["Fit"]}), bm.compare({"A2": expected[2]["Fit"]})
    )


@pytest.mark.subprocess
def test_objects_round_trip_through_dask(expected):
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, dashboard_address=None, host="127.0.0.1"
        ) as cluster,
        Client(cluster) as client,
    ):
        returned = client.submit(evaluate_objects, expected[2]).result()
    assert_same_results(returned, expected)
    assert_same_results(evaluate_objects(returned[2]), expected)
