"""Reports of sweeps and of maximum-likelihood estimates."""

from bayesmed.effects.summary import find_main_effects
from bayesmed.estimators.maximum_likelihood import MaximumLikelihoodResult
from bayesmed.reporting.document import Document
from bayesmed.sensitivity.result import SweepResult, get_effect_columns


def make_sweep_report(sweep: SweepResult) -> Document:
    main_mask = find_main_effects(sweep.table["effect"])
    omitted_columns = ["sd", "ess", "pareto_k", *sweep.table.filter(like="respondents[")]
    effect_columns = get_effect_columns(sweep.table)
    table = sweep.table[main_mask].drop(columns=omitted_columns, errors="ignore")
    table = table.set_index([*effect_columns, *sweep.varied])
    document = Document().add_heading(f"Sensitivity to {sweep.kind}, with 95% intervals")
    document.add_table(
        table.sort_index(level=effect_columns, sort_remaining=False, ascending=False)
    )
    if sweep.power_scaling is not None:
        document.add_heading("Power-scaling sensitivity").add_table(sweep.power_scaling)
    return document


def make_likelihood_report(result: MaximumLikelihoodResult) -> Document:
    document = Document().add_heading("Maximum likelihood")
    if result.diverging:
        document.add_alert(result.warning)
    document.add_paragraphs(
        f"Log likelihood {result.log_likelihood:.2f}. 95% intervals by {result.intervals}."
    )
    return document.add_table(result.effects)
