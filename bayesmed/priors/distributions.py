"""The table of prior distributions. ``kernel.py`` has their log densities."""

import math
import sys
from dataclasses import dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self

from bayesmed.priors.base import Prior

_MAX_LOG_FLOAT = math.log(sys.float_info.max)


@dataclass(frozen=True)
class Flat(Prior):
    """An improper uniform prior. Its fields are only its ``transform``."""

    kind = "flat"
    shift: float = 0.0
    scale: float = 0.4

    @classmethod
    def from_prior(cls, prior: Prior) -> Self:
        """Keep the bounds and the coordinate of ``prior``."""
        return cls(*prior.transform, lower=prior.lower, upper=prior.upper)

    @property
    def transform(self) -> tuple[float, float]:
        return self.shift, self.scale


@dataclass(frozen=True)
class GroupNormal(Prior):
    """A group effect: normal about 0, with the SD in parameter ``sd_index``."""

    kind = "group"
    sd_index: int = 0
    typical_sd: float = 1.0


@dataclass(frozen=True)
class _LocationScale(Prior):
    location: float
    scale: float

    def scale_dispersion(self, factor: float) -> Self:
        return replace(self, scale=self.scale * factor)

    def scale_parameters(self, factor: float) -> Self:
        return replace(self, location=self.location * factor, scale=self.scale * factor)


@dataclass(frozen=True)
class Normal(_LocationScale):
    kind = "normal"
    signatures: ClassVar = {
        "Normal": ("mu", "sigma"),
        "TruncatedNormal": ("mu", "sigma"),
        "HalfNormal": (0, "sigma"),
    }

    def freeze_distribution(self, stats: ModuleType) -> Any:
        return stats.norm(self.location, self.scale)


@dataclass(frozen=True)
class StudentT(_LocationScale):
    kind = "student_t"
    signatures: ClassVar = {
        "StudentT": ("mu", "sigma", "nu"),
        "HalfStudentT": (0, "sigma", "nu"),
        "Cauchy": ("alpha", "beta", 1),
        "HalfCauchy": (0, "beta", 1),
    }
    degrees_of_freedom: float

    def freeze_distribution(self, stats: ModuleType) -> Any:
        return stats.t(self.degrees_of_freedom, self.location, self.scale)

    def find_violation(self) -> str | None:
        if not 0 < self.degrees_of_freedom < math.inf:
            return f"positive, finite degrees of freedom, not nu={self.degrees_of_freedom:g}"
        return super().find_violation()


@dataclass(frozen=True)
class Laplace(_LocationScale):
    kind = "laplace"
    signatures: ClassVar = {"Laplace": ("mu", "b")}

    def freeze_distribution(self, stats: ModuleType) -> Any:
        return stats.laplace(self.location, self.scale)


@dataclass(frozen=True)
class LogNormal(Prior):
    kind = "lognormal"
    signatures: ClassVar = {"LogNormal": ("mu", "sigma")}
    log_location: float
    log_scale: float

    @property
    def transform(self) -> tuple[float, float]:
        return 0.0, math.exp(self.log_location)

    def freeze_distribution(self, stats: ModuleType) -> Any:
        return stats.lognorm(self.log_scale, scale=math.exp(self.log_location))

    def scale_dispersion(self, factor: float) -> Self:
        return replace(self, log_scale=self.log_scale * factor)

    def scale_parameters(self, factor: float) -> Self:
        return replace(self, log_location=self.log_location + math.log(factor))

    def find_violation(self) -> str | None:
        if _MAX_LOG_FLOAT < abs(self.log_location) < math.inf:
            return f"mu on the log scale, not mu={self.log_location:g}"
        return super().find_violation()


@dataclass(frozen=True)
class _PositiveParameters(Prior):
    def find_violation(self) -> str | None:
        first, second = self.parameters.values()
        if not (0 < first < math.inf and 0 < second < math.inf):
            return f"positive, finite parameters, not {first:g} and {second:g}"
        return super().find_violation()


@dataclass(frozen=True)
class Gamma(_PositiveParameters):
    kind = "gamma"
    signatures: ClassVar = {"Gamma": ("alpha", "beta"), "Exponential": (1, "lam")}
    shape: float
    rate: float

    @property
    def transform(self) -> tuple[float, float]:
        return 0.0, self.shape / self.rate

    def freeze_distribution(self, stats: ModuleType) -> Any:
        return stats.gamma(self.shape, scale=1 / self.rate)

    def scale_dispersion(self, factor: float) -> Self:
        return replace(self, shape=self.shape / factor**2, rate=self.rate / factor**2)

    def scale_parameters(self, factor: float) -> Self:
        return replace(self, rate=self.rate / factor)


@dataclass(frozen=True)
class Beta(_PositiveParameters):
    """A beta distribution that is rescaled to (lower, upper), not truncated to it."""

    kind = "beta"
    signatures: ClassVar = {
        "Beta": ("alpha", "beta"),
        "BetaScaled": ("alpha", "beta"),
        "Uniform": (1, 1),
    }
    alpha: float
    beta: float

    @property
    def is_truncatable(self) -> bool:
        return self.alpha == self.beta == 1

    def freeze_distribution(self, stats: ModuleType) -> Any:
        return stats.beta(self.alpha, self.beta, self.lower, self.upper - self.lower)

    def scale_dispersion(self, factor: float) -> Self:
        if self.alpha == self.beta == 1:  # a uniform stays uniform, on a scaled interval
            margin = (factor - 1) * (self.upper - self.lower) / 2
            return replace(self, lower=self.lower - margin, upper=self.upper + margin)
        return replace(self, alpha=self.alpha / factor, beta=self.beta / factor)

    def find_violation(self) -> str | None:
        if self.upper - self.lower == math.inf:
            return f"finite bounds, not ({self.lower:g}, {self.upper:g})"
        return super().find_violation()


# The order defines the kind codes in `kernel.py`.
DISTRIBUTIONS: dict[str, type[Prior]] = {
    distribution.kind: distribution
    for distribution in (Flat, Normal, StudentT, Laplace, LogNormal, Gamma, Beta, GroupNormal)
}
