"""Comparison of fits by their effects and by leave-one-out cross-validation."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
import xarray as xr

from bayesmed._utils.hashing import compute_digest
from bayesmed._utils.messages import format_items
from bayesmed.api.fit import Fit
from bayesmed.api.one_step import OneStep
from bayesmed.effects.summary import format_effect_label, stack_effects, summarize_draws
from bayesmed.errors import SpecificationError
from bayesmed.specification.graph import Specification

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class Comparison(pd.DataFrame):
    """The DataFrame that ``compare`` returns; ``plot_forest`` draws it."""

    _metadata: ClassVar[list[str]] = []

    @property
    def _constructor(self) -> type["Comparison"]:
        return Comparison

    def plot_forest(
        self, effects: str | Sequence[str] | None = None, ax: "Axes | None" = None
    ) -> "Axes":
        """Plot each fit's effects with their intervals.

        Examples
        --------
        >>> ax = bm.compare({"A2": fit}).plot_forest()
        """
        return plot_forest(self, effects, ax)


def compare(fits: Mapping[str, Fit | OneStep], **options: Any) -> Comparison:
    """Tabulate fits in decreasing order of predictive accuracy for the observed data.

    Parameters
    ----------
    fits : dict of str to Fit or OneStep
    **options
        As for ``Fit.effects``. A one-step result supports ``kind`` and ``scale``.

    Returns
    -------
    Comparison
        A DataFrame by name, with each effect's mean and 95% limits, the flags, and ArviZ's
        leave-one-out ``elpd``. Only the largest set of fits whose likelihoods cover the same rows
        and variables is ranked; ``note`` states why the others have no elpd.

    Notes
    -----
    The ranking measures the fit to observed values. Every MNAR model has a MAR counterpart that
    fits the observed data as well, so it cannot prove a mechanism.

    Examples
    --------
    >>> other = model.replace(missingness="complete_case").fit(random_seed=1)
    >>> bm.compare({"dropped": other, "A2": fit})["elpd"].notna().to_dict()
    {'A2': True, 'dropped': False}
    """
    if not _is_fit_mapping(fits):
        raise SpecificationError(
            "compare() takes a dict of fits by name, as in {'MAR': a, 'A2': b}."
        )
    bayesian = {name: fit for name, fit in fits.items() if isinstance(fit, Fit)}
    if len(bayesian) < len(fits) and (unsupported := options.keys() - {"kind", "scale", "ci_prob"}):
        raise SpecificationError(
            f"A one-step result does not support the option {format_items(sorted(unsupported))}. "
            "Remove it, or compare only Bayesian fits."
        )
    keys = {name: _hash_observations(f.model.spec) for name, f in bayesian.items() if f._model}
    key_counts = Counter(keys.values())
    # Ties go to the key with more rows.
    ranked_key = max(key_counts, key=lambda key: (key_counts[key], key[0]), default=None)
    scores = {name: bayesian[name].loo() for name, key in keys.items() if key == ranked_key}
    ranking = sorted(scores, key=lambda name: -scores[name].elpd)
    rows = {}
    for name in (*ranking, *(name for name in fits if name not in scores)):
        row = _flatten_summary(fits[name].summary(**options))
        row |= dict.fromkeys(("elpd", "elpd_se", "elpd_diff", "diff_se", "p_loo"), np.nan)
        note = "covers other rows or variables" if name in keys else "saved without its data"
        if name not in bayesian:
            note = "one-step estimate, without a likelihood"
        if name in scores:
            score = scores[name]
            differences = score.elpd_i.to_numpy() - scores[ranking[0]].elpd_i.to_numpy()
            row |= {
                "elpd": score.elpd,
                "elpd_se": score.se,
                "p_loo": score.p,
                "elpd_diff": differences.sum(),
                "diff_se": np.sqrt(len(differences) * differences.var()),
            }
            high_k_count = int(np.sum(score.pareto_k > score.good_k))
            note = f"Pareto k is high in {high_k_count} rows" if high_k_count else ""
        rows[name] = row | {"flags": _format_flags(fits[name], options.get("kind")), "note": note}
    table = Comparison.from_dict(rows, orient="index").rename_axis("fit")
    table.attrs["scale"] = options.get("scale", "difference")
    return table


def plot_forest(
    fits_or_comparison: Mapping[str, Fit | OneStep] | pd.DataFrame,
    effects: str | Sequence[str] | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Plot each fit's effects with their 95% intervals, and name the flags that it raised.

    Parameters
    ----------
    fits_or_comparison : dict of str to Fit or OneStep, or DataFrame
        Fits by name, or the table from ``compare``, whose elpd differences are shown too. A fit
        may be replaced by the result of ``Model.compute_effects``.
    effects : str or list of str, optional
        By default the indirect and the direct effect. ``"nie[level]"`` selects one level of a
        nominal outcome.
    ax : matplotlib.axes.Axes, optional

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> ax = bm.plot_forest({"A2": fit}, "nie")
    >>> ax.get_xlabel()
    'Effect on y'
    """
    from bayesmed.plotting.forest import draw_forest
    from bayesmed.plotting.naming import format_axis_label

    source = fits_or_comparison
    if isinstance(source, pd.DataFrame):
        if len(source) and any(f"{column}_lower" in source for column in source):
            measure = source.attrs.get("scale", "effect").replace("_", " ").capitalize()
            return draw_forest(source, measure, effects, ax)
    elif _is_fit_mapping(source):
        fits = source.values()
        rows = [_flatten_summary(fit.summary()) | {"flags": _format_flags(fit)} for fit in fits]
        measures = {format_axis_label(fit._result.description) for fit in fits}
        measure = measures.pop() if len(measures) == 1 else "Effect"
        return draw_forest(pd.DataFrame(rows, list(source)), measure, effects, ax)
    elif _is_fit_mapping(source, (Fit, xr.Dataset)):
        summaries = (
            summarize_draws(*stack_effects(x)) if isinstance(x, xr.Dataset) else x.summary()
            for x in source.values()
        )
        rows = [_flatten_summary(summary) for summary in summaries]
        return draw_forest(pd.DataFrame(rows, list(source)), "Effect", effects, ax)
    raise SpecificationError(
        "plot_forest() takes a dict of fits by name, as in {'MAR': a, 'A2': b}, or the table "
        "that compare() returns."
    )


