"""The result of ``simulate``."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from bayesmed.api.model import Model
from bayesmed.specification.built_model import BuiltModel
from bayesmed.specification.resolved import ResolvedModel


@dataclass(frozen=True, eq=False)
class Simulation:
    """One synthetic data set.

    Attributes
    ----------
    data : DataFrame
        The observed data, with missing values.
    full : DataFrame
        The same rows before any value is masked.
    truth : Series
        The population's effects.
    arguments : dict
        The arguments of ``Model`` that match the data-generating process.
    """

    data: pd.DataFrame
    full: pd.DataFrame
    truth: pd.Series
    arguments: dict[str, Any]
    resolved: ResolvedModel | None = None  # of a loaded source, whose defaults may be outdated

    def model(self, **changes: Any) -> Model:
        """Return the model of these data under the true assumption, overridden by ``changes``.

        Examples
        --------
        >>> bm.simulate("B.II", random_seed=1).model().families
        {'m': 'bernoulli', 'y': 'flexible'}
        """
        if self.resolved and changes.keys() <= {"data", "contrast"}:
            data = changes.pop("data", self.data)
            return Model._from_built(BuiltModel(data, self.arguments | changes, self.resolved))
        return Model(**{"data": self.data} | self.arguments | changes)
