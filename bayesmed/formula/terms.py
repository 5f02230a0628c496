"""Atoms, terms and formulas, and the algebra of terms."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from bayesmed.errors import LimitError

_MAX_TERMS = 1_000
SPLINE_FUNCTIONS = ("bs", "ns")
MAX_POWER = 6


@dataclass(frozen=True)
class Atom:
    """A function of one variable, as written in a formula.

    Attributes
    ----------
    variable : str
    function : str
        Empty for the identity; ``">"``, ``"**"``, ``"log+"`` (a shifted log) or a function name.
    argument : float
        The threshold, exponent, shift or spline degrees of freedom.
    is_offset : bool
        Whether the coefficient is fixed at 1.
    """

    variable: str
    function: str = ""
    argument: float = 0.0
    is_offset: bool = False

    def __str__(self) -> str:
        if self.is_offset:
            return f"offset({replace(self, is_offset=False)})"
        text_by_function = {
            "": self.variable,
            "C": self.variable,
            ">": f"{self.variable} > {self.argument:g}",
            "**": f"I({self.variable}**{self.argument:g})",
            "log+": f"log({self.variable} {'+-'[self.argument < 0]} {abs(self.argument):g})",
        }
        return text_by_function.get(self.function, f"{self.function}({self.variable})")


Term = tuple[Atom, ...]


@dataclass(frozen=True)
class Formula:
    """A response and its terms. The intercept is implied."""

    response: str
    terms: tuple[Term, ...]

    @property
    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for term in self.terms for atom in term))

    @property
    def variables(self) -> list[str]:
        return list(dict.fromkeys(atom.variable for atom in self.atoms))

    def __str__(self) -> str:
        right = " + ".join(":".join(map(str, term)) for term in self.terms)
        return f"{self.response} ~ {right or 1}"


def deduplicate_terms(terms: Iterable[Term]) -> tuple[Term, ...]:
    """Drop the intercept and duplicate terms, ignoring the order of atoms within a term."""
    unique_terms: dict[frozenset[Atom], Term] = {}
    for term in filter(None, terms):
        unique_terms.setdefault(frozenset(term), term)
    _validate_term_count(len(unique_terms))
    return tuple(unique_terms.values())


def cross_terms(left: tuple[Term, ...], right: tuple[Term, ...]) -> tuple[Term, ...]:
    """Return all pairwise interactions. An empty side denotes the intercept."""
    _validate_term_count(len(left) * len(right))
    return deduplicate_terms(
        tuple(dict.fromkeys(a + b)) for a in left or ((),) for b in right or ((),)
    )


def _validate_term_count(term_count: int) -> None:
    if term_count > _MAX_TERMS:
        raise LimitError(f"A formula expands to over {_MAX_TERMS:,} terms. Use fewer interactions.")


def has_lower_limit(atom: Atom) -> bool:
    """Whether an atom is undefined below ``get_lower_limit``."""
    is_root = atom.function == "**" and atom.argument % 1 != 0
    return atom.function in ("log", "log+", "sqrt") or is_root


def get_lower_limit(atom: Atom) -> float:
    """Return the value at which the argument of a log or a root is zero."""
    return -atom.argument if atom.function == "log+" else 0.0
