"""Stata, SPSS and SAS files produce the clean model, or an error with the remedy."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest

import bayesmed as bm
from tests.support.trial import assert_same_model, build_model, label_binary_values, make_trial_data

CLEAN = make_trial_data()
ROW_COUNT = len(CLEAN)
RATINGS = {1: "Never", 2: "Rarely", 3: "Often", 4: "Always"}
NONRESPONSE = {8: "Don't know", 9: "Refused"}
CODES = pd.Series(np.random.default_rng(2).choice([*RATINGS, *RATINGS, *NONRESPONSE], ROW_COUNT))
SITES = np.resize(["1.1", "1.10", "1.2", "2.1"], ROW_COUNT)
CONTINUOUS = {"outcome": "z ~ t + m + x"}
XPORT_ZERO = 5.397605346934028e-79


def round_trip_stata(data, labels, directory):
    data.to_stata(directory / "survey.dta", write_index=False, value_labels=labels)
    return pd.read_stata(directory / "survey.dta")


def round_trip_spss(data, labels, directory):
    pyreadstat.write_sav(data, directory / "survey.sav", variable_value_labels=labels)
    return pd.read_spss(directory / "survey.sav")


def round_trip_xport(data, directory, encoding):
    pyreadstat.write_xport(data, directory / "survey.xpt", file_format_version=5)
    return pd.read_sas(directory / "survey.xpt", encoding=encoding)


def round_trip_fit(model, directory):
    model.fit(50, method="laplace", random_seed=1, progressbar=False).save(directory / "fit.nc")
    return bm.load(directory / "fit.nc")


def make_ordinal(labels):
    return pd.Categorical(np.resize(labels, ROW_COUNT), labels, ordered=True)


@pytest.mark.parametrize("name", ["m", "y", "g"])
@pytest.mark.parametrize("round_trip", [round_trip_stata, round_trip_spss])
def test_nonresponse_labels_must_be_declared(round_trip, name, tmp_path):
    data = round_trip(CLEAN.assign(**{name: CODES}), {name: RATINGS | NONRESPONSE}, tmp_path)
    with pytest.raises(bm.DataError, match=rf"na_values={{'{name}': \[\"Don't know\", 'Refused'"):
        build_model(data)
    clean = CLEAN.assign(**{name: CODES.where(CODES < 8)})
    expected = build_model(round_trip(clean, {name: RATINGS}, tmp_path))
    assert_same_model(build_model(data, na_values=list(NONRESPONSE.values())), expected)
    assert (
        len(build_model(data, real_values=list(NONRESPONSE.values())).spec.variables[name].levels)
        == 6
    )


@pytest.mark.parametrize(
    "label",
    [
        *("DK", "DK/NA", "8. Don’t know", "-9. Refused", "(7) Refusal", "DONT_KNOW", "No answer"),
        *("Don't know / Not sure", "[VOL] Refused", "Prefer not to say", "Declined to answer"),
        *("Not applicable", "Unknown", "Not sure", "Can't choose", "Weiß nicht", "Missing"),
    ],
)
def test_nonresponse_spellings_are_detected(label):
    for labels in (["Low", "Mid", "High", label], [label, "Low", "Mid", "High"]):
        with pytest.raises(bm.DataError, match="code for missing"):
            build_model(CLEAN.assign(m=make_ordinal(labels)))


@pytest.mark.parametrize(
    "columns",
    [
        {"m": make_ordinal(["Disagree", "Not sure", "Agree"])},
        {"m": make_ordinal(["Declined", "Stable", "Improved"])},
        {"m": make_ordinal(["None", "Some", "Know a lot"])},
        {"m": np.resize(["Theft", "Loss", "Loss, unknown"], ROW_COUNT)},
        {"g": CLEAN.g.replace({"east": "Unknown", "west": "Missing"})},
    ],
)
def test_substantive_labels_are_accepted(columns):
    assert not build_model(CLEAN.assign(**columns)).spec.variables[next(iter(columns))].has_missing


@pytest.mark.parametrize("round_trip", [round_trip_stata, round_trip_spss])
def test_numbers_with_only_nonresponse_labels_remain_numeric(round_trip, tmp_path):
    data = round_trip(CLEAN.assign(x=CODES), {"x": NONRESPONSE}, tmp_path)
    with pytest.raises(bm.DataError, match="na_values"):
        build_model(data)
    model = build_model(data, na_values=list(NONRESPONSE.values()))
    assert_same_model(model, build_model(CLEAN.assign(x=CODES.where(CODES < 8))))
    assert_same_model(round_trip_fit(model, tmp_path).model, model)


def test_stata_extended_missing_values_must_be_declared(tmp_path):
    path = tmp_path / "survey.dta"
    data = CLEAN.assign(m=[np.nan if np.isnan(m) else int(m) for m in CLEAN.m]).astype({"m": "O"})
    data.loc[CLEAN.m.isna(), "m"] = np.resize(["a", "b"], CLEAN.m.isna().sum())
    pyreadstat.write_dta(data, path, missing_user_values={"m": ["a", "b"]})
    assert_same_model(build_model(pd.read_stata(path)), build_model(CLEAN))
    data = pd.read_stata(path, convert_missing=True)
    with pytest.raises(bm.DataError, match=r"na_values={'m': \['.a', '.b'\]}"):
        build_model(data)
    model = build_model(data, na_values=[".", ".a", ".b"])
    assert_same_model(model, build_model(CLEAN))
    assert_same_model(round_trip_fit(model, tmp_path).model, model)
    imputed = model.fit(50, method="laplace", random_seed=1).impute(1)[0]
    assert set(imputed.m) == {0, 1}


def test_xport_zeros_are_restored(tmp_path):
    clean = CLEAN.assign(z=CLEAN.z.clip(lower=0), w=CLEAN.w.where(CLEAN.x < 1, 0))
    data = round_trip_xport(clean, tmp_path, "utf-8")
    assert data.t.min() == XPORT_ZERO
    for changes in ({"weights": "w", **CONTINUOUS}, {"contrast": (0, lambda d: d.w > 0)}):
        assert_same_model(build_model(data, **changes), build_model(clean, **changes))
    assert_same_model(
        build_model(data.astype({"t": "category", "m": "Float64"})), build_model(clean)
    )
    assert data.t.min() == XPORT_ZERO


def test_sas_bytes_error_names_the_encoding_argument(tmp_path):
    clean = CLEAN.assign(m=label_binary_values(CLEAN.m, "N", "Y").fillna(""))
    with pytest.raises(bm.DataError, match=r"'g' holds bytes.*encoding="):
        build_model(round_trip_xport(clean, tmp_path, None))
    assert_same_model(build_model(round_trip_xport(clean, tmp_path, "utf-8")), build_model(CLEAN))


@pytest.mark.parametrize(
    "labels",
    [["1.1", "1.10", "1.2"], ["1.10", "1.2", "1.3"], ["10", "1e1", "2"], [2**60, 2**60 + 1, 3]],
    ids=str,
)
@pytest.mark.parametrize("dtype", [None, object, "category"])
def test_group_labels_preserve_spelling(labels, dtype):
    data = CLEAN.assign(site=pd.Series(np.resize(labels, ROW_COUNT), dtype=dtype))
    levels = build_model(data, groups="site").spec.variables["site"].levels
    assert sorted(levels) == sorted(map(str, labels))


def test_labels_that_are_equal_as_numbers_are_never_merged():
    data = CLEAN.assign(g=SITES)
    with pytest.raises(bm.DataError, match=r"both '1.1' and '1.10'.*astype\('category'\)"):
        build_model(data)
    for model in (
        build_model(data, mediator="m ~ t + C(g)"),
        build_model(data.astype({"g": "category"})),
    ):
        assert model.spec.variables["g"].levels == ("1.1", "1.10", "1.2", "2.1")


def test_unused_polars_columns_are_preserved_in_imputed_frames():
    data = pl.from_pandas(CLEAN).with_columns(
        pl.col("t").cast(pl.Int128),
        identifier=pl.Series([2**100] * ROW_COUNT, dtype=pl.Int128),
        nested=pl.Series([[1]] * ROW_COUNT, dtype=pl.List(pl.Int128)),
        nanoseconds=pl.Series([1] * ROW_COUNT).cast(pl.Time),
        date=datetime.date(2020, 1, 1),
        binary=b"\xff",
    )
    model = build_model(data)
    assert_same_model(model, build_model(CLEAN))
    imputed = model.fit(50, method="laplace", random_seed=1).impute(1)[0]
    assert imputed.columns.tolist() == data.columns
    assert imputed.identifier.tolist() == [2**100] * ROW_COUNT
    assert imputed.m.notna().all()
