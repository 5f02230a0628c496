"""The baseline: `models/` under `pm.sample`, from a data frame to a summary."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import patsy
import pymc as pm
from pandas.api.types import is_numeric_dtype
from threadpoolctl import threadpool_limits

import models
from benchmarks import scenarios
from benchmarks.analyses import ANALYSES, Analysis
from benchmarks.scenarios import CHAINS, DRAWS
from benchmarks.worker import record_duration


def time_imports() -> dict:
    """Do nothing, so that only the worker's imports are timed."""
    return {}


def time_fit(path: str, scenario: str, form: str | None = None, **sampling: int) -> dict:
    data = pd.read_pickle(path)
    if scenario == "job_corps":
        build, effects = models.job_corps.marginalized, models.job_corps.effects
    else:
        mediator, outcome = scenarios.get_families(scenario)
        module = models.ASSUMPTIONS[scenarios.get_assumption(scenario)]
        options = {"mediator": mediator, "outcome": outcome}
        nodes = scenarios.NODE_COUNTS.get(scenario, 1)
        effects = partial(models.effects, **options, nodes=nodes)
        if (form or scenarios.get_faster_form(scenario)) == "latent":
            build = partial(module.latent, **options)
        else:
            build = partial(module.marginalized, **options, nodes=nodes)
    return _run_analysis(data, build, effects, **sampling)


def time_real_analysis(name: str, directory: str, **sampling: int) -> dict:
    analysis = ANALYSES[name]
    data, outcome_unit = _encode_data(analysis, analysis.load_data(Path(directory)))
    build = partial(
        models.real_data.build_model,
        assumption=analysis.missingness,
        has_interaction=analysis.has_interaction,
        has_site_slopes=analysis.options.get("group_slopes", False),
    )
    result = _run_analysis(data, build, models.real_data.compute_effects, **sampling)
    return result | {key: outcome_unit * result[key] for key in ("nie", "nie_sd")}


def _encode_data(analysis: Analysis, frame: pd.DataFrame) -> tuple[models.real_data.Data, float]:
    """Return the standardised columns and the outcome's unit, without rows that lack a label."""
    modelled = [*analysis.mediators, analysis.outcome]
    names = [
        analysis.treatment,
        *modelled,
        *frame.columns.intersection(re.findall(r"\w+", analysis.covariates)),
    ]
    labelled = [n for n in names if frame[n].nunique() == 2 or not is_numeric_dtype(frame[n])]
    frame = frame.dropna(subset=labelled)
    design = patsy.dmatrix(analysis.covariates, frame, NA_action=patsy.NAAction(NA_types=[]))
    covariates = np.asarray(design)[:, 1:]
    columns = [
        frame[name] == frame[name].max()
        if name in labelled
        else (frame[name] - frame[name].mean()) / frame[name].std()
        for name in modelled
    ]
    treatment, groups = frame[analysis.treatment], analysis.options.get("groups")
    _, *arms = dict.fromkeys([*analysis.options.get("contrast", (0, 1)), *treatment.unique()])
    data = models.real_data.Data(
        arms=np.column_stack([treatment == arm for arm in arms]).astype(float),
        covariates=(covariates - np.nanmean(covariates, axis=0)) / np.nanstd(covariates, axis=0),
        mediators=np.column_stack(columns[:-1]).astype(float),
        outcome=columns[-1].to_numpy(float),
        sites=groups and pd.factorize(frame[groups])[0],
    )
    return data, 1.0 if analysis.outcome in labelled else frame[analysis.outcome].std()


def _run_analysis(
    data: pd.DataFrame | models.real_data.Data,
    build: Callable,
    effects: Callable,
    chains: int = CHAINS,
    draws: int = DRAWS,
    tune: int | None = None,
    **nuts: int,
) -> dict:
    result: dict = {}
    # BLAS threads would oversubscribe the cores that the chains use.
    with record_duration(result, "fit_s"), threadpool_limits(1):
        model = build(data)
        parameters = [rv.name for rv in model.free_RVs if not rv.name.endswith("_unobserved")]
        idata = pm.sample(
            draws,
            tune=tune,
            chains=chains,
            model=model,
            var_names=parameters,
            discard_tuned_samples=tune is None,
            random_seed=1,
            quiet=True,
            compute_convergence_checks=False,  # the summary below has them
            nuts=nuts,
        )
        posterior = idata.posterior.to_dataset()[parameters]
        with record_duration(result, "effects_s"):
            for name, values in effects(posterior, data, rng=np.random.default_rng(1)).items():
                posterior[name] = ("chain", "draw"), values
        summary = az.summary(posterior, ci_prob=0.95, round_to="none")
    stats = [idata.sample_stats] + ([] if tune is None else [idata.warmup_sample_stats])
    return result | {
        "sampling_s": idata.posterior.attrs["sampling_time"],
        "steps": sum(float(group["n_steps"].sum()) for group in stats),
        "steps_per_draw": float(idata.sample_stats["n_steps"].mean()),
        "nie": summary.loc["nie", "mean"],
        "nie_sd": summary.loc["nie", "sd"],
        "max_r_hat": summary["r_hat"].max(),
        "nie_ess": summary.loc["nie", "ess_bulk"],
        "min_ess": summary["ess_bulk"].min(),
    }
