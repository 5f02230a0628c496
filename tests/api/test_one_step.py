"""A one-step result works with the package's reports, comparisons, sweeps, studies and files."""

import sys
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from scipy.special import expit
from sklearn.linear_model import LinearRegression

import bayesmed as bm
from tests.support.synthetic import FORMULAS, delete_values, draw_trial

SLOPE = "observed(m) ~ m"


@pytest.fixture(scope="module")
def result():
    rng, data = draw_trial(800)
    data = delete_values(data, rng, m=expit(1 + 0.6 * data.m))
    return bm.Model(data, *FORMULAS, "A1").estimate_one_step(folds=2)


def test_report_shows_effects_slopes_learners_and_weights(result):
    text = repr(result)
    assert f"{result.summary()['estimate']['nie']:#.3g}" in text
    assert all(part in text for part in (SLOPE, "boosting", "effective sample sizes", "seed 1"))
    assert "least squares" not in text
    assert "<table" in result._repr_html_()
    assert "poor_overlap: no." in repr(result.diagnose())


def test_interval_follows_ci_prob(result):
    summary = result.summary(ci_prob=0.8)
    np.testing.assert_allclose(
        (summary["upper"] - summary["estimate"]) / summary["se"], 1.282, 1e-3
    )


def test_seed_repeats_result_on_any_executor(result):
    class CountingExecutor(ThreadPoolExecutor):
        task_count = 0

        def submit(self, *arguments):
            self.task_count += 1
            return super().submit(*arguments)

    with CountingExecutor(2) as executor:
        repeated = result.model.estimate_one_step(folds=2, executor=executor)
    assert executor.task_count > 0
    assert repeated.summary().equals(result.summary())
    assert not result.model.estimate_one_step(None, 2, 2).summary().equals(result.summary())


@pytest.mark.subprocess
def test_folds_run_in_processes(result):
    with ProcessPoolExecutor(1, get_context("spawn")) as executor:
        repeated = result.model.estimate_one_step(folds=2, executor=executor)
    np.testing.assert_allclose(repeated.summary(), result.summary(), rtol=1e-9)


def test_comparison_and_forest_plot_include_one_step(model, fit):
    fits = {"one-step": model.estimate_one_step(LinearRegression(), 2), "posterior": fit}
    table = bm.compare(fits, scale="risk_ratio")
    assert list(table.index) == ["posterior", "one-step"]
    assert (
        table["nie"]["one-step"] == fits["one-step"].summary(scale="risk_ratio")["estimate"]["nie"]
    )
    assert np.isnan(table["elpd"]["one-step"])
    assert "one-step" in table["note"]["one-step"]
    labels = [label.get_text() for label in bm.plot_forest(fits).get_yticklabels()]
    assert [label.split("\n")[0] for label in labels] == list(fits)
    with pytest.raises(bm.SpecificationError, match="does not support the option 'by'"):
        bm.compare(fits, by="x")


def test_sweep_equals_models_with_fixed_slopes(result, tmp_path):
    sweep = result.sensitivity({SLOPE: [0.0, 1.0]}, per="sd", progressbar=False)
    sd = result.model.data["m"].std(ddof=0)
    fixed = result.model.replace(fixed={SLOPE: 1 / sd}).estimate_one_step(folds=2).summary()
    rows = sweep.table[sweep.table[SLOPE] == 1.0]
    np.testing.assert_allclose(rows[["mean", "sd", "lower", "upper"]], fixed, rtol=1e-3)
    assert (rows["m_nonrespondents"] < rows["m_respondents"] - 0.5).all()
    assert sweep.reference[SLOPE] == pytest.approx(result.slopes["estimate"].mean() * sd)
    assert sweep.tipping_points("nie")["status"].tolist() == ["never"]
    assert "Estimate and 95% interval" in sweep.plot("nie").get_legend().get_texts()[0].get_text()
    sweep.save(tmp_path / "sweep.nc")
    assert repr(bm.load(tmp_path / "sweep.nc")) == repr(sweep)


def test_simulation_study_runs_one_step():
    study = bm.simulation_study("B.I", 1, methods=["one_step"], directory=None, progressbar=False)
    row = study.replicates.set_index("effect").loc["nie"]
    assert row["error"] == ""
    assert abs(row["estimate"] - row["truth"]) < 3 * row["sd"] < 0.5
    assert "poor_overlap" in study.flags()


def test_saved_result_round_trips(result, tmp_path):
    result.save(tmp_path / "result.nc")
    loaded = bm.load(tmp_path / "result.nc")
    assert loaded.summary().equals(result.summary())
    assert repr(loaded) == repr(result)
    assert loaded.summary("organic").equals(result.summary("organic"))


def test_result_saved_without_data_needs_them_to_estimate_again(result, tmp_path):
    result.save(path := tmp_path / "result.nc", include_data=False)
    bm.load(path).save(path)
    assert repr(bm.load(path)) == repr(result)
    with pytest.raises(bm.StorageError, match="without its data"):
        bm.load(path).summary("interventional")
    assert bm.load(path, data=result.model.data).model.data.equals(result.model.data)
    with pytest.raises(bm.StorageError, match="differs"):
        bm.load(path, data=result.model.data[1:])


def test_loaded_result_does_not_substitute_default_learners(tmp_path):
    model = bm.Model(draw_trial(200)[1], *FORMULAS)
    model.estimate_one_step(LinearRegression(), 2).save(tmp_path / "result.nc")
    loaded = bm.load(tmp_path / "result.nc")
    assert loaded.slopes.empty
    with pytest.raises(bm.StorageError, match="custom learners"):
        loaded.summary("organic")


def test_missing_extra_is_named(model, monkeypatch):
    monkeypatch.setitem(sys.modules, "sklearn", None)
    with pytest.raises(ModuleNotFoundError, match=r"bayesmed\[one-step\].*install scikit-learn"):
        model.estimate_one_step()
