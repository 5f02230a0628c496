"""A study reuses a stored replicate only if it is intact and its inputs are unchanged."""

import pandas as pd
import preliz as pz
import pytest

import bayesmed as bm
from bayesmed.simulation import estimators
from bayesmed.simulation.replicate_cache import read_replicate
from tests.support.trial import build_model, make_trial_data

DATA = make_trial_data(120)


@pytest.fixture
def count_cache_misses(tmp_path, monkeypatch):
    """A function that runs a study of two replicates and returns the number of cache misses."""
    calls = []

    def estimate_constant(model, simulation, seed, options):
        calls.append(seed)
        columns = {"estimate": 0.25, "sd": 0.1, "lower": 0.0, "upper": 0.5, "flags": ""}
        return pd.DataFrame(columns, simulation.truth.index)

    def run_study(source, **options):
        calls.clear()
        study = bm.simulation_study(
            source, 2, methods=["oracle"], directory=tmp_path, progressbar=False, **options
        )
        assert study.replicates["estimate"].eq(0.25).all()
        return len(calls)

    monkeypatch.setitem(estimators.ESTIMATORS, "oracle", estimate_constant)
    return run_study


@pytest.mark.parametrize(
    ("changed", "arguments"),
    [
        (DATA.assign(w=DATA.w[::-1].to_numpy()), {"outcome": "y ~ t + m + w"}),
        (DATA.assign(w=DATA.w + 1), {"weights": "w"}),
        (DATA.assign(site=DATA.site[::-1].to_numpy()), {"groups": "site"}),
        (
            DATA.assign(site=pd.Categorical(DATA.site, sorted(set(DATA.site), reverse=True))),
            {"outcome": "y ~ t + m + site"},
        ),
    ],
)
def test_changed_analysis_column_invalidates_the_cache(count_cache_misses, changed, arguments):
    counts = [
        count_cache_misses(build_model(data), model=arguments)
        for data in (DATA, DATA.copy(), changed)
    ]
    assert counts == [2, 0, 2]


def test_changed_analysis_prior_invalidates_the_cache(count_cache_misses):
    changes = [{"priors": {"y ~ m": pz.Normal(0, sd)}} for sd in (1, 1, 2)]
    assert [count_cache_misses("A.I", n=100, model=change) for change in changes] == [2, 0, 2]


def test_changed_analysis_contrast_state_invalidates_the_cache(count_cache_misses):
    state = {"threshold": 0.0}
    options = {"n": 100, "model": {"contrast": (0, lambda data: data.x > state["threshold"])}}
    assert [count_cache_misses("A.I", **options) for _ in range(2)] == [2, 0]
    state["threshold"] = 0.5
    assert count_cache_misses("A.I", **options) == 2


def test_changed_source_contrast_state_invalidates_the_cache(count_cache_misses):
    state = {"threshold": 2.0}
    model = build_model(DATA, contrast=(0, lambda data: data.w > state["threshold"]))
    assert [count_cache_misses(model) for _ in range(2)] == [2, 0]
    state["threshold"] = 2.5
    assert count_cache_misses(model) == 2


def test_equivalent_contrast_function_hits_the_cache(count_cache_misses):
    functions = [lambda data: data.x > 0, lambda data: data.x.gt(0)]
    assert [count_cache_misses("A.I", n=100, model={"contrast": (0, f)}) for f in functions] == [
        2,
        0,
    ]


@pytest.mark.parametrize(
    "corrupt_file",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-100]),
        lambda path: pd.DataFrame({"other": [1]}).to_parquet(path),
        lambda path: pd.read_parquet(path).assign(estimate=9.0).to_parquet(path),
    ],
)
def test_corrupt_replicate_is_recomputed(count_cache_misses, tmp_path, corrupt_file):
    count_cache_misses("A.I", n=100)
    corrupt_file(next(tmp_path.glob("*/1.parquet")))
    assert [count_cache_misses("A.I", n=100) for _ in range(2)] == [1, 0]


def test_bit_flip_is_detected_or_leaves_the_table_unchanged(count_cache_misses, tmp_path):
    count_cache_misses("A.I", n=100)
    path = next(tmp_path.glob("*/0.parquet"))
    contents, expected = path.read_bytes(), read_replicate(path).to_csv(index=False)
    for index in range(0, len(contents), 61):
        path.write_bytes(contents[:index] + bytes([contents[index] ^ 1]) + contents[index + 1 :])
        table = read_replicate(path)
        assert table is None or table.to_csv(index=False) == expected


def test_unwritable_directory_raises_storage_error(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(bm.StorageError, match="Cannot write"):
        bm.simulation_study("A.I", 1, n=200, methods=["oracle"], directory=tmp_path / "file")
