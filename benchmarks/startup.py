"""Import times. No large library is imported before these functions run."""

import importlib

from benchmarks.worker import record_duration


def time_import(name: str) -> dict:
    result: dict = {}
    with record_duration(result, "seconds"):
        importlib.import_module(name)
    return result


def time_input_error(count_pandas: bool = False) -> dict:
    """Time the import of bayesmed and the error for an unknown column."""
    result: dict = {}
    with record_duration(result, "pandas_s"):
        import pandas as pd

        data = pd.DataFrame({"t": [0, 1] * 10, "m": range(20), "y": range(20)})
    with record_duration(result, "seconds"):
        import bayesmed as bm

        try:
            bm.Model(data, treatment="t", mediator="m ~ t + absent", outcome="y ~ t + m")
        except bm.BayesmedError:
            pass
        else:
            raise AssertionError("The unknown column was accepted.")
    return {"seconds": result["seconds"] + count_pandas * result["pandas_s"]}
