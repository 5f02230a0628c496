"""The link, bounds and censoring that map a variable to the latent scale of its errors."""

import math
from dataclasses import dataclass
from enum import IntEnum

import numpy as np


class LinkKind(IntEnum):
    """The function g of a link."""

    IDENTITY = 0
    LOG = 1
    LOGIT = 2


# Beyond this many logits, a proportion rounds to its bound.
MAX_LOGIT = 30.0
# Its exponential exceeds any valid data value, and has a finite fourth power.
_MAX_EXPONENT = 150.0


def compute_bounded_exp(exponent: np.ndarray) -> np.ndarray:
    """Compute ``exp``, saturating so that a draw from an extreme tail stays positive and finite."""
    return np.exp(np.clip(exponent, -_MAX_EXPONENT, _MAX_EXPONENT))


@dataclass(frozen=True)
class Link:
    """The map ``latent = shift + factor * g((value - origin) / width)``."""

    kind: LinkKind = LinkKind.IDENTITY
    origin: float = 0.0
    width: float = 1.0
    shift: float = 0.0
    factor: float = 1.0

    def to_latent(self, values: np.ndarray) -> np.ndarray:
        """Map values to the latent scale."""
        standardized = (values - self.origin) / self.width
        with np.errstate(divide="ignore", invalid="ignore"):
            if self.kind == LinkKind.LOG:
                standardized = np.log(standardized)
            elif self.kind == LinkKind.LOGIT:
                standardized = np.log(standardized / (1 - standardized))
        return self.shift + self.factor * standardized

    def from_latent(self, latent: np.ndarray) -> np.ndarray:
        """Map latent values to the data's units."""
        standardized = (latent - self.shift) / self.factor
        if self.kind == LinkKind.LOG:
            standardized = compute_bounded_exp(standardized)
        elif self.kind == LinkKind.LOGIT:
            standardized = 1 / (1 + np.exp(-np.clip(standardized, -MAX_LOGIT, MAX_LOGIT)))
        return self.origin + self.width * standardized


@dataclass(frozen=True)
class Support:
    """A link, and the values that represent an interval rather than a point.

    Attributes
    ----------
    link : Link
    bounds : (float, float)
        The limits of the scale; infinite where there is none.
    thresholds : (float, float)
        A value beyond a threshold is recorded as that side's bound. Infinite where nothing is
        censored.
    ties : tuple of (float, float, float)
        Each frequent interior value, with the limits of the interval that it represents. A
        density would be unbounded there.
    grid : (float, float)
        A recorded value and the step between such values; the step is 0 if they are continuous.
    """

    link: Link = Link()
    bounds: tuple[float, float] = (-math.inf, math.inf)
    thresholds: tuple[float, float] = (-math.inf, math.inf)
    ties: tuple[tuple[float, float, float], ...] = ()
    grid: tuple[float, float] = (0.0, 0.0)

    @property
    def atoms(self) -> list[float]:
        """The censored bounds, which have positive probability."""
        pairs = zip(self.bounds, self.thresholds, strict=True)
        return [bound for bound, threshold in pairs if math.isfinite(threshold)]

    @property
    def is_identity(self) -> bool:
        """Whether the link is the identity and no bound is censored."""
        return not self.atoms and self.link == Link()

    @property
    def latent_thresholds(self) -> np.ndarray:
        """``thresholds`` on the latent scale."""
        thresholds = np.array(self.thresholds)
        return np.where(np.isfinite(thresholds), self.link.to_latent(thresholds), thresholds)

    def compute_intervals(self, values: np.ndarray) -> np.ndarray:
        """Return latent limits of shape (2, rows), which are equal for an exact observation."""
        limits = np.array([values, values])
        for value, *interval in self.ties:
            limits[:, values == value] = np.array(interval)[:, None]
        limits = self.link.to_latent(limits)
        lower, upper = self.latent_thresholds
        limits[:, values <= self.thresholds[0]] = [[-np.inf], [lower]]
        limits[:, values >= self.thresholds[1]] = [[upper], [np.inf]]
        return limits

    def censor_values(self, values: np.ndarray) -> np.ndarray:
        """Replace the values beyond each threshold by that side's bound."""
        if not self.atoms:
            return values
        values = np.where(values <= self.thresholds[0], self.bounds[0], values)
        return np.where(values >= self.thresholds[1], self.bounds[1], values)

    def round_values(self, values: np.ndarray) -> np.ndarray:
        """Round values to the grid, or to the tie whose interval contains them."""
        for tie, start, stop in self.ties:
            values = np.where((start < values) & (values < stop), tie, values)
        origin, step = self.grid
        if not step:
            return values
        decimals = 8 - math.floor(math.log10(step))  # so that 3 × 0.1 is the recorded 0.3
        rounded = np.round(origin + step * np.round((values - origin) / step), decimals)
        return np.clip(rounded, *self.bounds)
