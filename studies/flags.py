"""The rate of each diagnostic flag under default settings: ``python -m studies.flags``."""

import pandas as pd

import bayesmed as bm
from studies import RESULTS_DIRECTORY

_SCENARIOS = ["A.I", "A.III", "C.III", "E.IV", "B.III", "D.III", "E.I", "A.I null", "A.III null"]


def main() -> None:
    options = {"methods": ["posterior"], "fit": {"method": "hmc"}, "random_seed": 404}
    studies = [
        bm.simulation_study(_SCENARIOS, 20, **options),
        bm.simulation_study("two_modes", 20, n=2000, **options),
    ]
    study = bm.Study(pd.concat([study.replicates for study in studies]))
    table = study.flags().droplevel("method").drop(columns="diverging")
    table = table.join(
        study.summary().xs(("posterior", "nde"), level=(1, 2))[["replicates", "failed"]]
    )
    table.to_csv(RESULTS_DIRECTORY / "flags.csv")
    print(table)


if __name__ == "__main__":
    main()
