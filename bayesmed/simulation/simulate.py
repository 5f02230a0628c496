"""Synthetic data from a named scenario, or from any model."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from bayesmed._utils.validation import require_choice, require_count, resolve_seed
from bayesmed.api.model import Model
from bayesmed.data.frame import MAX_ROWS
from bayesmed.errors import SpecificationError
from bayesmed.simulation.result import Simulation
from bayesmed.simulation.scenarios import SCENARIOS_BY_NAME

if TYPE_CHECKING:
    from bayesmed.api.fit import Fit


def simulate(
    source: "str | Model | Fit",
    n: int | None = None,
    *,
    null: bool = False,
    parameters: Mapping[str, float] | None = None,
    random_seed: int | np.random.Generator | None = None,
) -> Simulation:
    """Generate synthetic data whose effects are known.

    Parameters
    ----------
    source : str, Model or Fit
        One of ``bayesmed.SCENARIOS``, or ``"two_modes"``. With a model or a fit, baseline rows are
        resampled from its data and the other variables are drawn from its submodels.
    n : int, optional
        The row count. By default 1,000 for a scenario, and otherwise the model's.
    null : bool, default False
        The version of a scenario in which the mediator has no effect; the same as ``"A.I null"``.
    parameters : dict of str to float, optional
        Values by coefficient name. They replace a fit's posterior mode. For a model, regression
        coefficients that are omitted are zero, the flexible family's errors are normal, and the
        other parameters are required.
    random_seed : int or Generator, optional

    Examples
    --------
    >>> simulation = bm.simulate("C.III", n=500, random_seed=1)
    >>> simulation.truth[["nie", "nde"]].round(6).tolist()
    [2.0, 1.0]
    """
    if n is not None:
        require_count("n", n, maximum=MAX_ROWS)
    rng = np.random.default_rng(resolve_seed(random_seed))
    if not isinstance(source, str):
        if null:
            raise SpecificationError("null= applies to scenarios. Set a slope to 0 in parameters=.")
        # Deferred, because it imports Numba and ArviZ, which a scenario does not require.
        from bayesmed.simulation.model_based import simulate_from_model

        return simulate_from_model(source, n, parameters or {}, rng)
    if parameters:
        raise SpecificationError("parameters= applies to a model or a fit, not to a scenario.")
    name = f"{source} null" if null else source
    require_choice("source", name, SCENARIOS_BY_NAME)
    scenario = SCENARIOS_BY_NAME[name]
    full, data = scenario.draw_data(n or 1000, rng)
    arguments: dict[str, Any] = {
        "treatment": "t",
        "mediator": "m ~ t + x",
        "outcome": "y ~ t * m + x",
        "missingness": scenario.assumption,
    }
    if scenario.mediator == "categorical":
        arguments["family"] = {"m": "categorical"}
    return Simulation(data, full, scenario.compute_true_effects(), arguments)
