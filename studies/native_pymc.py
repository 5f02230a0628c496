"""``pm.sample`` on the native model against ``Model.fit``. Finished cases are skipped.

Run ``python -m studies.native_pymc``.
"""

import time
import warnings

import pandas as pd
import pymc as pm

import bayesmed as bm
from studies import RESULTS_DIRECTORY

RESULT_PATH = RESULTS_DIRECTORY / "native_pymc.csv"


def make_opt_model(**arguments: object) -> bm.Model:
    terms = "age + clinic + bleeding_baseline + depth_baseline"
    formulas = f"bleeding ~ group + {terms}", f"depth ~ group * bleeding + {terms}"
    return bm.Model(
        bm.datasets.load_opt(),
        "group",
        *formulas,
        "A2",
        contrast=("control", "treated"),
        **arguments,
    )


CASES = {
    "OPT, gaussian": lambda: make_opt_model(
        family=dict.fromkeys(["bleeding", "depth"], "gaussian")
    ),
    "synthetic C.II, flexible": lambda: bm.simulate("C.II", 150, random_seed=1).model(family={}),
}


def compare_samplers(model: bm.Model) -> pd.DataFrame:
    fit, start = model.fit(random_seed=1, progressbar=False), time.process_time()
    graph = model.to_pymc("latent")
    trace = pm.sample(500, model=graph, chains=2, cores=1, random_seed=1, progressbar=False)
    sampled = time.process_time()
    native = model.summarize_effects(model.compute_effects(trace, pymc_model=graph))
    table = fit.summary()[["mean", "sd"]].join(native.add_prefix("pymc_")).loc[["nie", "nde"]]
    return table.drop(columns=["pymc_lower", "pymc_upper"]).assign(
        divergences=int(trace.sample_stats["diverging"].sum()),
        sampling_cpu_seconds=sampled - start,
        effects_cpu_seconds=time.process_time() - sampled,
    )


def main() -> None:
    warnings.simplefilter("ignore", bm.DiagnosticWarning)
    results = pd.read_csv(RESULT_PATH) if RESULT_PATH.exists() else pd.DataFrame(columns=["case"])
    for name, make_model in CASES.items():
        if name not in set(results["case"]):
            table = compare_samplers(make_model()).reset_index().assign(case=name)
            results = pd.concat([results, table.round(4)])
            results.to_csv(RESULT_PATH, index=False)
    print(results.to_string(index=False))


if __name__ == "__main__":
    main()
