"""Sampling options and convergence targets."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

from bayesmed._utils.validation import require_choice, require_count, require_probability
from bayesmed.errors import SpecificationError

MAX_R_HAT = 1.01
MIN_DRAWS = 20
MAX_DIVERGENT_PROPORTION = 0.002
MAX_PARETO_K = 0.7
# Above this the proposal covers a tail poorly, so more draws are worth their cost.
SAFE_PARETO_K = 0.5


@dataclass(frozen=True)
class Settings:
    """The arguments of ``Model.fit``, and the convergence targets."""

    draws: int | None = None
    chains: int = 4
    tune: int | None = None
    target_accept: float = 0.8
    method: str = "auto"
    missing: str = "auto"
    timeout: float | None = None
    effect_ess: int = 1000
    parameter_ess: int = 400
    max_r_hat: float = MAX_R_HAT
    effects_only: bool = False  # if True, importance draws skip the parameters' ESS and R-hat

    def __post_init__(self) -> None:
        require_choice("method", self.method, ("auto", "hmc", "nuts", "laplace"))
        require_choice("missing", self.missing, ("auto", "marginalize", "latent"))
        require_count("chains", self.chains, maximum=64)
        for name in ("draws", "tune"):
            if getattr(self, name) is not None:
                require_count(name, getattr(self, name), minimum=MIN_DRAWS, maximum=1_000_000)
        require_probability("target_accept", self.target_accept)
        is_number = isinstance(self.timeout, Real) and not isinstance(self.timeout, bool)
        if self.timeout is not None and not (is_number and self.timeout > 0):
            raise SpecificationError(
                f"timeout={self.timeout!r} must be a positive number of seconds, or None."
            )
        if (self.method, self.missing) == ("laplace", "latent"):
            raise SpecificationError(
                "method='laplace' needs the missing values marginalised. Use method='nuts' with "
                "missing='latent'."
            )

    def resolve_missing(self, has_latent_draws: bool) -> Self:
        """Return the settings of a finished fit. Only NUTS samples latent values."""
        if has_latent_draws or self.missing == "latent":
            return replace(self, method="nuts", missing="latent")
        return replace(self, missing="marginalize")

    @property
    def initial_draw_count(self) -> int:
        """The number of draws per chain in the first round."""
        return self.draws or -(-2 * self.effect_ess // self.chains)
