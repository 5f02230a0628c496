"""The ``incomplete`` flag: the completeness (rank) condition that identification requires.

The statistic is the smallest required singular value of P(M, Y, observed | T, X).

References
----------
Zuo, Ghosh, Ding and Yang, Mediation analysis with the mediator and outcome missing not at random,
arXiv 2212.05577.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.identification import (
    IF_RANK,
    NOT_ESTABLISHED,
    PARAMETRIC,
    assess_identification,
)
from bayesmed.diagnostics.instruments import MIN_F_STATISTIC, measure_instruments
from bayesmed.diagnostics.joint_table import compute_joint_table
from bayesmed.diagnostics.response_models import count_selected_levels, find_self_selection_factors
from bayesmed.diagnostics.result import CheckResult
from bayesmed.formula.factors import Operation
from bayesmed.inference.draws import thin_draws
from bayesmed.specification.graph import Specification

# The singular value is a correlation. Its 5% quantile falls below this when zero is plausible.
_MIN_SINGULAR_VALUE = 0.012
# Or below this fraction of its median, which is then under 2.5 posterior SDs from zero.
_MIN_FRACTION_OF_MEDIAN = 1 / 3
_DRAW_COUNT = 150


def run_check(context: CheckContext) -> CheckResult:
    """Flag structural non-identification, a weak instrument, or a possible rank deficiency."""
    spec, thetas = context.spec, context.posterior.flat_theta
    strengths = measure_instruments(spec, assess_identification(spec).instruments, thetas)
    weak = [pair for pair, strength in strengths.items() if strength < MIN_F_STATISTIC]
    identification = assess_identification(spec, weak)
    verdict = identification.nde
    if identification.rank_conditions:
        check = _check_ranks(spec, identification.rank_conditions, thetas, context.inference.rng)
    else:
        prefix = "Identification:" if verdict.status == NOT_ESTABLISHED else "The effects are"
        advice = verdict.advice * (verdict.status != IF_RANK)
        sentence = f"{prefix} {verdict.status}. {verdict.reason} {advice}".strip()
        is_flagged = verdict.status in (PARAMETRIC, NOT_ESTABLISHED)
        check = CheckResult(is_flagged, sentence, identification.table)
    findings = [
        f"{instrument!r} is {'too weak' if strength < MIN_F_STATISTIC else 'strong enough'} to "
        f"identify the missingness of {name!r} (F = {strength:.1f}; "
        f"the limit is {MIN_F_STATISTIC:g})."
        for (name, instrument), strength in strengths.items()
    ]
    return replace(check, sentence=" ".join([*findings, check.sentence]))


def _check_ranks(
    spec: Specification,
    conditions: Sequence[tuple[str, str]],
    thetas: np.ndarray,
    rng: np.random.Generator,
) -> CheckResult:
    """Test the rank of each (variable, partner) table in ``conditions``, by arm."""
    outcome = spec.roles.outcome
    mediator = next(name for name in conditions[0] if name != outcome)
    thetas, rows = thin_draws(thetas, _DRAW_COUNT), {}
    # Posterior noise in the shape terms would appear as dependence, so only the mean is used.
    thetas[:, spec.parameters.find_by_role("shape")] = 0.0
    for arm, is_in_arm in spec.arms.items():
        table, m, y = compute_joint_table(spec, mediator, is_in_arm, thetas, rng)
        required_values = [
            _compute_required_singular_value(
                spec, name, *((table[..., : y.shape[1]].mT, y) if name == outcome else (table, m))
            )
            for name, _ in conditions
        ]
        dependence = _compute_singular_values(table)[..., 1].mean(axis=1)
        quantiles = np.quantile(np.min(required_values, axis=0), [0.05, 0.5, 0.95])
        rows[arm] = [*quantiles, np.quantile(dependence, 0.05)]
    columns = ["q05", "median", "q95", "dependence_q05"]
    table = pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("arm")
    limits = np.maximum(_MIN_SINGULAR_VALUE, _MIN_FRACTION_OF_MEDIAN * table["median"])
    arm = (table["q05"] / limits).idxmin()
    finding = (
        f"smallest singular value, 5% quantile {table['q05'][arm]:.3f}; the limit is "
        f"{limits[arm]:.3f}"
    )
    weak = table.index[table["q05"] < limits]
    if not len(weak):
        return CheckResult(
            False,
            f"{outcome!r} and {mediator!r} inform each other in every arm ({finding}).",
            table,
        )
    sentence = (
        f"In arm {format_items(weak)} the data cannot rule out that {outcome!r} and {mediator!r} "
        f"are too weakly associated to identify the missingness ({finding}). "
    )
    if not (table["dependence_q05"] < limits).all():
        return CheckResult(
            True,
            sentence + "The effects then depend on the parametric form; sweep the slopes.",
            table,
        )
    nde_clause = (
        "but the NDE is not identified"
        if find_self_selection_factors(spec, outcome)
        else "and so does the NDE, which equals the ATE"
    )
    sentence += (
        f"The two may be independent; then the NIE is zero and stays identified, {nde_clause}."
    )
    return CheckResult(True, sentence, table)


def _compute_required_singular_value(
    spec: Specification, name: str, table: np.ndarray, grid: np.ndarray
) -> np.ndarray:
    """Return, by draw, the last singular value that the response model of ``name`` requires.

    Parameters
    ----------
    table : ndarray of shape (draw, profile, value of ``name``, value of its partner)
    grid : ndarray of shape (profile, value of ``name``)
    """
    factors = find_self_selection_factors(spec, name)
    if factors and all(factor.operation == Operation.GREATER for factor in factors):
        # Values that the response model does not distinguish form one level.
        classes = np.sum([factor(grid) for factor in factors], axis=0)
        table = (classes[:, None] == np.arange(len(factors) + 1)[:, None]) @ table
    levels = count_selected_levels(spec, name)
    # A continuous variable has no last singular value; its second measures any dependence.
    rank = min(2 if np.isinf(levels) else int(levels), *table.shape[-2:])
    return _compute_singular_values(table)[..., rank - 1].mean(axis=1)


def _compute_singular_values(table: np.ndarray) -> np.ndarray:
    """Return the canonical correlations of the tables in the last two axes, in decreasing order."""
    rows, columns = (np.sqrt(table.sum(axis=axis, keepdims=True)) for axis in (-1, -2))
    table = np.nan_to_num(table / np.maximum(rows * columns, 1e-300))
    return np.sqrt(np.abs(np.linalg.eigvalsh(table @ table.mT)[..., ::-1]))
