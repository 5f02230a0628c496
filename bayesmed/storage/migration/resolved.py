"""Recover the roles and the formulas of a format 2 fit."""

import re
from collections.abc import Iterable, Sequence
from itertools import chain

from bayesmed._utils.sequences import to_name_tuple
from bayesmed.data.frame import InputRules
from bayesmed.data.names import format_indicator_name, normalize_name, parse_indicator_name
from bayesmed.errors import SpecificationError
from bayesmed.formula.parser import parse_coefficient, parse_formula, parse_terms
from bayesmed.formula.terms import Atom, Formula, Term, deduplicate_terms
from bayesmed.specification.mechanisms.heckman import Heckman
from bayesmed.specification.mechanisms.pattern_mixture import PatternMixture
from bayesmed.specification.mechanisms.registry import get_written_models
from bayesmed.storage.encoding import Json
from bayesmed.storage.migration.parameters import recover_parameters
from bayesmed.storage.schema import FORMULA, TERMS

_PRINTED_FUNCTION = re.compile(
    r"(?:C|log|sqrt|scale|center|bs|observed)\((.+)\)|I\((.+)\*\*[^*]+\)|(.+) > \S+"
)


def recover_resolved_model(
    arguments: Json, description: Json, families: Json, names: Sequence[str], priors: Sequence[Json]
) -> Json:
    """Return the ``model.resolved`` object of a format 3 header.

    Parameters
    ----------
    arguments, description : dict
        The decoded format 2 records.
    families : dict of str to str
    names, priors : sequence
        The name and the format 3 prior of each parameter.
    """
    submodels, missingness = description["submodels"], arguments["missingness"]
    printed_terms = submodels["depends on"].to_dict()
    columns = _find_column_names([*printed_terms, *printed_terms.values()])
    confounders, mediators, outcomes = (
        [parse_formula(text, columns) for text in to_name_tuple(arguments[key])]
        for key in ("post_treatment", "mediator", "outcome")
    )
    structural = {formula.response: formula for formula in (*confounders, *mediators, *outcomes)}
    structural_terms = [term for formula in structural.values() for term in formula.terms]
    user_terms = {
        format_indicator_name(normalize_name(name)): _parse_user_terms(text, columns)
        for name, text in get_written_models(missingness).items()
    }
    added_terms = _parse_added_terms(arguments, columns)
    exclusion = _make_main_effects(
        missingness.exclusion if isinstance(missingness, Heckman) else ()
    )
    auxiliary = _make_main_effects(arguments["auxiliary"])

    treatment = arguments["treatment"]
    terms = chain(
        structural_terms, *user_terms.values(), *added_terms.values(), exclusion, auxiliary
    )
    variable_names = dict.fromkeys(atom.variable for term in terms for atom in term)
    covariates = [
        n
        for n in variable_names
        if n not in (treatment, *structural) and not parse_indicator_name(n)
    ]
    adjusted_names = set(covariates) - set(map(normalize_name, to_name_tuple(arguments["shadow"])))
    covariate_terms = [t for t in structural_terms if {a.variable for a in t} <= adjusted_names]
    adjustment_terms = _merge_terms([(Atom(treatment),), *covariate_terms, *auxiliary])

    variables = [treatment, *covariates, *structural]
    main_effects = _make_main_effects([*variables, *map(format_indicator_name, variables)])
    main_effects.append((Atom(outcomes[0].response, ">"),))
    # Each incomplete baseline variable is regressed on all that precede it.
    baseline = [
        Formula(name, _match_terms(text, main_effects))
        for name, text in printed_terms.items()
        if name in (treatment, *covariates)
    ]
    baseline.sort(key=lambda formula: len(formula.terms))
    responses = []
    for name in sorted(
        filter(parse_indicator_name, printed_terms), key=lambda n: names.index(f"{n} ~ Intercept")
    ):
        # The printed formula lists the terms, but only the arguments have their exact form.
        candidates = [*user_terms.get(name, adjustment_terms), *exclusion]
        if name not in user_terms:
            candidates += [term for term in main_effects if term[0].variable in structural]
        candidates += [*added_terms.get(name, ()), *main_effects]
        responses.append(Formula(name, _match_terms(printed_terms[name], candidates)))
    formulas = [*baseline, *structural.values(), *responses]

    selection_variables = [
        name
        for name in structural
        if (family := submodels["family"].get(format_indicator_name(name)))
        and (family == "heckman" or isinstance(missingness, PatternMixture))
    ]
    return {
        "assumption": description["assumption"],
        "roles": {
            "treatment": treatment,
            "mediators": [formula.response for formula in mediators],
            "outcome": outcomes[0].response,
            "post_treatment": [formula.response for formula in confounders],
            "covariates": covariates,
            "groups": arguments["groups"],
            "auxiliary": [],  # they were covariates of the response models
        },
        "families": families,
        "formulas": [FORMULA.encode(formula) for formula in formulas],
        "adjustment_terms": TERMS.encode(adjustment_terms),
        "selection_variables": selection_variables,
        "parameters": recover_parameters(names, priors, formulas, arguments, description),
        "bounds": {},
        "input_rules": int(InputRules.LEGACY),
        "group_level": [],
    }


