"""Rendering of a document as text and as HTML."""

import numpy as np
import pandas as pd

from bayesmed.reporting.document import Document


def test_text_renders_blocks_in_order():
    document = Document().add_heading("Title").add_alert("alert").add_paragraphs("body")
    assert document.to_text() == "Title\n-----\n! alert\nbody"


def test_table_formats_floats_by_magnitude_and_column():
    table = pd.DataFrame({"mean": [0.12345, 1234.5678, -0.0, np.nan], "r_hat": 1.0})
    rows = [line.split()[1:] for line in Document().add_table(table).to_text().splitlines()[1:]]
    assert rows == [["0.123", "1.000"], ["1,235", "1.000"], ["0.00", "1.000"], ["1.000"]]


def test_markup_and_control_characters_are_escaped_in_every_block():
    name = "<b>\x1b"
    document = Document().add_heading(name).add_alert(name).add_paragraphs(name)
    document.add_table(pd.DataFrame({"label": [name]}))
    assert document.to_html().count("&lt;b&gt;") == document.to_text().count("<b>?") == 4
