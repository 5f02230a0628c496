"""Tipping-point analysis: where along a sweep an effect's interval reaches a threshold.

References
----------
Yan, Lee and Li (2009). Missing data handling methods in medical device clinical trials. Journal
of Biopharmaceutical Statistics 19.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from bayesmed._utils.validation import require_choice
from bayesmed.data.names import parse_indicator_name
from bayesmed.errors import SpecificationError
from bayesmed.sensitivity.result import GridLabel, SweepResult, get_effect_columns

# The standard error of a normal distribution's 2.5% quantile, in units of sd / sqrt(ess).
_QUANTILE_STANDARD_ERROR = 2.67
_MEAN_COLUMN = re.compile(r"(?P<variable>.+)_(?P<non>non)?respondents(\[(?P<arm>.*)\])?", re.DOTALL)
# One row of the result, by column name.
type _Row = dict[str, Any]


def find_tipping_points(
    sweep: SweepResult, effect: str | None, threshold: float, along: str | None
) -> pd.DataFrame:
    """Return one row per effect and grid line, or two if it has a tipping point on each side.

    ``Sweep.tipping_points`` documents the parameters and the columns.
    """
    table = sweep.table.dropna(subset="mean")
    numeric = [name for name in sweep.varied if pd.api.types.is_numeric_dtype(table[name])]
    if not numeric:
        raise SpecificationError(
            "Tipping points require a numeric grid axis, and this sweep has none; see sweep.table."
        )
    if effect is not None:
        require_choice("effect", effect, table["effect"].unique())
        table = table[table["effect"] == effect]
    if along is not None:
        require_choice("along", along, numeric)
    effect_columns = get_effect_columns(table)
    rows = []
    for name in [along] if along else [n for n in numeric if table[n].nunique() > 1] or numeric:
        other_axes = [axis for axis in sweep.varied if axis != name]
        group_columns = [*other_axes, *effect_columns]
        for group_key, line in table.groupby(group_columns, sort=False):
            context = dict(zip(group_columns, group_key, strict=True))
            fixed = {axis: context[axis] for axis in other_axes}
            levels = ", ".join(filter(None, (str(context[c]) for c in effect_columns[1:])))
            label = context["effect"] + (f" [{levels}]" if levels else "")
            line = line.sort_values(name)
            for columns in _search_grid_line(line, name, sweep.reference[name], threshold):
                row = {"effect": context["effect"], "parameter": name} | columns
                row["units"] = _describe_units(sweep, name)
                sentence = _describe_tipping_point(row, label, line[name], threshold, fixed)
                row["statement"] = " ".join([sentence, *_describe_means(row)])
                rows.append(row | context)
    return pd.DataFrame(rows)


def _find_zero_crossing(x: np.ndarray, y: np.ndarray, indices: np.ndarray) -> tuple[float, float]:
    """Return the interpolated x at which y first reaches 0, and dy/dx there; NaN if it does not.

    ``indices`` is the order of traversal, and ``y[indices[0]]`` must be positive.
    """
    for previous, current in pairwise(indices):
        if y[current] <= 0:
            derivative = (y[current] - y[previous]) / (x[current] - x[previous])
            return float(x[previous] - y[previous] / derivative), float(derivative)
    return np.nan, np.nan


def _search_grid_line(
    line: pd.DataFrame, name: str, reference: float, threshold: float
) -> Iterator[_Row]:
    """Search ``line``, sorted by ``name``, in both directions from the point nearest ``reference``.

    Yield the status and the numeric columns of each tipping point.
    """
    x = line[name].to_numpy()
    start = int(np.argmin(np.abs(x - reference)))
    mean, lower, upper = (
        line[column].to_numpy() - threshold for column in ("mean", "lower", "upper")
    )
    sign = 1.0 if mean[start] >= 0 else -1.0
    margin = lower if sign > 0 else -upper
    directions = [np.arange(start, -1, -1), np.arange(start, len(x))]
    mean_crossings = [_find_zero_crossing(x, sign * mean, indices)[0] for indices in directions]
    if margin[start] <= 0:
        nearest = min(mean_crossings, key=lambda c: np.nan_to_num(abs(c - x[start]), nan=np.inf))
        results = [("already includes", x[start], np.nan, nearest)]
    else:
        results = [
            ("tips", *crossing, mean_crossing)
            for indices, mean_crossing in zip(directions, mean_crossings, strict=True)
            if np.isfinite(crossing := _find_zero_crossing(x, margin, indices)).all()
        ]
    sd, ess = line.reindex(columns=["sd", "ess"]).to_numpy().T  # an old file may lack the ESS
    quantile_mcse = _QUANTILE_STANDARD_ERROR * sd / np.sqrt(ess)
    mean_columns = [column for column in line if _MEAN_COLUMN.fullmatch(str(column))]
    for status, value, derivative, mean_crossing in results or [("never", np.nan, np.nan, np.nan)]:
        yield {
            "status": status,
            "value": value,
            "mcse": float(np.interp(value, x, quantile_mcse)) / abs(derivative),  # delta method
            "mean_crosses": mean_crossing,
        } | {column: float(np.interp(value, x, line[column])) for column in mean_columns}


def _describe_units(sweep: SweepResult, name: str) -> str:
    response, _, term = (part.strip() for part in name.partition("~"))
    if sweep.kind == "prior":
        return "times the prior's scale"
    if sweep.kind == "confounding" or term == "rho":
        return "correlation"
    if term.startswith("delta"):
        return f"{'SDs' if sweep.per == 'sd' else 'units'} of the linear predictor of {response}"
    units = f"units of the linear predictor of {response}"
    if variable := parse_indicator_name(response):  # `name` is as the user wrote it
        is_probit = sweep.description.submodels["family"].get(response) == "heckman"
        units = f"{'probits' if is_probit else 'log-odds'} of observing {variable}"
    per = "SD" if sweep.per == "sd" and variable else "unit"
    return units if term == "Intercept" else f"{units} per {per} of {term}"


def _describe_tipping_point(
    row: _Row, effect_label: str, axis_values: pd.Series, threshold: float, fixed: GridLabel
) -> str:
    """Format ``row`` as a sentence. ``fixed`` has the values of the other grid axes."""
    subject = f"The 95% interval of {effect_label}"
    settings = (f"{k} = {v}" if isinstance(v, str) else f"{k} = {v:g}" for k, v in fixed.items())
    suffix = f", with {' and '.join(settings)}." if fixed else "."
    name, units = row["parameter"], row["units"]
    if row["status"] == "never":
        axis_range = f"from {axis_values.min():g} to {axis_values.max():g}"
        return f"{subject} excludes {threshold:g} for {name} {axis_range} ({units}){suffix}"
    verb = "reaches" if row["status"] == "tips" else "already includes"
    mcse = f"; Monte Carlo error {row['mcse']:.2g}" if np.isfinite(row["mcse"]) else ""
    return f"{subject} {verb} {threshold:g} at {name} = {row['value']:.3g} ({units}{mcse}){suffix}"


def _describe_means(row: _Row) -> list[str]:
    """Return a sentence per variable that compares non-respondents' and respondents' means."""
    comparisons: dict[str, list[str]] = {}
    for column, mean in row.items():
        if (match := _MEAN_COLUMN.fullmatch(column)) and match["non"] and np.isfinite(mean):
            variable, arm = match["variable"], match["arm"]
            observed_mean = row[f"{variable}_respondents{'' if arm is None else f'[{arm}]'}"]
            comparisons.setdefault(variable, []).append(
                f"{mean:.3g} among non-respondents against {observed_mean:.3g} among respondents"
                if arm is None
                else f"in arm {arm}, {mean:.3g} against {observed_mean:.3g}"
            )
    return [f"There, mean {name} is {'; '.join(parts)}." for name, parts in comparisons.items()]
