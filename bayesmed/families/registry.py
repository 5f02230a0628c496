"""The registry of built-in and user-defined families."""

import inspect

from bayesmed._utils.messages import suggest_choices
from bayesmed.errors import SpecificationError
from bayesmed.families.base import USER_FAMILIES, Family
from bayesmed.families.bernoulli import Bernoulli, Probit
from bayesmed.families.beta import Beta
from bayesmed.families.binomial import BetaBinomial, Binomial
from bayesmed.families.categorical import Categorical
from bayesmed.families.flexible import Flexible
from bayesmed.families.gamma import Gamma
from bayesmed.families.gaussian import Gaussian
from bayesmed.families.heckman import BinaryHeckman
from bayesmed.families.hurdle import HurdleGamma, HurdleLognormal
from bayesmed.families.lognormal import Lognormal
from bayesmed.families.negative_binomial import NegativeBinomial
from bayesmed.families.ordinal import Ordinal
from bayesmed.families.poisson import Poisson
from bayesmed.families.sinh_arcsinh import SinhArcsinh, SinhArcsinhByArm
from bayesmed.families.student_t import StudentT
from bayesmed.families.validation import find_interface_violations

# The built-in families. Each needs an entry in tests/support/references.py.
FAMILIES: dict[str, Family] = {
    family.name: family
    for family in (
        Flexible(),
        Gaussian(),
        SinhArcsinh(),
        SinhArcsinhByArm(),
        StudentT(),
        Lognormal(),
        Gamma(),
        HurdleGamma(),
        HurdleLognormal(),
        Bernoulli(),
        Probit(),
        Categorical(),
        Ordinal(),
        Poisson(),
        NegativeBinomial(),
        Beta(),
        Binomial(),
        BetaBinomial(),
    )
}
_ALIASES = {"probit": "bernoulli_probit", "logit": "bernoulli", "normal": "gaussian"}
_RESERVED_NAMES = {*FAMILIES, *_ALIASES, BinaryHeckman.name}


def resolve_family(variable: str, value: str | Family | type[Family]) -> Family:
    """Return the family for ``family={variable: value}``, and register it if it is a user's."""
    if isinstance(value, Family) or (isinstance(value, type) and issubclass(value, Family)):
        return register_family(value)
    name = _ALIASES.get(str(value), str(value))
    if name in FAMILIES:
        return FAMILIES[name]
    if name in USER_FAMILIES:
        return register_family(USER_FAMILIES[name])
    raise SpecificationError(
        f"family[{variable!r}]={value!r} is not known. "
        f"{suggest_choices(value, USER_FAMILIES | FAMILIES)} For a custom family, pass its Family "
        "subclass. To load a file that names one, first define or import that class, or pass an "
        "instance to bayesmed.families.registry.register_family()."
    )


def register_family(family: Family | type[Family]) -> Family:
    """Validate a family, make its name resolve to it in this process, and return the instance.

    It replaces any user's family of the same name. Call it before ``bm.load`` for a family whose
    constructor takes arguments.
    """
    family = family if isinstance(family, Family) else _instantiate_family(family)
    class_name = type(family).__name__
    if violations := list(find_interface_violations(family)):
        raise SpecificationError(f"The family {class_name} must define {'; '.join(violations)}.")
    if type(FAMILIES.get(family.name)) is type(family):
        return FAMILIES[family.name]
    if family.name in _RESERVED_NAMES:
        raise SpecificationError(
            f"{class_name}.name={family.name!r} clashes with a built-in family. Set another name."
        )
    USER_FAMILIES[family.name] = family
    return family


def _instantiate_family(cls: type[Family]) -> Family:
    try:
        inspect.signature(cls).bind()
    except TypeError as error:
        raise SpecificationError(
            f"The family {cls.__name__} cannot be instantiated: {error}. Pass an instance in "
            "family=, or to bayesmed.families.registry.register_family() before bm.load()."
        ) from None
    return cls()
