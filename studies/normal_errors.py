"""The default family's efficiency under normal errors: ``python -m studies.normal_errors``.

Each of the paper's scenarios with a normal variable is fitted by default, and by maximum likelihood
with the true families. Both use the same data, so their ratios need few replicates.
"""

import argparse

import pandas as pd

import bayesmed as bm
from studies import RESULTS_DIRECTORY, make_paper_arguments
from studies.robustness import FIT_OPTIONS

_SCENARIOS = [name for name in bm.SCENARIOS[:16] if not name.startswith("A")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--replicates", type=int, default=60)
    methods, replicate_count = ["posterior", "maximum_likelihood"], parser.parse_args().replicates
    options = {"methods": methods, "fit": FIT_OPTIONS, "random_seed": 2027}
    replicates = pd.concat(
        bm.simulation_study(
            name, replicate_count, model=make_paper_arguments(name), **options
        ).replicates
        for name in _SCENARIOS
    )
    table = replicates.query("effect in ('nie', 'nde')").eval("error = estimate - truth")
    index = ["scenario", "effect", "replicate"]
    default, normal = (table[table["method"] == name].set_index(index) for name in methods)

    def average_by_effect(values: pd.Series) -> pd.Series:
        return values.groupby(level=index[:2]).mean()

    summary = pd.DataFrame(
        {
            "shift": average_by_effect(default["estimate"] - normal["estimate"])
            / average_by_effect(default["sd"]),
            "rmse_ratio": (
                average_by_effect(default["error"] ** 2) / average_by_effect(normal["error"] ** 2)
            )
            ** 0.5,
            "width_ratio": average_by_effect(default.eval("upper - lower"))
            / average_by_effect(normal.eval("upper - lower")),
            "coverage": average_by_effect(default.eval("lower <= truth <= upper")),
            "normal_coverage": average_by_effect(normal.eval("lower <= truth <= upper")),
            "replicates": default["estimate"].groupby(level=index[:2]).count(),
        }
    )
    summary.to_csv(RESULTS_DIRECTORY / "normal_errors.csv", float_format="%.3g")
    print(summary.round(2).to_string())


if __name__ == "__main__":
    main()
