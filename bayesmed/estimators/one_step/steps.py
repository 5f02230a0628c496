"""A counterfactual mean as a sequence of nested regressions, and the treatment at each."""

from dataclasses import dataclass
from itertools import groupby, pairwise

import numpy as np
from scipy.spatial import KDTree

from bayesmed.effects.estimands import Intervention
from bayesmed.errors import SpecificationError
from bayesmed.estimators.one_step.cross_fitting import CrossFitter
from bayesmed.estimators.one_step.sample import Sample
from bayesmed.specification.roles import Roles

# The key of a dose that stays at its observed value.
OBSERVED = "observed"
_MAX_UNEXPLAINED_VARIANCE = 0.02  # the proportion under which one regime determines the other


@dataclass(frozen=True)
class Step:
    """One regression, and the point at which it is evaluated.

    Attributes
    ----------
    inputs : tuple of str
        The downstream variables that it conditions on, besides the treatment and the covariates.
    treatment : str
        The key in ``Regimes.treatments`` of the treatment at which it is evaluated.
    uses_twin : bool
        Whether it is evaluated at twins of the post-treatment confounders.
    """

    inputs: tuple[str, ...]
    treatment: str
    uses_twin: bool = False


@dataclass(frozen=True)
class Chain:
    """Steps from the outermost regression to the outcome's, averaged over one subset of rows."""

    subset: str
    steps: tuple[Step, ...]


class Regimes:
    """Translates interventions to chains.

    With arms, the rows are partitioned by the pair of arms that the two regimes assign them, and
    each subset has a chain of constant treatments.

    With a dose, a row in an inner regression represents the units to which the previous step's
    regime assigns that row's observed dose. The same regime then leaves the dose unchanged, and the
    other regime's dose is the one that those units would receive.

    Attributes
    ----------
    treatments : dict of str to ndarray of shape (rows,)
        Coded treatments by key.
    subsets : dict of str to ndarray of bool
    """

    def __init__(self, sample: Sample, fitter: CrossFitter, rng: np.random.Generator) -> None:
        self._sample, self._fitter, self._rng = sample, fitter, rng
        self._values = np.array([regime.values for regime in sample.spec.contrast])
        self._arm_keys: dict[str, list[str]] = {}
        self._is_determined = True
        self.treatments: dict[str, np.ndarray] = {}
        self.subsets = {"all rows": np.ones(sample.row_count, bool)}
        if not (levels := sample.treatment.levels):
            self.treatments = {OBSERVED: sample.treatment.values}
            self.treatments |= dict(zip(("control", "treated"), self._values, strict=True))
            return
        self.subsets = {}
        for pair in np.unique(self._values, axis=1).T:
            keys = [str(levels[int(code)]) for code in pair]
            self.treatments |= {
                k: np.full(sample.row_count, c) for k, c in zip(keys, pair, strict=True)
            }
            self._arm_keys[subset := " to ".join(keys)] = keys
            self.subsets[subset] = (pair == self._values.T).all(axis=1)

    def build_chains(self, intervention: Intervention) -> list[Chain]:
        """Return the chains whose values sum to the mean outcome under ``intervention``."""
        inputs, sides = zip(*_list_levels(intervention, self._sample.spec.roles), strict=True)
        if self._arm_keys:
            keys = {name: [pair[side] for side in sides] for name, pair in self._arm_keys.items()}
        else:
            keys = {"all rows": self._list_dose_keys(sides)}
        twin_flags = [False] * (len(sides) - 1) + [intervention.twin is not None]
        return [Chain(name, tuple(map(Step, inputs, k, twin_flags))) for name, k in keys.items()]

    def _list_dose_keys(self, sides: tuple[int, ...]) -> list[str]:
        keys = [("control", "treated")[sides[0]]]
        for previous, side in pairwise(sides):
            keys.append(OBSERVED if side == previous else self._add_counterpart(side))
        if sum(a != b for a, b in pairwise(sides)) > 1 and not self._is_determined:
            raise SpecificationError(
                "With a dose, the one-step estimator supports organic effects and recanting twins "
                "only if each regime in contrast= determines the other, as a shift does. Use "
                "kind='interventional', or Model.fit."
            )
        return keys

    def _add_counterpart(self, side: int) -> str:
        """Draw regime ``side``'s dose, given that the other regime's is the row's observed dose."""
        key = ("control given treated", "treated given control")[side]
        if key in self.treatments:
            return key
        sample, (target, given) = self._sample, self._values[[side, 1 - side]]
        features = sample.make_features(sample.covariates, given)
        query = sample.make_features(sample.covariates).matrix
        masks, is_constant = self._fitter.is_held_out, np.ptp(given) == 0
        if is_constant:
            query = features.matrix
        fitted, [predicted] = self._fitter.fit_regression(
            f"dose: {key}",
            features,
            np.broadcast_to(target, masks.shape),
            sample.weights,
            [(query, masks)],
        )
        residuals, doses = target - fitted, self._fitter.select_held_out(predicted)
        if np.mean(residuals**2) > _MAX_UNEXPLAINED_VARIANCE * target.var() + 1e-12:
            self._is_determined = False
            # The noise breaks ties at random. A row must not draw its own residual.
            points = features.matrix + 1e-6 * self._rng.normal(size=query.shape)
            noise = 1e-6 * self._rng.normal(size=query.shape)
            first, second = KDTree(points).query(query + noise, k=2, eps=1.0)[1].T
            doses += residuals[np.where(first == np.arange(len(first)), second, first)]
        self.treatments[key] = target if np.array_equal(given, sample.treatment.values) else doses
        return key


def _list_levels(intervention: Intervention, roles: Roles) -> list[tuple[tuple[str, ...], int]]:
    """Return the inputs and the regime (0 or 1) of each regression, the outermost first."""
    sides = dict.fromkeys(roles.post_treatment, intervention.confounder)
    sides |= dict(zip(roles.mediators, intervention.mediators, strict=True))
    levels: list[tuple[tuple[str, ...], int]] = []
    inputs: tuple[str, ...] = ()
    # Consecutive variables under one regime are integrated out by one regression.
    for side, names in groupby(sides, key=sides.__getitem__):
        levels.append((inputs, side))
        inputs += tuple(names)
    if intervention.twin is not None:
        levels.append((roles.mediators, intervention.twin))
    return [*levels, (inputs, intervention.outcome)]
