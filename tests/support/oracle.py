"""A reference selection model, whose row likelihoods are integrated on dense grids."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.special import expit

import bayesmed as bm
from bayesmed.families.registry import FAMILIES as REGISTRY
from bayesmed.inference.density import Density
from bayesmed.inference.latent import LatentValues
from bayesmed.likelihood.observed import build_marginal_program
from bayesmed.likelihood.refinement import Tolerance, refine_quadrature
from bayesmed.priors.group_transform import GroupTransform
from tests.support.references import REFERENCES

FAMILY_NAMES = list(REGISTRY)


class ReferenceModel:
    """A selection model for t, x, m and y, whose coefficients have bayesmed's names.

    ``mediator`` and ``outcome`` are keys of ``REFERENCES``; ``changes`` overrides coefficients.
    """

    def __init__(self, mediator, outcome, assumption, changes=None):
        self.families, self.assumption = {"m": mediator, "y": outcome}, assumption
        self._references = {name: REFERENCES[family] for name, family in self.families.items()}
        self._incomplete_names = "m" if assumption == "A1" else "my"
        self.coefficients = {"m ~ Intercept": 0.2, "m ~ t": 0.5, "m ~ x": 0.3}
        self.coefficients |= {"y ~ Intercept": 0.1, "y ~ t": 0.3, "y ~ x": 0.2}
        self._add_slope("y", "m", 0.4)
        self._add_slope("y", "t:m", -0.1)
        self.coefficients |= {
            "observed(m) ~ Intercept": 0.4,
            "observed(m) ~ t": 0.3,
            "observed(m) ~ x": 0.2,
        }
        if assumption != "MAR":
            self._add_slope("observed(m)", "m", 0.6)
        if assumption != "A1":
            self.coefficients |= {
                "observed(y) ~ Intercept": 0.3,
                "observed(y) ~ t": 0.2,
                "observed(y) ~ x": -0.3,
            }
            parents = {"A3": "y > 0" if "hurdle" in outcome else "y", "A4": "m"}
            self._add_slope("observed(y)", parents.get(assumption, "observed(m)"), 0.7)
        self._auxiliary_names = set()
        for name, reference in self._references.items():
            for key, value in reference.auxiliary.items():
                by_suffix = {"[0]": value[0], "[1]": value[1]} if np.ndim(value) else {"": value}
                added = {f"{name} ~ {key}{suffix}": v for suffix, v in by_suffix.items()}
                self.coefficients |= added
                self._auxiliary_names.update(added)
        self.coefficients |= changes or {}

    def _add_slope(self, response, term, slope):
        name = f"{response} ~ {term}"
        if self.families.get(term.split(":")[-1]) == "categorical":
            self.coefficients |= {f"{name}[1]": slope, f"{name}[2]": -slope}
        else:
            self.coefficients[name] = slope

    def expand_coefficients(self):
        """Return ``coefficients`` with both predictors of each hurdle or categorical family."""
        named = dict(self.coefficients)
        for name, family in self.families.items():
            if family != "categorical" and "hurdle" not in family:
                continue
            first, second = (
                (f"{name}[1]", f"{name}[2]") if family == "categorical" else (name, f"{name} > 0")
            )
            for term, value in self._get_terms(name).items():
                del named[f"{name} ~ {term}"]
                named |= {
                    f"{first} ~ {term}": value,
                    f"{second} ~ {term}": (term == "Intercept") - value / 2,
                }
        return named

    def _get_terms(self, response):
        return {
            name.removeprefix(f"{response} ~ "): value
            for name, value in self.coefficients.items()
            if name.startswith(f"{response} ~ ") and name not in self._auxiliary_names
        }

    def compute_predictor(self, response, values):
        def evaluate_factor(factor):
            if factor.endswith("]"):
                return values[factor[0]] == int(factor[2])
            if factor == "y > 0":
                return values["y"] > 0
            return 1.0 if factor == "Intercept" else values[factor]

        total = 0.0
        for term, product in self._get_terms(response).items():
            for factor in term.split(":"):
                product = product * evaluate_factor(factor)
            total = total + product
        return total

    def make_distribution(self, name, values):
        """Return the distribution of ``name`` given its parents' ``values``."""
        reference, aux = self._references[name], {}
        for key, default in reference.auxiliary.items():
            if np.ndim(default):
                by_arm = [self.coefficients[f"{name} ~ {key}[{arm}]"] for arm in (0, 1)]
                aux[key] = np.where(values["t"], by_arm[1], by_arm[0])
            else:
                aux[key] = self.coefficients[f"{name} ~ {key}"]
        return reference.make_distribution(np.asarray(self.compute_predictor(name, values)), **aux)

    def simulate_data(self, row_count, seed):
        rng = np.random.default_rng(seed)
        values = {"t": rng.integers(2, size=row_count), "x": rng.standard_normal(row_count)}
        for name in "my":
            values[name] = self.make_distribution(name, values).rvs(random_state=rng).astype(float)
        data = pd.DataFrame(values)
        for name in self._incomplete_names:
            indicator = f"observed({name})"
            probability = expit(self.compute_predictor(indicator, values))
            values[indicator] = rng.random(row_count) < probability
            data[name] = data[name].where(values[indicator])
        return data

    def compute_joint_density(self, row, grid_size=1201):
        """Return the joint density times the grid's weights, over (m, y), and the grid's values."""
        values, density = {"t": row.t, "x": row.x}, 1.0
        for name, shape in (("m", (-1, 1)), ("y", (1, -1))):
            value, reference = getattr(row, name), self._references[name]
            nodes, weights = reference.make_grid(grid_size) if np.isnan(value) else (value, 1.0)
            values[name] = np.reshape(nodes, shape)
            values[f"observed({name})"] = not np.isnan(value)
            conditional = self.make_distribution(name, values).pdf(values[name])
            density = density * np.reshape(weights, shape) * conditional
        for name in self._incomplete_names:
            sign = 2 * values[f"observed({name})"] - 1
            density = density * expit(sign * self.compute_predictor(f"observed({name})", values))
        return density, values

    def integrate_row_log_likelihoods(self, data, grid_size=1201):
        return np.array(
            [
                np.log(self.compute_joint_density(row, grid_size)[0].sum())
                for row in data.itertuples()
            ]
        )

    def simulate_effects(self, x, seed=0, replicate_count=4000):
        """Return the NIE and the NDE, from counterfactuals with common random numbers."""
        x = np.tile(x, replicate_count)

        def simulate_mean(outcome_arm, mediator_arm):
            mediator = self.make_distribution("m", {"t": mediator_arm, "x": x})
            m = mediator.rvs(random_state=np.random.default_rng(seed))
            outcome = self.make_distribution("y", {"t": outcome_arm, "x": x, "m": m})
            y = outcome.rvs(random_state=np.random.default_rng(seed + 1))
            return np.mean(y == 2) if self.families["y"] == "categorical" else y.mean()

        treated, crossed, control = simulate_mean(1, 1), simulate_mean(1, 0), simulate_mean(0, 0)
        return {"nie": treated - crossed, "nde": crossed - control}

    def make_model(self, data, **changes):
        references = self._references.items()
        arguments = {
            "missingness": self.assumption,
            "family": self.families,
            "bounds": {name: r.bounds for name, r in references if r.bounds},
            "priors": {f"{name} ~ {k}": v for name, r in references for k, v in r.priors.items()},
        }
        return bm.Model(data, "t", "m ~ t + x", "y ~ t * m + x", **arguments | changes)


