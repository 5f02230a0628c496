"""Structural identification, without sampling."""

import pytest

from bayesmed.diagnostics.identification import IDENTIFIED, IF_RANK, NOT_ESTABLISHED, PARAMETRIC
from tests.support.oracle import ReferenceModel


@pytest.mark.parametrize(
    ("mediator", "outcome", "assumption", "status"),
    [
        ("bernoulli", "bernoulli", "A3", IF_RANK),
        ("categorical", "bernoulli", "A1", PARAMETRIC),
        ("categorical", "bernoulli", "A2", PARAMETRIC),
        ("categorical", "bernoulli", "A4", IF_RANK),
        ("bernoulli", "gaussian", "A2", IF_RANK),
        ("bernoulli", "gaussian", "A3", PARAMETRIC),
        ("bernoulli", "ordinal", "A3", PARAMETRIC),
        ("bernoulli", "hurdle_gamma", "A3", IF_RANK),
        ("gaussian", "bernoulli", "A4", PARAMETRIC),
        ("gaussian", "gaussian", "A3", IF_RANK),
        ("gaussian", "bernoulli", "MAR", IDENTIFIED),
    ],
)
def test_identification_status_depends_on_supports(mediator, outcome, assumption, status):
    truth = ReferenceModel(mediator, outcome, assumption)
    assert (
        truth.make_model(truth.simulate_data(300, seed=1)).identification().table["status"].tolist()
        == [status] * 2
    )


def test_identification_status_depends_on_pattern_mechanism_and_fixed_slopes(model):
    monotone = (
        model.replace(data=model.data.assign(y=lambda d: d.y.where(d.m.notna())))
        .identification()
        .nie
    )
    assert monotone.status == PARAMETRIC and "monotone" in monotone.reason and monotone.advice
    custom = model.replace(missingness={"m": "m + t + x", "y": "m + y + t + x"})
    assert custom.identification().nde.status == NOT_ESTABLISHED
    assert custom.replace(fixed={"observed(y) ~ y": 1.0}).identification().nde.status == IF_RANK
