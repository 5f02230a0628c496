"""Detect text columns whose labels are misread numbers or inconsistent spellings."""

import re
from collections.abc import Mapping
from itertools import compress
from unicodedata import normalize

import numpy as np
import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed.data.variables import NO_YES_PAIRS
from bayesmed.errors import DataError

# With more distinct labels than this, a column is presumed not to be categorical.
MAX_TYPICAL_LEVELS = 20
_NUMBER_LIKE = re.compile(r"[<>≤≥~$€£]? ?[-+−(]?[$€£]?[.,]?\d[\d.,'’ ]*(e[-+]?\d+)? ?[%$€£)-]?")


def raise_if_bytes(name: str, labels: pd.Index) -> None:
    """Raise if column ``name`` was read without an encoding."""
    if encoded := [label for label in labels if isinstance(label, bytes)]:
        raise DataError(
            f"Column {name!r} holds bytes, such as {max(encoded)!r}, not text. Read the file again "
            "with its encoding, as in pandas.read_sas(path, encoding='utf-8'), or use "
            f"data[{name!r}].str.decode('utf-8')."
        )


def raise_if_equal_as_numbers(name: str, keys: list[str], numbers: np.ndarray) -> None:
    """Raise for keys such as "1.1" and "1.10", which could be either labels or numbers."""
    if len(keys) > MAX_TYPICAL_LEVELS:
        return
    first_keys: dict[float, str] = {}
    for key, number in zip(keys, numbers, strict=True):
        if first_keys.setdefault(number, key) != key and "." in key:
            raise DataError(
                f"Column {name!r} holds both {first_keys[number]!r} and {key!r}, which are equal "
                f"as numbers. If they are labels, use data[{name!r}].astype('category'); if they "
                "are numbers, use pandas.to_numeric."
            )


def raise_if_numbers_as_text(name: str, labels: Mapping[str, str], numbers: np.ndarray) -> None:
    """Raise if at least half of the labels resemble numbers.

    Parameters
    ----------
    name : str
    labels : mapping
        Each distinct label, by its normalised key.
    numbers : ndarray of shape (labels,)
        The parsed keys, with NaN where parsing failed.
    """
    # A few labels such as "10 mg" are categories; dozens are measurements or dates.
    pattern = re.compile(r"\W*\d.*") if len(labels) > MAX_TYPICAL_LEVELS else _NUMBER_LIKE
    if sum(bool(pattern.fullmatch(key)) for key in labels) < len(labels) / 2:
        return
    unparsed_labels = list(compress(labels.values(), np.isnan(numbers)))
    if any("," in label and _NUMBER_LIKE.fullmatch(label) for label in unparsed_labels):
        remedy = "Read the file again with decimal=',' or thousands=','"
    elif all(_NUMBER_LIKE.fullmatch(label) for label in unparsed_labels):
        # These are measurements, such as "−1.5" or "<0.1", which na_values= would discard.
        remedy = "Rewrite them as plain numbers, such as -1.5"
    else:
        remedy = (
            "Correct them, or if they mean missing pass "
            f"na_values={{{name!r}: {unparsed_labels[:MAX_TYPICAL_LEVELS]}}}; skip a row of units "
            "with skiprows="
        )
    raise DataError(
        f"Column {name!r} holds numbers as text, because of {format_items(unparsed_labels, 4)}. "
        f"{remedy}. If the values are categories, write C({name}) in the formulas."
    )


def raise_if_mixed_spellings(name: str, labels: Mapping[str, str]) -> None:
    """Raise if two ``labels``, a mapping by normalised key, probably denote the same level."""
    if len(labels) > 2 and set(labels) <= {word for pair in NO_YES_PAIRS for word in pair}:
        raise DataError(
            f"Column {name!r} spells yes and no in several ways: {format_items(labels.values())}. "
            "Recode it to two labels."
        )
    first_labels: dict[str, str] = {}
    for key, label in labels.items():
        # A stray full stop or an invisible character would otherwise create a separate level.
        stripped_key = "".join(filter(str.isprintable, normalize("NFKC", key))).strip(".,;'\" ")
        if first_labels.setdefault(stripped_key, label) != label:
            raise DataError(
                f"Column {name!r} holds both {first_labels[stripped_key]!r} and {label!r}. "
                "Spell them alike, or if they differ pass "
                f"real_values={{{name!r}: [{label!r}]}}."
            )
