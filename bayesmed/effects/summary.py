"""Labels and summary tables of posterior draws."""

import numpy as np
import pandas as pd
import xarray as xr

from bayesmed._utils.validation import require_probability
from bayesmed.inference.convergence import ConvergenceStatistics


def stack_effects(effects: xr.Dataset) -> tuple[pd.Index, np.ndarray]:
    """Return the index of the scalar effects, and their draws of shape (chain, draw, effect)."""
    extra_dims = [str(dim) for dim in effects.dims if dim not in ("chain", "draw", "comparison")]
    labels: list[tuple[object, ...]] = []
    columns = []
    for name, array in effects.data_vars.items():
        columns.append(array.to_numpy().reshape(*array.shape[:2], -1))
        for indices in np.ndindex(array.shape[2:]):
            levels = [array[d].to_numpy()[i] for d, i in zip(array.dims[2:], indices, strict=True)]
            labels.append((name, *levels, *[""] * (len(extra_dims) - len(levels))))
    if extra_dims:
        index: pd.Index = pd.MultiIndex.from_tuples(labels, names=["effect", *extra_dims])
    else:
        index = pd.Index([label[0] for label in labels], name="effect")
    return index, np.concatenate(columns, axis=-1)


def find_main_effects(labels: pd.Index | pd.Series) -> np.ndarray:
    """Return the mask of the indirect and the direct effect, which every estimand lists first."""
    names = labels.get_level_values(0) if isinstance(labels, pd.Index) else pd.Index(labels)
    return np.asarray(names.isin(names.unique()[:2]))


def format_effect_label(label: object) -> str:
    """Format an entry of an effects index, as in ``"nie"`` or ``"nie[level, subgroup]"``."""
    name, *levels = label if isinstance(label, tuple) else (label,)
    levels = [str(level) for level in levels if level != ""]
    return f"{name}[{', '.join(levels)}]" if levels else str(name)


def summarize_draws(
    index: pd.Index,
    draws: np.ndarray,
    convergence: ConvergenceStatistics | None = None,
    ci_prob: float = 0.95,
) -> pd.DataFrame:
    """Tabulate the mean, SD and equal-tailed interval of ``draws`` (chain, draw, quantity)."""
    require_probability("ci_prob", ci_prob)
    flat = draws.reshape(-1, draws.shape[-1])
    lower, upper = np.quantile(flat, [(1 - ci_prob) / 2, (1 + ci_prob) / 2], axis=0)
    table = {
        "mean": flat.mean(axis=0),
        "sd": flat.std(axis=0, ddof=1),
        "lower": lower,
        "upper": upper,
    }
    if convergence is not None:
        table |= {"ess": convergence.ess, "r_hat": convergence.r_hat}
    return pd.DataFrame(table, index=index)
