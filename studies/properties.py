"""Check that every random specification produces finite results or a ``BayesmedError``.

    python -m studies.properties --cases 1000 --output properties.jsonl

A rerun with the same ``--output`` skips its recorded seeds. ``--start 17 --cases 1`` repeats
one case. The exit status is 1 if any case failed.
"""

import argparse
import json
import multiprocessing
import sys
import traceback
import warnings
from collections import Counter
from dataclasses import asdict, dataclass, field
from multiprocessing.pool import Pool
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

import bayesmed as bm
from studies.specifications import FIRST_EXTENDED_SEED, Case, draw_case

# In seconds. It includes compiling the kernels that a case is the first to use.
_DEFAULT_TIMEOUT = 180.0
# The `timeout` of each fit. The remainder is for the effects, the checks, imputation and LOO.
_FIT_TIMEOUT = 40.0


@dataclass(frozen=True)
class Outcome:
    """``status`` is "plausible", "implausible", "rejected" or "failed"."""

    seed: int
    status: str
    seconds: float
    messages: list[str] = field(default_factory=list)


class CaseRunner:
    """Runs cases in one worker process, so that a hang or a segfault is only a timeout."""

    def __init__(self, timeout: float = _DEFAULT_TIMEOUT) -> None:
        self.timeout = timeout
        self._pool: Pool | None = None

    def run_case(self, case: Case) -> Outcome:
        self._pool = self._pool or multiprocessing.get_context("spawn").Pool(1)
        try:
            return self._pool.apply_async(_check_case, (case,)).get(self.timeout)
        except multiprocessing.TimeoutError:
            self.close()
            return Outcome(case.seed, "failed", self.timeout, [f"No result in {self.timeout:g} s."])

    def close(self) -> None:
        if self._pool:
            self._pool.terminate()
            self._pool = None


def _check_case(case: Case) -> Outcome:
    """Run one case in this process. Any warning but a ``DiagnosticWarning`` is a failure."""
    start, failures, messages = perf_counter(), [], []

    def record_warning(message: Any, category: type, filename: str, line: int, *_: Any) -> None:
        failures.append(f"{filename}:{line}: {category.__name__}: {message}")

    with warnings.catch_warnings(action="default"):
        warnings.simplefilter("ignore", bm.DiagnosticWarning)
        warnings.showwarning = record_warning
        try:
            status = _check_results(case)
        except bm.BayesmedError as error:
            status, messages = "rejected", [f"{type(error).__name__}: {error}"]
        except Exception:
            failures.append(traceback.format_exc())
    return Outcome(
        case.seed, "failed" if failures else status, perf_counter() - start, failures + messages
    )


def _check_results(case: Case) -> str:
    model = bm.Model(case.data, **case.arguments)
    assert repr(model)
    fit = model.fit(
        **case.fit_options, timeout=_FIT_TIMEOUT, random_seed=case.seed, progressbar=False
    )
    assert repr(fit) and fit._repr_html_()
    summary = fit.summary()[["mean", "sd", "lower", "upper"]]
    assert np.isfinite(summary).all(axis=None), f"The effects are not finite:\n{summary}"
    imputed = fit.impute(2)[0].iloc[model.spec.rows][list(model.spec.incomplete)]
    assert imputed.notna().all(axis=None), "An imputed value is missing."
    assert np.isfinite(imputed.select_dtypes("number")).all(axis=None), "An imputation is infinite."
    assert np.isfinite(fit.loo().elpd), "elpd is not finite."
    if "implausible" in fit.diagnose().flags:
        return "implausible"
    outcome = case.data["y"]
    outcome_range = 2 if outcome.dtype == "category" else outcome.max() - outcome.min()
    # The first two rows are the indirect and the direct effect.
    is_plausible = summary["mean"].iloc[:2].abs() <= outcome_range
    assert is_plausible.all(), f"An effect exceeds the range {outcome_range:g}:\n{summary}"
    return "plausible"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1000, help="the number of seeds")
    parser.add_argument("--start", type=int, default=FIRST_EXTENDED_SEED, help="the first seed")
    parser.add_argument("--timeout", type=float, default=_DEFAULT_TIMEOUT, help="seconds per case")
    parser.add_argument("--output", type=Path, help="a JSON Lines file to append to and resume")
    options = parser.parse_args()
    lines = options.output.read_text() if options.output and options.output.exists() else ""
    outcomes = {row["seed"]: Outcome(**row) for row in map(json.loads, lines.splitlines())}
    runner = CaseRunner(options.timeout)
    for seed in range(options.start, options.start + options.cases):
        if seed in outcomes:
            continue
        outcome = outcomes[seed] = runner.run_case(draw_case(seed))
        if outcome.status == "failed":
            print(f"Seed {seed} failed:", *outcome.messages, sep="\n", flush=True)
        if options.output:
            with options.output.open("a") as stream:
                stream.write(json.dumps(asdict(outcome)) + "\n")
    runner.close()
    counts = Counter(outcome.status for outcome in outcomes.values())
    slowest = max(outcomes.values(), key=lambda outcome: outcome.seconds)
    print(f"{dict(counts)}; the slowest, seed {slowest.seed}, took {slowest.seconds:.1f} s.")
    return int(counts["failed"] > 0)


if __name__ == "__main__":
    sys.exit(main())
