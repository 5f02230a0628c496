"""Analyses of complete rows, which need no response model."""

from collections.abc import Mapping

from bayesmed.data.variables import Variable
from bayesmed.errors import SpecificationError
from bayesmed.specification.mechanisms.base import Mechanism
from bayesmed.specification.mechanisms.presets import PRESET_CHOICES
from bayesmed.specification.roles import Roles


class CompleteCases(Mechanism):
    """Listwise deletion. A missing auxiliary variable does not make a row incomplete."""

    name, is_preset, is_complete_case = "complete_case", True, True
    title = "Complete cases only: valid if rows are missing completely at random."


class CompleteData(Mechanism):
    """``missingness=None``, which requires that no value is missing."""

    name, title = "complete", "No value is missing."

    def validate_data(self, roles: Roles, variables: Mapping[str, Variable]) -> None:
        if counts := [
            f"{v.missing_mask.sum()} in {n!r}" for n, v in variables.items() if v.has_missing
        ]:
            raise SpecificationError(
                f"The data have missing values ({', '.join(counts)}), so missingness= must say "
                f"why. {PRESET_CHOICES}"
            )
