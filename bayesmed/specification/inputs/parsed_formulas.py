"""The formulas that a user wrote, and the role that they assign to each column."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from bayesmed._utils.messages import suggest_choices
from bayesmed._utils.sequences import to_name_tuple
from bayesmed.data.names import format_indicator_name, normalize_name, parse_indicator_name
from bayesmed.errors import SpecificationError
from bayesmed.formula.parser import parse_coefficient, parse_formula, parse_terms
from bayesmed.formula.terms import SPLINE_FUNCTIONS, Atom, Formula, Term, deduplicate_terms
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.roles import Roles

# The names, and the prefixes of names, of response parameters that are not formula terms.
_GENERATED_NAMES = ("Intercept", "rho")
_GENERATED_PREFIXES = ("sd(", "by_arm(", "if_observed(", "if_missing(")


@dataclass(frozen=True)
class ParsedFormulas:
    """The roles and formulas of a model, before its data are read."""

    roles: Roles
    structural: Mapping[str, Formula]  # of the downstream variables, in causal order
    written: Mapping[str, Formula]  # response models, by the variable that they describe
    added: Mapping[str, Formula]  # response terms that only `fixed=` or `priors=` name
    adjustment_terms: tuple[Term, ...]  # the terms common to all default response formulas
    exclusion: tuple[Term, ...]  # the columns that predict only response
    scales: Mapping[str, Formula]  # the formulas in `scale=`
    auxiliary: Mapping[str, Formula]

    @property
    def atoms(self) -> list[Atom]:
        formulas = (*self.structural.values(), *self.written.values(), *self.added.values())
        return [atom for formula in (*formulas, *self.scales.values()) for atom in formula.atoms]


def parse_formulas(arguments: Arguments, columns: list[str]) -> ParsedFormulas:
    """Parse every formula in ``arguments``, and assign the roles."""
    treatment, mechanism = arguments.treatment, arguments.mechanism
    confounders, mediators, outcomes = (
        [parse_formula(text, columns) for text in to_name_tuple(texts)]
        for texts in (arguments.post_treatment, arguments.mediator, arguments.outcome)
    )
    if not mediators or len(outcomes) != 1:
        raise SpecificationError("A model takes at least one mediator and exactly one outcome.")
    ordered = [*confounders, *mediators, *outcomes]
    structural = {formula.response: formula for formula in ordered}

    written = {
        normalize_name(name): Formula(
            format_indicator_name(normalize_name(name)), parse_terms(text, columns)
        )
        for name, text in mechanism.written_models.items()
    }
    exclusion = _make_main_effects(mechanism.exclusion_columns)
    added = _parse_added_terms(arguments, columns) if mechanism.is_selection_model else {}

    scales = {n: Formula(n, parse_terms(text, columns)) for n, text in arguments.scale.items()}
    if unknown := scales.keys() - structural.keys():
        raise SpecificationError(
            f"scale names {min(unknown)!r}, which has no formula. "
            + suggest_choices(min(unknown), structural)
        )
    ordered += scales.values()
    trials = [(Atom(upper),) for _, upper in arguments.bounds.values() if isinstance(upper, str)]

    terms = [t for f in (*ordered, *written.values(), *added.values()) for t in f.terms] + trials
    analysed = {treatment, *structural, *(name for f in ordered for name in f.variables)}
    analysed |= {term[0].variable for term in trials}
    named = dict.fromkeys(map(normalize_name, to_name_tuple(arguments.auxiliary)))
    auxiliary = tuple(name for name in named if name not in analysed)
    mentioned = dict.fromkeys(a.variable for t in (*terms, *exclusion) for a in t)
    modelled = (treatment, *structural, *auxiliary)
    covariates = [n for n in mentioned if n not in modelled and not parse_indicator_name(n)]
    roles = Roles(
        treatment,
        tuple(formula.response for formula in mediators),
        outcomes[0].response,
        tuple(formula.response for formula in confounders),
        tuple(covariates),
        arguments.groups,
        auxiliary,
    )

    shadow = [normalize_name(name) for name in to_name_tuple(arguments.shadow)]
    for name in shadow:
        if name not in covariates:
            raise SpecificationError(
                f"shadow={name!r} must be a covariate of the mediator or the outcome. "
                + suggest_choices(name, covariates)
            )
    adjusted = set(covariates) - set(shadow)
    covariate_terms = [t for f in ordered for t in f.terms if {a.variable for a in t} <= adjusted]
    adjustment_terms = _merge_terms([(Atom(treatment),), *covariate_terms])
    # An auxiliary variable comes last in the graph, so conditioning on it blocks no path.
    parents = _merge_terms(
        [*_make_main_effects([*roles.baseline, *roles.downstream]), *outcomes[0].terms]
    )
    models = {
        n: Formula(n, parents + _make_main_effects(auxiliary[:i])) for i, n in enumerate(auxiliary)
    }
    return ParsedFormulas(
        roles, structural, written, added, adjustment_terms, exclusion, scales, models
    )


def _make_main_effects(names: object) -> tuple[Term, ...]:
    return tuple((Atom(normalize_name(name)),) for name in to_name_tuple(names))


def _merge_terms(terms: list[Term]) -> tuple[Term, ...]:
    """Merge formulas' terms, keeping only the basis expansion of a covariate that has one."""
    bases = {
        t[0].variable: t[0]
        for t in terms
        if len(t) == 1 and t[0].function in (*SPLINE_FUNCTIONS, "C")
    }

    def select_form(atom: Atom) -> Atom:
        plain = Atom(atom.variable) if atom.function in ("scale", "center") else atom
        return bases.get(atom.variable, replace(plain, is_offset=False))

    return tuple(
        sorted(deduplicate_terms(tuple(dict.fromkeys(map(select_form, t))) for t in terms), key=len)
    )


def _parse_added_terms(arguments: Arguments, columns: list[str]) -> dict[str, Formula]:
    """The response terms that the keys of ``priors=`` and ``fixed=`` name, by variable."""
    added: dict[str, Formula] = {}
    for name in (*arguments.priors, *arguments.fixed):
        response, _, term = (part.strip() for part in str(name).partition("~"))
        variable = parse_indicator_name(response)
        if variable is None or term in _GENERATED_NAMES or term.startswith(_GENERATED_PREFIXES):
            continue
        terms = parse_coefficient(term, columns)
        if terms != ((Atom(str(arguments.groups)),),):
            previous = added[variable].terms if variable in added else ()
            added[variable] = Formula(
                format_indicator_name(variable), deduplicate_terms(previous + terms)
            )
    return added
