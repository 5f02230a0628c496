"""The benchmark sections. Each yields (table name, row) as it measures."""

import os
import sys
from collections.abc import Iterator

from benchmarks.analyses import ANALYSES
from benchmarks.comparison import COMPILE_ONLY, compare_times, estimate_baseline, select_metrics
from benchmarks.jobs import make_job, simulate_data
from benchmarks.runner import Workspace
from benchmarks.scaling import PAIRS
from benchmarks.scenarios import CHAINS, get_faster_form, has_binary_latents

type _Rows = Iterator[tuple[str, dict]]
_TIMEOUT = 240


def measure_real_data(workspace: Workspace, selected: list[str]) -> _Rows:
    if not (directory := os.environ.get("BAYESMED_DATA")):
        print("Skipped: set BAYESMED_DATA to the directory of the CSV files.", file=sys.stderr)
        return
    caches = workspace.create_caches()
    for name in ("PBS by site", "weight_behavior"):  # these compile every kernel
        caches.run_task("package.time_real_analysis", name=name, directory=directory, timeout=40)
    for name in ANALYSES:
        job = {"name": name, "directory": directory}
        package = caches.run_task("package.time_real_analysis", **job, timeout=_TIMEOUT)
        caches.run_task("by_hand.time_real_analysis", **job, **COMPILE_ONLY)
        # Two chains keep both cores busy, so for STAR they are timed and then scaled to four.
        chains = 2 if name.startswith("STAR") else CHAINS
        baseline = caches.run_task("by_hand.time_real_analysis", **job, chains=chains)
        omitted_s = (CHAINS / chains - 1) * (baseline["sampling_s"] + baseline["effects_s"])
        row = {"analysis": name} | compare_times(baseline, package, baseline["fit_s"] + omitted_s)
        row |= select_metrics(baseline, package, "nie", "nie_sd", "min_ess", "max_r_hat")
        yield (
            "real_data",
            row | {key: package.get(key) for key in ("is_converged", "confounding_s")},
        )


def measure_growth(workspace: Workspace, selected: list[str]) -> _Rows:
    caches = workspace.create_caches()
    for arguments in ({"site_count": 5}, {"is_outcome_binary": True, "incomplete_count": 1}):
        caches.run_task("package.time_synthetic_study", **arguments)  # compiles the kernels
    for name, (*arguments, limit) in PAIRS.items():
        smaller, larger = (caches.run_task("package.time_synthetic_study", **a) for a in arguments)
        row = {"change": name, "smaller_s": smaller["fit_s"], "larger_s": larger["fit_s"]}
        row |= {"time_ratio": larger["fit_s"] / smaller["fit_s"], "limit": limit}
        row |= {"memory_ratio": larger["peak_mb"] / smaller["peak_mb"]}
        yield "growth", row | {"is_converged": smaller["is_converged"] and larger["is_converged"]}


def measure_scenarios(workspace: Workspace, selected: list[str]) -> _Rows:
    for scenario in selected:
        job = make_job(workspace, scenario)
        further_path = workspace.store_frame(simulate_data(scenario, seed=2))
        baseline_caches, package_caches = workspace.create_caches(), workspace.create_caches()
        package_cold = package_caches.run_task("package.time_fit", **job)
        package = package_caches.run_task("package.time_two_fits", **job, further_path=further_path)
        laplace = package_caches.run_task(
            "package.time_two_fits", **job, further_path=further_path, method="laplace"
        )
        baseline_cold = baseline_caches.run_task("by_hand.time_fit", **job)
        baseline = baseline_caches.run_task("by_hand.time_fit", **job)

        key = {"scenario": scenario, "form": get_faster_form(scenario)}
        row = key | compare_times(baseline_cold, package_cold, baseline_cold["fit_s"])
        yield "scenarios_cold", row
        quality = select_metrics(baseline, package, "nie", "min_ess")
        quality["postprocessing_fraction"] = package["postprocessing_fraction"]
        yield "scenarios_warm", key | compare_times(baseline, package, baseline["fit_s"]) | quality
        row = {
            "by_hand_sampling_s": baseline["sampling_s"],
            "bayesmed_s": package["further_fit_s"],
            "speedup": baseline["sampling_s"] / package["further_fit_s"],
        }
        yield "scenarios_further", key | row
        row = {
            "by_hand_s": baseline["fit_s"],
            "first_s": laplace["fit_s"],
            "first_cpu_s": laplace["cpu_s"],
            "first_speedup": baseline["fit_s"] / laplace["fit_s"],
            "further_s": laplace["further_fit_s"],
            "further_cpu_s": laplace["further_cpu_s"],
        }
        yield "scenarios_laplace", key | row


