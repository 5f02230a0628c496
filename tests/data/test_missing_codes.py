"""Numeric missing-value codes must be declared, and ordinary values are not mistaken for them."""

import numpy as np
import pytest

import bayesmed as bm
from tests.support.trial import assert_same_model, build_model, make_trial_data

CLEAN = make_trial_data()
ROW_COUNT = len(CLEAN)
RNG = np.random.default_rng(1)
MISSING_CODE_CASES = {
    "measurement": (CLEAN.x, -99, 20),
    "single precision": (CLEAN.x.astype("float32"), -99.9, 20),
    "z-score": (CLEAN.x, 9, 20),
    "only once": (CLEAN.x, 999, 1),
    "binary": (RNG.integers(0, 2, ROW_COUNT), 9, 2),
    "one to five": (RNG.integers(1, 6, ROW_COUNT), 8, 4),
    "one to seven": (RNG.integers(1, 8, ROW_COUNT), 9, 10),
    "age": (RNG.integers(18, 71, ROW_COUNT), 99, 10),
    "age unknown": (RNG.integers(18, 71, ROW_COUNT), -1, 10),
    "income": (RNG.lognormal(10, 1, ROW_COUNT).round(), -99, 1),
    "large income": (RNG.lognormal(10, 0.5, ROW_COUNT).round(), 999999, 5),
    "earnings": (RNG.lognormal(10, 1, ROW_COUNT).round() * RNG.integers(0, 2, ROW_COUNT), -1, 10),
}


@pytest.mark.parametrize(
    ("values", "code", "count"), MISSING_CODE_CASES.values(), ids=MISSING_CODE_CASES
)
def test_missing_code_raises_unless_declared(values, code, count):
    incomplete = CLEAN.assign(x=values)
    incomplete["x"] = incomplete.x.mask(incomplete.index < count)
    data = incomplete.fillna({"x": code})
    with pytest.raises(bm.BayesmedError, match=rf"na_values={{'x': \[{code}\]}}"):
        build_model(data)
    for declared in (code, [str(code)], {"x ": code}):
        assert_same_model(build_model(data, na_values=declared), build_model(incomplete))
    assert not build_model(data, real_values={"x": [code]}).spec.variables["x"].has_missing


@pytest.mark.parametrize(
    "values",
    [
        *(range(11), range(1, 10), range(10), range(7, 13), range(-9, 10), range(18, 100)),
        *([-1, 0, 1], [-1, 1], [0, 2, 4, 8], [8, 16, 24], [0, 3, 6, 9], [0, 7], range(1, 1000)),
    ],
    ids=str,
)
def test_ordinary_scales_are_not_detected_as_missing_codes(values):
    build_model(CLEAN.assign(x=np.resize(list(values)[::-1], ROW_COUNT)))


@pytest.mark.parametrize("mean", [0.5, 2, 4, 70])
def test_counts_are_not_detected_as_missing_codes(mean):
    for seed in range(15):
        build_model(CLEAN.assign(x=np.random.default_rng(seed).poisson(mean, ROW_COUNT)))
