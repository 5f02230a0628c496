"""Saved fits and sweeps."""

import os
import stat
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import preliz as pz
import pytest
import xarray as xr
from pandas.testing import assert_frame_equal

import bayesmed as bm
from bayesmed.specification.resolved import resolve_model
from bayesmed.storage import netcdf
from bayesmed.storage.frames import deserialize_frame, serialize_frame
from bayesmed.storage.model_config import select_used_columns
from tests.support.frames import FRAME_ENCODINGS
from tests.support.trial import assert_same_model, build_model, label_binary_values, make_trial_data

FIXTURE_DIRECTORY = Path(__file__).parents[1] / "fixtures"
TRIAL = make_trial_data(200)
NUMERIC_OUTCOME = {"outcome": "z ~ t + m + x", "family": {"z": "gaussian"}}
SPECIAL_CHARACTERS = TRIAL.assign(
    t=label_binary_values(TRIAL.t, "a/b", "c:d"), y=label_binary_values(TRIAL.y, "n/é", "<b>")
).rename(columns={"t": "arm/group", "m": "mg/dl", "y": "row"})
MODELS = {
    "custom": lambda: build_model(
        TRIAL,
        missingness={"m": "m + t", "y": "t + observed(m)"},
        priors={"y ~ m": pz.HalfNormal(2), "m ~ t": (0, 1)},
        fixed={"observed(y) ~ y": np.float32(0.5)},
    ),
    "heckman": lambda: build_model(
        TRIAL, missingness=bm.Heckman("z", exclusion="w"), **NUMERIC_OUTCOME
    ),
    "pattern mixture": lambda: build_model(
        TRIAL, missingness=bm.PatternMixture({"y": {0: 0.2, 1: pz.Normal(-1, 0.2)}, "m": (0, 1)})
    ),
    "groups": lambda: build_model(TRIAL, groups="site"),
    "weights": lambda: build_model(TRIAL.reindex(range(-2, 200)), weights="w", na_values={"k": 9}),
    "mediators": lambda: build_model(
        TRIAL, mediator=["m ~ t", "y ~ t + m"], outcome="x ~ t + m + y"
    ),
    "confounder": lambda: build_model(TRIAL, post_treatment="w ~ t", outcome="y ~ t + m + w"),
    "nominal": lambda: build_model(TRIAL, outcome="site ~ t + m"),
    "rule": lambda: build_model(TRIAL, contrast=(lambda d: 0, lambda d: d.w > 2)),
    "bins": lambda: build_model(
        TRIAL.assign(t=pd.cut(TRIAL.w, [0, 1.5, 2, 3]), g=TRIAL.g.mask(TRIAL.x > 1.5)),
        contrast=(pd.Interval(1.5, 2.0), pd.Interval(2.0, 3.0)),
    ),
    "latent": lambda: build_model(TRIAL, missingness="A3", **NUMERIC_OUTCOME),
    "two modes": lambda: bm.simulate("two_modes", random_seed=1).model(),
    "slashes": lambda: bm.Model(
        SPECIAL_CHARACTERS,
        "arm/group",
        "mg/dl ~ arm/group",
        "row ~ arm/group * mg/dl",
        "A2",
        contrast=("a/b", "c:d"),
        event={"row": "<b>"},
    ),
}


def save_and_load(result, path, **options):
    result.save(path, **options)
    return bm.load(path)


@pytest.fixture(scope="module")
def small_fit():
    return build_model(TRIAL).fit(50, chains=2, method="laplace", random_seed=1)


@pytest.fixture
def saved_path(small_fit, tmp_path):
    small_fit.save(tmp_path / "fit.nc")
    return tmp_path / "fit.nc"


@pytest.mark.parametrize("kind", MODELS)
def test_fit_round_trips(kind, tmp_path):
    options = {"missing": "latent"} if kind == "latent" else {"method": "laplace"}
    fit = MODELS[kind]().fit(50, chains=2, random_seed=1, **options)
    loaded = save_and_load(save_and_load(fit, tmp_path / "a.nc"), tmp_path / "b.nc")
    assert loaded._repr_html_() == fit._repr_html_()
    assert_same_model(loaded.model, fit.model)
    assert resolve_model(loaded.model.spec) == resolve_model(fit.model.spec)
    assert loaded.model.spec.parameters.entries == fit.model.spec.parameters.entries
    assert_frame_equal(loaded.coefficients(), fit.coefficients())
    assert_frame_equal(loaded.summary("interventional"), fit.summary("interventional"))
    xr.testing.assert_equal(loaded.idata, fit.idata)
    for name, check in fit.diagnose().checks.items():
        assert_frame_equal(loaded.diagnose()[name].table, check.table, check_index_type=False)
    imputed = loaded.impute(1)[0]
    assert_frame_equal(imputed.astype(str), fit.impute(1)[0][imputed.columns].astype(str))

    without_data = save_and_load(fit, tmp_path / "without_data.nc", include_data=False)
    assert repr(without_data) == repr(fit)
    tree = xr.load_datatree(tmp_path / "without_data.nc")
    dims = {dim for node in tree.subtree for dim in node.dims}
    assert dims <= {"chain", "draw", "coefficient", "mode", "mode_draw", "theta", "level"}
    lengths = [len(check.table) for check in without_data.diagnose().checks.values()]
    contrast = without_data._result.model_config["arguments"]["contrast"] or ()
    assert max(*lengths, *map(np.size, contrast)) < len(imputed) / 2


