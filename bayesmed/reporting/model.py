"""The report of a model. It must not import Numba, SciPy or ArviZ."""

from bayesmed.reporting.document import Document
from bayesmed.specification.description import Description


def make_model_report(description: Description) -> Document:
    document = Document().add_heading("Mediation model").add_paragraphs(*description.question)
    return add_model_sections(document, description)


def add_model_sections(document: Document, description: Description) -> Document:
    """Append the missing-data and submodel sections, which a fit's report also has."""
    submodels = description.submodels.iterrows()
    return (
        document.add_heading("Missing data")
        .add_paragraphs(*description.missingness)
        .add_table(description.patterns)
        .add_heading("Submodels")
        .add_paragraphs(*(f"{name} ~ {terms}  [{family}]" for name, (family, terms) in submodels))
    )
