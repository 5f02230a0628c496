"""The two treatments that effects compare."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed.data.names import normalize_label
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.families.defaults import MAX_CODE_COUNT
from bayesmed.specification.graph import Regime
from bayesmed.specification.inputs.arguments import unpack_contrast


def is_scalar_regime(regime: object) -> bool:
    """Whether one side of a contrast is a single treatment, not a rule or one for each row."""
    return not callable(regime) and not pd.api.types.is_list_like(regime)


def code_treatment(variable: Variable, contrast: Sequence[Any] | None) -> Variable:
    """Code a few distinct numbers as arms, unless the contrast names another value."""
    named = [value for value in contrast or () if is_scalar_regime(value)]
    if not variable.levels:
        distinct = np.unique(variable.observed_values)
        is_subset = {normalize_label(v) for v in named} <= set(
            map(normalize_label, distinct[: MAX_CODE_COUNT + 1])
        )
        if len(distinct) == 2 or (
            len(distinct) <= MAX_CODE_COUNT and len(named) == 2 and is_subset
        ):
            variable = variable.to_coded(is_quantitative=len(distinct) == 2)
    if variable.levels and named and not variable.is_quantitative:
        return variable.change_reference_level(int(variable.encode_value(named[0], "contrast")))
    return variable


def parse_contrast(
    contrast: Sequence[Any] | None, treatment: Variable, frame: pd.DataFrame, rows: np.ndarray
) -> tuple[Regime, Regime]:
    """Convert ``contrast=`` to the control and the treated regime.

    Parameters
    ----------
    contrast : pair or None
        Each side is a value, a value for each row of ``frame``, or a function of ``frame``.
    treatment : Variable
        The coded treatment.
    frame : DataFrame
    rows : ndarray of int
        The indices in ``frame`` of the model's rows.
    """
    if contrast is None:
        if not treatment.is_no_yes:
            values = (
                treatment.levels or np.quantile(treatment.observed_values, [0.25, 0.75]).tolist()
            )
            raise SpecificationError(
                f"The treatment {treatment.name!r} is not 0/1, so specify the values to "
                f"compare, control first, as in contrast=({values[0]!r}, {values[1]!r})."
                + (f" Its values are {format_items(treatment.levels)}." if treatment.levels else "")
            )
        contrast = treatment.levels
    control, treated = (
        _parse_regime(value, f"{side} regime", treatment, frame, rows)
        for value, side in zip(unpack_contrast(contrast), ("control", "treated"), strict=True)
    )
    if np.array_equal(control.values, treated.values):
        raise SpecificationError("contrast has the same treatment twice; there is no effect.")
    return control, treated


def _parse_regime(
    value: Any, label: str, treatment: Variable, frame: pd.DataFrame, rows: np.ndarray
) -> Regime:
    if callable(value):
        try:
            value = value(frame.copy())
        except Exception as error:
            raise SpecificationError(
                f"contrast: the {label} raised {error!r}. It is called with the data as a pandas "
                "DataFrame, and must return a treatment for each row."
            ) from error
    if is_scalar_regime(value):
        code = treatment.encode_value(value, "contrast")
        text = treatment.levels[int(code)] if treatment.levels else f"{code:g}"
        return Regime(str(text), np.full(len(rows), code))
    if isinstance(value, pd.Series) and not value.index.equals(frame.index):
        raise SpecificationError(f"contrast: the {label} must keep the data's rows, in order.")
    assigned = np.asarray(value, dtype=object)
    if assigned.shape != (len(frame),) or pd.isna(assigned[rows]).any():
        raise SpecificationError(
            f"contrast: the {label} must contain a treatment for each of the {len(frame)} rows. A "
            "regime cannot be a function of a column with missing values."
        )
    codes, distinct = pd.factorize(assigned[rows])
    return Regime(label, np.array([treatment.encode_value(v, "contrast") for v in distinct])[codes])