def test_loaded_fit_methods_match_original(small_fit, saved_path):
    loaded = bm.load(saved_path)
    for compute_table in (
        lambda fit: fit.summary(scale="risk_ratio", by="g", contrast=(1, 0)),
        lambda fit: fit.sensitivity({"observed(y) ~ y": [0, 0.2]}).table,
        lambda fit: fit.prior_sweep([1, 1.2]).table,
        lambda fit: fit.loo().elpd_i.to_dataframe(),
        lambda fit: fit.model.replace(missingness=bm.Heckman("y")).priors(),
    ):
        assert_frame_equal(compute_table(loaded), compute_table(small_fit))


def test_loaded_priors_are_independent_of_defaults(small_fit, saved_path, monkeypatch):
    monkeypatch.setattr("bayesmed.specification.layout.regression.SELECTION_WIDTH", 9.0)
    assert_frame_equal(bm.load(saved_path).model.priors(), small_fit.model.priors())


@pytest.mark.parametrize("name", FRAME_ENCODINGS)
def test_frame_round_trips(name):
    model = build_model(FRAME_ENCODINGS[name](make_trial_data()))
    frame = select_used_columns(model._built)
    restored = deserialize_frame(serialize_frame(frame))
    assert_same_model(build_model(restored), model)
    assert restored.index.equals(frame.index) or name == "mixed index"


def test_unused_columns_are_omitted_and_restored_from_data_argument(saved_path):
    assert b"secret" not in saved_path.read_bytes()
    assert "person" in bm.load(saved_path, data=TRIAL).impute(1)[0]


def test_fit_without_data_requires_identical_data(small_fit, tmp_path):
    path = tmp_path / "without_data.nc"
    without_data = save_and_load(save_and_load(small_fit, path, include_data=False), path)
    assert TRIAL.x.to_numpy()[:2].tobytes() not in path.read_bytes()
    with pytest.raises(bm.StorageError, match="data=frame"):
        without_data.impute(1)
    with pytest.raises(bm.StorageError, match="differs"):
        bm.load(path, data=TRIAL[::-1])
    assert_frame_equal(bm.load(path, data=TRIAL.convert_dtypes()).summary(), small_fit.summary())


@pytest.mark.parametrize(
    "run_sweep",
    [
        lambda fit: fit.sensitivity({"observed(y) ~ y": [0, 0.2], "observed(y) ~ m": [0]}),
        lambda fit: fit.sensitivity({"observed(y) ~ y": pz.Normal(0, 0.1)}, by="g"),
        lambda fit: fit.prior_sweep(priors={"a/b": {"y ~ m": (2, 1)}}),
        lambda fit: fit.prior_sweep([1, 1.2]),
    ],
)
def test_sweep_round_trips(small_fit, run_sweep, tmp_path):
    sweep = run_sweep(small_fit)
    loaded = save_and_load(sweep, tmp_path / "sweep.nc")
    assert_frame_equal(loaded.table, sweep.table)
    assert repr(loaded) == repr(sweep)


def test_saved_fit_is_readable_by_arviz(small_fit, saved_path):
    table = az.summary(az.from_netcdf(saved_path), var_names=["nie"], kind="stats", round_to="none")
    assert float(table["mean"].iloc[0]) == pytest.approx(small_fit.summary().loc["nie", "mean"])


@pytest.mark.parametrize(
    ("corrupt_file", "message"),
    [
        (lambda path: path.unlink(), "no file"),
        (lambda path: path.write_bytes(b""), "damaged"),
        (lambda path: path.write_text("t,m,y"), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-2000]), "damaged"),
        (lambda path: xr.Dataset({"a": 1}).to_netcdf(path, engine="h5netcdf"), "not written by"),
        (lambda path: netcdf.write_file(path, {"kind": "fit"}, {}), "damaged"),
    ],
)
def test_invalid_file_raises_storage_error(saved_path, corrupt_file, message):
    corrupt_file(saved_path)
    with pytest.raises(bm.StorageError, match=message):
        bm.load(saved_path)