def measure_default_families(workspace: Workspace, selected: list[str]) -> _Rows:
    """The default families against the same baseline, whose errors are normal."""
    baseline_caches, package_caches = workspace.create_caches(), workspace.create_caches()
    for scenario in ("A.III", "C.III", "D.III"):  # these compile the kernels
        package_caches.run_task("package.time_fit", **make_job(workspace, scenario), flexible=True)
    for scenario in selected:
        job = make_job(workspace, scenario)
        further_path = workspace.store_frame(simulate_data(scenario, seed=2))
        package = package_caches.run_task(
            "package.time_two_fits", **job, further_path=further_path, flexible=True
        )
        baseline_caches.run_task("by_hand.time_fit", **job, **COMPILE_ONLY)
        baseline = baseline_caches.run_task("by_hand.time_fit", **job)
        row = {"scenario": scenario} | compare_times(baseline, package, baseline["fit_s"])
        row |= select_metrics(baseline, package, "nie", "nie_ess", "min_ess")
        yield "default_families", row | {"further_s": package["further_fit_s"]}


def measure_stan(workspace: Workspace, selected: list[str]) -> _Rows:
    if "CMDSTAN" not in os.environ:
        print("Skipped: set CMDSTAN to a CmdStan directory.", file=sys.stderr)
        return
    job, caches = make_job(workspace, "A.III"), workspace.create_caches()
    stan_result = caches.run_task("stan.time_fit", path=job["path"])
    caches.run_task("package.time_fit", **job)
    # The further fit is on Stan's data: like Stan's time, it excludes loading and compilation.
    other = workspace.store_frame(simulate_data("A.III", seed=2))
    pair = caches.run_task(
        "package.time_two_fits", scenario="A.III", path=other, further_path=job["path"]
    )
    for program, result in {
        "Stan, sampling only": stan_result,
        "bayesmed, first fit": caches.run_task("package.time_fit", **job),
        "bayesmed, further fit": {name: pair.get(f"further_{name}") for name in stan_result},
    }.items():
        row = {"program": program, "seconds": result["fit_s"], "nie": result["nie"]}
        for name in ("nie_ess", "min_ess"):
            rate = result[name] / result["fit_s"]
            ratio = rate / (stan_result[name] / stan_result["fit_s"])
            row |= {name: result[name], f"{name}_per_s": rate, f"{name}_against_stan": ratio}
        yield "stan", row


def measure_large(workspace: Workspace, selected: list[str]) -> _Rows:
    for scenario in sorted({"A.III", "C.III"} & set(selected)):
        job, smaller = (make_job(workspace, scenario, n=n, covariates=20) for n in (100_000, 5000))
        package_caches = workspace.create_caches()
        package_caches.run_task("package.time_fit", **smaller)
        package = package_caches.run_task("package.time_fit", **job)
        baseline = estimate_baseline(workspace.create_caches(), job, smaller)
        row = {"scenario": scenario, "form": get_faster_form(scenario)}
        row |= compare_times(baseline, package, baseline["scaled_s"])
        row |= select_metrics(baseline, package, "peak_mb")
        row |= {
            "by_hand_steps_per_draw": baseline["steps_per_draw"],
            "postprocessing_fraction": package["postprocessing_fraction"],
        }
        row |= {"bayesmed_nie": package["nie"], "bayesmed_min_ess": package["min_ess"]}
        yield "large", row


def measure_scaling(workspace: Workspace, selected: list[str]) -> _Rows:
    for scenario in sorted({"A.III", "C.III"} & set(selected)):
        caches = workspace.create_caches()
        caches.run_task("package.time_fit", **make_job(workspace, scenario), method="laplace")
        for n in (10_000, 100_000, 1_000_000):
            result = caches.run_task(
                "package.time_fit", **make_job(workspace, scenario, n=n), method="laplace"
            )
            row = {name: result[name] for name in ("fit_s", "cpu_s", "peak_mb", "nie")}
            yield "scaling", {"scenario": scenario, "n": n} | row


