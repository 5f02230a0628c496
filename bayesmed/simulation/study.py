"""Simulation studies: bias, coverage and flags over many replicates."""

import warnings
from collections.abc import Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from itertools import product
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from bayesmed._utils.executors import run_tasks
from bayesmed._utils.progress import show_progress
from bayesmed._utils.sequences import to_name_tuple
from bayesmed._utils.validation import require_choice, require_count, require_extra
from bayesmed.api.fit import Fit
from bayesmed.api.model import Model
from bayesmed.effects.summary import find_main_effects
from bayesmed.errors import DiagnosticWarning, SpecificationError
from bayesmed.estimators.one_step.settings import require_scikit_learn
from bayesmed.inference.settings import Settings
from bayesmed.reporting.document import Document, Reportable
from bayesmed.simulation.design import StudyDesign
from bayesmed.simulation.estimators import DEFAULT_METHODS, ESTIMATORS
from bayesmed.simulation.model_based import resolve_source
from bayesmed.simulation.performance import compute_flag_rates, summarize_performance
from bayesmed.simulation.replicate_cache import read_replicate, write_replicate
from bayesmed.simulation.simulate import simulate

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FIT_OPTIONS = ("draws", "chains", "tune", "target_accept", "method", "missing", "timeout")
_REPORT_COLUMNS = [
    "truth",
    "bias",
    "bias_mcse",
    "rmse",
    "coverage",
    "width",
    "replicates",
    "failed",
]


