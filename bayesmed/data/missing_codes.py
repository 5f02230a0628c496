"""Detect undeclared missing-value codes, which would otherwise be analysed as data."""

import re
from collections.abc import Collection, Sequence

import numpy as np

from bayesmed._utils.messages import format_items
from bayesmed.data.variables import convert_to_scalars
from bayesmed.errors import DataError

_NINES_CODES = [10**digits - step for digits in range(1, 10) for step in (1, 2, 3, 0.1)]
_REPEATED_DIGIT_CODES = [int(digit * digits) for digits in range(2, 10) for digit in "78"]
_NUMERIC_CODES = np.array(
    [-1, *(sign * code for sign in (1, -1) for code in (*_NINES_CODES, *_REPEATED_DIGIT_CODES))]
)
_MIN_LONG_CODE = 77  # a real value is unlikely to equal a code of this magnitude
_PLACEHOLDER = re.compile(r"n[/.]?a\.?|nan|null|<na>|missing|#n/a|#[\w/]+[!?]|\.[a-z]|[-–—.?]+")
_NO_ANSWER = re.compile(r"unknown|refused|declined|dk|do(n.?t| not) know|no answer|not applicable")
# The next three patterns match one phrase of a label, as _split_label normalises it.
_NONRESPONSE = re.compile(
    r"(do ?n.?t|do not|does ?n.?t|does not|did ?n.?t|did not) (know|answer|remember|recall)( .*)?"
    r"|dk|dkna|dk na|refus(ed|al|e)?|no (answer|reply)|non.?response"
    r"|(refus|declin|prefer|rather|would rather|choose|chose)\w*( not)?( to)? "
    r"(answer|say|state|respond|disclose)"
    r"|not (answered|ascertained|asked)|can(.?t| ?not) (choose|say|remember|recall)"
    r"|wei(ss|ß) nicht|keine angabe|verweigert|ne sait pas|no sabe|no contesta|não sabe|weet niet"
)
_UNRECORDED = re.compile(
    r"unknown|missing|(system|user).missing|(item |question )?(not applicable|inapplicable)"
    r"|iap|nap|niu|not in universe|(valid|legitimate) skip|skipped( on web)?"
    r"|not (known|stated|reported|recorded|available|specified|assessed)|no data"
)
_UNDECIDED = re.compile(r"not sure|unsure|no opinion")


def find_placeholder_labels(keys: Collection[str]) -> set[str]:
    """Find placeholders, numeric codes among text, and non-answers to a yes/no question."""
    numbers = {key: float(key) for key in keys if re.fullmatch(r"-?[1-9]\d*", key)}
    codes = [key for key, number in numbers.items() if number in _NUMERIC_CODES]
    return {
        key
        for key in keys
        if (_PLACEHOLDER.fullmatch(key) and not (key == "-" and "+" in keys))
        or (key in codes and len(codes) == len(numbers) < len(keys))
        or (_NO_ANSWER.fullmatch(key) and "yes" in keys and "no" in keys)
    }


def find_nonresponse_labels(keys: Sequence[str], *, is_ordered: bool, is_nominal: bool) -> set[str]:
    """Find survey labels for a missing answer among ``keys``, which are in level order.

    ``is_nominal`` marks an unordered covariate, in which "Unknown" is a conventional category.
    """

    def is_nonresponse(key: str, *, is_interior: bool) -> bool:
        phrases = _split_label(key)
        if any(map(_NONRESPONSE.fullmatch, phrases)):
            return True
        if is_nominal or not phrases:
            return False
        # Inside an ordered scale, "Not sure" is the midpoint.
        is_undecided = _UNDECIDED.fullmatch(phrases[0]) and not (is_ordered and is_interior)
        return bool(is_undecided or _UNRECORDED.fullmatch(phrases[0]))

    answer_indices = [i for i, key in enumerate(keys) if not is_nonresponse(key, is_interior=False)]
    interior = range(answer_indices[0], answer_indices[-1]) if answer_indices else range(0)
    return {key for i, key in enumerate(keys) if is_nonresponse(key, is_interior=i in interior)}


def _split_label(key: str) -> list[str]:
    """Split a label such as "8. Don't know/Refused (vol.)" into phrases, without its code."""
    parts = re.split(r"[/,;:()\[\]]| or | [-–] ", key.replace("_", " "))
    return list(filter(None, (re.sub(r"^(\.[a-z]\b)?[\W\d]*|\W+$", "", part) for part in parts)))


def find_numeric_codes(observed_values: np.ndarray) -> list[float]:
    """Find conventional codes, such as 9, 999 and −99, that are outliers among the values."""
    extremes = [observed_values.min(), observed_values.max()] if len(observed_values) else []
    if not np.isin(extremes, _NUMERIC_CODES).any():
        return []
    values, counts = np.unique(observed_values, return_counts=True)
    ordinary_indices = np.flatnonzero(~np.isin(values, _NUMERIC_CODES))
    if not len(ordinary_indices):
        return []
    low, high = ordinary_indices[0], ordinary_indices[-1]
    # A code adjacent to the ordinary values, as on a scale from 1 to 9, is an ordinary value.
    while high + 1 < len(values) and values[high + 1] - values[high] <= 1:
        high += 1
    # The exception is −1 beside non-negative amounts that exceed 100.
    is_amount = values[low] >= 0 and values[high] > 100
    while low and not is_amount and values[low] - values[low - 1] <= 1:
        low -= 1
    inliers, inlier_counts = values[low : high + 1], counts[low : high + 1]
    code_indices = [
        i
        for indices, step in ((range(low), -1), (range(high + 1, len(values)), 1))
        for i in indices
        if _is_outlier(values[i], counts[i], inliers[::step], inlier_counts[::step])
    ]
    return convert_to_scalars(values[code_indices])


def _is_outlier(code: float, count: int, inliers: np.ndarray, inlier_counts: np.ndarray) -> bool:
    """Whether ``code``, which occurs in ``count`` rows, is implausible as a real value.

    Parameters
    ----------
    inliers, inlier_counts : ndarray of shape (values,)
        The distinct ordinary values, sorted with the nearest to ``code`` last, and their counts.
    """
    is_long = abs(code) >= _MIN_LONG_CODE
    if len(inliers) == 1:
        return is_long
    distance, span, steps = abs(code - inliers[-1]), np.ptp(inliers), np.abs(np.diff(inliers))
    is_distant = distance > 5 * span or (is_long and count > 1 and distance >= 0.75 * span)
    is_isolated = count >= 3 and distance > 5 * steps[-5:].max()
    is_frequent = is_long and count >= 5 * inlier_counts[-3:].max()
    has_wrong_sign = code < 0 <= inliers.min() and (is_long or (count > 1 and len(inliers) > 10))
    # The endpoint of a rating scale is frequent, whereas the tail of a count variable is sparse.
    is_scale = np.all(steps == 1) and inlier_counts[-1] >= max(10, 0.05 * inlier_counts.sum())
    is_outside_scale = is_scale and (distance > 2 or count >= 5)
    return bool(is_distant or is_isolated or is_frequent or has_wrong_sign or is_outside_scale)


def raise_if_undeclared_codes(name: str, codes: Collection[object]) -> None:
    """Raise ``DataError`` if ``codes`` is not empty, with both ways to declare them."""
    if codes:
        raise DataError(
            f"Column {name!r} holds {format_items(codes)}, which looks like a code for missing "
            f"values. If so pass na_values={{{name!r}: {codes}}}; if the values are real pass "
            f"real_values={{{name!r}: {codes}}}."
        )