def measure_job_corps(workspace: Workspace, selected: list[str]) -> _Rows:
    job, caches = make_job(workspace, "job_corps"), workspace.create_caches()
    caches.run_task("package.time_fit", **job, method="laplace")
    package = caches.run_task("package.time_fit", **job)
    caches.run_task("by_hand.time_fit", **job, **COMPILE_ONLY)
    baseline = caches.run_task("by_hand.time_fit", **job)
    row = compare_times(baseline, package, baseline["fit_s"])
    yield "job_corps", row | select_metrics(baseline, package, "nie", "min_ess")


def measure_features(workspace: Workspace, selected: list[str]) -> _Rows:
    def make_row(
        operation: str, seconds: float, against: str, reference: float
    ) -> tuple[str, dict]:
        row = {
            "operation": operation,
            "seconds": seconds,
            "against": against,
            "against_s": reference,
        }
        return "features", row | {"ratio": seconds / reference}

    caches = workspace.create_caches()
    binary, continuous = make_job(workspace, "A.III"), make_job(workspace, "C.III")

    def measure_warm(task: str, **arguments: object) -> dict:
        caches.run_task(task, **arguments)
        return caches.run_task(task, **arguments)

    flexible = measure_warm("package.time_fit", **continuous, flexible=True)["fit_s"]
    gaussian = measure_warm("package.time_fit", **continuous)["fit_s"]
    yield make_row("C.III, default family", flexible, "gaussian", gaussian)

    sweeps = caches.run_task("package.time_sweeps", **binary)
    yield make_row("A.III, 25-point grid", sweeps["grid_s"], "25 fits", sweeps["direct_s"])
    yield make_row("A.III, 8 prior scales", sweeps["prior_sweep_s"], "one fit", sweeps["fit_s"])

    def measure_minimum(task: str, **arguments: object) -> float:
        return min(caches.run_task(f"startup.{task}", **arguments)["seconds"] for _ in range(3))

    pymc = measure_minimum("time_import", name="pymc")
    yield make_row(
        "import bayesmed", measure_minimum("time_import", name="bayesmed"), "import pymc", pymc
    )
    yield make_row(
        "the same and an input error", measure_minimum("time_input_error"), "import pymc", pymc
    )
    with_pandas = measure_minimum("time_input_error", count_pandas=True)
    yield make_row("the same and import pandas", with_pandas, "import pymc", pymc)
    pandas = measure_minimum("time_import", name="pandas")
    yield make_row("import pandas alone", pandas, "import pymc", pymc)


def measure_breadth(workspace: Workspace, selected: list[str]) -> _Rows:
    caches = workspace.create_caches()
    for row in caches.run_task("breadth.time_fits", sizes=[1000, 10_000])["rows"]:
        yield "breadth", row
    caches.run_task("breadth.time_calls", n=300)
    sizes = {n: caches.run_task("breadth.time_calls", n=n)["seconds"] for n in (1000, 30_000)}
    for name in sizes[1000]:
        yield "calls", {"call": name} | {f"n_{n}": seconds[name] for n, seconds in sizes.items()}


def measure_forms(workspace: Workspace, selected: list[str]) -> _Rows:
    """Both hand-written forms: the evidence for `scenarios.get_faster_form`."""
    for scenario in selected:
        job = make_job(workspace, scenario)
        for form in ("marginalized", "latent"):
            caches, row = workspace.create_caches(), {"scenario": scenario, "form": form}
            if form == "latent" and has_binary_latents(scenario):  # Gibbs is too slow to run whole
                short = caches.run_task(
                    "by_hand.time_fit", **job, form=form, chains=1, tune=5, draws=5
                )
                yield "forms", row | {"s_per_iteration": short["sampling_s"] / 10}
                continue
            row["cold_s"] = caches.run_task("by_hand.time_fit", **job, form=form)["fit_s"]
            warm = caches.run_task("by_hand.time_fit", **job, form=form)
            row["warm_s"] = warm["fit_s"]
            yield "forms", row | {name: warm[name] for name in ("sampling_s", "min_ess")}


DEFAULT_SECTIONS = {
    "real_data": measure_real_data,
    "growth": measure_growth,
    "scenarios": measure_scenarios,
    "default_families": measure_default_families,
    "stan": measure_stan,
    "large": measure_large,
    "scaling": measure_scaling,
    "job_corps": measure_job_corps,
    "features": measure_features,
    "breadth": measure_breadth,
}
SECTIONS = DEFAULT_SECTIONS | {"forms": measure_forms}