@dataclass(frozen=True, eq=False, repr=False)
class Study(Reportable):
    """The results of ``simulation_study``.

    Attributes
    ----------
    replicates : DataFrame
        A row for each scenario, replicate, method and effect.
    """

    replicates: pd.DataFrame

    def summary(self) -> pd.DataFrame:
        """Bias, RMSE, coverage and width, each with its Monte Carlo error, and the failures.

        ``unflagged_misses`` is the proportion of replicates with no flag whose interval excludes
        the true effect.

        Examples
        --------
        >>> study = bm.simulation_study("A.I", 2, methods=["oracle"], directory=None)
        >>> int(study.summary().loc[("A.I", "oracle", "nie"), "replicates"])
        2
        """
        return summarize_performance(self.replicates)

    def flags(self) -> pd.DataFrame:
        """The proportion of replicates that raised each flag, by scenario and method."""
        return compute_flag_rates(self.replicates)

    def failures(self) -> pd.DataFrame:
        """Each replicate and method that failed, with its error."""
        failed = self.replicates[self.replicates["error"] != ""]
        return failed[["scenario", "replicate", "method", "error"]].drop_duplicates(
            ignore_index=True
        )

    def plot_bias(self, effect: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Box plots of percentage bias, by scenario and method."""
        from bayesmed.simulation import plots

        return plots.plot_bias(self.replicates, effect, ax)

    def plot_coverage(self, effect: str | None = None, ax: "Axes | None" = None) -> "Axes":
        """Coverage of the 95% intervals, with its Monte Carlo error."""
        from bayesmed.simulation import plots

        return plots.plot_coverage(self.replicates, effect, ax)

    def _make_report(self) -> Document:
        document = Document().add_heading("Simulation study on synthetic data")
        if failure_count := len(self.failures()):
            document.add_alert(
                f"{failure_count} fits failed; see failures(). The measures exclude them."
            )
        summary = self.summary()
        main_mask = find_main_effects(summary.index.get_level_values("effect"))
        return document.add_table(summary.loc[main_mask, _REPORT_COLUMNS])


def simulation_study(
    scenarios: str | Sequence[str] | Model | Fit | Mapping[str, str | Model | Fit],
    replicates: int = 200,
    *,
    n: int | None = None,
    methods: Sequence[str] = DEFAULT_METHODS,
    parameters: Mapping[str, float] | None = None,
    model: Mapping[str, Any] | None = None,
    fit: Mapping[str, Any] | None = None,
    directory: str | PathLike[str] | None = ".replicates",
    executor: Executor | None = None,
    random_seed: int = 0,
    progressbar: bool = True,
) -> Study:
    """Measure the performance of estimators on synthetic data whose effects are known.

    Parameters
    ----------
    scenarios : str, list of str, Model, Fit, or dict of these by name
        Sources for ``simulate``.
    replicates : int, default 200
    n, parameters
        As for ``simulate``.
    methods : list of str
        Any of ``"posterior"``, ``"maximum_likelihood"``, ``"complete_case"``,
        ``"multiple_imputation"`` (chained equations under MAR) and ``"oracle"`` (the full data),
        which are the default; and ``"one_step"``.
    model : dict, optional
        Arguments of ``Model`` to change in the analysis, such as a misspecified ``missingness``.
    fit : dict, optional
        Arguments of ``Model.fit``, for ``"posterior"``. The default ``method`` is ``"laplace"``.
        ``timeout`` applies to each fit; a fit that times out is not reproducible from the seed.
    directory : str or Path or None, default ".replicates"
        Finished replicates are cached here, so that the same call resumes. ``None`` disables it.
    executor : concurrent.futures.Executor, optional
        Such as a Dask client's. By default, long studies use local processes.
    random_seed : int, default 0
        Results do not depend on the executor or the number of workers.
    progressbar : bool, default True

    Examples
    --------
    >>> study = bm.simulation_study(["A.I", "B.II"], 2, directory=output_directory)
    >>> len(study.failures())
    0
    """
    require_count("replicates", replicates, maximum=1_000_000)
    require_count("random_seed", random_seed, minimum=0, maximum=2**128)
    for method in (methods := to_name_tuple(methods)):
        require_choice("methods", method, ESTIMATORS)
    if "multiple_imputation" in methods:
        require_extra("methods='multiple_imputation'", "statsmodels", "imputation")
    if "one_step" in methods:
        require_scikit_learn("methods='one_step'")
    for argument in (fit_options := dict(fit or {})):
        require_choice("fit", argument, _FIT_OPTIONS)
    Settings(**fit_options)  # validates the values
    if not isinstance(scenarios, Mapping):
        scenarios = {
            source if isinstance(source, str) else f"design {i + 1}": source
            for i, source in enumerate(to_name_tuple(scenarios))
        }
    if not scenarios or not methods:
        raise SpecificationError("A study requires at least one scenario and one method.")
    designs = []
    for name, source in scenarios.items():
        values = parameters
        if not isinstance(source, str):
            source, theta = resolve_source(source, parameters or {})
            entries = zip(source.spec.parameters.entries, theta.tolist(), strict=True)
            values = {entry.name: value for entry, value in entries if entry.role != "constant"}
        # Raise for an invalid design before any replicate runs.
        simulate(source, n, parameters=values, random_seed=0)
        designs.append(
            StudyDesign(
                name, source, values, n, methods, dict(model or {}), fit_options, random_seed
            )
        )
    study = Study(_run_replicates(designs, replicates, directory, executor, progressbar))
    if failure_count := len(study.failures()):
        warnings.warn(
            f"{failure_count} fits failed; see study.failures().", DiagnosticWarning, stacklevel=2
        )
    return study


def _run_replicates(
    designs: Sequence[StudyDesign],
    replicate_count: int,
    cache_directory: str | PathLike[str] | None,
    executor: Executor | None,
    progressbar: bool,
) -> pd.DataFrame:
    """Read each replicate from the cache, or run and store it, and concatenate the tables."""
    keys = list(product(range(len(designs)), range(replicate_count)))
    paths: dict[tuple[int, int], Path] = {}
    if cache_directory is not None:
        directories = [Path(cache_directory).expanduser() / d.compute_digest() for d in designs]
        paths = {(d, r): directories[d] / designs[d].make_file_name(r) for d, r in keys}
    tables = {key: t for key, path in paths.items() if (t := read_replicate(path)) is not None}
    # Ordered by replicate index, so that an interrupted study has results for every design.
    pending = sorted(set(keys) - tables.keys(), key=lambda key: key[::-1])
    with show_progress("Simulating", progressbar) as progress:
        tasks = [(designs[d], r) for d, r in pending]
        for task_index, table in run_tasks(StudyDesign.run_replicate, tasks, executor):
            tables[pending[task_index]] = table
            if path := paths.get(pending[task_index]):
                write_replicate(table, path)
            progress.advance_to(len(tables) / len(keys))
    table = pd.concat([tables[key] for key in keys], ignore_index=True)
    key_columns = ["scenario", "replicate", "method"]
    return table[[*key_columns, *table.columns.drop(key_columns)]]
