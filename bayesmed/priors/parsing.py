"""Convert a user's prior to a ``Prior``."""

from collections.abc import Mapping, Set
from typing import Any

from bayesmed.errors import SpecificationError
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import DISTRIBUTIONS, Normal

_CLASS_BY_PRELIZ_NAME = {name: cls for cls in DISTRIBUTIONS.values() for name in cls.signatures}


def is_distribution(value: Any) -> bool:
    """Whether a value is a distribution object, as opposed to numbers."""
    return isinstance(value, Prior) or type(value).__module__.startswith("preliz")


def parse_prior(value: Any, name: str) -> Prior:
    """Read a PreliZ distribution, or a normal's ``(mean, sd)``, for the parameter ``name``."""
    try:
        if isinstance(value, Prior):
            prior = value
        elif is_distribution(value):
            distribution = _CLASS_BY_PRELIZ_NAME[type(value).__name__]
            sources = distribution.signatures[type(value).__name__]
            parameters = [float(getattr(value, s) if isinstance(s, str) else s) for s in sources]
            lower, upper = map(float, value.support)
            prior = distribution(*parameters, lower=lower, upper=upper)
        elif isinstance(value, str | bytes | Set | Mapping):
            raise TypeError("not an ordered pair of numbers")
        else:
            mean, sd = value
            prior = Normal(float(mean), float(sd))
    except (KeyError, AttributeError, TypeError, ValueError) as error:
        raise SpecificationError(
            f"The prior for {name!r} must be a (mean, sd) pair or one of these PreliZ "
            f"distributions, with its parameters set: {', '.join(_CLASS_BY_PRELIZ_NAME)}."
        ) from error
    if violation := prior.find_violation():
        raise SpecificationError(f"The prior for {name!r} needs {violation}.")
    return prior
