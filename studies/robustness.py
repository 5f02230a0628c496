"""Default fits on data that no family of the package generated: ``python -m studies.robustness``.

It resumes if interrupted. The target is the least-squares estimand on complete data, which is the
true effect if the formulas are correctly specified.
"""

import argparse
from pathlib import Path
from time import process_time
from zlib import crc32

import numpy as np
import pandas as pd
from scipy import optimize, special

import bayesmed as bm
from bayesmed._utils.executors import run_tasks
from studies import RESULTS_DIRECTORY, fit_quietly
from studies.designs import DESIGNS, simulate_effects
from studies.generators import GENERATORS
from studies.oracles import estimate_inverse_probability, estimate_least_squares

_DESIGN_MECHANISM = "own"  # the label of the mechanism that a `Design` defines
_MECHANISMS = ("complete", "one missing", "MAR", "A2", "A3", _DESIGN_MECHANISM)
_RESPONSE_RATE, _POPULATION_SIZE = 0.75, 1_000_000
# Fewer draws than the default, from the same posterior, keep the study to two core-hours.
FIT_OPTIONS = {"chains": 2, "draws": 200}
_CACHE_DIRECTORY = Path(".replicates/robustness")


def delete_values(complete: pd.DataFrame, mechanism: str, rng: np.random.Generator) -> pd.DataFrame:
    """Delete a quarter of m and of y. A missingness slope is 1 log-odds per SD."""
    if mechanism in ("complete", "one missing"):
        return complete.assign(
            y=complete["y"].mask((complete.index == 0) & (mechanism != "complete"))
        )
    z = (complete - complete.mean()) / complete.std()

    def draw_response(selection_term: pd.Series | float) -> pd.Series:
        logit = selection_term - 0.25 * z["t"] + 0.3 * z["x"]
        intercept = optimize.brentq(
            lambda a: special.expit(a + logit).mean() - _RESPONSE_RATE, -10, 10
        )
        return rng.random(len(complete)) < special.expit(intercept + logit)

    is_m_observed = draw_response(0.0 if mechanism == "MAR" else z["m"])
    is_y_observed = draw_response(z["y"] if mechanism == "A3" else 1.0 * is_m_observed)
    return complete.assign(
        m=complete["m"].where(is_m_observed), y=complete["y"].where(is_y_observed)
    )


def make_model(name: str, mechanism: str, data: pd.DataFrame) -> bm.Model:
    formulas = {"treatment": "t", "mediator": "m ~ t + x", "outcome": "y ~ t * m + x"}
    if mechanism == _DESIGN_MECHANISM:
        return bm.Model(data, **formulas | dict(DESIGNS[name].arguments))
    missingness = mechanism if mechanism in ("A2", "A3") else "MAR"
    return bm.Model(data, **formulas, missingness=missingness, contrast=GENERATORS[name].contrast)


def _run_replicate(name: str, mechanism: str, replicate_index: int) -> pd.DataFrame:
    """Estimate the effects in one data set. Every mechanism starts from the same complete data."""
    rng = np.random.default_rng([crc32(name.encode()), replicate_index])
    if design := DESIGNS.get(name):
        complete, contrast = design.draw_data(rng), (0, 1)
        data = design.delete_values(complete, rng)
    else:
        complete, contrast = GENERATORS[name].draw_data(rng), GENERATORS[name].contrast
        data = delete_values(complete, mechanism, rng)
    start = process_time()
    model = make_model(name, mechanism, data)
    fit = fit_quietly(model, replicate_index, "laplace", **FIT_OPTIONS)
    table = fit.summary().loc[["nie", "nde"], ["mean", "sd", "lower", "upper"]]
    slopes = fit.coefficients()["mean"].reindex(["observed(m) ~ m", "observed(y) ~ y"])
    sentences = " ".join(
        check.sentence for check in fit.diagnose().checks.values() if check.flagged
    )
    table = table.reset_index().assign(
        generator=name,
        mechanism=mechanism,
        replicate=replicate_index,
        cpu_seconds=process_time() - start,
        flags=" ".join(sorted(fit.diagnose().flags)),
        names_omission=bool(
            design and design.expected_phrase and design.expected_phrase in sentences
        ),
        mediator_slope=slopes.iloc[0] * complete["m"].std(),
        outcome_slope=slopes.iloc[1] * complete["y"].std(),
    )
    if design and design.effects:
        return table
    observed = estimate_least_squares(data, contrast)
    is_mnar = mechanism in ("A2", "A3")
    oracle = (
        estimate_inverse_probability(data, mechanism, contrast) if is_mnar else observed["estimate"]
    )
    return table.assign(
        undeleted=estimate_least_squares(complete, contrast)["estimate"].to_numpy(),
        least_squares=observed["estimate"].to_numpy(),
        robust_se=observed["se"].to_numpy(),
        oracle=oracle.to_numpy(),
    )


