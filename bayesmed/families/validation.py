"""Validation of a user's family against the ``Family`` interface."""

import inspect
from collections.abc import Iterator

from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._utils.messages import format_items
from bayesmed.families.base import Family, Kernels
from bayesmed.families.continuous_base import Continuous

_DENSITY_PARAMETERS = "n k aux_count aux value eta logp grad needs_grad"
_KERNEL_PARAMETERS = {
    "log_density": _DENSITY_PARAMETERS,
    "surrogate_density": _DENSITY_PARAMETERS,
    "mean": "n aux eta mean",
    "probabilities": "n k aux_count aux eta probabilities",
    "quantile": "n aux z error grad needs_grad",
    "normal_score": _DENSITY_PARAMETERS,
}
_INTEGER_PARAMETERS = ("n", "k", "aux_count", "needs_grad")


def find_interface_violations(family: Family) -> Iterator[str]:
    """Yield a description of each required member that ``family`` lacks or defines incorrectly."""
    cls: type[Family] = type(family)
    name, kernels = getattr(family, "name", None), getattr(family, "kernels", None)
    if not (isinstance(name, str) and name):
        yield "name, a non-empty string"
    if vars(family) and "name" not in vars(family):  # a saved file stores only the name
        yield f"self.name, unique to the values of its attributes {format_items(vars(family))}"
    if cls.draw_values is Family.draw_values:
        yield "the method draw_values(rng, eta, aux)"
    if issubclass(cls, Continuous) and (cls.draw_values, cls.compute_error) == (
        Continuous.draw_values,
        Continuous.compute_error,
    ):
        yield "the method compute_error(z, aux) or draw_values(rng, eta, aux)"
    if not isinstance(kernels, Kernels):
        yield "kernels = Kernels(log_density=Routine(...), ...)"
        return
    yield from _find_signature_violations(kernels)
    if not (kernels.mean or (family.has_levels and kernels.probabilities)):
        yield "kernels.mean, or kernels.probabilities if has_levels"
    if kernels.normal_score and not (isinstance(family, Continuous) and kernels.is_quantile_exact):
        yield "kernels.normal_score only in a subclass of Continuous with an exact quantile"
    is_summable = (
        family.has_levels
        or family.requires_bounds
        or cls.make_summation_rule is not Family.make_summation_rule
    )
    if not kernels.quantile and (isinstance(family, Continuous) or not is_summable):
        yield "kernels.quantile if continuous, or the method make_summation_rule if discrete"


def _find_signature_violations(kernels: Kernels) -> Iterator[str]:
    # Kernels are called by address, so a wrong signature would corrupt memory.
    for field, names in _KERNEL_PARAMETERS.items():
        routine = getattr(kernels, field)
        if routine is None and field != "log_density":
            continue
        expected = {name: int if name in _INTEGER_PARAMETERS else Floats for name in names.split()}
        if not isinstance(routine, Routine) or _list_annotations(routine) != [*expected.values()]:
            signature = ", ".join(
                f"{name}: {'int' if kind is int else 'Floats'}" for name, kind in expected.items()
            )
            yield f"kernels.{field} = Routine(f), with f({signature})"


def _list_annotations(routine: Routine) -> list[object]:
    signature = inspect.signature(routine.function, eval_str=True)
    return [parameter.annotation for parameter in signature.parameters.values()]
