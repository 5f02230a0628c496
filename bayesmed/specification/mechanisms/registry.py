"""The mechanisms by name, and the parser of ``missingness=``."""

import re
from collections.abc import Mapping

from bayesmed.errors import SpecificationError
from bayesmed.specification.mechanisms.base import Mechanism, Missingness
from bayesmed.specification.mechanisms.complete_cases import CompleteCases, CompleteData
from bayesmed.specification.mechanisms.custom import CustomMechanism
from bayesmed.specification.mechanisms.heckman import Heckman
from bayesmed.specification.mechanisms.missing_at_random import MissingAtRandom
from bayesmed.specification.mechanisms.pattern_mixture import PatternMixture
from bayesmed.specification.mechanisms.presets import A1, A2, A3, A4, MNAR_CHOICES, PRESET_CHOICES

MECHANISMS: dict[str, type[Mechanism]] = {
    mechanism.name: mechanism
    for mechanism in (
        A1,
        A2,
        A3,
        A4,
        MissingAtRandom,
        CompleteCases,
        CompleteData,
        CustomMechanism,
        Heckman,
        PatternMixture,
    )
}
PRESETS = tuple(name for name, mechanism in MECHANISMS.items() if mechanism.is_preset)
_MNAR_PATTERN = re.compile(r"mnar|nmar|not.at.random|non.?ignorable|informative", re.IGNORECASE)


def parse_mechanism(missingness: Missingness) -> Mechanism:
    """Convert the ``missingness=`` argument to a mechanism."""
    if missingness is None:
        return CompleteData()
    if isinstance(missingness, Mapping):
        return CustomMechanism(missingness)
    # A saved file can only be loaded if its mechanism is registered.
    if not isinstance(missingness, str) and isinstance(missingness, tuple(MECHANISMS.values())):
        return missingness
    for name, mechanism in MECHANISMS.items():
        if mechanism.is_preset and str(missingness).casefold() == name.casefold():
            return mechanism()
    # No closest match is suggested: similar spellings name opposite assumptions.
    problem = f"is not known. {PRESET_CHOICES}"
    if _MNAR_PATTERN.search(str(missingness)):
        problem = f"does not say what missingness depends on. Choose a mechanism. {MNAR_CHOICES}"
    raise SpecificationError(
        f"missingness={missingness!r} {problem} It may also be a dict of response models, "
        "bm.Heckman(...) or bm.PatternMixture(...)."
    )


def get_written_models(missingness: Missingness) -> Mapping[str, str]:
    """The right sides of the response formulas in ``missingness=``, by variable."""
    return parse_mechanism(missingness).written_models