def test_checksum_detects_corruption_at_any_offset(saved_path):
    contents = saved_path.read_bytes()
    for start in range(0, len(contents), 1500):
        corrupted = (
            contents[:start] + bytes([contents[start] ^ 1]) + bytes(511) + contents[start + 512 :]
        )
        saved_path.write_bytes(corrupted)
        with pytest.raises(bm.StorageError, match="checksum"):
            bm.load(saved_path)


@pytest.mark.parametrize(("version_offset", "remedy"), [(1, "Upgrade bayesmed"), (-2, "Refit")])
def test_unsupported_format_is_rejected_with_remedy(
    small_fit, saved_path, monkeypatch, version_offset, remedy
):
    with monkeypatch.context() as patch:
        patch.setattr(netcdf, "FORMAT_VERSION", netcdf.FORMAT_VERSION + version_offset)
        small_fit.save(saved_path)
    with pytest.raises(bm.StorageError, match=remedy):
        bm.load(saved_path)


@pytest.mark.parametrize("failure", [OSError(28, "No space left"), KeyboardInterrupt()])
def test_failed_save_preserves_file_and_removes_temporary_file(
    small_fit, saved_path, monkeypatch, failure
):
    def raise_failure(file):
        raise failure

    original_bytes = saved_path.read_bytes()
    monkeypatch.setattr(os, "fsync", raise_failure)
    with pytest.raises((bm.StorageError, KeyboardInterrupt)):
        replace(small_fit, _result=replace(small_fit._result, random_seed=2)).save(saved_path)
    assert saved_path.read_bytes() == original_bytes
    assert list(saved_path.parent.iterdir()) == [saved_path]


FAILING_SAVE_SCRIPT = """
import gc, resource, sys
import bayesmed as bm

fit = bm.load(sys.argv[1])
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
fit.idata  # compiles the kernel, whose cache files are larger than the limit
for byte_limit in (1_000, 30_000, 90_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (byte_limit, limits[1]))
    try:
        fit.save(sys.argv[1])
    except bm.StorageError as error:
        print(error)
    gc.collect()
resource.setrlimit(resource.RLIMIT_FSIZE, limits)
fit.save(sys.argv[2])
"""


@pytest.mark.skipif(os.name != "posix", reason="RLIMIT_FSIZE")
def test_exceeded_file_size_limit_preserves_file_and_fit(small_fit, saved_path):
    original_bytes, retry_path = saved_path.read_bytes(), saved_path.with_name("retry.nc")
    process = subprocess.run(
        [sys.executable, "-c", FAILING_SAVE_SCRIPT, saved_path, retry_path],
        cwd=Path(bm.__file__).parents[1],
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert process.returncode == 0, process.stderr
    assert process.stdout.count("Cannot write") == 3
    assert saved_path.read_bytes() == original_bytes
    assert set(saved_path.parent.iterdir()) == {saved_path, retry_path}
    assert_frame_equal(bm.load(retry_path).summary(), small_fit.summary())


@pytest.mark.parametrize("name", ["absent/fit.nc", "."])
def test_unwritable_path_raises_storage_error(small_fit, tmp_path, name):
    with pytest.raises(bm.StorageError, match="Cannot write"):
        small_fit.save(tmp_path / name)


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions")
def test_permissions_follow_umask_or_replaced_file(small_fit, saved_path):
    saved_path.with_name("plain").touch()
    assert saved_path.stat().st_mode == saved_path.with_name("plain").stat().st_mode
    saved_path.chmod(0o600)
    small_fit.save(saved_path)
    assert stat.S_IMODE(saved_path.stat().st_mode) == 0o600


def test_format_2_files_load():
    """Never regenerate these files: they represent files that users have already saved."""
    fit, sweep = (
        bm.load(FIXTURE_DIRECTORY / "fit_format2.nc"),
        bm.load(FIXTURE_DIRECTORY / "sweep_format2.nc"),
    )
    assert fit.summary().loc["nie", "mean"] == pytest.approx(0.043418411)
    assert fit.coefficients().loc["y ~ m", "mean"] == pytest.approx(1.7761068)
    assert sweep.table.query("effect == 'nie'")["mean"].tolist() == pytest.approx(
        [0.038218737, 0.036461726, 0.025964632]
    )
    assert fit.summary("natural").loc["nie", "mean"] == pytest.approx(0.043418411)
    assert fit.model.priors().loc["observed(m) ~ m", "prior"] == "normal(0, 2)"
    assert fit.impute(1)[0]["y"].isin(["No", "Yes"]).all()
    assert fit.loo().n_data_points == 80
    assert "nie" in repr(fit).lower()
    assert "nie" in repr(sweep).lower()
