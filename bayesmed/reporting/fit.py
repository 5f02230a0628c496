"""The reports of a fit and of its diagnosis."""

import numpy as np
import pandas as pd

from bayesmed.diagnostics.result import Diagnosis
from bayesmed.effects.names import EFFECT_NAMES
from bayesmed.estimators.result import FitResult
from bayesmed.reporting.document import Document
from bayesmed.reporting.model import add_model_sections

_METHOD_LABELS = {
    "hmc": "Hamiltonian Monte Carlo",
    "nuts": "NUTS",
    "laplace": "importance sampling about the mode",
}


def make_diagnosis_report(diagnosis: Diagnosis) -> Document:
    document = Document()
    for name, check in diagnosis.checks.items():
        add_block = document.add_alert if check.flagged else document.add_paragraphs
        add_block(f"{name}: {'FLAGGED' if check.flagged else 'no'}. {check.sentence}")
    has_modes = "multimodal" in diagnosis.checks and len(diagnosis.modes) > 1
    return document.add_table(diagnosis.modes) if has_modes else document


def make_fit_report(fit: FitResult) -> Document:
    diagnosis, description, posterior = fit.diagnosis, fit.description, fit.posterior
    document = Document().add_heading("Bayesian mediation analysis")
    for name, check in diagnosis.checks.items():
        if check.flagged:
            document.add_alert(f"{name}: {check.sentence}")
    document.add_paragraphs(*description.question)
    summary = fit.summarize_effects()
    if len(diagnosis.modes) > 1:
        document.add_heading("Effects in each mode, with 95% intervals")
        document.add_table(_tabulate_effects_by_mode(diagnosis.modes))
        document.add_heading("95% intervals over all modes").add_table(summary[["lower", "upper"]])
    else:
        document.add_heading("Effects, with 95% intervals").add_table(summary)
        _add_proportion_mediated(document, fit, summary)
    effect_names = dict.fromkeys(summary.index.get_level_values(0))
    document.add_paragraphs(
        "; ".join(f"{n}: {EFFECT_NAMES[n]}" for n in effect_names if n in EFFECT_NAMES) + "."
    )
    add_model_sections(document, description).add_heading("Checks")
    chain_count, draw_count = posterior.theta.shape[:2]
    handling = "sampled as latent values" if fit.settings.missing == "latent" else "marginalised"
    return document.add_paragraphs(
        f"{chain_count} chains of {draw_count:,} draws by {_METHOD_LABELS[posterior.method]}, "
        f"with any missing values {handling}; seed {fit.random_seed}.",
        *(check.sentence for check in diagnosis.checks.values() if not check.flagged),
        "No check can show that the missingness assumption is true, or that the mediator and the "
        "outcome are unconfounded: see fit.sensitivity() and fit.confounding_sensitivity().",
    )


def _tabulate_effects_by_mode(modes: pd.DataFrame) -> pd.DataFrame:
    names = [name for name in modes.columns if f"{name}_lower" in modes.columns]
    suffixes = ("", "_lower", "_upper")
    rows = {
        (f"mode {k} ({mode['weight']:.1%})", name): [mode[name + suffix] for suffix in suffixes]
        for k, mode in modes.iterrows()
        for name in names
    }
    return pd.DataFrame(
        list(rows.values()), pd.MultiIndex.from_tuples(rows), ["mean", "lower", "upper"]
    )


def _add_proportion_mediated(document: Document, fit: FitResult, summary: pd.DataFrame) -> None:
    effects = fit.effects
    if "nie" not in effects or "level" in effects.dims:
        return
    lower, median, upper = np.quantile(effects["nie"] / effects["ate"], [0.025, 0.5, 0.975])
    sentence = f"Proportion mediated: {median:.0%} ({lower:.0%} to {upper:.0%})."
    if summary["lower"]["ate"] <= 0 <= summary["upper"]["ate"]:
        sentence += " Note: the total effect's interval spans zero, so this ratio is unstable."
    document.add_paragraphs(sentence)
