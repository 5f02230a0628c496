"""Normalise column names and labels, and name response indicators."""

import re
from unicodedata import normalize

import numpy as np


def format_indicator_name(variable: str) -> str:
    """Return the name of the response indicator, which is 1 where ``variable`` is observed."""
    return f"observed({variable})"


def parse_indicator_name(name: str) -> str | None:
    """Return ``x`` for the user's text ``observed(x)``, and None for any other name."""
    match = re.fullmatch(r"observed\( ?`?(.+?)`? ?\)", name)
    return match.group(1) if match else None


def sanitize_name(name: str) -> str:
    """Replace the characters that xarray, PyMC and Graphviz parse as paths, scopes and ports."""
    if name == ".":
        return "\N{ONE DOT LEADER}"
    return name.replace("/", "\N{DIVISION SLASH}").replace(":", "\N{RATIO}")


def normalize_label(label: object) -> str:
    """Return a key that is invariant to the label's case, whitespace and number format."""
    if isinstance(label, int | float | np.number | np.bool_):
        return f"{float(label) + 0.0:.15g}"
    text = " ".join(normalize("NFC", str(label)).casefold().split())
    return re.sub(r"^(-?\d+)\.0+$", r"\1", text)


def normalize_name(name: object) -> str:
    """Return a column name in NFC form, without a byte order mark or redundant whitespace."""
    return " ".join(normalize("NFC", str(name)).lstrip("\ufeff").split())
