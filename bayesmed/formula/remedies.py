"""Fragments of the parser's error messages: the syntax, and remedies for unsupported functions."""

SYNTAX_HELP = (
    "A formula takes column names (in `backticks` if they hold operators), +, -, *, :, brackets, "
    "C(x), log(x), log(x + 1), log1p(x), sqrt(x), I(x**2), poly(x, 3), x > 0, scale(x), center(x), "
    "bs(x, df=4), ns(x, df=3), offset(x) and observed(x). Compute any other function of a "
    "covariate as a new column."
)
_TRANSFORMATION_REMEDY = (
    "For a covariate, compute the transformation as a new column. For a mediator, write "
    "log(m + 1), poly(m, 2) or ns(m, df=3); or use the transformed column as the mediator in "
    "every formula, including its left side"
)
_REMEDIES = {
    "Surv": (
        "Survival outcomes are not supported. Use a binary outcome, the event by a fixed time, "
        "which is missing in rows censored before that time"
    ),
    **dict.fromkeys(("s", "cr", "rcs"), "Write ns(x, df=3) for a natural cubic spline"),
    **dict.fromkeys(("factor", "as.factor"), "Write C(x)"),
    **dict.fromkeys(("log2", "log10", "exp", "asinh", "arcsinh"), _TRANSFORMATION_REMEDY),
}


def describe_unsupported_function(function: str) -> str:
    """Return the cause of the error, with a remedy if ``function`` is a common one."""
    cause = f"{function}() is not supported"
    return f"{cause}. {_REMEDIES[function]}" if function in _REMEDIES else cause


def describe_unsupported_expression(function: str) -> str:
    """Return the cause and the remedy for arithmetic inside a call, as in ``sqrt(m / 2)``."""
    return f"{function}() takes a column name, not an expression. {_TRANSFORMATION_REMEDY}"
