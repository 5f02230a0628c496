"""Select the effects that a figure shows, and format their labels."""

from collections.abc import Iterable, Sequence
from itertools import compress

import pandas as pd

from bayesmed._utils.messages import format_items
from bayesmed._utils.sequences import to_name_tuple
from bayesmed._utils.validation import require_choice
from bayesmed.effects.names import EFFECT_NAMES
from bayesmed.effects.summary import find_main_effects
from bayesmed.errors import SpecificationError
from bayesmed.specification.description import Description


def select_effects(
    labels: Iterable[str], effects: str | Sequence[str] | None, max_defaults: int | None = None
) -> list[str]:
    """Return the ``labels`` that ``effects`` selects.

    Parameters
    ----------
    labels : iterable of str
        Such as ``"nie"`` or ``"nie[level]"``.
    effects : str, sequence of str or None
        A name without brackets selects all its levels and subgroups.
    max_defaults : int, optional
        How many of the main effects to select if ``effects`` is None; by default all.
    """
    labels = list(dict.fromkeys(labels))
    names = list(dict.fromkeys(label.partition("[")[0] for label in labels))
    defaults = list(compress(names, find_main_effects(pd.Index(names))))[:max_defaults]
    selected = []
    for name in to_name_tuple(effects) or defaults:
        require_choice("effect", name, dict.fromkeys([*names, *labels]))
        selected += [name] if name in labels else [k for k in labels if k.startswith(f"{name}[")]
    return list(dict.fromkeys(selected))


def select_single_effect(labels: Iterable[str], effect: str | None) -> str:
    """Return the one label that ``effect`` selects; by default the first."""
    selected = select_effects(labels, effect, max_defaults=1)
    if effect is not None and len(selected) > 1:
        raise SpecificationError(
            f"effect={effect!r} selects {len(selected)} effects, and this plot shows one. "
            f"Pass one of {format_items(selected)}."
        )
    return selected[0]


def format_effect_title(label: str) -> str:
    """Expand the abbreviation in a label such as ``"nie[level]"``."""
    name, bracket, levels = label.partition("[")
    title = EFFECT_NAMES[name].capitalize() if name in EFFECT_NAMES else name
    return f"{title} {bracket}{levels}".strip()


def format_axis_label(
    description: Description, effect: str = "Effect", scale: str = "difference"
) -> str:
    unit = "" if scale == "difference" else f" ({scale.replace('_', ' ')})"
    return f"{format_effect_title(effect)} on {description.outcome}{unit}"


def format_contrast(description: Description) -> str:
    control, treated = description.contrast
    return f"{description.treatment}: {treated} against {control}"
