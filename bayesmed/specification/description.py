"""The text and tables that describe a model. They contain no row of data."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmed.specification.graph import Specification, group_rows_by_pattern
from bayesmed.specification.mean_model import select_least_squares_submodels
from bayesmed.specification.mechanisms.complete_cases import CompleteData
from bayesmed.specification.submodel import Submodel

_MAX_PATTERNS = 12


@dataclass(frozen=True, eq=False)
class Description:
    """The model's part of a report. ``question`` and ``missingness`` are lists of paragraphs."""

    treatment: str
    mediators: list[str]
    outcome: str
    contrast: list[str]
    assumption: str
    question: list[str]
    missingness: list[str]
    submodels: pd.DataFrame
    patterns: pd.DataFrame


def tabulate_patterns(spec: Specification) -> pd.DataFrame:
    """Count the rows by missingness pattern and by arm, in decreasing order of frequency."""
    arms = dict(spec.arms)
    if spec.variables[spec.roles.treatment].has_missing:
        arms["(arm missing)"] = spec.variables[spec.roles.treatment].missing_mask
    counts = {
        f"{', '.join(pattern)} missing" if pattern else "complete": [
            int(a[rows].sum()) for a in arms.values()
        ]
        for pattern, rows in group_rows_by_pattern(spec, spec.incomplete, np.arange(spec.row_count))
    }
    table = pd.DataFrame.from_dict(counts, orient="index", columns=list(arms))
    order = np.argsort(-table.sum(axis=1).to_numpy(), kind="stable")
    return table.iloc[order].rename_axis(index="pattern", columns=spec.roles.treatment)


def merge_rare_patterns(patterns: pd.DataFrame) -> pd.DataFrame:
    """Sum the last rows of a long table from ``tabulate_patterns``."""
    if len(patterns) <= _MAX_PATTERNS:
        return patterns
    merged, rare = patterns.iloc[: _MAX_PATTERNS - 1].copy(), patterns.iloc[_MAX_PATTERNS - 1 :]
    merged.loc[f"{len(rare)} other patterns"] = rare.sum()
    return merged


def describe_specification(spec: Specification, frame_row_count: int) -> Description:
    """Describe ``spec``, which was built from a frame of ``frame_row_count`` rows."""
    roles, patterns = spec.roles, merge_rare_patterns(tabulate_patterns(spec))
    rows = {
        name: (s.family.name, str(s.formula).partition(" ~ ")[2])
        for name, s in spec.submodels.items()
    }
    return Description(
        treatment=roles.treatment,
        mediators=list(roles.mediators),
        outcome=roles.outcome,
        contrast=[regime.label for regime in spec.contrast],
        assumption=spec.assumption,
        question=[
            *_describe_question(spec),
            " ".join([f"Rows used: {spec.row_count:,} of {frame_row_count:,}.", *spec.notes]),
        ],
        missingness=_describe_missingness(spec),
        submodels=pd.DataFrame.from_dict(rows, orient="index", columns=["family", "depends on"]),
        patterns=patterns,
    )


