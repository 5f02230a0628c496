"""The cost of the presets' slopes by arm when they are equal: ``python -m studies.presets``.

Each of the paper's main scenarios is fitted by default, with its preset and with the paper's
response models, on the same data.
"""

import argparse
from time import process_time

import pandas as pd

import bayesmed as bm
from bayesmed._utils.executors import run_tasks
from studies import RESULTS_DIRECTORY, fit_quietly, make_paper_arguments


def _run_replicate(scenario: str, seed: int) -> list[dict]:
    simulation, rows = bm.simulate(scenario, random_seed=seed), []
    for form, changes in (("preset", {}), ("written", make_paper_arguments(scenario))):
        start = process_time()
        fit = fit_quietly(simulation.model(**changes), seed)
        widths = fit.summary().eval("upper - lower")[["nie", "nde"]].add_suffix("_width")
        rows.append(
            {"scenario": scenario, "form": form, "cpu_seconds": process_time() - start, **widths}
            | {"not_converged": "not_converged" in fit.diagnose().flags}
        )
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=5)
    seeds = range(parser.parse_args().replicates)
    tasks = [(scenario, seed) for seed in seeds for scenario in bm.SCENARIOS[:16]]
    table = pd.DataFrame(row for _, rows in run_tasks(_run_replicate, tasks, None) for row in rows)
    # The median excludes the import and cache loading time of each process's first fit.
    measures = {"nie_width": "mean", "nde_width": "mean", "cpu_seconds": "median"}
    summary = table.groupby(["form", "scenario"]).agg(measures | {"not_converged": "mean"})
    ratios = (summary.loc["preset"] / summary.loc["written"])[list(measures)].add_suffix("_ratio")
    result = ratios.join(summary.loc["preset"][["cpu_seconds", "not_converged"]])
    result.to_csv(RESULTS_DIRECTORY / "presets.csv", float_format="%.3g")
    print(result.round(2).to_string())


if __name__ == "__main__":
    main()
