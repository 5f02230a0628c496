"""A registered mechanism and a user's ``Family`` object need no change to the other modules."""

import numpy as np
import pytest

import bayesmed as bm
from bayesmed.families.registry import FAMILIES
from bayesmed.formula.terms import Atom
from bayesmed.specification.built_model import BuiltModel
from bayesmed.specification.mechanisms.presets import Preset
from bayesmed.specification.mechanisms.registry import MECHANISMS
from bayesmed.specification.resolved import resolve_model
from tests.support.trial import build_model, make_trial_data

DATA = make_trial_data()


class SelfCensoring(Preset):
    name = "self_censoring"

    def list_causes(self, context, name, earlier):
        return [Atom(name)]


def rebuild_specification(model):
    return BuiltModel(model.data, vars(model.arguments), resolve_model(model.spec)).spec


def make_family(parent_name):
    """An instance of a user's subclass of a built-in family."""

    class CustomFamily(type(FAMILIES[parent_name])):
        name = f"custom_{parent_name}"

    return CustomFamily()


def test_registered_mechanism_defines_response_models(monkeypatch):
    monkeypatch.setitem(MECHANISMS, SelfCensoring.name, SelfCensoring)
    model = build_model(DATA, missingness="self_censoring")
    assert str(model.spec.get_response_model("m").formula) == "observed(m) ~ m + t + x + g"
    assert str(model.spec.get_response_model("y").formula) == "observed(y) ~ y + t + x + g"
    assert "self_censoring (missing not at random)" in str(model)
    assert rebuild_specification(model).parameters.entries == model.spec.parameters.entries


@pytest.mark.parametrize("missingness", [SelfCensoring(), bm.Heckman, "heckman", "custom"])
def test_unregistered_or_incomplete_mechanism_raises(missingness):
    with pytest.raises(bm.SpecificationError, match="is not known"):
        build_model(DATA, missingness=missingness)


@pytest.mark.parametrize("parent_name", ["gaussian", "flexible"])
def test_family_object_is_passed_through(parent_name):
    family, arguments = make_family(parent_name), {"outcome": "z ~ t + m"}
    model = build_model(DATA, family={"z": family}, **arguments)
    # A later family of the same name must not replace the model's.
    build_model(DATA, family={"z": make_family(parent_name)}, **arguments)
    assert model.spec.submodels["z"].family is family
    assert rebuild_specification(model).submodels["z"].family is family


@pytest.mark.parametrize("parent_name", ["categorical", "ordinal"])
def test_family_object_is_coded_like_its_parent(parent_name):
    actual, expected = (
        build_model(DATA, mediator="k ~ t", outcome="y ~ t + C(k)", family={"k": f}).spec.variables[
            "k"
        ]
        for f in (make_family(parent_name), parent_name)
    )
    assert (actual.levels, actual.is_ordered) == (expected.levels, expected.is_ordered)
    np.testing.assert_array_equal(actual.values, expected.values)
