"""Estimands, as linear contrasts of counterfactual means.

References
----------
Pearl (2001), Direct and indirect effects.
VanderWeele (2014), A unification of mediation and interaction: a 4-way decomposition.
VanderWeele, Vansteelandt and Robins (2014), Effect decomposition in the presence of an
exposure-induced mediator-outcome confounder.
Lok (2016), Defining and estimating causal direct and indirect effects when setting the mediator to
specific values is not feasible.
Díaz (2024), Non-agency interventions for causal mediation in the presence of intermediate
confounding.
"""

from dataclasses import dataclass

from bayesmed._utils.messages import format_items
from bayesmed._utils.validation import require_choice
from bayesmed.errors import SpecificationError
from bayesmed.specification.roles import Roles

_KINDS = ("natural", "interventional", "organic", "recanting_twin", "controlled", "four_way")


@dataclass(frozen=True)
class Intervention:
    """The arm, control (0) or treated (1), under which each submodel is evaluated.

    Attributes
    ----------
    outcome : int
    mediators : tuple of int
        One arm for each mediator; empty if the mediators are fixed at given values.
    confounder : int
        The arm of the post-treatment confounders.
    twin : int, optional
        If set, the outcome uses an independent draw of the confounders under this arm.
    """

    outcome: int
    mediators: tuple[int, ...]
    confounder: int = 0
    twin: int | None = None


# Each term is an intervention and the sign of its counterfactual mean.
Contrast = tuple[tuple[Intervention, int], ...]


def build_contrasts(kind: str | None, roles: Roles) -> dict[str, Contrast]:
    """Return the effects of ``kind`` by name. The main effects come first."""
    kind = kind or ("interventional" if roles.post_treatment else "natural")
    require_choice("kind", kind, _KINDS)
    if roles.post_treatment and kind in ("natural", "four_way"):
        raise SpecificationError(
            f"Natural effects are not identified, because treatment affects "
            f"{format_items(roles.post_treatment)}, which confounds the mediator and the outcome. "
            "Use kind='interventional', 'organic', 'recanting_twin' or 'controlled'."
        )
    mediator_count = len(roles.mediators)

    def make_mean(
        outcome: int, mediators: int, confounder: int = 0, twin: int | None = None
    ) -> Contrast:
        if not roles.post_treatment:
            confounder, twin = 0, None
        return ((Intervention(outcome, (mediators,) * mediator_count, confounder, twin), 1),)

    ate = _subtract_contrasts(make_mean(1, 1, 1), make_mean(0, 0, 0))
    cde = (Intervention(1, (), 1), 1), (Intervention(0, (), 0), -1)
    if kind == "controlled":
        return {"cde": cde}
    if kind == "interventional":
        crossed = make_mean(1, 0, 0, 1)
        return {
            "iie": _subtract_contrasts(make_mean(1, 1, 1, 1), crossed),
            "ide": _subtract_contrasts(crossed, make_mean(0, 0, 0, 0)),
            "ate": ate,
        }
    if kind == "organic":
        crossed = make_mean(1, 0, 1)
        return {
            "oie": _subtract_contrasts(make_mean(1, 1, 1), crossed),
            "ode": _subtract_contrasts(crossed, make_mean(0, 0, 0)),
            "ate": ate,
        }
    if kind == "recanting_twin":
        paths = {
            "t_y": _subtract_contrasts(make_mean(1, 1, 1), make_mean(0, 1, 1)),
            "t_z_y": _subtract_contrasts(make_mean(0, 1, 1, 1), make_mean(0, 1, 1, 0)),
            "t_z_m_y": _subtract_contrasts(make_mean(0, 1, 1, 0), make_mean(0, 1, 0, 0)),
            "t_m_y": _subtract_contrasts(make_mean(0, 1, 0), make_mean(0, 0, 0)),
        }
        return paths | {"remainder": _subtract_contrasts(ate, *paths.values()), "ate": ate}
    nie = _subtract_contrasts(make_mean(1, 1), make_mean(1, 0))
    nde = _subtract_contrasts(make_mean(1, 0), make_mean(0, 0))
    pie = _subtract_contrasts(make_mean(0, 1), make_mean(0, 0))
    tde = _subtract_contrasts(make_mean(1, 1), make_mean(0, 1))
    if kind == "four_way":
        return {
            "cde": cde,
            "int_ref": _subtract_contrasts(nde, cde),
            "int_med": _subtract_contrasts(nie, pie),
            "pie": pie,
            "ate": ate,
        }
    # Switching the mediators' arms in causal order attributes each path to its first mediator.
    switched = [
        Intervention(1, (0,) * j + (1,) * (mediator_count - j)) for j in range(mediator_count + 1)
    ]
    path_specific: dict[str, Contrast] = {
        f"nie[{name}]": ((switched[j], 1), (switched[j + 1], -1))
        for j, name in enumerate(roles.mediators if mediator_count > 1 else ())
    }
    return {"nie": nie, "nde": nde, "ate": ate, "pie": pie, "tde": tde} | path_specific


def _subtract_contrasts(first: Contrast, *others: Contrast) -> Contrast:
    return first + tuple((intervention, -sign) for other in others for intervention, sign in other)
