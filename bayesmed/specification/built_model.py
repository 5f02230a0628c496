"""A specification with the data and the arguments that it was built from."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

from bayesmed.data.frame import to_pandas
from bayesmed.specification.build import build_specification
from bayesmed.specification.description import Description, describe_specification
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.resolved import ResolvedModel


class BuiltModel:
    """The state of a ``Model``, which the layers below the API take instead of it.

    Parameters
    ----------
    data : DataFrame
    arguments : dict
        The keyword arguments of ``Model``.
    resolved : ResolvedModel, optional
        The model to build, whatever the current defaults are. ``arguments["fixed"]`` may add
        response terms to it.
    """

    def __init__(
        self, data: Any, arguments: Mapping[str, Any], resolved: ResolvedModel | None = None
    ) -> None:
        self.arguments = Arguments.from_keywords(arguments)
        self.is_restored = resolved is not None
        self.frame = to_pandas(data, resolved.input_rules) if resolved else to_pandas(data)
        self.spec = build_specification(self.frame, self.arguments, resolved)

    @cached_property
    def description(self) -> Description:
        return describe_specification(self.spec, len(self.frame))
