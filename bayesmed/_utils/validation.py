"""Validation of arguments and of optional dependencies."""

from collections.abc import Iterable
from importlib.util import find_spec

import numpy as np

from bayesmed._utils.messages import suggest_choices
from bayesmed.errors import LimitError, SpecificationError


def require_choice(argument: str, value: object, choices: Iterable[object]) -> None:
    """Raise ``SpecificationError`` unless ``value`` is in ``choices``."""
    choices = list(choices)
    if value not in choices:
        raise SpecificationError(
            f"{argument}={value!r} is not known. {suggest_choices(value, choices)}"
        )


def require_count(argument: str, value: object, minimum: int = 1, maximum: int = 10**8) -> None:
    """Raise unless ``value`` is an integer from ``minimum`` to ``maximum``, inclusive."""
    if isinstance(value, bool) or not hasattr(value, "__index__") or value.__index__() < minimum:
        raise SpecificationError(f"{argument}={value!r} must be an integer of at least {minimum}.")
    if value.__index__() > maximum:
        raise LimitError(f"{argument}={value!r} exceeds the limit of {maximum:,}.")


def require_extra(feature: str, package: str, extra: str) -> None:
    """Raise ``ModuleNotFoundError`` if the optional ``package`` is not installed."""
    if find_spec(package) is None:
        raise ModuleNotFoundError(
            f"{feature} needs {package}, from the extra bayesmed[{extra}]. Install it with "
            f"`pip install {package}`.",
            name=package,
        )


def resolve_seed(random_seed: int | np.random.Generator | None) -> int:
    """Return an integer seed, drawn from the generator or from system entropy if necessary."""
    if random_seed is None or isinstance(random_seed, np.random.Generator):
        return int(np.random.default_rng(random_seed).integers(2**31))
    require_count("random_seed", random_seed, minimum=0, maximum=2**128)
    return int(random_seed)


def require_probability(name: str, value: object) -> None:
    """Raise ``SpecificationError`` unless ``value`` is a float strictly between 0 and 1."""
    if not (isinstance(value, float) and 0 < value < 1):
        raise SpecificationError(f"{name}={value!r} must lie in (0, 1), such as 0.95.")