def _describe_question(spec: Specification) -> list[str]:
    roles, (control, treated) = spec.roles, spec.contrast
    outcome, family = spec.variables[roles.outcome], spec.submodels[roles.outcome].family
    measure = f"mean {outcome.name}"
    if family.is_nominal:
        measure = f"the probability of each level of {outcome.name}"
    elif len(outcome.levels) == 2:
        measure = f"the probability that {outcome.name} is {outcome.levels[1]}"
    elif outcome.levels and not outcome.is_quantitative:
        measure = f"the mean rank of {outcome.name}, from 1 ({outcome.levels[0]}) up"
    lines = [
        f"Effect of {roles.treatment}, {treated.label} against {control.label}, on {measure}, "
        f"through {' and '.join(roles.mediators)}."
    ]
    if roles.post_treatment:
        lines.append(
            f"Treatment changes the confounder {' and '.join(roles.post_treatment)}, so "
            "effects are interventional, not natural."
        )
    if roles.groups:
        lines.append(
            f"Intercepts are partially pooled over {len(spec.variables[roles.groups].levels)} "
            f"levels of {roles.groups}. Effects describe these sites, weighted by their rows, "
            "not new ones."
        )
    if spec.group_level:
        lines.append(
            f"Modelled once for each level of {roles.groups}, within which it is constant: "
            f"{', '.join(spec.group_level)}."
        )
    for name, submodel in spec.submodels.items():
        if others := dict.fromkeys([*submodel.residuals.values(), *submodel.associated]):
            lines.append(f"The error of {name} may correlate with that of {' and '.join(others)}.")
    if refitted := [submodel.name for submodel in select_least_squares_submodels(spec)]:
        lines.append(
            f"The coefficients of {' and '.join(refitted)} are least squares on completed data, "
            "with robust uncertainty; the flexible family describes their errors."
        )
    if spec.bounds:
        limits = (f"{name} {_describe_bounds(*pair)}" for name, pair in spec.bounds.items())
        lines.append(f"Bounds: {'; '.join(limits)}.")
    if spec.weights is not None:
        lines.append(f"Rows are weighted; the effective sample size is {spec.weights.sum():,.0f}.")
    if (design := spec.design) and design.has_clusters_or_strata:
        units, sizes = "clusters" if design.has_clusters else "rows", design.stratum_sizes
        where = f" within {len(sizes):,} strata" * (len(sizes) > 1)
        lines.append(
            f"Intervals are design-based, for {sizes.sum():,} {units}{where}, with "
            f"{design.degrees_of_freedom:,} degrees of freedom."
        )
        if singleton_count := int(np.sum(sizes == 1)):
            lines[-1] += (
                f" {singleton_count} strata have one unit, which is compared with the overall mean."
            )
    return lines


def _describe_bounds(lower: float | None, upper: float | str | None) -> str:
    parts = [] if lower is None else [f"from {lower:g}"]
    if upper is not None:
        parts.append(f"up to {upper}" if isinstance(upper, str) else f"up to {upper:g}")
    return " ".join(parts)


def _describe_response(spec: Specification, name: str, model: Submodel) -> list[str]:
    """The sentences that state what the response indicator of ``name`` depends on."""
    roles, conditions = spec.roles, [(spec.indicators[n], status) for n, status in model.implied_by]
    if identical := [other for other, status in conditions if (other, 1 - status) in conditions]:
        return [f"{name} is missing in the same rows as {min(identical)}."]
    causes = []
    for parent in model.formula.variables:
        if parent == name:
            causes.append("its own value")
        elif parent in spec.indicators:
            causes.append(f"whether {spec.indicators[parent]} is observed")
        elif parent in (*roles.downstream, *roles.auxiliary):
            causes.append(f"the value of {parent}")
    adjustments = set(spec.parameters.find_by_role("adjustment"))
    recorded = (c.factors[0].variable for c in model.coefficients if c.index in adjustments)
    causes += [f"{parent} where it is observed" for parent in dict.fromkeys(recorded)]
    if spec.mechanism.has_correlated_errors and name in spec.selection_variables:
        causes.append("an error correlated with its own")
    if baseline := [p for p in model.formula.variables if p in roles.baseline and p != name]:
        causes.append(", ".join(baseline))
    return [
        f"Whether {name} is observed depends on {', and on '.join(causes) or 'no variable'}.",
        *(f"It is {('missing', 'observed')[status]} wherever {n} is." for n, status in conditions),
    ]


def _describe_missingness(spec: Specification) -> list[str]:
    sentences = [spec.mechanism.title if spec.incomplete or spec.notes else CompleteData.title]
    for name in spec.incomplete:
        if model := spec.get_response_model(name):
            sentences += _describe_response(spec, name, model)
    entries = spec.parameters.entries
    if any(entry.fixed is None and "~ by_arm(" in entry.name for entry in entries):
        sentences.append("These effects on response may differ by arm.")
    lines = [" ".join(sentences)]
    if spec.roles.auxiliary:
        lines.append(f"Auxiliary, to inform the missing values: {', '.join(spec.roles.auxiliary)}.")
    if at_random := [
        n for n in spec.incomplete if n in spec.roles.baseline and not spec.get_response_model(n)
    ]:
        lines.append(
            f"Missing values in {', '.join(at_random)} are modelled jointly as missing at random, "
            "so that the treatment, mediator and outcome inform them."
        )
    fixed = [e for e in entries if e.fixed is not None and (e.is_overridden or e.role == "shift")]
    if fixed:
        lines.append(f"Fixed: {'; '.join(f'{e.name} = {e.fixed:g}' for e in fixed)}.")
    return lines
