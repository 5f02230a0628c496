"""Programs for the likelihood of the observed data."""

from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmed.likelihood.plan import plan_rows
from bayesmed.likelihood.program import Program
from bayesmed.specification.graph import Specification


def build_marginal_program(spec: Specification) -> Program:
    """Return the program that sums or integrates over every missing value."""
    patterns = plan_rows(spec, np.arange(spec.row_count))
    program = Program.create_coarse(patterns, len(spec.parameters), spec.row_count)
    return replace(program, first_duplicates=_find_first_duplicates(spec))


def _find_first_duplicates(spec: Specification) -> np.ndarray | None:
    """Return the first row identical to each row; None unless merging would halve the rows."""
    if any(submodel.is_group_level for submodel in spec.submodels.values()):
        return None  # a group's first row has more submodels than its duplicates
    labels = np.zeros(spec.row_count, dtype=np.int64)
    for values in spec.values.values():
        codes, distinct = pd.factorize(values, use_na_sentinel=False)
        labels, combinations = pd.factorize(labels * len(distinct) + codes)
        if len(combinations) > spec.row_count / 2:
            return None
    return np.unique(labels, return_index=True)[1][labels]
