"""The ``positivity`` flag: a subpopulation whose response probability is near zero."""

import numpy as np
import pandas as pd

from bayesmed.diagnostics.checks.base import CheckContext
from bayesmed.diagnostics.result import CheckResult

_MIN_RESPONSE_PROBABILITY, _MAX_VIOLATING_PROPORTION = 0.01, 0.05


def run_check(context: CheckContext) -> CheckResult:
    """Tabulate, by variable and arm, the proportion of rows that violate positivity."""
    replicates = context.replicates
    rows = {
        # The posterior median: a few draws with a steep slope would dominate the mean.
        (name, arm): [
            np.median(np.mean(p[:, is_in_arm] < _MIN_RESPONSE_PROBABILITY, axis=1)),
            np.mean(p[:, is_in_arm]),
        ]
        for name, p in replicates.response_probabilities.items()
        for arm, mask in context.spec.arms.items()
        if (is_in_arm := mask[replicates.rows]).any()
    }
    index = pd.MultiIndex.from_tuples(rows, names=["variable", "arm"])
    table = pd.DataFrame(list(rows.values()), index, ["share_rarely_observed", "response_rate"])
    if not rows:
        return CheckResult(False, "No response is modelled.", table)
    name, arm = max(rows, key=lambda key: rows[key][0])
    proportion = float(rows[name, arm][0])
    finding = (
        f"{proportion:.1%} of arm {arm!r} has a probability under "
        f"{_MIN_RESPONSE_PROBABILITY:.0%} that {name!r} is observed"
    )
    if proportion <= _MAX_VIOLATING_PROPORTION:
        return CheckResult(
            False, f"Response probabilities are adequate (at worst, {finding}).", table
        )
    return CheckResult(
        True, f"{finding}, so their values are extrapolated from the model's form.", table
    )
