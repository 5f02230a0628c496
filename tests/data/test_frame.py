"""Irregular frames produce the clean frame's model, or an error with the remedy."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import bayesmed as bm
from bayesmed.predictive.frames import fill_missing_values
from tests.support.frames import FRAME_ENCODINGS, label_binary_columns
from tests.support.trial import assert_same_model, build_model, label_binary_values, make_trial_data

CLEAN = make_trial_data()
ROW_COUNT = len(CLEAN)
SPREADSHEET_PATH = Path(__file__).parents[1] / "fixtures" / "trial_as_saved.csv"


def make_value_setter(name, value, row_count=3):
    return lambda d: d.assign(**{name: [value] * row_count + d[name].tolist()[row_count:]})


@pytest.mark.parametrize("transform", FRAME_ENCODINGS.values(), ids=FRAME_ENCODINGS)
def test_equivalent_frame_builds_same_model_and_is_not_mutated(transform):
    data = transform(CLEAN)
    assert_same_model(build_model(data), build_model(CLEAN))
    assert data.equals(transform(CLEAN))


def test_model_is_isolated_from_later_frame_mutation():
    data = CLEAN.copy()
    model = build_model(data)
    data.loc[:, "x"] = 0.0
    assert_same_model(model.replace(), build_model(CLEAN))


def test_arrow_dictionary_preserves_level_order():
    g = pd.Categorical(CLEAN.g, ["west", "east", "north"], ordered=True)
    data = CLEAN.assign(g=pd.arrays.ArrowExtensionArray(pa.array(g)))
    assert_same_model(build_model(data), build_model(CLEAN.assign(g=g)))


INVALID_VARIANTS = {
    "dot": (make_value_setter("x", "."), r"'x' holds numbers as text.*'\.'.*na_values"),
    "limit of detection": (make_value_setter("x", "<0.1"), "'x' holds numbers as text.*'<0.1'"),
    "Unicode minus": (make_value_setter("x", "−0.5"), "'−0.5'. Rewrite them as plain numbers"),
    "units row": (make_value_setter("x", "kg", 1), "'kg'.*row of units with skiprows="),
    "cover sheet": (lambda d: pd.DataFrame({"Notes": ["See sheet 2"]}), "sheet_name="),
    "decimal commas": (lambda d: d.assign(x=d.x.astype(str).str.replace(".", ",")), "decimal=','"),
    "units": (lambda d: d.assign(x=d.x.round(1).astype(str) + " kg"), "'x' holds numbers as text"),
    "infinity": (make_value_setter("x", np.inf), "'x' has infinite.*rows 0, 1, 2"),
    "Stata's raw missing": (make_value_setter("x", 8.988e307), "'x' has infinite or huge"),
    "dates": (lambda d: d.assign(x=pd.date_range("2020", periods=ROW_COUNT)), "'x' has type"),
    "lists": (lambda d: d.assign(x=[[1]] * ROW_COUNT), "'x' holds lists"),
    "polars lists": (lambda d: pl.from_pandas(d.assign(x=[[1]] * ROW_COUNT)), "'x' holds lists"),
    "identifier": (lambda d: d.assign(g=d.person), "'g' has 300 distinct labels"),
    "misspelt": (lambda d: d.rename(columns={"x": "X"}), "Did you mean 'X'"),
    "twice": (lambda d: d.rename(columns={"w": "x"}), "2 columns named 'x'"),
    "in the index": (lambda d: d.set_index("x"), "reset_index"),
    "two header rows": (lambda d: pd.concat({"a": d}, axis=1), "several rows"),
    "one arm": (lambda d: d[d.t == 1], "'t' is constant"),
    "never observed": (lambda d: d.assign(m=None), "'m' is never observed"),
    "unobserved in an arm": (lambda d: d.assign(y=d.y.where(d.t == 1)), "'y' is never.*arm 0"),
    "constant": (lambda d: d.assign(x=2.5), "'x' is constant"),
    "collinear": (lambda d: d.assign(x=2 * d.t), "'x' is a function of 't'"),
    "labelled arms": (
        lambda d: d.assign(t=label_binary_values(d.t, "a", "b")),
        r"contrast=\('a', 'b'\)",
    ),
    "arms 1 and 2": (lambda d: d.assign(t=d.t + 1), r"contrast=\(1, 2\)"),
    "labelled outcome": (lambda d: d.assign(y=label_binary_values(d.y, "alive", "dead")), "event="),
    "outcome 1 and 2": (lambda d: d.assign(y=d.y + 1), "event="),
    "yes and y": (
        lambda d: make_value_setter("y", "Y")(label_binary_columns(d)),
        "'y' spells yes and no",
    ),
    "non-answer": (
        lambda d: make_value_setter("y", "Don't know")(label_binary_columns(d)),
        "'y'.*na_values",
    ),
    "code among words": (
        lambda d: make_value_setter("y", -99)(label_binary_columns(d)),
        "'y' holds '-99'",
    ),
    "code as a category": (lambda d: d.assign(m=d.m.fillna(9).astype("category")), "'m' holds 9"),
    "placeholder": (make_value_setter("g", "N/A"), "'g' holds 'N/A'"),
    "stray full stop": (make_value_setter("g", "east."), "'g' holds both 'east' and 'east.'"),
    "invisible character": (make_value_setter("g", "east\u200b"), "'g' holds both"),
    "tabs": (lambda d: pd.read_csv(io.StringIO(d.to_csv(sep="\t"))), r"sep='\\t'"),
    "few rows": (lambda d: d.head(5), "Only 5 rows"),
    "no rows": (lambda d: d.head(0), "no rows"),
    "a path": (lambda d: "trial.csv", "not a data frame"),
    "lazy": (lambda d: pl.from_pandas(d).lazy(), "collect"),
}


@pytest.mark.parametrize(("transform", "message"), INVALID_VARIANTS.values(), ids=INVALID_VARIANTS)
def test_invalid_frame_error_names_the_cause(transform, message):
    with pytest.raises(bm.BayesmedError, match=message):
        build_model(transform(CLEAN))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sep": "\t"}, "sep=';' and skiprows="),
        ({"sep": "\t", "skiprows": 1}, "sep=';'"),
        ({"sep": ";"}, "header row was misread"),
        ({"sep": ";", "skiprows": 2}, "misread header row"),
        ({"sep": ";", "skiprows": 1}, "decimal=','"),
    ],
)
def test_misread_csv_error_names_the_reader_option(options, message):
    with pytest.raises(bm.BayesmedError, match=message):
        build_model(pd.read_csv(SPREADSHEET_PATH, **options))


def test_spreadsheet_csv_builds_same_model():
    assert_same_model(
        build_model(pd.read_csv(SPREADSHEET_PATH, sep=";", skiprows=1, decimal=",")),
        build_model(make_trial_data(80)),
    )


def test_zero_padded_text_is_numeric_except_in_groups():
    hours = np.resize(np.arange(24), ROW_COUNT)
    data = CLEAN.assign(
        x=[f"{hour:02}" for hour in hours], site=np.resize(["01", "1", "99"], ROW_COUNT)
    )
    assert_same_model(build_model(data), build_model(CLEAN.assign(x=hours)))
    assert build_model(data, groups="site").spec.variables["site"].levels == ("01", "1", "99")


@pytest.mark.parametrize(
    "name", [name for name in FRAME_ENCODINGS if not name.startswith(("polars", "arrow table"))]
)
def test_completed_frame_preserves_dtypes_and_other_columns(name):
    data = FRAME_ENCODINGS[name](CLEAN)
    model = build_model(data)
    imputed_values = {v: np.nan_to_num(model.spec.values[v], nan=1) for v in ("m", "y")}
    result = fill_missing_values(data, model.spec, imputed_values)
    pd.testing.assert_series_equal(result.dtypes, data.dtypes)
    pd.testing.assert_frame_equal(result.drop(columns=["m", "y"]), data.drop(columns=["m", "y"]))
    assert_same_model(build_model(result), build_model(CLEAN.fillna({"m": 1, "y": 1})))


@pytest.mark.parametrize(
    ("dtype", "family", "expected"),
    [
        ("int16", "poisson", "int16"),
        ("Int64", "poisson", "Int64"),
        ("float32", "gaussian", "float32"),
        ("int64", "gaussian", "float64"),
        ("Int64", "gaussian", "Float64"),
        ("int64[pyarrow]", "gaussian", "double[pyarrow]"),
        ("string", "poisson", "float64"),
    ],
)
def test_imputed_column_preserves_dtype_if_lossless(dtype, family, expected):
    data = CLEAN.assign(k=CLEAN.k.fillna(-99).astype(int).astype(dtype)).set_axis([0] * ROW_COUNT)
    model = build_model(data, outcome="k ~ t + m", family={"k": family}, na_values=-99)
    result = model.fit(50, method="laplace", random_seed=1).impute(1)[0]
    assert result.k.dtype == expected
    assert result.index.equals(data.index)
    is_observed = CLEAN.k.notna().to_numpy()
    np.testing.assert_array_equal(result.k[is_observed], CLEAN.k[is_observed])
    assert result.k[~is_observed].between(-10, 30).all()


def reparameterize_data(data, rng):
    """Permute the rows, and change the labels, reference levels, units and origins."""
    scale, shift = 10 ** rng.uniform(-3, 4, 2), rng.uniform(-50, 50, 2)
    transformed = data.assign(
        t=label_binary_values(data.t, "usual care", "drug"),
        m=label_binary_values(data.m, "low", "high"),
        g=pd.Categorical(data.g, rng.permutation(["east", "north", "west"])),
        x=(data.x + shift[0]) * -scale[0],
        z=(data.z + shift[1]) * scale[1],
    )
    return transformed.sample(frac=1, random_state=rng), scale[1]


@pytest.mark.parametrize(
    ("seed", "missingness", "family"),
    [
        (1, "A2", "gaussian"),
        (2, "A3", "gaussian"),
        (3, "A4", "gaussian"),
        (4, "A2", "sinh_arcsinh"),
    ],
)
def test_effects_are_equivariant_to_row_order_labels_and_units(seed, missingness, family):
    data = make_trial_data(400, seed)
    transformed, unit = reparameterize_data(data, np.random.default_rng(seed))
    options = {"outcome": "z ~ t * m + x + g", "missingness": missingness, "family": {"z": family}}
    models = (
        build_model(data, **options),
        build_model(transformed, contrast=("usual care", "drug"), **options),
    )
    expected, actual = (model.maximum_likelihood().effects["estimate"] for model in models)
    np.testing.assert_allclose(actual / unit, expected, atol=2e-3)
    expected, actual = (model.fit(method="laplace", random_seed=seed).summary() for model in models)
    error = expected["sd"] * np.sqrt(1 / expected["ess"] + 1 / actual["ess"])
    assert (abs(actual["mean"] / unit - expected["mean"]) < 4 * error).all()
    np.testing.assert_allclose(actual["sd"] / unit, expected["sd"], rtol=0.12)
