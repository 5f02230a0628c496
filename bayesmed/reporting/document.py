"""A document that renders as plain text or as HTML."""

import re
from html import escape
from textwrap import fill
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

_LINE_WIDTH = 96
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_COLUMN_FORMATTERS = {"r_hat": "{:.3f}".format, "log_likelihood": "{:,.1f}".format}
_ALERT_STYLE = "border-left:4px solid #D55E00;padding-left:8px"


class _TextBlock(NamedTuple):
    plain_text: str
    markup: str


class Document:
    """A sequence of blocks. Content is escaped, because it includes users' names and labels."""

    def __init__(self) -> None:
        self._blocks: list[_TextBlock | pd.DataFrame] = []

    def _add_blocks(self, *blocks: _TextBlock | pd.DataFrame) -> Self:
        self._blocks += blocks
        return self

    def add_heading(self, text: str) -> Self:
        underlined = f"\n{text}\n{'-' * len(text)}"
        return self._add_blocks(_TextBlock(underlined, f"<h4>{escape(text)}</h4>"))

    def add_paragraphs(self, *texts: str) -> Self:
        return self._add_blocks(
            *(_TextBlock(fill(text, _LINE_WIDTH), f"<p>{escape(text)}</p>") for text in texts)
        )

    def add_alert(self, text: str) -> Self:
        wrapped = fill(text, _LINE_WIDTH, initial_indent="! ", subsequent_indent="  ")
        return self._add_blocks(
            _TextBlock(wrapped, f'<p style="{_ALERT_STYLE}">{escape(text)}</p>')
        )

    def add_table(self, table: pd.DataFrame) -> Self:
        formatted = table.copy()
        for name in table.select_dtypes("float"):
            formatted[name] = table[name].map(_COLUMN_FORMATTERS.get(name, _format_number))
        return self._add_blocks(formatted)

    def to_text(self) -> str:
        parts = [
            block.plain_text
            if isinstance(block, _TextBlock)
            else block.to_string(index_names=block.index.nlevels > 1)
            for block in self._blocks
        ]
        return _CONTROL_CHARACTER.sub("?", "\n".join(parts).lstrip("\n"))

    def to_html(self) -> str:
        parts = [
            block.markup
            if isinstance(block, _TextBlock)
            else block.to_html(escape=True, index_names=block.index.nlevels > 1, border=0)
            for block in self._blocks
        ]
        # The classes stop MathJax from typesetting a name that contains dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


class Reportable:
    """A mixin that renders ``_make_report()`` as text for ``repr``, and as HTML in a notebook."""

    def _make_report(self) -> Document:
        raise NotImplementedError

    def __repr__(self) -> str:
        return self._make_report().to_text()

    def _repr_html_(self) -> str:
        return self._make_report().to_html()


def _format_number(value: float) -> str:
    """Format with three significant digits, or as an integer from 100 to 1e9."""
    if np.isnan(value):
        return ""
    # Adding 0.0 converts -0.0 to 0.0.
    return f"{value:,.0f}" if 1e9 > abs(value) >= 99.95 else f"{value + 0.0:#.3g}"
