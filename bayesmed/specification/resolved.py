"""A model with every default filled in, so that it can be built again under other defaults."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from bayesmed.data.frame import InputRules
from bayesmed.data.names import format_indicator_name, parse_indicator_name
from bayesmed.data.variables import Variable
from bayesmed.families.base import Family
from bayesmed.formula.terms import Formula, Term
from bayesmed.priors.base import Prior
from bayesmed.priors.distributions import GroupNormal
from bayesmed.specification.graph import Specification
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.inputs.parsed_formulas import ParsedFormulas, parse_formulas
from bayesmed.specification.parameters import Parameter, Parameters
from bayesmed.specification.roles import Roles


@dataclass(frozen=True)
class ResolvedParameter:
    """One parameter's prior and fixed value; both are in data units if ``is_overridden``."""

    name: str
    prior: Prior
    fixed: float | None
    is_overridden: bool


@dataclass(frozen=True)
class ResolvedModel:
    """Every choice that ``build_specification`` makes by default. It contains no row of data."""

    assumption: str
    roles: Roles
    families: Mapping[str, str]
    formulas: tuple[Formula, ...]  # of every submodel, in the order of their parameters
    adjustment_terms: tuple[Term, ...]  # for a response model that a sweep adds
    selection_variables: tuple[str, ...]  # those under Heckman selection or a pattern mixture
    parameters: tuple[ResolvedParameter, ...]
    bounds: Mapping[str, Sequence[Any]]  # of the modelled variables that have any
    input_rules: InputRules
    group_level: tuple[str, ...]  # the variables that are modelled as constant in groups

    def fill_arguments(self, arguments: Arguments) -> Arguments:
        """Pass explicitly each argument that would otherwise be inferred from the data."""
        # A Family object takes precedence over its name, which may now denote another instance.
        objects = {n: f for n, f in arguments.family.items() if isinstance(f, Family)}
        filled = replace(arguments, family={**arguments.family, **self.families, **objects})
        working = (
            n for n, f in filled.families.items() if f.is_working_model and n in self.families
        )
        stored = {name: (lower, upper) for name, (lower, upper) in self.bounds.items()}
        return replace(
            filled, bounds={**dict.fromkeys(working, (None, None)), **arguments.bounds, **stored}
        )

    def make_inputs(
        self, arguments: Arguments, columns: list[str]
    ) -> tuple[Arguments, ParsedFormulas]:
        """The arguments and the formulas that reproduce this model."""
        # The stored roles and formulas already include the effect of auxiliary= and shadow=.
        arguments = replace(self.fill_arguments(arguments), auxiliary=None, shadow=None)
        parsed = parse_formulas(arguments, columns)
        added = [
            name
            for formula in parsed.added.values()
            for name in formula.variables
            if name not in self.roles.variables and not parse_indicator_name(name)
        ]
        covariates = tuple(dict.fromkeys([*self.roles.covariates, *added]))
        return arguments, replace(
            parsed,
            roles=replace(self.roles, covariates=covariates),
            structural={
                f.response: f for f in self.formulas if f.response in self.roles.downstream
            },
            adjustment_terms=self.adjustment_terms,
            auxiliary={f.response: f for f in self.formulas if f.response in self.roles.auxiliary},
        )

    def select_baseline_models(
        self, defaults: Sequence[Formula], variables: Mapping[str, Variable]
    ) -> list[Formula]:
        """The stored models of incomplete baseline variables, then ``defaults`` for new ones."""
        baseline = self.roles.baseline
        stored = [f for f in self.formulas if f.response in baseline]
        return [
            *(formula for formula in stored if variables[formula.response].has_missing),
            *(formula for formula in defaults if formula.response not in baseline),
        ]

    def select_response_models(self, variables: Mapping[str, Variable]) -> dict[str, Formula]:
        """The stored response models, by the variable that each describes."""
        sources = {format_indicator_name(name): name for name in self.roles.variables}
        # In simulated data a variable can be complete, and then has no indicator.
        absent = {indicator for indicator, n in sources.items() if not variables[n].has_missing}
        return {
            sources[f.response]: replace(
                f, terms=tuple(t for t in f.terms if all(a.variable not in absent for a in t))
            )
            for f in self.formulas
            if f.response in sources and f.response not in absent
        }

    def restore_parameters(self, parameters: Parameters) -> Parameters:
        """Restore the prior and the fixed value of each parameter whose name is stored."""
        by_name = {stored.name: stored for stored in self.parameters}

        def restore_entry(entry: Parameter) -> Parameter:
            if (stored := by_name.get(entry.name)) is None:
                return entry
            # A group effect's prior only stores the index of its SD, which the layout determines.
            prior = entry.prior if isinstance(stored.prior, GroupNormal) else stored.prior
            return replace(
                entry, prior=prior, fixed=stored.fixed, is_overridden=stored.is_overridden
            )

        return replace(parameters, entries=tuple(map(restore_entry, parameters.entries)))


def resolve_model(spec: Specification) -> ResolvedModel:
    """Read the resolved choices from a built specification."""
    submodels = sorted(spec.submodels.values(), key=lambda s: s.predictors[0][0].index)
    return ResolvedModel(
        assumption=spec.assumption,
        roles=spec.roles,
        families={s.name: s.family.name for s in submodels if s.name not in spec.indicators},
        formulas=tuple(submodel.formula for submodel in submodels),
        adjustment_terms=spec.adjustment_terms,
        selection_variables=spec.selection_variables,
        parameters=tuple(
            ResolvedParameter(entry.name, entry.prior, entry.fixed, entry.is_overridden)
            for entry in spec.parameters.entries
            if entry.role != "constant"
        ),
        bounds=spec.bounds,
        input_rules=spec.input_rules,
        group_level=spec.group_level,
    )
