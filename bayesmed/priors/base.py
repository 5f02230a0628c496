"""The interface of a prior distribution."""

import math
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np

from bayesmed.errors import SpecificationError


@dataclass(frozen=True)
class TruncatedDistribution:
    """A frozen SciPy distribution restricted to (lower, upper)."""

    distribution: Any
    lower: float = -math.inf
    upper: float = math.inf

    def ppf(self, probabilities: np.ndarray) -> np.ndarray:
        lower_cdf, upper_cdf = self.distribution.cdf(self.lower), self.distribution.cdf(self.upper)
        return self.distribution.ppf(lower_cdf + (upper_cdf - lower_cdf) * probabilities)

    def logpdf(self, x: np.ndarray) -> np.ndarray:
        mass = self.distribution.cdf(self.upper) - self.distribution.cdf(self.lower)
        is_inside = (self.lower < x) & (x < self.upper)
        return np.where(is_inside, self.distribution.logpdf(x) - np.log(mass), -np.inf)


@dataclass(frozen=True)
class Prior:
    """A distribution truncated to (lower, upper). A subclass's fields are its parameters.

    Attributes
    ----------
    kind : str
        Its name in reports and saved files.
    signatures : dict of str to tuple
        By PreliZ class, the source of each parameter: an attribute's name or a constant. The first
        entry is also the PyMC distribution and its keyword arguments.
    """

    kind: ClassVar[str]
    signatures: ClassVar[Mapping[str, tuple[str | float, ...]]] = {}
    _: KW_ONLY
    lower: float = -math.inf
    upper: float = math.inf

    @property
    def parameters(self) -> dict[str, float]:
        return {name: value for name, value in vars(self).items() if name not in ("lower", "upper")}

    @property
    def transform(self) -> tuple[float, float]:
        """The shift and the scale of the map from the unconstrained coordinate.

        A coordinate of 0 maps to a typical value. With two finite bounds neither is used.
        """
        location, scale, *_ = self.parameters.values()
        if math.isfinite(self.lower):
            return 0.0, max(location - self.lower, 0.5 * scale)
        if math.isfinite(self.upper):
            return 0.0, max(self.upper - location, 0.5 * scale)
        return location, 0.4 * scale

    def to_scipy(self) -> TruncatedDistribution:
        """Convert a proper prior to a SciPy distribution."""
        from scipy import stats

        return TruncatedDistribution(self.freeze_distribution(stats), self.lower, self.upper)

    def freeze_distribution(self, stats: ModuleType) -> Any:
        """Return the untruncated distribution from ``stats``, which is ``scipy.stats``."""
        raise NotImplementedError

    def scale_dispersion(self, factor: float) -> Self:
        """Multiply the dispersion by ``factor``, and keep the location."""
        raise NotImplementedError

    def scale_parameters(self, factor: float) -> Self:
        """Apply ``scale_variable`` to the parameters, but not to the bounds."""
        return self

    def scale_variable(self, factor: float) -> Self:
        """Return the prior of ``factor`` times this variable."""
        scaled = self.scale_parameters(factor)
        return replace(scaled, lower=self.lower * factor, upper=self.upper * factor)

    def find_violation(self) -> str | None:
        """Return the first requirement of a proper distribution that this one does not meet."""
        location, scale, *_ = self.parameters.values()
        if not (math.isfinite(location) and 0 < scale < math.inf):
            return (
                f"a finite location and a positive scale, not {location:g} and {scale:g}. To fix a "
                "coefficient at one value, use fixed="
            )
        if not self.lower < self.upper:
            return f"lower < upper, not ({self.lower:g}, {self.upper:g})"
        return None

    @property
    def is_truncatable(self) -> bool:
        return True

    def truncate_to_support(self, minimum: float, maximum: float, name: str) -> Self:
        """Truncate to the support of the parameter ``name``."""
        lower, upper = max(self.lower, minimum), min(self.upper, maximum)
        is_changed = (lower, upper) != (self.lower, self.upper)
        if lower >= upper or (is_changed and not self.is_truncatable):
            raise SpecificationError(
                f"The prior for {name!r} must lie in ({minimum:g}, {maximum:g})."
            )
        return replace(self, lower=lower, upper=upper)

    @property
    def is_bounded(self) -> bool:
        return math.isfinite(self.lower) or math.isfinite(self.upper)

    def __str__(self) -> str:
        text = f"{self.kind}({', '.join(f'{value:.3g}' for value in self.parameters.values())})"
        return f"{text} on ({self.lower:g}, {self.upper:g})" if self.is_bounded else text
