"""The nonignorable mechanisms A1 to A4, in which a mediator's value affects its response.

References
----------
Zuo, Ghosh, Ding and Yang (2022). Mediation analysis with the mediator and outcome missing not at
random. arXiv:2212.05577.
"""

from collections.abc import Mapping

from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.formula.terms import Atom
from bayesmed.specification.layout.builder import Layout
from bayesmed.specification.layout.response_models import ResponseModel, add_arm_differences
from bayesmed.specification.mechanisms.base import Mechanism, ResponseContext
from bayesmed.specification.roles import Roles

MNAR_CHOICES = (
    "'A1': the mediator's value affects whether it is missing, and the outcome is complete. "
    "'A2', 'A3', 'A4': the same, and whether the outcome is missing depends on whether the "
    "mediator is (A2), on the outcome's value (A3) or on the mediator's value (A4)."
)
PRESET_CHOICES = (
    f"{MNAR_CHOICES} 'MAR': missingness depends on no missing value, which includes MCAR. "
    "'complete_case': drop incomplete rows."
)


class Preset(Mechanism):
    """A mechanism that is selected by name, and whose coefficients may differ by arm."""

    is_preset = True

    def add_response_model(self, layout: Layout, model: ResponseModel) -> None:
        super().add_response_model(layout, model)
        if model.is_default:
            add_arm_differences(layout, model.formula)


class A2(Preset):
    """The outcome's response depends on the mediators' response indicators."""

    name = "A2"

    def list_causes(self, context: ResponseContext, name: str, earlier: list[Atom]) -> list[Atom]:
        if name == context.roles.outcome:
            return self.list_outcome_causes(context, earlier)
        return [Atom(name), *earlier]

    def list_outcome_causes(self, context: ResponseContext, earlier: list[Atom]) -> list[Atom]:
        return earlier


class A1(A2):
    """The special case of A2 in which the outcome is complete."""

    name = "A1"

    def validate_data(self, roles: Roles, variables: Mapping[str, Variable]) -> None:
        if missing_count := variables[roles.outcome].missing_mask.sum():
            raise SpecificationError(
                f"missingness='A1' needs a complete outcome, but {roles.outcome!r} is missing in "
                f"{missing_count} rows. Choose another assumption. {PRESET_CHOICES}"
            )


class A3(A2):
    """The outcome's response depends on its value, or on its positivity if it is two-part."""

    name = "A3"

    def list_outcome_causes(self, context: ResponseContext, earlier: list[Atom]) -> list[Atom]:
        outcome = context.roles.outcome
        return [Atom(outcome, ">" if context.families[outcome].is_two_part else "")]


class A4(A2):
    """The outcome's response depends on the mediators' values."""

    name = "A4"

    def list_outcome_causes(self, context: ResponseContext, earlier: list[Atom]) -> list[Atom]:
        return [Atom(mediator) for mediator in context.roles.mediators]
