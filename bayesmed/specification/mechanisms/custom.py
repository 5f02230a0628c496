"""Response formulas that the user writes."""

from collections.abc import Mapping
from dataclasses import dataclass

from bayesmed._utils.messages import format_items
from bayesmed.data.names import normalize_name
from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.specification.mechanisms.base import Mechanism
from bayesmed.specification.roles import Roles


@dataclass(frozen=True)
class CustomMechanism(Mechanism):
    """``missingness={variable: right side}``: one logistic regression for each variable."""

    formulas: Mapping[str, str]

    name, title = "custom", "A custom mechanism."

    @property
    def written_models(self) -> Mapping[str, str]:
        return self.formulas

    def validate_data(self, roles: Roles, variables: Mapping[str, Variable]) -> None:
        super().validate_data(roles, variables)
        written = set(map(normalize_name, self.formulas))
        if absent := [n for n in roles.downstream if variables[n].has_missing and n not in written]:
            raise SpecificationError(
                f"missingness has no response model for {format_items(absent)}, which has missing "
                f"values. Add one, such as {{{absent[0]!r}: {roles.treatment!r}}} for missing at "
                "random."
            )
