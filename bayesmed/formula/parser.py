"""A recursive-descent parser for model formulas. It never evaluates code.

References
----------
Wilkinson and Rogers (1973). Symbolic description of factorial models for analysis of variance.
Applied Statistics 22, 392-399.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import NoReturn

from bayesmed.data.names import format_indicator_name, normalize_name
from bayesmed.errors import SpecificationError
from bayesmed.formula.remedies import (
    SYNTAX_HELP,
    describe_unsupported_expression,
    describe_unsupported_function,
)
from bayesmed.formula.terms import (
    MAX_POWER,
    SPLINE_FUNCTIONS,
    Atom,
    Formula,
    Term,
    cross_terms,
    deduplicate_terms,
)
from bayesmed.formula.tokenizer import tokenize_formula

_MAX_NESTING = 20
_MAX_SPLINE_DF = 50
_FUNCTIONS = (
    *("C", "log", "log1p", "sqrt", "poly", "scale", "center", *SPLINE_FUNCTIONS),
    *("observed", "I", "Q", "offset"),
)


def parse_formula(text: str, columns: Iterable[str]) -> Formula:
    """Parse ``"response ~ terms"``. Names in ``columns`` may contain spaces without backticks."""
    if not isinstance(text, str) or "~" not in text:
        raise SpecificationError(f"{text!r} is not a formula. Write one like 'm ~ t + x'.")
    parser = _Parser(text, columns)
    response = parser.parse_atom()
    if response.function or response.is_offset:
        parser.raise_error("the left side must be a plain column; family= can set a log scale")
    parser.expect_token("~")
    return Formula(response.variable, parser.parse_right_side())


def parse_terms(text: str, columns: Iterable[str]) -> tuple[Term, ...]:
    """Parse the right side of a formula."""
    if not isinstance(text, str):
        raise SpecificationError(f"{text!r} is not the right side of a formula, like 'm + t + x'.")
    return _Parser(text.strip().removeprefix("~"), columns).parse_right_side()


def parse_coefficient(text: str, columns: Iterable[str]) -> tuple[Term, ...]:
    """Parse the right side of a printed coefficient name, such as ``site[a]:age``."""
    return _Parser(text, columns, has_levels=True).parse_right_side()


class _Parser:
    """Each ``parse_`` method consumes one rule of the grammar::

        sum         = product (("+" | "-") product)*
        product     = interaction ("*" interaction)*
        interaction = operand (":" operand)*
        operand     = "1" | "(" sum ")" | polynomial | atom
        atom        = name | name ">" number | name "(" arguments ")"

    ``tokens`` is a stack with the next token last.
    """

    def __init__(self, text: str, columns: Iterable[str], *, has_levels: bool = False) -> None:
        self.text, self.depth = normalize_name(text), 0
        self.tokens = tokenize_formula(self.text, columns, _FUNCTIONS, has_levels)[::-1]

    def raise_error(self, cause: str) -> NoReturn:
        raise SpecificationError(f"Cannot parse the formula {self.text!r}: {cause}. {SYNTAX_HELP}")

    def raise_unexpected_token(self) -> NoReturn:
        self.raise_error(f"unexpected {repr(self.peek_token()) if self.tokens else 'end of input'}")

    def peek_token(self, offset: int = 0) -> str:
        """Return the text of an upcoming token, or an empty string beyond the end."""
        return self.tokens[-1 - offset].text if offset < len(self.tokens) else ""

    def accept_token(self, *symbols: str) -> str | None:
        return self.tokens.pop().text if self.peek_token() in symbols else None

    def expect_token(self, symbol: str) -> None:
        if not self.accept_token(symbol):
            self.raise_unexpected_token()

    def parse_nested[T](self, parse_rule: Callable[[], T]) -> T:
        """Apply a recursive rule, within the limit on depth."""
        self.depth += 1
        if self.depth > _MAX_NESTING:
            self.raise_error(f"brackets are nested more than {_MAX_NESTING} deep")
        result = parse_rule()
        self.depth -= 1
        return result

    def parse_right_side(self) -> tuple[Term, ...]:
        terms = self.parse_sum()
        if self.tokens:
            self.raise_unexpected_token()
        if any(atom.is_offset for term in terms for atom in term if len(term) > 1):
            self.raise_error("offset() cannot be part of an interaction")
        return tuple(sorted(terms, key=len))

    def parse_sum(self) -> tuple[Term, ...]:
        terms = self.parse_product()
        while operator := self.accept_token("+", "-"):
            right_terms = self.parse_product()
            if operator == "+":
                terms = deduplicate_terms(terms + right_terms)
            elif not right_terms:
                self.raise_error("the intercept cannot be removed")
            else:
                terms = tuple(t for t in terms if set(t) not in map(set, right_terms))
        return terms

    def parse_product(self) -> tuple[Term, ...]:
        terms = self.parse_interaction()
        while self.accept_token("*"):
            right_terms = self.parse_interaction()
            terms = deduplicate_terms(terms + right_terms + cross_terms(terms, right_terms))
        return terms

    def parse_interaction(self) -> tuple[Term, ...]:
        terms = self.parse_operand()
        while self.accept_token(":"):
            terms = cross_terms(terms, self.parse_operand())
        return terms

    def parse_operand(self) -> tuple[Term, ...]:
        if self.accept_token("0"):
            self.raise_error("the intercept cannot be removed")
        if self.accept_token("1"):
            return ()
        if not self.accept_token("("):
            is_polynomial = (self.peek_token(), self.peek_token(1)) == ("poly", "(")
            return self.parse_polynomial() if is_polynomial else ((self.parse_atom(),),)
        terms = self.parse_nested(self.parse_sum)
        if self.accept_token("|"):
            self.raise_error("group intercepts are set with groups=")
        self.expect_token(")")
        return terms

    def parse_polynomial(self) -> tuple[Term, ...]:
        """Parse ``poly(x, degree)`` into one term for each power."""
        del self.tokens[-2:]
        variable = self.parse_name()
        degree = self.parse_count("poly", "degree", range(1, MAX_POWER + 1), default=1)
        self.expect_token(")")
        powers = (Atom(variable, "**", float(power)) for power in range(2, int(degree) + 1))
        return tuple((atom,) for atom in (Atom(variable), *powers))

    def parse_count(self, function: str, keyword: str, valid: range, default: int) -> float:
        """Parse the optional second argument of ``function``, by position or as ``keyword=``."""
        if self.accept_token(",") and self.accept_token(keyword):
            self.expect_token("=")
        if (count := default if self.peek_token() == ")" else self.parse_number()) not in valid:
            self.raise_error(f"{function}() takes {keyword} from {valid[0]} to {valid[-1]}")
        return count

    def parse_logarithm(self) -> Atom:
        """Parse the argument of ``log``: a column, optionally shifted by a constant."""
        if self.is_number() and self.peek_token(1) == "+":
            shift, _, variable = self.parse_number(), self.accept_token("+"), self.parse_name()
        else:
            variable, shift = self.parse_name(), 0.0
            if self.is_number(1) and (sign := self.accept_token("+", "-")):
                shift = self.parse_number() * (1 if sign == "+" else -1)
        return Atom(variable, "log+", shift) if shift else Atom(variable, "log")

    def is_number(self, offset: int = 0) -> bool:
        return bool(re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[-+]?\d\d?)?", self.peek_token(offset)))

    def parse_atom(self) -> Atom:
        name = self.parse_name()
        if self.accept_token(">"):
            return Atom(name, ">", self.parse_number())
        if not self.accept_token("("):
            return Atom(name)
        function = name.removeprefix("np.")
        if function == "poly":
            self.raise_error("poly() expands to several terms, but a single term is required here")
        if function not in _FUNCTIONS:
            self.raise_error(describe_unsupported_function(function))
        if function == "offset":
            atom = replace(self.parse_nested(self.parse_atom), is_offset=True)
            if atom.function in ("C", *SPLINE_FUNCTIONS):
                self.raise_error("offset() takes one numeric column")
        elif function == "log":
            atom = self.parse_logarithm()
        else:
            atom = self.parse_arguments(function, self.parse_name())
        if self.accept_token("+", "-", "*", "/"):
            self.raise_error(describe_unsupported_expression(function))
        self.expect_token(")")
        return atom

    def parse_arguments(self, function: str, variable: str) -> Atom:
        if function == "I":
            operator = self.accept_token("**", "^", ">") or self.raise_unexpected_token()
            return Atom(variable, ">" if operator == ">" else "**", self.parse_number())
        if function == "log1p":
            return Atom(variable, "log+", 1.0)
        if function in SPLINE_FUNCTIONS:
            min_df = 3 if function == "bs" else 2
            df = self.parse_count(function, "df", range(min_df, _MAX_SPLINE_DF + 1), min_df + 1)
            return Atom(variable, function, df)
        if function == "observed":
            return Atom(format_indicator_name(variable))
        return Atom(variable, "" if function == "Q" else function)

    def parse_name(self) -> str:
        if not self.tokens or not self.tokens[-1].is_name:
            self.raise_unexpected_token()
        token = self.tokens.pop().text
        return token[1:-1].strip() if token[0] == token[-1] in "`'\"" else token

    def parse_number(self) -> float:
        sign = -1.0 if self.accept_token("-") else 1.0
        if not self.is_number():
            self.raise_unexpected_token()
        return sign * float(self.tokens.pop().text)
