"""The result of a sweep, and its assembly from the grid points' tables."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from bayesmed.effects.request import Request
from bayesmed.errors import DiagnosticWarning, FitError, LimitError, SpecificationError
from bayesmed.specification.description import Description

MAX_GRID_POINTS = 10_000
# The value of each varied name at one grid point; a prior appears as text.
type GridLabel = Mapping[str, float | str]


@dataclass(frozen=True, eq=False, repr=False)
class SweepResult:
    """Effects over a grid of assumptions; ``bayesmed.Sweep`` documents the fields."""

    table: pd.DataFrame
    varied: tuple[str, ...]
    kind: str
    description: Description
    reference: Mapping[str, float]  # the value of each varied name in the reference fit
    scale: str = "difference"
    per: str = "unit"
    power_scaling: pd.DataFrame | None = None


def get_effect_columns(table: pd.DataFrame) -> list[str]:
    """Return ``"effect"`` and the columns that qualify it, such as a level or a subgroup."""
    return list(table.loc[:, "effect":"mean"].columns[:-1])


def parse_grid_values(values: object, name: str) -> list[float]:
    """Validate the values of the grid axis ``name``, and remove duplicates."""
    try:
        numbers = np.atleast_1d(np.asarray(values, dtype=float))
    except (TypeError, ValueError):
        numbers = np.empty(0)
    if numbers.ndim != 1 or not len(numbers) or not np.isfinite(numbers).all():
        raise SpecificationError(f"{name!r} requires a list of finite numbers, not {values!r}.")
    if len(numbers) > MAX_GRID_POINTS:
        raise LimitError(f"{name!r} has {len(numbers):,} values; the limit is {MAX_GRID_POINTS:,}.")
    return list(dict.fromkeys(numbers.tolist()))


def assemble_sweep(
    description: Description,
    kind: str,
    labels: Sequence[GridLabel],
    tables: Sequence[pd.DataFrame],
    request: Request,
    reference: Mapping[str, float],
    per: str = "unit",
) -> SweepResult:
    """Concatenate the grid points' tables into a sweep.

    Parameters
    ----------
    kind : {"missingness", "prior", "confounding"}
    labels, tables : sequence
        One of each per grid point. A table with an ``error`` column marks a failure, and is
        expanded to one row of NaN estimates per effect.
    reference : dict of str to float
        The value in the original fit of each quantity that ``labels`` names.
    per : {"unit", "sd"}
        The unit of the values in ``labels``.
    """
    successful = [table for table in tables if "error" not in table]
    if not successful:
        raise FitError(f"Every grid point failed. The first error: {tables[0]['error'].iloc[0]}")
    if failure_count := len(tables) - len(successful):
        warnings.warn(
            f"{failure_count} of {len(tables)} grid points failed; see the table's 'error' column.",
            DiagnosticWarning,
            stacklevel=4,
        )
    effect_keys = successful[0][get_effect_columns(successful[0])]
    expanded = [effect_keys.assign(**t.iloc[0].to_dict()) if "error" in t else t for t in tables]
    table = pd.concat(
        [t.assign(**label) for t, label in zip(expanded, labels, strict=True)], ignore_index=True
    )
    varied = tuple(labels[0])
    columns = dict.fromkeys([*varied, *successful[0].columns, *table.columns])
    return SweepResult(
        table[list(columns)],
        varied,
        kind,
        description,
        {name: reference[name] for name in varied},
        request.scale,
        per,
    )
