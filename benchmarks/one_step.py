"""Time the one-step estimator: ``python -m benchmarks.one_step [weight_behavior.csv]``.

The optional file is ``weight_behavior`` from the R package mma; the other data are synthetic.
Times are CPU seconds after imports. ``fit_seconds`` is spent inside the learners' ``fit`` methods,
and ``predict_seconds`` inside their predictions.
"""

import argparse
import warnings
from collections import defaultdict
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from pathlib import Path
from time import process_time
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression

import bayesmed as bm
from bayesmed.estimators.one_step import response, response_odds
from bayesmed.estimators.one_step.spline_models import RieszRegressor, SplineRegressor

_LEARNERS = (
    DummyRegressor,
    LinearRegression,
    SplineRegressor,
    HistGradientBoostingRegressor,
    RieszRegressor,
)
_CASES = ((1000, 5, "A2"), (100_000, 5, None), (100_000, 5, "A2"), (100_000, 20, "A2"))
_RESULTS_PATH = Path(__file__).parent / "results" / "one_step.csv"


def make_weight_behavior_models(path: Path) -> dict[str, bm.Model]:
    """The two analyses of crumble's tutorial. A blank ``race`` counts as observed."""
    data, x = pd.read_csv(path), "age + sex + tvhours"
    natural = bm.Model(
        data.dropna(subset=data.columns.drop("race")),
        "sports",
        [f"snack ~ sports + {x}", f"exercises ~ sports + {x}"],
        f"bmi ~ sports + snack + exercises + {x}",
        contrast=(2, 1),
    )
    interventional = natural.replace(
        mediator=f"exercises ~ sports + snack + {x}", post_treatment=f"snack ~ sports + {x}"
    )
    return {"weight_behavior, natural": natural, "weight_behavior, interventional": interventional}


def make_synthetic_model(row_count: int, covariate_count: int, assumption: str | None) -> bm.Model:
    """Scenario C.II, complete if ``assumption`` is None, with further covariates that are noise."""
    simulation = bm.simulate("C.II", row_count, random_seed=1)
    rng = np.random.default_rng(0)
    noise = {f"x{j}": rng.normal(size=row_count) for j in range(1, covariate_count)}
    data, x = simulation.data if assumption else simulation.full, " + ".join(["x", *noise])
    return bm.Model(data.assign(**noise), "t", f"m ~ t + {x}", f"y ~ t * m + {x}", assumption)


def measure_times(model: bm.Model) -> dict[str, float]:
    """Time one default call, and the learners within it."""
    totals: dict[str, float] = defaultdict(float)

    def add_timer(function: Callable[..., Any], key: str) -> Callable[..., Any]:
        @wraps(function)  # scikit-learn inspects the signature for sample_weight
        def call_timed(*arguments: Any, **keywords: Any) -> Any:
            start = process_time()
            result = function(*arguments, **keywords)
            totals[key] += process_time() - start
            return result

        return call_timed

    targets: list[tuple[Any, str, str]] = [
        (learner, method, f"{method}_seconds")
        for learner in _LEARNERS
        for method in ("fit", "predict")
    ]
    targets += [
        (response_odds, "_fit_fold", "fit_seconds"),
        (response, "solve_slopes", "fit_seconds"),
    ]
    with ExitStack() as stack:
        for owner, name, key in targets:
            stack.enter_context(patch.object(owner, name, add_timer(getattr(owner, name), key)))
        start = process_time()
        model.estimate_one_step()
        seconds = process_time() - start
    return {"seconds": seconds, **totals, "ratio_to_fits": seconds / totals["fit_seconds"]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("weight_behavior", type=Path, nargs="?")
    path = parser.parse_args().weight_behavior
    warnings.simplefilter("ignore", bm.DiagnosticWarning)
    make_synthetic_model(300, 1, "A2").estimate_one_step(folds=2)  # imports
    models = make_weight_behavior_models(path) if path else {}
    for row_count, covariate_count, assumption in _CASES:
        name = f"{row_count:,} rows, {covariate_count} covariates, {assumption or 'complete'}"
        models[name] = make_synthetic_model(row_count, covariate_count, assumption)
    table = pd.DataFrame({name: measure_times(model) for name, model in models.items()}).T
    table.to_csv(_RESULTS_PATH, float_format="%.3g", index_label="case")
    print(table.round(2).to_string())


if __name__ == "__main__":
    main()