def _parse_user_terms(text: str, columns: list[str]) -> tuple[Term, ...]:
    try:
        return parse_terms(text, columns)
    except SpecificationError:
        # A complete variable's response model is not printed, so names are extracted from `text`.
        extra_names = _find_column_names([re.sub(r", *(df *= *)?\d+ *\)", ")", text)])
        return parse_terms(text, [*columns, *extra_names])


def _find_column_names(texts: Iterable[str]) -> list[str]:
    """Extract the names in printed formulas; the parser needs those with spaces or slashes."""
    names = [part.strip() for text in texts for part in re.split(r"[+:]|(?<!\*)\*(?!\*)", text)]
    matches = ((name, _PRINTED_FUNCTION.fullmatch(name)) for name in names)
    return [match[match.lastindex or 0] if match else name for name, match in matches]


def _make_main_effects(names: str | Sequence[str] | None) -> list[Term]:
    return [(Atom(normalize_name(name)),) for name in to_name_tuple(names)]


def _parse_added_terms(arguments: Json, columns: list[str]) -> dict[str, tuple[Term, ...]]:
    """Parse the response terms that ``priors`` and ``fixed`` name, by response indicator."""
    added_terms: dict[str, tuple[Term, ...]] = {}
    if isinstance(arguments["missingness"], PatternMixture):
        return added_terms
    for name in (*arguments["priors"], *arguments["fixed"]):
        response, _, text = (part.strip() for part in name.partition("~"))
        variable = parse_indicator_name(response)
        if variable is None or text in ("Intercept", "rho") or text.startswith("sd("):
            continue
        terms = parse_coefficient(text, columns)
        if terms != ((Atom(str(arguments["groups"])),),):
            key = format_indicator_name(variable)
            added_terms[key] = added_terms.get(key, ()) + terms
    return added_terms


def _merge_terms(terms: list[Term]) -> tuple[Term, ...]:
    """Replace each covariate by its ``bs`` or ``C`` form and drop standardisation, as 0.2.0 did."""
    expanded = {t[0].variable: t[0] for t in terms if len(t) == 1 and t[0].function in ("bs", "C")}

    def convert_atom(atom: Atom) -> Atom:
        unscaled = Atom(atom.variable) if atom.function in ("scale", "center") else atom
        return expanded.get(atom.variable, unscaled)

    merged = deduplicate_terms(tuple(dict.fromkeys(map(convert_atom, term))) for term in terms)
    return tuple(sorted(merged, key=len))


def _match_terms(printed_terms: str, candidates: Sequence[Term]) -> tuple[Term, ...]:
    """Match each term of a printed right side to the first candidate with the same text."""
    by_text = {":".join(map(str, term)): term for term in reversed(candidates)}
    terms, remainder = [], "" if printed_terms == "1" else f"{printed_terms} + "
    while remainder:
        # A column's name can itself contain " + ", so the text cannot be split.
        matches = [text for text in by_text if remainder.startswith(f"{text} + ")]
        if not matches:
            raise ValueError(f"no argument matches the terms {printed_terms!r}")
        longest = max(matches, key=len)
        terms.append(by_text[longest])
        remainder = remainder.removeprefix(f"{longest} + ")
    return tuple(terms)