def _is_fit_mapping(fits: object, types: tuple[type, ...] = (Fit, OneStep)) -> bool:
    values = list(fits.values()) if isinstance(fits, Mapping) else []
    return bool(values) and all(isinstance(fit, types) for fit in values)


def _flatten_summary(summary: pd.DataFrame) -> dict[str, Any]:
    """Return each effect's mean or estimate, and its limits, as one row."""
    return {
        format_effect_label(label) + suffix: effect[column]
        for label, effect in summary.rename(columns={"estimate": "mean"}).iterrows()
        for column, suffix in (("mean", ""), ("lower", "_lower"), ("upper", "_upper"))
    }


def _format_flags(fit: Fit | OneStep, kind: str | None = None) -> str:
    diagnosis = fit.diagnose(kind) if isinstance(fit, OneStep) else fit.diagnose()
    return ", ".join(sorted(diagnosis.flags))


def _hash_observations(spec: Specification) -> tuple[int, str]:
    """Return the row count and a digest of the modelled values, weights and dominating measures.

    Two likelihoods are comparable only if both are equal.
    """
    parts: list[str | np.ndarray] = [] if spec.weights is None else [spec.weights.round(12)]
    for name in sorted(spec.submodels):
        variable, submodel = spec.variables[name], spec.submodels[name]
        observed, is_discrete = variable.observed_values, submodel.family.kernels.quantile is None
        # A probability mass is invariant to the coding; a density depends on the units.
        values = pd.factorize(observed)[0] if is_discrete else observed
        ties = [tie for tie, _, _ in submodel.support.ties]
        point_masses = [
            value for value in (*submodel.point_masses, *ties) if np.any(observed == value)
        ]
        parts += [f"{name}{is_discrete, point_masses}", variable.missing_mask, values]
    return spec.row_count, compute_digest(parts)
