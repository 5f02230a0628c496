"""Random model specifications with small, ill-conditioned data sets.

A seed identifies a case. Changing the order of the draws changes every case, including the
regression seeds in ``tests/api/test_specification_properties.py``.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import preliz as pz
from scipy.special import expit

import bayesmed as bm

# By data type, the families that accept it. None selects the default family.
_FAMILIES_BY_TYPE: dict[str, tuple[str | None, ...]] = {
    "real": (None, None, None, "gaussian", "student_t", "sinh_arcsinh", "sinh_arcsinh_by_arm"),
    "positive": (None, None, "lognormal", "gamma"),
    "semicontinuous": (None, None, "hurdle_gamma", "hurdle_lognormal"),
    "censored": (None, None, None, "gaussian", "sinh_arcsinh"),
    "tied": (None, "flexible"),
    "proportion": (None, "beta"),
    "count": (None, "flexible", "poisson", "negative_binomial"),
    "successes": ("flexible", "binomial", "beta_binomial"),
    "binary": (None, None, "bernoulli_probit"),
    "ordinal": (None,),
    "nominal": (None,),
}
_DISCRETE_TYPES = ("binary", "ordinal", "nominal")
_FAMILIES_WITHOUT_SCALE = ("poisson", "binomial", "hurdle_gamma", "hurdle_lognormal")
_PRIORS = (
    (0.0, 0.01),
    (3.0, 100.0),
    pz.HalfStudentT(3, 1),
    pz.HalfCauchy(1),
    pz.HalfNormal(1),
    pz.StudentT(3, 0, 1),
    pz.Laplace(0, 1),
    pz.Uniform(-1, 2),
    pz.Gamma(2, 1),
    pz.LogNormal(0, 1),
    pz.TruncatedNormal(0, 1, -2, 0),
)

# From this seed on, cases also have surveys, auxiliary variables, splines and dropout.
FIRST_EXTENDED_SEED = 10_000


@dataclass(frozen=True)
class Case:
    """The arguments of ``Model`` and of ``Model.fit``."""

    seed: int
    data: pd.DataFrame
    arguments: dict[str, Any]
    fit_options: dict[str, Any]


def draw_case(seed: int) -> Case:
    """Draw the data, the model and the sampler settings that ``seed`` identifies."""
    return _CaseBuilder(seed).build_case()


class _CaseBuilder:
    def __init__(self, seed: int) -> None:
        self.seed, self.rng = seed, np.random.default_rng(seed)
        self.row_count = self.choose_option((12, 12, 15, 20, 30, 50, 80, 150, 250))
        self.data = pd.DataFrame(index=range(self.row_count))
        self.arguments: dict[str, Any] = {"family": {}, "bounds": {}, "scale": {}}
        self.types: dict[str, str] = {}
        self.predictor = np.zeros(self.row_count)  # of the next variable

    def choose_option(self, options: Sequence[Any]) -> Any:
        return options[self.rng.integers(len(options))]

    def draw_bool(self, probability: float) -> bool:
        return bool(self.rng.random() < probability)

    def draw_extension(self, probability: float) -> bool:
        """Draw a bool. It is False for the lower seeds, whose cases are regression tests."""
        return self.seed >= FIRST_EXTENDED_SEED and self.draw_bool(probability)

    def build_case(self) -> Case:
        covariates = self.add_baseline()
        confounders = ["z"] if self.draw_bool(0.12) else []
        mediators = ["m", "m2"] if self.draw_bool(0.15) else ["m"]
        names = [*confounders, *mediators, "y"]
        parents = {name: names[:i] for i, name in enumerate(names)}
        if "m2" in names and self.draw_extension(0.5):  # parallel mediators
            parents["m2"] = confounders
        formulas = {name: self.add_submodel(name, parents[name], covariates) for name in names}
        if self.draw_extension(0.08):
            data_type = self.choose_option(("real", "binary"))
            proxy = self.convert_latent(self.predictor / self.predictor.std(), data_type)
            is_observed = self.rng.random(self.row_count) < self.choose_option((1, 0.7))
            self.data["proxy"] = np.where(is_observed, proxy, np.nan)
            self.arguments["auxiliary"] = "proxy"
        self.arguments |= {
            "treatment": "t",
            "post_treatment": [formulas[name] for name in confounders] or None,
            "mediator": [formulas[name] for name in mediators],
            "outcome": formulas["y"],
            "missingness": self.draw_mechanism(self.mask_values(names, covariates)),
        }
        if self.draw_bool(0.2):
            coefficient = self.choose_option(("m ~ t", "y ~ t", "y ~ m"))
            self.arguments["priors"] = {coefficient: self.choose_option(_PRIORS)}
        elif self.draw_bool(0.08):
            coefficient = self.choose_option(("m ~ t", "y ~ m", "y ~ Intercept"))
            self.arguments["fixed"] = {coefficient: self.choose_option((0.0, 1.0))}
        options = {"draws": 30, "tune": 40, "chains": self.choose_option((1, 2))}
        options["method"] = self.choose_option(("laplace", "hmc", "nuts"))
        if options["method"] == "nuts" and self.draw_bool(0.15):
            options["missing"] = "latent"
        return Case(self.seed, self.data, self.arguments, options)

    def add_baseline(self) -> list[str]:
        """Add the treatment and the design columns, and return the covariates."""
        rng, row_count, data = self.rng, self.row_count, self.data
        design = self.choose_option(("balanced",) * 5 + ("unbalanced", "three arms", "dose"))
        order = rng.permutation(row_count)
        data["t"] = {
            "balanced": order % 2,
            "unbalanced": (order < max(2, row_count // 12)).astype(int),
            "three arms": np.array(["a", "b", "c"])[order % 3],
            "dose": rng.uniform(0, 2, row_count),
        }[design]
        self.arguments["contrast"] = {"three arms": ("a", "c"), "dose": (0.5, 1.5)}.get(design)
        self.predictor += 0.7 * (order % 3 == 2 if design == "three arms" else data["t"].to_numpy())
        data["exposure"] = rng.uniform(0.5, 3, row_count)
        data["trials"] = rng.integers(5, 12, row_count)
        data["instrument"] = rng.normal(size=row_count)
        if self.draw_bool(0.15):
            data["site"] = rng.integers(self.choose_option((2, 4, 10)), size=row_count)
            self.predictor += 0.5 * np.sin(data["site"].to_numpy())
            self.arguments |= {"groups": "site", "group_slopes": self.draw_bool(0.3)}
        if self.draw_bool(0.15):
            weights = rng.lognormal(0, self.choose_option((0.3, 3)), row_count)
            data["weight"] = weights * (rng.random(row_count) > self.choose_option((0, 0.1)))
            self.arguments["weights"] = "weight"
        if self.draw_extension(0.1):
            data["cluster"] = rng.integers(self.choose_option((3, 8, 30)), size=row_count)
            self.arguments["clusters"] = "cluster"
        if self.draw_extension(0.05):
            data["stratum"] = rng.integers(self.choose_option((2, 6)), size=row_count)
            self.arguments["strata"] = "stratum"
        covariates = ["x", "x2"][: self.choose_option((0, 1, 1, 1, 2))]
        for name in covariates:
            latent = rng.normal(size=row_count)
            self.types[name] = self.choose_option(("real", "real", "tied", "binary", "nominal"))
            data[name] = self.convert_latent(latent, self.types[name])
            self.predictor += 0.4 * latent
        return covariates

    def add_submodel(self, name: str, parents: list[str], covariates: list[str]) -> str:
        """Add a column that depends on the preceding ones, and return its formula."""
        types = [*_FAMILIES_BY_TYPE, "real", "real", "binary", "censored"]
        data_type = self.choose_option([t for t in types if (name, t) != ("y", "nominal")])
        family = self.choose_option(_FAMILIES_BY_TYPE[data_type])
        # A small error causes separation in a discrete variable and collinearity in a numeric one.
        error_sd = self.choose_option((1.0,) * 6 + (1e-3, 0.0))
        latent = self.predictor + error_sd * self.rng.normal(size=self.row_count)
        latent = (latent - latent.mean()) / latent.std()
        self.predictor = self.predictor + 0.5 * latent
        self.types[name], self.data[name] = data_type, self.convert_latent(latent, data_type)
        if family:
            self.arguments["family"][name] = family
        if bounds := self.draw_bounds(name, family):
            self.arguments["bounds"][name] = bounds
        is_numeric = data_type not in _DISCRETE_TYPES
        if is_numeric and family not in _FAMILIES_WITHOUT_SCALE and self.draw_bool(0.15):
            self.arguments["scale"][name] = self.choose_option(("t", "1", *covariates, *parents))
        terms = ["t", *map(self.draw_term, (*parents, *covariates))]
        if is_numeric and self.draw_bool(0.12):
            is_rate = data_type in ("count", "positive", "semicontinuous")
            terms.append("offset(log(exposure))" if is_rate else "offset(exposure)")
        return f"{name} ~ {' + '.join(terms)}"

    def convert_latent(self, latent: np.ndarray, data_type: str) -> Any:
        """Map standardised values to a column of ``data_type``."""
        if data_type == "binary":
            return (latent > np.quantile(latent, self.choose_option((0.4, 0.4, 0.85)))) * 1.0
        if data_type in _DISCRETE_TYPES:
            labels = np.array(["a", "b", "c"])[np.digitize(latent, (-0.5, 0.6))]
            return pd.Categorical(labels, ordered=data_type == "ordinal")
        if self.draw_bool(0.15):
            is_outlier = np.arange(self.row_count) == self.rng.integers(self.row_count)
            outlier = self.choose_option((30, -1e4)) if data_type in ("real", "tied") else 9
            latent = np.where(is_outlier, outlier, latent)
        unit = self.choose_option((1.0,) * 6 + (1e-6, 1e6))
        match data_type:
            case "real":
                return unit * (latent + self.choose_option((0, 0, 0, 1e3)))
            case "positive":
                return unit * np.exp(latent)
            case "semicontinuous":
                return unit * np.exp(latent) * (latent > self.choose_option((-0.5, 0.7)))
            case "censored":
                return np.clip(50 + self.choose_option((20, 50, 150)) * latent, 0, 100)
            case "tied":
                return np.where(abs(latent) < self.choose_option((0.4, 1.2)), 0, latent.round(1))
            case "proportion":
                return expit(self.choose_option((1, 3)) * latent)
            case "count":
                return self.rng.poisson(self.choose_option((0.5, 5, 200)) * np.exp(latent / 1.5))
            case _:
                return self.rng.binomial(self.data["trials"], expit(latent))

    def draw_bounds(self, name: str, family: str | None) -> tuple[Any, Any] | None:
        """Draw bounds that the data may reach on both sides, on one, or on neither."""
        data_type, column = self.types[name], self.data[name]
        if family in ("binomial", "beta_binomial"):
            return 0, self.choose_option((11, "trials"))
        if data_type == "censored" and self.draw_bool(0.7):
            return self.choose_option(((0, 100), (0, None), (None, 100), (-50, 1000)))
        is_censorable = family in (None, "flexible", "gaussian", "lognormal", "sinh_arcsinh")
        if data_type in _DISCRETE_TYPES or not is_censorable or not self.draw_bool(0.2):
            return None
        lower, upper = float(column.min()), float(column.max())
        distant_upper = upper + 100 * (upper - lower)
        return self.choose_option(
            ((lower, upper), (lower, None), (None, distant_upper), (None, None))
        )

    def draw_term(self, name: str) -> str:
        options = [name] * 5 + [f"t * {name}"] * 2
        if self.types[name] not in _DISCRETE_TYPES:
            is_spline = self.draw_extension(0.5)
            options.append(f"ns({name}, df=2)" if is_spline else f"{name} + I({name}**2)")
        if self.types[name] in ("positive", "semicontinuous"):
            logarithm = "log1p" if self.draw_extension(0.5) else "log"
            options += [f"{logarithm}({name})", f"log({name})", f"sqrt({name})"]
        return self.choose_option(options)

    def mask_values(self, names: list[str], covariates: list[str]) -> list[str]:
        """Set values to missing, and return the ``names`` that are then incomplete."""
        pattern = self.choose_option(("random",) * 5 + ("none", "joint", "disjoint", "separated"))
        pattern = "monotone" if self.draw_extension(0.1) else pattern
        rate, common_uniform = self.choose_option((0.1, 0.25, 0.5)), self.rng.random(self.row_count)
        for name in names if pattern != "none" else ():
            masks = {
                "random": self.rng.random(self.row_count) < rate * self.draw_bool(0.75),
                "joint": common_uniform < rate,
                "monotone": common_uniform < rate * (1 + names.index(name)) / len(names),
                "disjoint": (common_uniform < 0.5) == (name == "y"),  # no row is complete
                "separated": self.predictor > np.quantile(self.predictor, 1 - rate),
            }
            self.data[name] = self.data[name].mask(masks[pattern])
        for name, probability in (*((name, 0.15) for name in covariates), ("t", 0.04)):
            if self.draw_bool(probability):
                self.data[name] = self.data[name].mask(self.rng.random(self.row_count) < 0.15)
        return [name for name in names if self.data[name].isna().any()]

    def draw_mechanism(self, incomplete: list[str]) -> Any:
        options: list[Any] = ["A2", "A3", "A4", "MAR", "MAR", "complete_case"]
        if not incomplete:
            return self.choose_option(options)
        name = self.choose_option(incomplete)
        delta = self.choose_option((0.5, -3.0, pz.Normal(0, 1)))
        options += [
            "A2" if "y" in incomplete else "A1",
            {variable: f"t + {variable}" for variable in incomplete},
            bm.Heckman(name, exclusion=self.choose_option(("instrument", ()))),
            bm.Heckman(name, exclusion="instrument"),
            bm.PatternMixture({name: delta}),
        ]
        return self.choose_option(options)
