"""The base class of continuous location-scale families."""

import numpy as np

from bayesmed.data.support import compute_bounded_exp
from bayesmed.data.variables import Variable
from bayesmed.families.base import Arrays, Family, PredictorScale
from bayesmed.priors import distributions
from bayesmed.priors.base import Prior


class Continuous(Family):
    """A predictor plus an error with scale ``sigma``, on the log scale if ``is_positive``.

    The error is a smooth, increasing function of a standard normal score. A subclass sets ``name``
    and ``kernels``, with a ``quantile``, and implements ``compute_error`` or ``draw_values``.
    """

    row_parameters: tuple[str, ...] = ("sigma",)

    def _apply_link(self, variable: Variable) -> np.ndarray:
        """Return the observed values on the predictor's scale."""
        values = variable.observed_values
        return np.log(values[values > 0]) if self.is_positive else values

    def validate_support(self, variable: Variable) -> None:
        if self.is_positive:
            remedy = "Use 'hurdle_gamma' or 'hurdle_lognormal' for zeros, else 'flexible'."
            self.raise_if_outside_support(
                variable, variable.observed_values <= 0, "positive values", remedy
            )

    def get_predictor_scales(self, variable: Variable) -> list[PredictorScale]:
        values = self._apply_link(variable)
        return [PredictorScale(variable.name, values.mean(), values.std())]

    def get_auxiliary_priors(self, variable: Variable) -> dict[str, Prior]:
        sd = self._apply_link(variable).std()
        return {"sigma": distributions.Normal(0.0, 1.5 * sd, lower=0.0)}

    def compute_error(self, z: np.ndarray, aux: Arrays) -> np.ndarray:
        """Return the error's quantile at probability Φ(``z``)."""
        raise NotImplementedError

    def compute_normal_score(self, error: np.ndarray, aux: Arrays) -> np.ndarray:
        """Invert ``compute_error``. Only Heckman selection and confounding analyses call this."""
        raise NotImplementedError

    def draw_values(self, rng: np.random.Generator, eta: Arrays, aux: Arrays) -> np.ndarray:
        value = eta[0] + self.compute_error(rng.standard_normal(eta[0].shape), aux)
        return compute_bounded_exp(value) if self.is_positive else value
