"""The default family of a column."""

import numpy as np

from bayesmed._utils.messages import format_items
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Family
from bayesmed.families.registry import FAMILIES

# A numeric column with at most this many distinct values may contain category codes.
MAX_CODE_COUNT = 10


def infer_family(
    variable: Variable, *, is_baseline: bool, is_rate: bool, is_bounded: bool
) -> Family:
    """Choose the default family from the observed values.

    Parameters
    ----------
    is_baseline : bool
        Whether the variable is a covariate or the treatment.
    is_rate : bool
        Whether its formula has ``offset(log(...))``, which implies a log link.
    is_bounded : bool
        Whether ``bounds=`` names it, which implies that its values are measurements.
    """
    distinct = np.unique(variable.observed_values)
    if len(distinct) == 2:
        return FAMILIES["bernoulli"]
    if variable.levels:
        return FAMILIES["ordinal" if variable.is_ordered else "categorical"]
    is_integer = bool(np.all(distinct == np.round(distinct)))
    if is_rate and distinct[0] >= 0:
        continuous_name = "gamma" if distinct[0] > 0 else "hurdle_gamma"
        return FAMILIES["negative_binomial" if is_integer else continuous_name]
    if len(distinct) > MAX_CODE_COUNT or (is_bounded and len(distinct) > 3):
        return FAMILIES["flexible"]
    if is_baseline or not is_integer:
        return FAMILIES["ordinal"]
    raise SpecificationError(
        f"Column {variable.name!r} contains only "
        f"{format_items(distinct.astype(int).tolist(), 10)}, which could be categories, ranks, "
        "counts or measurements. Specify the family, as in "
        f"family={{{variable.name!r}: 'ordinal'}}; "
        "or 'categorical', 'binomial', 'poisson', 'negative_binomial', 'flexible'."
    )
