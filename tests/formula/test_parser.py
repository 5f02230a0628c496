"""Formula parsing, and expansion into design-matrix columns."""

import time

import numpy as np
import pytest

import bayesmed as bm
from bayesmed.formula.parser import parse_formula
from tests.support.trial import assert_same_model, build_model, make_trial_data

CLEAN = make_trial_data()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("a*b", "a + b + a:b"),
        ("1 + b:a + a:b + a", "a + b:a"),
        ("(a + b):c", "a:c + b:c"),
        ("a*b*c - a:b:c - c:b", "a + b + c + a:b + a:c"),
        ("I(a^2) + np.log(b) + (c > -1.5)", "I(a**2) + log(b) + c > -1.5"),
        ("`a+b` +\n Q('c d')", "a+b + c d"),
        ("bs(a, df=5) + observed(b)", "bs(a) + observed(b)"),
        ("1", "1"),
    ],
)
def test_formulas_expand_as_in_r(text, expected):
    assert str(parse_formula(f"y ~ {text}", [])) == f"y ~ {expected}"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("m", "not a formula"),
        ("m ~", "unexpected end of input"),
        ("m ~ t + x - 1", "intercept cannot be removed"),
        ("m ~ t + (1 | site)", "groups="),
        ("log(m) ~ t", "plain column"),
        ("m ~ t + log(x * 2)", "new column"),
        ("m ~ t + log(x)", "'x' holds -"),
        ("m ~ t + log(g)", "'g' holds labels"),
        ("m ~ t + I(x**9)", "at most 6"),
        ("m ~ t + bs(x, df=2)", "from 3 to 50"),
        ("m ~ t + ns(x, df=1)", "from 2 to 50"),
        ("m ~ t + x + scale(x)", "collinear"),
        ("m ~ t + (x > 50)", "constant"),
        ("m ~ t + y", "cycle"),
        ("m ~ t + m", "cycle"),
        ("m ~ x", "nothing can be mediated"),
        ("m ~ t + observed(y)", "PatternMixture"),
        ("m ~ t + stie", "Did you mean 'site'"),
        ("m ~ " + "(" * 500 + "t" + ")" * 500, "nested"),
    ],
    ids=lambda text: text[:25],
)
def test_invalid_formula_error_names_the_cause(formula, message):
    with pytest.raises(bm.BayesmedError, match=message):
        build_model(CLEAN, mediator=formula)


@pytest.mark.parametrize(
    "template", ["{}", "I({})", "{{{}}}", "C({})", "`{}`", 'Q("{}")', "bs(x, df={})", "x > {}"]
)
def test_formulas_cannot_run_code(template, tmp_path):
    term = template.format(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for changes in (
        {"mediator": f"m ~ t + {term}"},
        {"missingness": {"m": term, "y": "t"}},
        {"fixed": {f"observed(y) ~ {term}": 1}},
    ):
        with pytest.raises(bm.BayesmedError):
            build_model(CLEAN, **changes)
    assert not list(tmp_path.iterdir())


UNQUOTED_NAMES = [
    "age in years",
    "a.b",
    "âge",
    "mg/dl",
    "BMI (kg/m²)",
    "dose [mg]",
    "pre-test",
    "2nd",
    "आयु",
]
QUOTED_NAMES = ["mother's age", "Q1: age", "a+b", "x > 3", "$x$ <b>", "log", "sigma", "two\nlines"]


@pytest.mark.parametrize("name", UNQUOTED_NAMES + QUOTED_NAMES)
@pytest.mark.parametrize("column", ["t", "x", "g", "m", "y"])
def test_column_names_may_contain_special_characters(column, name):
    def make_arguments(**spelling):
        t, x, g, m, y = (spelling.get(plain, plain) for plain in "txgmy")
        return {
            "treatment": t,
            "mediator": f"{m} ~ {t} + {x} + {g}",
            "outcome": f"{y} ~ {t} * {m} + {x}",
        }

    data = CLEAN.rename(columns={column: name})
    model = build_model(
        data, **make_arguments(**{column: name if name in UNQUOTED_NAMES else f"`{name}`"})
    )
    assert_same_model(model, build_model(CLEAN))
    # Every printed coefficient name is a valid key of priors=.
    names = list(model.priors().index)
    assert list(model.replace(priors=dict.fromkeys(names, (0, 1))).priors().index) == names


def test_group_and_level_names_can_be_fixed():
    fixed = {"observed(y) ~ site[b:2]": 0.0, "observed(m) ~ g[north]": 1.0}
    entries = build_model(CLEAN, groups="site", fixed=fixed).spec.parameters.entries
    assert {entry.name: entry.fixed for entry in entries if entry.is_overridden} == fixed


def test_numeric_column_is_categorical_only_inside_c():
    data = CLEAN.assign(x=np.resize([1, 2, 10], len(CLEAN)))
    names = build_model(data, mediator="m ~ t + C(x)").spec.parameters.names
    assert {"m ~ x[2]", "m ~ x[10]", "y ~ x"} <= set(names)


def test_numeric_categories_are_nominal():
    data = CLEAN.assign(g=CLEAN.g.map({"east": 1, "north": 2, "west": 3}).mask(CLEAN.index < 9))
    assert build_model(data, mediator="m ~ t + C(g)").families["g"] == "categorical"


def test_count_variable_inside_c_raises():
    with pytest.raises(bm.BayesmedError, match=r"C\(k\) needs categories"):
        build_model(CLEAN, mediator="k ~ t", outcome="y ~ t + C(k)", family={"k": "poisson"})


@pytest.mark.parametrize(
    "terms",
    ["*".join(f"v{i}" for i in range(40)), "x + " * 10**5 + "x", "C(x)", "C(a):C(b)", "C(a)"],
    ids=["terms", "characters", "levels", "columns", "cells"],
)
def test_oversized_design_raises_limit_error_quickly(terms):
    rng, row_count = np.random.default_rng(0), 120_000
    data = CLEAN.sample(row_count, replace=True, random_state=0).assign(
        x=rng.normal(size=row_count),
        a=rng.integers(0, 1500, row_count),
        b=rng.integers(0, 1500, row_count),
    )
    start_time = time.process_time()
    with pytest.raises(bm.LimitError):
        build_model(data, mediator=f"m ~ t + {terms}")
    assert time.process_time() - start_time < 3
