"""The arguments of ``Model``, apart from formulas."""

import numpy as np
import pandas as pd
import pytest

import bayesmed as bm
from tests.support.trial import assert_same_model, build_model, label_binary_values, make_trial_data

CLEAN = make_trial_data()

INVALID_ARGUMENTS = [
    ({"treatment": CLEAN.t}, "treatment= takes the name of one column, not a Series"),
    ({"treatment": None}, "treatment="),
    ({"treatment": "m"}, "two roles"),
    ({"mediator": []}, "at least one mediator"),
    ({"outcome": "y ~ t"}, "'m' is not in the formula"),
    ({"missingness": None}, "missingness= must say why"),
    ({"missingness": "A5"}, "not known"),
    ({"missingness": "A1"}, "complete outcome"),
    ({"missingness": {"m": "t"}}, "no response model for 'y'"),
    ({"missingness": {"m": "observed(y)", "y": "observed(m)"}}, "cycle"),
    ({"missingness": {"m": 1, "y": "t"}}, "right side of a formula"),
    ({"family": "gaussian"}, "must be a dict"),
    ({"family": {"y": "bernouli"}}, "Did you mean 'bernoulli'"),
    ({"family": {"yy": "gaussian"}}, "Did you mean 'y'"),
    ({"family": {"g": "gaussian"}}, "'g' holds the labels"),
    ({"outcome": "z ~ m", "family": {"z": "gamma"}}, "'z'"),
    ({"outcome": "z ~ m", "family": {"z": "poisson"}}, "'z'"),
    ({"outcome": "z ~ m", "family": {"z": "bernoulli"}}, "'z'"),
    ({"contrast": 1}, "must be a pair"),
    ({"contrast": (0, 2)}, "2 is not a value of 't'"),
    ({"contrast": (1, 1)}, "same treatment twice"),
    ({"contrast": (0, None)}, "None is not a value"),
    ({"contrast": (0, [1, 0])}, "each of the 300 rows"),
    ({"contrast": (0, lambda d: d["absent"])}, "raised KeyError"),
    ({"contrast": (0, lambda d: d.m)}, "column with missing values"),
    ({"contrast": (0, lambda d: d.sort_values("x").x > 0)}, "in order"),
    ({"event": {"y": "yes"}}, "'yes' is not a value of 'y'"),
    ({"event": {"g": "east"}}, "two values"),
    ({"event": {"x": 1}}, "two values"),
    ({"priors": {"y ~ q": (0, 1)}}, "No coefficient"),
    ({"priors": {"y ~ m": 3}}, "pair"),
    ({"fixed": {"y ~ m": np.nan}}, "cannot be fixed"),
    ({"fixed": {"observed(x) ~ t": 1}}, "not a variable with missing values"),
    ({"fixed": {"y ~ m": 1}, "priors": {"y ~ m": (0, 1)}}, "both"),
    ({"groups": ["site", "g"]}, "one column"),
    ({"groups": "g"}, "Remove it from the formulas"),
    ({"groups": "k"}, "missing in"),
    ({"group_slopes": True}, "needs groups="),
    ({"groups": "site", "group_slopes": "x"}, "True or False"),
    ({"weights": CLEAN.w.to_numpy()}, "one column"),
    ({"weights": "x"}, "zero or more"),
    ({"weights": "k"}, "zero or more"),
    ({"weights": "g"}, "zero or more"),
    ({"shadow": "w"}, "must be a covariate"),
    ({"auxiliary": "ww"}, "Did you mean 'w'"),
    ({"na_values": {"xx": 9}}, "Did you mean 'x'"),
]


@pytest.mark.parametrize(
    ("changes", "message"), INVALID_ARGUMENTS, ids=[m for _, m in INVALID_ARGUMENTS]
)
def test_invalid_argument_raises_specific_error(changes, message):
    with pytest.raises(bm.BayesmedError, match=message):
        build_model(CLEAN, **changes)


@pytest.mark.parametrize(
    ("columns", "changes"),
    [
        ({"t": label_binary_values(CLEAN.t, "Usual", "Drug")}, {"contrast": (" usual", "DRUG")}),
        ({"t": label_binary_values(CLEAN.t, "FALSE", "TRUE")}, {"contrast": (False, True)}),
        ({"t": label_binary_values(CLEAN.t, 0.1, 0.3).astype("float32")}, {"contrast": [0.1, 0.3]}),
        ({"y": label_binary_values(CLEAN.y, "sick", "Cured")}, {"event": {"y": "cured"}}),
        ({"y": 2 - CLEAN.y}, {"event": {"y": 1}}),
        ({"y": 1 - CLEAN.y}, {"event": {"y": False}}),
        ({"y": label_binary_values(CLEAN.y).fillna("Refused")}, {"na_values": "refused"}),
        ({"m": CLEAN.m.astype("string").fillna(".")}, {"na_values": {"m": ["."]}}),
        ({"w": 2.5}, {"weights": "w"}),
    ],
)
def test_coding_arguments_recover_reference_model(columns, changes):
    model, clean = build_model(CLEAN.assign(**columns), **changes), build_model(CLEAN)
    np.testing.assert_allclose(
        *(m.maximum_likelihood().effects["estimate"] for m in (model, clean)), atol=1e-4
    )


def test_model_copies_mutable_arguments():
    mediator, missingness, codes = ["m ~ t + x + g"], {"m": "m + t", "y": "t"}, {"x": [-99]}
    model = build_model(CLEAN, mediator=mediator, missingness=missingness, na_values=codes)
    mediator.clear(), missingness.clear(), codes["x"].append(CLEAN.x[0])
    assert_same_model(model.replace(), model)


def test_dropped_rows_are_reported_in_notes():
    data = CLEAN.assign(w=CLEAN.w.where(CLEAN.x < 1, 0)).reindex(range(302))
    notes = " ".join(build_model(data, weights="w", missingness="complete_case").spec.notes)
    assert all(cause in notes for cause in ("2 rows that are empty", "incomplete", "zero weight"))


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"priors": {"y ~ m": (0, 1)}}, {"priors": {"y ~ m": (0, 2)}}),
        ({"fixed": {"y ~ m": 0}}, {"fixed": {"y ~ m": 1}}),
        ({"weights": "w"}, {}),
        ({}, {"weights": "w"}),
        ({"weights": "w"}, {"weights": "squared"}),
    ],
)
def test_assert_same_model_detects_differences(first, second):
    data = CLEAN.assign(squared=CLEAN.w**2)
    with pytest.raises(AssertionError):
        assert_same_model(build_model(data, **first), build_model(data, **second))


def test_periodic_covariate_is_not_mistaken_for_a_derived_column():
    rng, index = np.random.default_rng(0), np.arange(2000)
    data = pd.DataFrame({"t": index % 2, "z": rng.standard_normal(2000)})
    # In every fifth row, and only there, x is a combination of t and z.
    data["x"] = np.where(index % 5 == 0, data.t + data.z, rng.standard_normal(2000))
    data["m"], data["y"] = rng.standard_normal((2, 2000))
    assert bm.Model(data, "t", "m ~ t + x + z", "y ~ t + m + x + z").spec.row_count == 2000
