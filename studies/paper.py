"""The simulation study of Zuo, Ghosh, Ding and Yang, with coverage: ``python -m studies.paper``.

It resumes if interrupted. published.csv summarises the authors' 500 replicates (arXiv 2212.05577).
"""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

import bayesmed as bm
from studies import RESULTS_DIRECTORY, make_paper_arguments

_MAIN_SCENARIOS, _OTHER_SCENARIOS = bm.SCENARIOS[:16], bm.SCENARIOS[16:]
# Their bias or RMSE is within the Monte Carlo error of 500 replicates from its threshold.
_BORDERLINE_SCENARIOS = ("A.I", "A.II", "A.III", "A.IV", "C.III", "A.IV null")
_POSTERIOR_PLAN = [
    (_BORDERLINE_SCENARIOS, 2000),
    ([name for name in bm.SCENARIOS if name not in _BORDERLINE_SCENARIOS], 500),
]
_COMPARATOR_PLAN = [(_MAIN_SCENARIOS, 200), (_OTHER_SCENARIOS, 50)]
_COMPARATORS = ["maximum_likelihood", "complete_case", "multiple_imputation", "oracle"]
_PUBLISHED_METHOD_NAMES = {
    "posterior": "EM",
    "maximum_likelihood": "EM",
    "complete_case": "complete_case",
    "multiple_imputation": "MI",
    "oracle": "oracle",
}


def _run_studies(methods: list[str], plan: Sequence[tuple[Sequence[str], int]]) -> pd.DataFrame:
    """Run each (scenarios, replicate count) of ``plan``, and concatenate the replicates."""
    studies = [
        bm.simulation_study(
            name,
            replicate_count,
            methods=methods,
            model=make_paper_arguments(name),
            random_seed=2027,
        )
        for scenarios, replicate_count in plan
        for name in scenarios
    ]
    return pd.concat([study.replicates for study in studies])


def _join_published_results(summary: pd.DataFrame) -> pd.DataFrame:
    published = pd.read_csv(Path(__file__).parent / "published.csv")
    published["scenario"] += published.pop("null").map({True: " null", False: ""})
    published["effect"] = published["effect"].str.lower()
    published = published.set_index(["scenario", "method", "effect"])[["mean", "sd", "rmse"]]
    keys = [
        (scenario, _PUBLISHED_METHOD_NAMES[method], effect)
        for scenario, method, effect in summary.index
    ]
    return summary.join(published.reindex(keys).set_axis(summary.index).add_prefix("published_"))


def main() -> None:
    replicates = pd.concat(
        [
            _run_studies(_COMPARATORS, _COMPARATOR_PLAN),
            _run_studies(["posterior"], _POSTERIOR_PLAN),
        ],
        ignore_index=True,
    )
    study = bm.Study(replicates[replicates["effect"].isin(["nie", "nde"])])
    RESULTS_DIRECTORY.mkdir(exist_ok=True)
    _join_published_results(study.summary()).to_csv(
        RESULTS_DIRECTORY / "paper.csv", float_format="%.5g"
    )
    fits = study.replicates.query("effect == 'nie'").assign(mcmc=lambda d: d["sampler"] == "hmc")
    cost = fits.groupby(["scenario", "method"])[["mcmc", "cpu_seconds"]].mean()
    study.flags().join(cost).to_csv(RESULTS_DIRECTORY / "paper_flags.csv", float_format="%.3g")
    main_study = bm.Study(study.replicates[study.replicates["scenario"].isin(_MAIN_SCENARIOS)])
    for name, ax in (
        ("bias", main_study.plot_bias("nie")),
        ("coverage", main_study.plot_coverage("nie")),
    ):
        ax.figure.savefig(RESULTS_DIRECTORY / f"paper_{name}.png", dpi=110)
    print(study)


if __name__ == "__main__":
    main()
