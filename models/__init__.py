"""Plain PyMC selection models, one for each missingness assumption."""

from models import a1, a2, a3, a4, job_corps, mar, real_data
from models.estimands import effects
from models.likelihood import row_log_likelihood

ASSUMPTIONS = {"A1": a1, "A2": a2, "A3": a3, "A4": a4, "MAR": mar}

__all__ = [
    "ASSUMPTIONS",
    "a1",
    "a2",
    "a3",
    "a4",
    "effects",
    "job_corps",
    "mar",
    "real_data",
    "row_log_likelihood",
]
