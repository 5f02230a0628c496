"""The results of the diagnostic checks."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd


@dataclass(frozen=True, eq=False)
class CheckResult:
    """Whether a check raised its flag, the explanation, and the statistics that it used."""

    flagged: bool
    sentence: str
    table: pd.DataFrame


@dataclass(frozen=True, eq=False)
class Diagnosis:
    """The result of every check, by flag name. ``bayesmed.Diagnosis`` adds the printed report."""

    checks: Mapping[str, CheckResult]

    @property
    def flags(self) -> set[str]:
        return {name for name, check in self.checks.items() if check.flagged}

    @property
    def modes(self) -> pd.DataFrame:
        return self.checks["multimodal"].table

    def __getitem__(self, name: str) -> CheckResult:
        return self.checks[name]
