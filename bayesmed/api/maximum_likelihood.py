"""The result of ``Model.maximum_likelihood``."""

from dataclasses import dataclass

import pandas as pd

from bayesmed.estimators.maximum_likelihood import MaximumLikelihoodResult
from bayesmed.reporting.document import Document, Reportable
from bayesmed.reporting.results import make_likelihood_report


@dataclass(frozen=True, eq=False, repr=False)
class MaximumLikelihood(Reportable, MaximumLikelihoodResult):
    """Maximum-likelihood estimates.

    Attributes
    ----------
    log_likelihood : float
        The observed-data log likelihood at the maximum, response indicators included.
    effects, coefficients : DataFrame
        ``estimate``, ``se``, and the 95% limits ``lower`` and ``upper``.
    diverging : tuple of str
        Coefficients that diverge to infinity or along a flat ridge.
    intervals : str
        The method of the intervals.
    """

    def summary(self) -> pd.DataFrame:
        """Return a copy of ``effects``."""
        return self.effects.copy()

    def _make_report(self) -> Document:
        return make_likelihood_report(self)
