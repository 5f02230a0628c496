"""The header of format 3: each key in the file, with its attribute and its codec.

The keys are the file format. They stay the same when an attribute is renamed.
"""

from bayesmed.data.frame import InputRules
from bayesmed.diagnostics.result import CheckResult
from bayesmed.formula.terms import Atom, Formula
from bayesmed.inference.settings import Settings
from bayesmed.sensitivity.result import SweepResult
from bayesmed.specification.description import Description
from bayesmed.specification.inputs.arguments import Arguments
from bayesmed.specification.resolved import ResolvedModel, ResolvedParameter
from bayesmed.specification.roles import Roles
from bayesmed.storage.codecs import Codec, RecordCodec, make_dict_codec, make_tuple_codec
from bayesmed.storage.encoding import decode_prior, decode_value, encode_prior, encode_value

_VALUE = Codec(encode_value, decode_value)
_TUPLE = make_tuple_codec(_VALUE)
DICT = make_dict_codec(_VALUE)

_ATOM = RecordCodec(
    Atom,
    lambda atom: {
        "variable": (atom.variable, _VALUE),
        "function": (atom.function, _VALUE),
        "argument": (atom.argument, _VALUE),
        "is_offset": (atom.is_offset, _VALUE),
    },
)
TERMS = make_tuple_codec(make_tuple_codec(_ATOM))
FORMULA = RecordCodec(
    Formula,
    lambda formula: {"response": (formula.response, _VALUE), "terms": (formula.terms, TERMS)},
)
_ROLES = RecordCodec(
    Roles,
    lambda roles: {
        "treatment": (roles.treatment, _VALUE),
        "mediators": (roles.mediators, _TUPLE),
        "outcome": (roles.outcome, _VALUE),
        "post_treatment": (roles.post_treatment, _TUPLE),
        "covariates": (roles.covariates, _TUPLE),
        "groups": (roles.groups, _VALUE),
        "auxiliary": (roles.auxiliary, _TUPLE),
    },
)
_PARAMETER = RecordCodec(
    ResolvedParameter,
    lambda parameter: {
        "name": (parameter.name, _VALUE),
        "prior": (parameter.prior, Codec(encode_prior, decode_prior)),
        "fixed": (parameter.fixed, _VALUE),
        "overridden": (parameter.is_overridden, _VALUE),
    },
)
RESOLVED_MODEL = RecordCodec(
    ResolvedModel,
    lambda model: {
        "assumption": (model.assumption, _VALUE),
        "roles": (model.roles, _ROLES),
        "families": (model.families, DICT),
        "formulas": (model.formulas, make_tuple_codec(FORMULA)),
        "adjustment_terms": (model.adjustment_terms, TERMS),
        "selection_variables": (model.selection_variables, _TUPLE),
        "parameters": (model.parameters, make_tuple_codec(_PARAMETER)),
        "bounds": (model.bounds, DICT),
        "input_rules": (model.input_rules, Codec(int, InputRules)),
        "group_level": (model.group_level, _TUPLE),
    },
)
ARGUMENTS = RecordCodec(
    Arguments,
    lambda arguments: {
        "treatment": (arguments.treatment, _VALUE),
        "mediator": (arguments.mediator, _VALUE),
        "outcome": (arguments.outcome, _VALUE),
        "missingness": (arguments.missingness, _VALUE),
        "family": (arguments.family, _VALUE),
        "contrast": (arguments.contrast, _VALUE),
        "priors": (arguments.priors, _VALUE),
        "fixed": (arguments.fixed, _VALUE),
        "event": (arguments.event, _VALUE),
        "post_treatment": (arguments.post_treatment, _VALUE),
        "groups": (arguments.groups, _VALUE),
        "group_slopes": (arguments.group_slopes, _VALUE),
        "weights": (arguments.weights, _VALUE),
        "shadow": (arguments.shadow, _VALUE),
        "auxiliary": (arguments.auxiliary, _VALUE),
        "na_values": (arguments.na_values, _VALUE),
        "real_values": (arguments.real_values, _VALUE),
        "bounds": (arguments.bounds, DICT),
        "scale": (arguments.scale, DICT),
        "clusters": (arguments.clusters, _VALUE),
        "strata": (arguments.strata, _VALUE),
    },
)
DESCRIPTION = RecordCodec(
    Description,
    lambda description: {
        "treatment": (description.treatment, _VALUE),
        "mediators": (description.mediators, _VALUE),
        "outcome": (description.outcome, _VALUE),
        "contrast": (description.contrast, _VALUE),
        "assumption": (description.assumption, _VALUE),
        "question": (description.question, _VALUE),
        "missingness": (description.missingness, _VALUE),
        "submodels": (description.submodels, _VALUE),
        "patterns": (description.patterns, _VALUE),
    },
)
_CHECK = RecordCodec(
    CheckResult,
    lambda check: {
        "flagged": (check.flagged, _VALUE),
        "sentence": (check.sentence, _VALUE),
        "table": (check.table, _VALUE),
    },
)
CHECKS = make_dict_codec(_CHECK)
SETTINGS = RecordCodec(
    Settings,
    lambda settings: {
        "draws": (settings.draws, _VALUE),
        "chains": (settings.chains, _VALUE),
        "tune": (settings.tune, _VALUE),
        "target_accept": (settings.target_accept, _VALUE),
        "method": (settings.method, _VALUE),
        "missing": (settings.missing, _VALUE),
        "timeout": (settings.timeout, _VALUE),
        "effect_ess": (settings.effect_ess, _VALUE),
        "parameter_ess": (settings.parameter_ess, _VALUE),
        "max_r_hat": (settings.max_r_hat, _VALUE),
        "effects_only": (settings.effects_only, _VALUE),
    },
)
SWEEP = RecordCodec(
    SweepResult,
    lambda sweep: {
        "table": (sweep.table, _VALUE),
        "varied": (sweep.varied, _TUPLE),
        "kind": (sweep.kind, _VALUE),
        "description": (sweep.description, DESCRIPTION),
        "reference": (sweep.reference, _VALUE),
        "scale": (sweep.scale, _VALUE),
        "per": (sweep.per, _VALUE),
        "power_scaling": (sweep.power_scaling, _VALUE),
    },
)