def make_theta(model, named):
    """Return θ, of shape (1, parameters). ``named`` may omit only the default terms."""
    entries = model.spec.parameters.entries
    defaults = {e.name: e.fixed for e in entries if e.role in ("constant", "structural")}
    defaults |= {e.name: 0.0 for e in entries if "~ by_arm(" in e.name or e.role == "adjustment"}
    if not model.arguments.scale:
        defaults |= {e.name: 0.0 for e in entries if e.role == "shape"}
    named = defaults | dict(named)
    assert {entry.name for entry in entries} == set(named)
    return np.array([[named[entry.name] for entry in entries]], dtype=float)


def compute_row_log_likelihoods(model, named, tolerance=1e-8):
    """Return each row's log likelihood from the compiled kernel."""
    theta = make_theta(model, named)
    return refine_quadrature(build_marginal_program(model.spec), theta, Tolerance(tolerance))[
        0
    ].evaluate_rows(theta)[0]


def select_rows_by_pattern(data, row_count=2):
    """Return the first ``row_count`` rows of each missingness pattern of m and y."""
    return data.groupby([data["m"].isna(), data["y"].isna()]).head(row_count)


def is_consistent_with_truth(table, truth, sds=3.5):
    """Whether each true value lies within ``sds`` posterior SDs of its estimate."""
    z = {
        name: (table.loc[name, "mean"] - value) / table.loc[name, "sd"]
        for name, value in truth.items()
    }
    assert all(abs(value) < sds for value in z.values()), z
    return True


def is_same_posterior(a, b, tolerance=0.25):
    """Whether summaries match to a fraction of a posterior SD; limits are noisier than means."""
    differences = (
        (a[["mean", "lower", "upper"]] - b[["mean", "lower", "upper"]].to_numpy())
        .abs()
        .div(b["sd"].clip(lower=1e-9).to_numpy(), axis=0)  # a profiled parameter has an SD of 0
    )
    assert (differences["mean"] < tolerance).all() and (differences < 2.4 * tolerance).all(
        axis=None
    ), differences
    return True


def randomize_group_transform(density, rng):
    if not density.parameters.group_indices.size:
        return density
    transform = GroupTransform.create_noncentered(**density.parameters.group_layout)
    roots = rng.standard_normal(transform.information.shape)
    transform = replace(
        transform,
        information=roots @ roots.mT,
        scores=0.3 * rng.standard_normal(transform.scores.shape),
        typical_sds=rng.uniform(0.3, 0.6, len(transform.sd_indices)),
    )
    return replace(density, group_transform=transform)


def assert_gradient_matches(model, latent=False):
    spec, rng = model.spec, np.random.default_rng(0)
    density = Density(spec.parameters, build_marginal_program(spec), spec.weights)
    density = randomize_group_transform(density, rng)
    point = 0.1 * rng.standard_normal(density.free_count)
    density, _ = density.refine_quadrature(point, tolerance_multiplier=1e-5)
    if latent:
        density = LatentValues.from_strategy(spec, density, "latent").build_joint_density(density)
        assert density.latent_count
        point = np.append(point, 0.3 * rng.standard_normal(density.latent_count))
        density, _ = density.refine_quadrature(point, tolerance_multiplier=1e-5)
    steps = 1e-5 * np.eye(len(point))
    expected = (density(point + steps).log_posterior - density(point - steps).log_posterior) / 2e-5
    np.testing.assert_allclose(
        density(point, gradient=True).gradient[0], expected, atol=2e-3, rtol=1e-4
    )
