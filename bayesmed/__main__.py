"""``python -m bayesmed``: analyse the bundled trial and print the report."""

import argparse
import warnings

import bayesmed as bm
from bayesmed.specification.mechanisms.registry import PRESETS

_COVARIATES = "age + clinic + bleeding_baseline + depth_baseline"


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m bayesmed",
        description="Does periodontal therapy reduce pocket depth by reducing bleeding? "
        "Analyses the OPT trial (Michalowicz et al. 2006).",
    )
    parser.add_argument("--missingness", default="A2", choices=[p for p in PRESETS if p != "A1"])
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    model = bm.Model(
        bm.datasets.load_opt(),
        treatment="group",
        mediator=f"bleeding ~ group + {_COVARIATES}",
        outcome=f"depth ~ group * bleeding + {_COVARIATES}",
        contrast=("control", "treated"),
        missingness=options.missingness,
    )
    # The report includes every diagnostic warning.
    with warnings.catch_warnings(action="ignore", category=bm.DiagnosticWarning):
        print(model.fit(random_seed=options.seed))


if __name__ == "__main__":
    main()
