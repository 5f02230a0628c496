"""The report of a one-step estimate."""

from bayesmed.effects.names import EFFECT_NAMES
from bayesmed.estimators.one_step.result import OneStepResult
from bayesmed.reporting.document import Document

# The sentences of a description that apply only to the parametric submodels.
_PARAMETRIC_PREFIXES = ("Intercepts are", "The error of", "The coefficients of", "Bounds:")


def make_one_step_report(result: OneStepResult) -> Document:
    description, estimates = result.description, result.estimates[result.kind]
    checks, summary = estimates.checks, estimates.summarize_effects()
    document = Document().add_heading("One-step mediation analysis")
    for name, check in checks.items():
        if check.flagged:
            document.add_alert(f"{name}: {check.sentence}")
    question = [line for line in description.question if not line.startswith(_PARAMETRIC_PREFIXES)]
    if result.kind != "interventional":
        question = [line.replace("are interventional, not", "are not") for line in question]
    document.add_paragraphs(*question)
    document.add_heading("Effects, with 95% intervals").add_table(summary)
    document.add_paragraphs(
        "; ".join(f"{n}: {EFFECT_NAMES[n]}" for n in summary.index if n in EFFECT_NAMES) + "."
    )
    if result.kind == "natural" and len(description.mediators) > 1 and len(summary) == 5:
        document.add_paragraphs(
            "The mediators are parallel, so only their joint effect is estimated. For the effect "
            "through each, put every earlier mediator in each mediator's formula."
        )
    document.add_heading("Missing data").add_paragraphs(*description.missingness)
    document.add_table(description.patterns)
    if len(slopes := checks["incomplete"].table):
        document.add_heading("Missingness slopes, in log-odds of response per unit")
        document.add_table(slopes[["estimate", "se", "f_statistic"]])
    document.add_heading("Learners' weights").add_table(estimates.learner_weights.round(2))
    document.add_heading("Row weights, with effective sample sizes")
    document.add_table(checks["extreme_weights"].table)
    return document.add_heading("Checks").add_paragraphs(
        f"Cross-fitted in {result.settings.fold_count} folds; seed {result.settings.random_seed}. "
        "The formulas supply only the variables; their terms, families and priors are not used. "
        "Any groups= column is a covariate.",
        *(check.sentence for check in checks.values() if not check.flagged),
        "No check can show that the missingness assumption is true, or that the mediator and the "
        "outcome are unconfounded.",
    )
