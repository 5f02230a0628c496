"""Exact discrete populations as weighted rows, with their effects by direct summation."""

from itertools import product

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.tree import DecisionTreeRegressor

import bayesmed as bm


class SaturatedRiesz:
    """The exact minimiser of the Riesz loss over all functions of binary features."""

    def fit(self, X, sample_weight, X_shifted, shifted_weight):
        cell_count = 2 ** X.shape[1]
        totals = np.bincount(self.encode_cells(X), sample_weight, cell_count)
        self.values = np.bincount(self.encode_cells(X_shifted), shifted_weight, cell_count) / totals
        return self

    def predict(self, X):
        return self.values[self.encode_cells(X)]

    def encode_cells(self, X):
        return X.round().astype(int) @ 2 ** np.arange(X.shape[1])


class ConstantRiesz:
    """A misspecified representer, which ignores the features."""

    def fit(self, X, sample_weight, X_shifted, shifted_weight):
        self.value = shifted_weight.sum() / sample_weight.sum()
        return self

    def predict(self, X):
        return np.full(len(X), self.value)


SATURATED = {"learners": DecisionTreeRegressor(), "riesz_learners": SaturatedRiesz(), "folds": 2}


def compute_mass(value, logit):
    return expit(np.where(value == 1, logit, -logit))


def compute_z_mass(z, t, x):
    return compute_mass(z, -0.5 + 0.9 * t - 0.7 * x + 0.4 * t * x)


def compute_m_mass(m, t, z, x):
    return compute_mass(m, -0.8 + 0.8 * t + 0.9 * z + 0.6 * x - 0.7 * t * z)


def compute_y_mean(t, z, m, x):
    return expit(-1.6 + 0.4 * t + 0.7 * z + 2.6 * m + 0.5 * x - 0.9 * z * m + 0.5 * t * m * x)


def enumerate_population(arm_count=2):
    """Return every combination of binary x, z, m and y with each arm t, and its probability w."""
    cells = pd.DataFrame(product(range(arm_count), *[(0, 1)] * 4), columns=list("txzmy"))
    t, x, z, m, y = cells.to_numpy().T
    arm_weights = np.exp((0.9 * x - 0.4) * np.arange(arm_count)[:, None])
    arm_mass = arm_weights[t, np.arange(len(t))] / arm_weights.sum(axis=0)
    mass = arm_mass * compute_z_mass(z, t, x) * compute_m_mass(m, t, z, x)
    return cells.assign(w=0.5 * mass * np.abs(1 - y - compute_y_mean(t, z, m, x)))


def compute_true_mean(cells, outcome, mediator, confounder, twin=None):
    """φ, or ψ if ``twin`` is given. Each argument is an arm, or an arm for each of ``cells``."""
    x, total = cells["x"], 0.0
    for z, m, z_twin in product((0, 1), repeat=3):
        twin_mass = z == z_twin if twin is None else compute_z_mass(z_twin, twin, x)
        mass = compute_z_mass(z, confounder, x) * compute_m_mass(m, mediator, z, x) * twin_mass
        total += np.sum(cells["w"] * mass * compute_y_mean(outcome, z_twin, m, x))
    return total


def compute_natural_effects(cells):
    """The NIE and the NDE through m alone, by the mediation formula on the table of ``cells``."""
    mass = cells.groupby(list("txmy"))["w"].sum().to_numpy().reshape(2, 2, 2, 2)
    mediator_mass = mass.sum(axis=3) / mass.sum(axis=(2, 3))[..., None]
    outcome_mean = mass[..., 1] / mass.sum(axis=3)
    theta = np.einsum("axm,bxm,x->ab", outcome_mean, mediator_mass, mass.sum(axis=(0, 2, 3)))
    return np.array([theta[1, 1] - theta[1, 0], theta[1, 0] - theta[0, 0]])


def mask_values(cells, name, logit):
    """Split each cell into respondents and non-respondents, with the indicator ``has_<name>``."""
    parts = [
        cells.assign(w=cells["w"] * compute_mass(status, logit), **{f"has_{name}": status})
        for status in (0, 1)
    ]
    return pd.concat(parts, ignore_index=True)


def make_population_model(cells, copy_count=4, **arguments):
    """Model copies of ``cells``. Each is a cluster, so every training set is the population."""
    masked = [name for name in "zmy" if f"has_{name}" in cells]
    cells = cells.assign(**{name: cells[name].where(cells[f"has_{name}"] == 1) for name in masked})
    data = pd.concat([cells.assign(copy=index) for index in range(copy_count)], ignore_index=True)
    defaults = {"mediator": "m ~ t + x", "outcome": "y ~ t + m + x"}
    return bm.Model(data, "t", **defaults | arguments, weights="w", clusters="copy")
