"""The role of each variable in the mediation problem."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Roles:
    """Column names by role. ``auxiliary`` variables inform missing values, but not the effects."""

    treatment: str
    mediators: tuple[str, ...]
    outcome: str
    post_treatment: tuple[str, ...] = ()
    covariates: tuple[str, ...] = ()
    groups: str | None = None
    auxiliary: tuple[str, ...] = ()

    @property
    def baseline(self) -> tuple[str, ...]:
        return (self.treatment, *self.covariates)

    @property
    def downstream(self) -> tuple[str, ...]:
        """The variables that treatment can change, in causal order."""
        return (*self.post_treatment, *self.mediators, self.outcome)

    @property
    def path(self) -> tuple[str, ...]:
        """The treatment, then the downstream variables."""
        return (self.treatment, *self.downstream)

    @property
    def variables(self) -> tuple[str, ...]:
        """Every variable that a formula can use."""
        return (*self.baseline, *self.downstream, *self.auxiliary)
