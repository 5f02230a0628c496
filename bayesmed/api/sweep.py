"""The result of a sensitivity analysis."""

from dataclasses import dataclass
from os import PathLike
from typing import TYPE_CHECKING

import pandas as pd

from bayesmed.reporting.document import Document, Reportable
from bayesmed.reporting.results import make_sweep_report
from bayesmed.sensitivity.result import SweepResult
from bayesmed.sensitivity.tipping import find_tipping_points

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, eq=False, repr=False)
class Sweep(Reportable, SweepResult):
    """Effects over a grid of assumptions.

    Attributes
    ----------
    table : DataFrame
        A column for each varied name, then ``effect``, ``mean``, ``sd``, ``lower`` and ``upper``.
        ``method`` is how the grid point was computed, and ``flags`` lists its diagnostic flags. A
        missingness sweep also has each variable's mean among respondents and non-respondents,
        overall and by arm. For the one-step estimator, ``mean`` and ``sd`` are the estimate and its
        standard error.
    varied : tuple of str
    kind : {"missingness", "prior", "confounding"}
    power_scaling : DataFrame or None
        For a prior sweep, each effect's sensitivity to the prior and to the likelihood.
    """

    @property
    def null(self) -> float:
        """The null value of an effect on this scale."""
        return 0.0 if self.scale == "difference" else 1.0

    def tipping_points(
        self, effect: str | None = None, *, threshold: float | None = None, along: str | None = None
    ) -> pd.DataFrame:
        """Find where each effect's interval first reaches a threshold, moving away from the fit.

        Parameters
        ----------
        effect : str, optional
            By default, every effect.
        threshold : float, optional
            By default, no effect: zero, or one for a ratio.
        along : str, optional
            The parameter to vary, for each combination of the others. By default, each in turn.

        Returns
        -------
        DataFrame
            ``value`` is the tipping point, interpolated between grid points, or NaN if the range
            has none; ``mcse`` is its Monte Carlo error and ``units`` its units; ``mean_crosses``
            is where the posterior mean reaches the threshold; and ``statement`` is a sentence
            that reports it. The remaining columns are the other parameters' values, and the means
            among respondents and non-respondents, overall and by arm.

        Examples
        --------
        >>> sweep = fit.confounding_sensitivity()
        >>> sweep.tipping_points("nie")["status"].tolist()
        ['tips']
        """
        return find_tipping_points(
            self, effect, self.null if threshold is None else threshold, along
        )

    def plot(
        self, effect: str | None = None, *, threshold: float | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot one effect: bands for one parameter, contours for two, or intervals by prior.

        Examples
        --------
        >>> ax = fit.prior_sweep(scale=[0.5, 1]).plot("nie")
        """
        from bayesmed.plotting.sweeps import plot_sweep

        return plot_sweep(self, effect, self.null if threshold is None else threshold, ax)

    def save(self, path: str | PathLike[str]) -> None:
        """Write one NetCDF file that ``bayesmed.load`` opens. It has no rows of data.

        Examples
        --------
        >>> fit.prior_sweep(scale=[1]).save(output_directory / "sweep.nc")
        """
        from bayesmed.storage.sweeps import save_sweep

        save_sweep(self, path)

    def _make_report(self) -> Document:
        return make_sweep_report(self)
