"""Split a formula's text into tokens."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from bayesmed.errors import LimitError

_MAX_LENGTH = 20_000


class Token(NamedTuple):
    text: str
    is_name: bool  # a column name, a function name or a number


def tokenize_formula(
    text: str, columns: Iterable[str], functions: Sequence[str], has_levels: bool
) -> list[Token]:
    """Split ``text`` into names and operators.

    Parameters
    ----------
    text : str
    columns : iterable of str
        Names that are single tokens even if they contain spaces or punctuation.
    functions : sequence of str
        A call to one of these takes precedence over a column with the same spelling.
    has_levels : bool
        Whether ``text`` is a printed coefficient name. Its level suffixes, such as ``[a]``, are
        skipped.
    """
    if len(text) > _MAX_LENGTH:
        raise LimitError(f"A formula has over {_MAX_LENGTH:,} characters. Shorten it.")
    # A name with spaces or slashes needs no backticks when the data have that column.
    non_identifiers = [c for c in columns if c in text and re.search(r"[^\w.]", c)]
    unquoted = [
        re.escape(column) + r"(?![\w.])"
        for column in sorted(non_identifiers, key=len, reverse=True)
        if (has_levels or not re.search(r"[+*:~`>]", column))
        and not any(column.startswith(f"{function}(") for function in functions)
    ]
    name = "|".join(["`[^`]+`", '"[^"]+"', "'[^']+'", *unquoted, r"\d+\.?\d*e[-+]\d+", r"[\w.]+"])
    level = r"(?P<level>\[.*?\](?=:|$))|" if has_levels else ""
    return [
        Token(match.group(), match.lastgroup == "name")
        for match in re.finditer(rf"(?P<name>{name})|{level}\*\*|\S", text)
        if match.lastgroup != "level"
    ]
