"""The result of ``Fit.diagnose``."""

from dataclasses import dataclass

from bayesmed.diagnostics.result import Diagnosis as DiagnosisResult
from bayesmed.reporting.document import Document, Reportable
from bayesmed.reporting.fit import make_diagnosis_report


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Reportable, DiagnosisResult):
    """Every check of a fit.

    Attributes
    ----------
    checks : dict
        By flag name, ``flagged``, ``sentence`` and ``table``. ``diagnosis[name]`` is the same.
    flags : set of str
        The names of the checks that are flagged.
    modes : DataFrame
        Each mode's posterior ``weight``, mean effects and log likelihood, by decreasing weight.
    """

    def _make_report(self) -> Document:
        return make_diagnosis_report(self)
