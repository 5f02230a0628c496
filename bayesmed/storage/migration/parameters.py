"""Recover the fixed values and the overridden priors of a format 2 fit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from bayesmed.data.variables import Variable
from bayesmed.formula.terms import Formula, Term
from bayesmed.priors.distributions import Flat
from bayesmed.specification.mechanisms.base import Missingness
from bayesmed.specification.mechanisms.pattern_mixture import PatternMixture
from bayesmed.specification.parameters import Parameter, Parameters
from bayesmed.storage.encoding import Json


def recover_parameters(
    names: Sequence[str],
    priors: Sequence[Json],
    formulas: Sequence[Formula],
    arguments: Json,
    description: Json,
) -> list[Json]:
    """Return the ``model.resolved.parameters`` array of a format 3 header.

    Parameters
    ----------
    names, priors, arguments, description
        As for ``recover_resolved_model``.
    formulas : sequence of Formula
        The recovered formula of every submodel.
    """
    terms = {term for formula in formulas for term in formula.terms}
    # The description rounds fixed values, but lists every parameter that 0.2.0 itself fixed at 0.
    last_line = description["missingness"][-1]
    fixed_text = f"; {last_line.removeprefix('Fixed: ').removesuffix('.')}; "
    entries = []
    for name, prior in zip(names, priors, strict=True):
        is_zero = f"; {name} = 0; " in fixed_text
        is_delta = prior["distribution"] == "flat"
        entry = Parameter(name, Flat(), "coefficient", _find_term_name(name, terms))
        entries.append(replace(entry, fixed=0.0, is_overridden=not is_delta) if is_zero else entry)
    lookup = Parameters(tuple(entries))
    delta_priors, delta_values = _split_deltas(arguments["missingness"], description["patterns"])
    for values_by_name in (
        dict.fromkeys(delta_priors),
        delta_values,
        dict.fromkeys(arguments["priors"]),
        arguments["fixed"],
    ):
        for name, value in values_by_name.items():
            for index in lookup.require_indices(name):
                fixed = None if value is None else float(value)
                entries[index] = replace(entries[index], fixed=fixed, is_overridden=True)
    return [
        {
            "name": entry.name,
            "prior": prior,
            "fixed": entry.fixed,
            "overridden": entry.is_overridden,
        }
        for entry, prior in zip(entries, priors, strict=True)
        if not entry.name.endswith("[mean of arms]")  # a constant of the layout
    ]


def _find_term_name(name: str, terms: Iterable[Term]) -> str:
    """Strip the levels from a parameter's name: ``"y ~ site[a]:x"`` becomes ``"y ~ site:x"``."""
    response, _, column = name.partition(" ~ ")
    for term in terms:
        if column.startswith(str(term[0])):
            pattern = ":".join(rf"{re.escape(str(atom))}(\[(?:(?!\]:).)*\])?" for atom in term)
            if re.fullmatch(pattern, column):
                return f"{response} ~ {':'.join(map(str, term))}"
    return f"{response} ~ {column.partition('[')[0]}"


def _split_deltas(
    missingness: Missingness, patterns: pd.DataFrame
) -> tuple[list[str], dict[str, float]]:
    """Return the names of a pattern mixture's δ that have priors, and the fixed δ by name."""
    deltas = {}
    arms = Variable("treatment", np.empty(0), tuple(patterns.columns))
    for name, delta in (
        missingness.delta if isinstance(missingness, PatternMixture) else {}
    ).items():
        if not isinstance(delta, Mapping):
            deltas[f"{name} ~ delta"] = delta
            continue
        for arm, value in delta.items():
            deltas[f"{name} ~ delta[{arms.levels[int(arms.encode_value(arm, 'delta'))]}]"] = value
    values = {name: value for name, value in deltas.items() if isinstance(value, int | float)}
    return [name for name in deltas if name not in values], values
