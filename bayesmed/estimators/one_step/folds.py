"""The partition of the rows for cross-fitting."""

import numpy as np

from bayesmed.errors import DataError
from bayesmed.specification.graph import Specification

_MIN_ARM_SIZE = 10


def assign_folds(spec: Specification, fold_count: int, rng: np.random.Generator) -> np.ndarray:
    """Return each row's fold. Clusters stay whole; arms and missingness patterns are balanced."""
    is_complete = ~np.any([spec.variables[n].missing_mask for n in spec.roles.path], axis=0)
    treatment = spec.variables[spec.roles.treatment]
    compared = np.unique([regime.values for regime in spec.contrast])
    for code, (arm, is_in_arm) in enumerate(spec.arms.items()):
        count = int(np.sum(is_in_arm & is_complete))
        if count < max(_MIN_ARM_SIZE, fold_count) and (code in compared or not treatment.levels):
            raise DataError(
                f"Arm {arm!r} has {count} complete rows, and the one-step estimator needs at least "
                f"{_MIN_ARM_SIZE}, and one for each of folds={fold_count}. Use Model.fit."
            )
    clusters = np.arange(spec.row_count) if spec.design is None else spec.design.clusters
    _, first_rows, clusters = np.unique(clusters, return_index=True, return_inverse=True)
    if len(first_rows) < fold_count:
        raise DataError(
            f"folds={fold_count} exceeds the {len(first_rows)} clusters. Use fewer folds."
        )
    keys = [rng.random(spec.row_count), *(spec.variables[n].missing_mask for n in spec.incomplete)]
    order = np.lexsort([key[first_rows] for key in (*keys, *spec.arms.values())])
    return (np.argsort(order) % fold_count)[clusters]
