"""The base class of families for a variable with levels."""

from bayesmed.data.variables import Variable
from bayesmed.errors import LimitError
from bayesmed.families.base import Family

_MAX_LEVEL_COUNT = 50


class LevelFamily(Family):
    """A family over the codes 0, 1, … of a variable's levels."""

    has_levels = True

    def validate_support(self, variable: Variable) -> None:
        if len(variable.levels) > _MAX_LEVEL_COUNT:
            raise LimitError(
                f"Column {variable.name!r} has {len(variable.levels)} levels; a modelled variable "
                f"may have {_MAX_LEVEL_COUNT}. Merge levels, or choose a numeric family."
            )
