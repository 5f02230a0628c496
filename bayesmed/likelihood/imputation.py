"""Draw missing values from their distribution given the observed data."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np

from bayesmed.likelihood.discretization import STATE_BUDGET
from bayesmed.likelihood.latent import compute_theta_size
from bayesmed.likelihood.plan import LatentKey, plan_rows
from bayesmed.likelihood.program import Program
from bayesmed.likelihood.refinement import Tolerance, refine_quadrature
from bayesmed.likelihood.rules import MAX_REFINEMENT_LEVEL, QUADRATURE_SIZES
from bayesmed.specification.graph import Specification


class Imputer:
    """Imputes the missing values of some rows.

    Parameters
    ----------
    rows : (rows,)
        Row indices, in increasing order.
    typical_thetas : (draws, theta_size)
        The parameters at which the quadrature is refined.
    latent_keys
        The axes whose values are read from θ.
    is_coarse
        If True, omit the far tails, which is sufficient for moments.
    """

    def __init__(
        self,
        spec: Specification,
        rows: np.ndarray,
        typical_thetas: np.ndarray,
        latent_keys: Collection[LatentKey] = (),
        *,
        is_coarse: bool = False,
    ) -> None:
        self.spec, self.rows = spec, rows
        tolerance, min_size = (1e-2, 8) if is_coarse else (1e-3, 11)
        patterns = plan_rows(spec, rows, latent_keys=latent_keys, is_for_drawing=True)
        patterns = [pattern for pattern in patterns if pattern.axes]
        program = Program.create_coarse(
            patterns, compute_theta_size(spec, patterns), spec.row_count
        )
        program, _ = refine_quadrature(program, typical_thetas, Tolerance(tolerance))
        levels, min_level = dict(program.refinement_levels), QUADRATURE_SIZES.index(min_size)
        for (index, key), level in program.refinement_levels.items():
            finer = levels | {(index, key): min(max(level + 1, min_level), MAX_REFINEMENT_LEVEL)}
            levels = (
                finer
                if replace(program, refinement_levels=finer).count_states(index) <= STATE_BUDGET
                else levels
            )
        compact = [replace(p, output_indices=np.searchsorted(rows, p.rows)) for p in patterns]
        self.program = Program(compact, program.theta_size, len(rows), levels, spec.incomplete)

    def __call__(self, thetas: np.ndarray, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return each complete variable over (rows,), and each other over (draws, rows)."""
        spec = self.spec
        values = {name: column[self.rows] for name, column in spec.values.items()}
        if not spec.incomplete:
            return values
        drawn = self.program.draw_outputs(thetas, rng)
        for index, name in enumerate(spec.incomplete):
            submodel = spec.submodels[name]
            imputed = np.where(np.isnan(values[name]), drawn[:, index], values[name])
            if submodel.family.kernels.quantile is None:
                imputed = np.round(imputed)  # large counts are summed on a non-integer grid
            # A value that the plan dropped has no observed descendant; its submodel draws it.
            if len(dropped := np.flatnonzero(np.isnan(imputed[0]))):
                parents = {parent: values[parent][..., dropped] for parent in submodel.parents}
                groups = spec.groups[self.rows[dropped]]
                imputed[:, dropped] = submodel.draw_values(parents, thetas, groups, rng)
            values[name] = imputed
        return values
