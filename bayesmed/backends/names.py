"""The names by which the effects find intermediate tensors in a native model or a clone of it."""

import pytensor.tensor as pt

from bayesmed.families.base import Tensor


def format_predictor_name(variable: str, index: int) -> str:
    return f"predictor({variable}, {index})"


def format_auxiliary_name(variable: str, index: int) -> str:
    return f"auxiliary({variable}, {index})"


def format_completed_name(variable: str) -> str:
    return f"completed({variable})"


def format_residual_name(variable: str) -> str:
    return f"residual({variable})"


def make_named_copy(tensor: Tensor, name: str) -> Tensor:
    """Return a new, equal tensor. PyMC's model transforms would remove ``tensor.copy()``."""
    copy = pt.mul(tensor, 1.0)
    copy.name = name
    return copy