def _run_replicates(names: list[str], mechanisms: list[str], replicate_count: int) -> pd.DataFrame:
    """Fit the replicates that are not cached, and return every cached replicate."""
    _CACHE_DIRECTORY.mkdir(parents=True, exist_ok=True)
    paths = {
        (name, mechanism, replicate_index): _CACHE_DIRECTORY
        / f"{name} {mechanism} {replicate_index}.parquet"
        for replicate_index in range(replicate_count)
        for name in names
        for mechanism in mechanisms
        if (mechanism == _DESIGN_MECHANISM) == (name in DESIGNS)
    }
    tasks = [task for task, path in paths.items() if not path.exists()]
    for index, table in run_tasks(_run_replicate, tasks, None):
        table.to_parquet(paths[tasks[index]])
    return pd.concat(map(pd.read_parquet, sorted(_CACHE_DIRECTORY.iterdir())), ignore_index=True)


def _compute_target(name: str) -> pd.Series:
    """Return the population NIE and NDE: the true effects or the least-squares estimands."""
    rng = np.random.default_rng(0)
    if (design := DESIGNS.get(name)) is None:
        population = GENERATORS[name].draw_data(rng, _POPULATION_SIZE)
        return estimate_least_squares(population, GENERATORS[name].contrast)["estimate"]
    if design.effects is None:
        repeat_count = _POPULATION_SIZE // len(design.draw_data(rng))
        population = pd.concat(design.draw_data(rng) for _ in range(repeat_count))
        return estimate_least_squares(population)["estimate"]
    effects = design.effects
    return pd.Series(
        effects if isinstance(effects, tuple) else simulate_effects(effects), ["nie", "nde"]
    )


def _summarize_group(group: pd.DataFrame) -> pd.Series:
    """Summarise the replicates of one generator, mechanism and effect.

    Biases are in posterior SDs, relative to least squares on each replicate's complete data, or to
    the true effect if least squares does not estimate it.
    """
    sd, errors = group["sd"].mean(), group["mean"] - group["undeleted"].fillna(group["target"])
    is_covered = (group["lower"] <= group["target"]) & (group["target"] <= group["upper"])
    least_squares_z = (group["mean"] - group["least_squares"]) / group["sd"]
    is_unflagged = group["flags"].isin(["", "not_converged"])  # too few draws for the ESS targets
    return pd.Series(
        {
            "target": group["target"].iloc[0],
            "bias": errors.mean() / sd,
            "bias_mcse": errors.sem() / sd,
            "coverage": is_covered.mean(),
            "unflagged_misses": (~is_covered & is_unflagged).mean(),
            "least_squares_bias": (group["least_squares"] - group["undeleted"]).mean() / sd,
            "oracle_bias": (group["oracle"] - group["undeleted"]).median() / sd,
            "max_least_squares_gap": least_squares_z.abs().max(),
            "sd_over_robust_se": (group["sd"] / group["robust_se"]).mean(),
            "names_omission": group["names_omission"].mean(),
            **{
                flag: group["flags"].str.contains(flag).mean()
                for flag in ("misfit", "incomplete", "multimodal", "extrapolation", "implausible")
            },
            "mediator_slope": group["mediator_slope"].median(),
            "outcome_slope": group["outcome_slope"].median(),
            "cpu_seconds": group["cpu_seconds"].mean(),
            "replicates": len(group),
        }
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = [*GENERATORS, *DESIGNS]
    parser.add_argument("--generators", nargs="+", choices=names, default=names)
    parser.add_argument("--mechanisms", nargs="+", choices=_MECHANISMS, default=list(_MECHANISMS))
    parser.add_argument("--replicates", type=int, default=40)
    options = parser.parse_args()
    table = _run_replicates(options.generators, options.mechanisms, options.replicates)
    targets = {name: _compute_target(name) for name in table["generator"].unique()}
    table["target"] = [targets[row.generator][row.effect] for row in table.itertuples()]
    summary = table.groupby(["generator", "mechanism", "effect"], sort=False).apply(
        _summarize_group
    )
    summary.to_csv(RESULTS_DIRECTORY / "robustness.csv", float_format="%.3g")
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main()
