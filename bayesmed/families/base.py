"""The interface of a family, and the calling convention of its kernels."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from bayesmed._jit.compiling import Routine
from bayesmed._utils.messages import format_items
from bayesmed.data.variables import Variable
from bayesmed.errors import DataError, SpecificationError
from bayesmed.priors.base import Prior

type Arrays = Sequence[np.ndarray]
type Tensor = Any  # a PyTensor variable; PyTensor is slow to import
type Tensors = Sequence[Tensor]

# By name, the user's family that was most recently defined or registered in this process.
USER_FAMILIES: dict[str, "Family | type[Family]"] = {}


@dataclass(frozen=True)
class PredictorScale:
    """The location and scale of a linear predictor, which set its coefficients' default priors."""

    label: str  # the left side of its coefficients' names
    centre: float = 0.0  # the prior mean of the intercept
    unit: float = 1.0
    slope_prior_sd: float = 2.5  # the prior SD of a standardised slope, in multiples of `unit`


@dataclass(frozen=True)
class Kernels:
    """A family's compiled routines, each of which processes ``n`` values in a call.

    Counts and ``needs_grad`` are annotated ``int``, and the other parameters ``Floats``. A
    ``Floats`` points to a row-major matrix with ``n`` columns: entry ``i`` of row vector ``j`` is
    ``x[j * n + i]``, and ``x[j * n :]`` points to that row vector. Indices are not checked.

    - ``eta`` has a row vector for each of the ``k`` linear predictors.
    - ``aux`` has one for each of the ``aux_count`` auxiliary parameters. The family's
      ``row_parameters`` fill theirs; any other parameter ``j`` sets only ``aux[j * n]``. In
      ``log_density``, ``normal_score`` and ``quantile``, row vectors ``aux_count + 1`` to
      ``aux_count + 3`` are temporary storage.
    - ``grad`` receives derivatives, and may be left undefined if ``needs_grad`` is 0. The first row
      parameter is a positive scale or dispersion, and its derivative is with respect to its log.

    Attributes
    ----------
    log_density : (n, k, aux_count, aux, value, eta, logp, grad, needs_grad)
        Writes ``logp``. The row vectors of ``grad`` are for the value (unused if it is discrete),
        then each auxiliary parameter, then each predictor.
    surrogate_density : as ``log_density``
        A log-concave substitute for a heavy-tailed density, used to centre quadrature rules.
    mean : (n, aux, eta, mean)
        Writes the expected value.
    probabilities : (n, k, aux_count, aux, eta, probabilities)
        Writes a row vector for each level. It replaces ``mean`` if there are several levels.
    quantile : (n, aux, z, error, grad, needs_grad)
        Maps standard normal nodes ``z`` to errors about the first predictor. The row vectors of
        ``grad`` are for ``z``, then each auxiliary parameter. None marks a discrete family.
    normal_score : as ``log_density``
        Writes Φ⁻¹(F(value)) instead of ``logp``. Censoring and Heckman selection require it.
    is_quantile_exact : bool
        If False, ``quantile`` is any smooth, increasing approximation, and writes the log Jacobian
        log(d error / dz) instead of ``grad``. The nodes are then weighted by ``log_density``.
    """

    log_density: Routine
    surrogate_density: Routine | None = None
    mean: Routine | None = None
    probabilities: Routine | None = None
    quantile: Routine | None = None
    normal_score: Routine | None = None
    is_quantile_exact: bool = False


class Family:
    """The conditional distribution of one variable, given its linear predictors.

    A subclass sets ``name`` and ``kernels``, and implements ``draw_values``. In the NumPy methods,
    ``eta`` has an array for each predictor and ``aux`` one for each auxiliary parameter, all
    broadcastable to (draws, rows).
    """

    name: str  # identifies the family in `family=` and in saved files
    kernels: Kernels
    row_parameters: tuple[str, ...] = ()  # the leading auxiliary parameters, which may vary by row
    profiled_parameters: ClassVar[tuple[str, ...]] = ()  # auxiliary parameters fixed at their mode
    has_levels: ClassVar[bool] = False  # values are the codes of the variable's levels
    is_nominal: ClassVar[bool] = False  # the levels are unordered
    is_positive: ClassVar[bool] = False  # errors are additive on the log scale
    is_nonnegative: ClassVar[bool] = False  # values are at least 0, with a log link
    is_two_part: ClassVar[bool] = False  # a second predictor models P(value > 0)
    has_linear_mean: ClassVar[bool] = False  # the mean is the predictor plus a constant
    has_auxiliary_by_arm: ClassVar[bool] = False  # auxiliary parameters differ by arm
    requires_bounds: ClassVar[bool] = False  # the two bounds are appended to `eta`
    is_working_model: ClassVar[bool] = False  # least squares re-estimates the coefficients

    def __init_subclass__(cls) -> None:
        # Defining the class is then sufficient to load a file that names it.
        name = vars(cls).get("name")
        if isinstance(name, str) and not cls.__module__.startswith("bayesmed.families."):
            USER_FAMILIES[name] = cls

    def __str__(self) -> str:
        return self.name

    def validate_variable(self, variable: Variable) -> None:
        """Validate a variable's observed values, and the auxiliary parameters that it has."""
        self.validate_support(variable)
        priors, row_names = self.get_auxiliary_priors(variable), list(self.row_parameters)
        # The likelihood indexes `aux` by these assumptions, without bounds checks.
        if not (
            all(isinstance(prior, Prior) for prior in priors.values())
            and list(priors)[: len(row_names)] == row_names
            and all(priors[name].lower >= 0 for name in row_names[:1])
        ):
            raise SpecificationError(
                f"{type(self).__name__}.get_auxiliary_priors() returned {priors}. Its values must "
                "be from bayesmed.families.priors, its keys must start with "
                f"row_parameters={self.row_parameters}, and the first of those needs lower >= 0."
            )

    def validate_support(self, variable: Variable) -> None:
        """Raise ``DataError`` if an observed value is outside the support."""

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        """Return the location and scale of each linear predictor."""
        return [PredictorScale(variable.name)]

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        """Return the default prior of each auxiliary parameter, in the order of ``aux``."""
        return {}

    def make_summation_rule(self, variable: Variable, size: int) -> tuple[np.ndarray, np.ndarray]:
        """Return nodes and weights that sum over a discrete support; about ``size`` if infinite."""
        return np.arange(len(variable.levels), dtype=float), np.ones(len(variable.levels))

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        """Draw one value for each entry of ``eta[0]``."""
        raise NotImplementedError

    def make_pymc_distribution(self, eta: Tensors, aux: Tensors) -> Tensor | None:
        """Return the uncensored values' distribution, as from ``.dist()``, if PyMC has it."""
        return None

    def raise_if_outside_support(
        self, variable: Variable, is_outside: np.ndarray, expected: str, remedy: str
    ) -> None:
        """Raise ``DataError`` if the mask ``is_outside`` selects any observed value."""
        if is_outside.any():
            values = format_items(np.unique(variable.observed_values[is_outside]).tolist(), 4)
            raise DataError(
                f"Column {variable.name!r} contains {values}, but the {self.name} family requires "
                f"{expected}. {remedy}"
            )


def compute_expit(x: np.ndarray) -> np.ndarray:
    """Return the inverse logit, without overflow."""
    return 0.5 * (1.0 + np.tanh(0.5 * x))
