"""A validated column, and conversions between its labels and its codes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bayesmed._utils.messages import suggest_choices
from bayesmed.data.names import (
    format_indicator_name,
    normalize_label,
)
from bayesmed.errors import LimitError, SpecificationError

MAX_LEVELS = 2_000
NO_YES_PAIRS = {("no", "yes"), ("false", "true"), ("n", "y"), ("0", "1")}
_BOOLEAN_KEYS = {"false": "0", "true": "1"}


def convert_to_scalars(numbers: np.ndarray) -> list[float]:
    """Convert to Python numbers, integers where exact, so that 1.0 is displayed as 1."""
    return [int(number) if number.is_integer() else number for number in numbers.tolist()]


def look_up_codes(table: Sequence[float], codes: np.ndarray) -> np.ndarray:
    """Return ``table[codes]`` for float ``codes`` of any shape, propagating NaN."""
    return np.array([*table, np.nan], dtype=float)[np.nan_to_num(codes, nan=-1).astype(int)]


@dataclass(frozen=True, eq=False)
class Variable:
    """One column as floats: NaN is missing, and labels are coded 0, 1, … by ``levels``.

    Attributes
    ----------
    name : str
    values : ndarray of shape (rows,)
    levels : tuple
        The label of each code, the reference level first. Empty if the values are not coded.
    is_ordered : bool
        Whether the levels are ordinal.
    is_quantitative : bool
        Whether the levels are numbers that enter formulas by value, not as indicators.
    indicator_of : str or None
        For a response indicator, the name of its variable.
    """

    name: str
    values: np.ndarray
    levels: tuple[Any, ...] = ()
    is_ordered: bool = False
    is_quantitative: bool = False
    indicator_of: str | None = None

    @cached_property
    def missing_mask(self) -> np.ndarray:
        return np.isnan(self.values)

    @cached_property
    def has_missing(self) -> bool:
        return bool(self.missing_mask.any())

    @cached_property
    def observed_values(self) -> np.ndarray:
        return self.values[~self.missing_mask] if self.has_missing else self.values

    @property
    def is_no_yes(self) -> bool:
        """Whether the levels are a pair such as 0/1 or no/yes, which identifies the event."""
        return tuple(sorted(map(normalize_label, self.levels))) in NO_YES_PAIRS

    @property
    def has_numeric_levels(self) -> bool:
        return all(isinstance(level, int | float) for level in self.levels)

    @property
    def scores(self) -> np.ndarray:
        """Each level's score: 0/1 if binary, its value if quantitative, else its rank from 1."""
        if len(self.levels) == 2:
            return np.array([0.0, 1.0])
        if self.is_quantitative:
            return np.array(self.levels, dtype=float)
        return np.arange(1.0, len(self.levels) + 1)

    def make_response_indicator(self) -> "Variable":
        """Return the response indicator."""
        observed = (~self.missing_mask).astype(float)
        return Variable(format_indicator_name(self.name), observed, (0, 1), True, True, self.name)

    def to_coded(self, *, is_quantitative: bool) -> Self:
        """Return a copy in which each distinct number is a level."""
        if self.levels:
            return self
        unique_values = np.unique(self.observed_values)
        if len(unique_values) > MAX_LEVELS:
            raise LimitError(
                f"Column {self.name!r} has {len(unique_values):,} distinct values, too many to be "
                f"categories; the limit is {MAX_LEVELS:,}. Merge levels, or use it as a number."
            )
        codes = np.where(self.missing_mask, np.nan, np.searchsorted(unique_values, self.values))
        levels = tuple(convert_to_scalars(unique_values))
        return replace(
            self, values=codes, levels=levels, is_ordered=True, is_quantitative=is_quantitative
        )

    def to_numeric(self) -> "Variable":
        """Replace codes by their numeric levels: the inverse of ``to_coded``."""
        if not self.levels:
            return self
        return Variable(self.name, look_up_codes(self.levels, self.values))

    def change_reference_level(self, code: int) -> Self:
        """Return a copy in which level ``code`` is the reference, with code 0."""
        if code == 0:
            return self
        order = [code, *range(code), *range(code + 1, len(self.levels))]
        values = self.values.copy()
        values[~self.missing_mask] = np.argsort(order)[self.observed_values.astype(int)]
        levels = tuple(self.levels[old_code] for old_code in order)
        is_ordered = self.is_ordered and len(levels) == 2
        return replace(
            self, values=values, levels=levels, is_ordered=is_ordered, is_quantitative=False
        )

    def encode_value(self, value: object, argument: str) -> float:
        """Convert a label or number to its coded value. Errors name ``argument``."""
        if not self.levels:
            if isinstance(value, int | float | np.number) and np.isfinite(value):
                return float(value)
            raise SpecificationError(f"{argument}: {self.name!r} needs a number, not {value!r}.")
        key, *keys = (_BOOLEAN_KEYS.get(k, k) for k in map(normalize_label, (value, *self.levels)))
        if key not in keys:
            raise SpecificationError(
                f"{argument}: {value!r} is not a value of {self.name!r}. "
                + suggest_choices(value, self.levels)
            )
        return float(keys.index(key))

    def decode_values(self, values: np.ndarray) -> np.ndarray:
        """Convert coded values, none of them missing, to labels."""
        return np.array(self.levels, dtype=object)[values.astype(int)] if self.levels else values
