"""A user's family in ``family=``. The example is the one in docs/contributing.md."""

import importlib
import pickle
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import bayesmed as bm
from bayesmed.families import Continuous, Floats, Kernels, Routine, priors
from bayesmed.families.base import USER_FAMILIES
from bayesmed.families.gaussian import Gaussian
from bayesmed.families.registry import register_family, resolve_family
from tests.support.oracle import (
    ReferenceModel,
    assert_gradient_matches,
    compute_row_log_likelihoods,
    select_rows_by_pattern,
)
from tests.support.references import REFERENCES, Reference, make_real_grid
from tests.support.synthetic import FORMULAS, QUICK_FIT_OPTIONS, draw_trial

ROOT = Path(__file__).parents[2]
REFERENCE = Reference(lambda eta, sigma: stats.logistic(eta, sigma), make_real_grid, {"sigma": 0.6})


@pytest.fixture(autouse=True)
def _restore_user_families():
    original = dict(USER_FAMILIES)
    yield
    USER_FAMILIES.clear()
    USER_FAMILIES.update(original)


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    """The page's first code block, imported as the module ``logistic_family``."""
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    directory = tmp_path_factory.mktemp("example")
    source = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    (directory / "logistic_family.py").write_text(source, encoding="utf-8")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.syspath_prepend(directory)
        yield importlib.import_module("logistic_family")
    del sys.modules["logistic_family"]
    USER_FAMILIES.pop("logistic", None)


@pytest.fixture
def reference_model(monkeypatch):
    monkeypatch.setitem(REFERENCES, "logistic", REFERENCE)
    return ReferenceModel("logistic", "logistic", "A3")


@pytest.fixture
def custom_model(example, reference_model: ReferenceModel):
    family = dict.fromkeys("my", example.Logistic())
    return reference_model.make_model(reference_model.simulate_data(150, seed=1), family=family)


def make_gaussian_subclass(**members):
    return type("Custom", (Gaussian,), {"name": "custom", "__module__": __name__} | members)


def make_trial_model(family, **arguments):
    return bm.Model(draw_trial(60)[1], *FORMULAS, family={"y": family}, **arguments)


def test_example_matches_its_reference(custom_model, reference_model):
    subset = select_rows_by_pattern(custom_model.data, 1)
    actual = compute_row_log_likelihoods(custom_model, reference_model.coefficients)[subset.index]
    np.testing.assert_allclose(
        actual, reference_model.integrate_row_log_likelihoods(subset, 501), atol=1e-4
    )
    assert_gradient_matches(custom_model.replace(scale={"y": "m"}))
    assert_gradient_matches(custom_model, latent=True)


def test_model_is_picklable(custom_model, reference_model):
    copy, coefficients = pickle.loads(pickle.dumps(custom_model)), reference_model.coefficients
    np.testing.assert_equal(
        compute_row_log_likelihoods(copy, coefficients),
        compute_row_log_likelihoods(custom_model, coefficients),
    )


def test_saved_fit_loads_in_a_new_process_after_the_import(example, custom_model, tmp_path):
    fit = custom_model.fit(**QUICK_FIT_OPTIONS)
    fit.save(tmp_path / "fit.nc")
    code = """
import sys
import bayesmed as bm
sys.path.append(sys.argv[2])
try:
    bm.load(sys.argv[1])
except bm.BayesmedError as error:
    print(error)
import logistic_family
loaded = bm.load(sys.argv[1])
assert type(loaded.model.replace().spec.submodels["y"].family) is logistic_family.Logistic
print(loaded.summary().loc["nie", "mean"])
"""
    command = [sys.executable, "-c", code, tmp_path / "fit.nc", Path(example.__file__).parent]
    process = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    message, estimate = process.stdout.splitlines()
    assert "'logistic'" in message and "define or import" in message
    assert float(estimate) == fit.summary().loc["nie", "mean"]


def test_family_resolves_from_its_class_instance_or_name():
    cls = make_gaussian_subclass()
    for value in ("custom", cls, cls()):
        assert type(make_trial_model(value).spec.submodels["y"].family) is cls


def test_family_with_constructor_arguments_requires_an_instance():
    def initialize_family(self, prior_sd):
        self.name, self.prior_sd = f"custom_{prior_sd}", prior_sd

    cls = make_gaussian_subclass(__init__=initialize_family)
    with pytest.raises(bm.SpecificationError, match="Pass an instance"):
        make_trial_model(cls)
    instances = [register_family(cls(prior_sd)) for prior_sd in (1, 2)]
    assert [resolve_family("y", name) for name in ("custom_1", "custom_2")] == instances


def compute_mean_without_aux(n: int, eta: Floats, mean: Floats) -> None: ...


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"name": None}, "name, a non-empty string"),
        ({"name": "gaussian"}, "clashes with a built-in"),
        ({"name": "probit"}, "clashes with a built-in"),
        ({"__init__": lambda self: setattr(self, "power", 2)}, "self.name, unique .* 'power'"),
        ({"kernels": None}, r"kernels = Kernels\("),
        ({"kernels": Kernels(Gaussian.kernels.log_density)}, "kernels.mean.*kernels.quantile"),
        ({"kernels": replace(Gaussian.kernels, log_density=print)}, "log_density = Routine"),
        (
            {"kernels": replace(Gaussian.kernels, mean=Routine(compute_mean_without_aux))},
            r"f\(n: int, aux: Floats, eta: Floats, mean: Floats\)",
        ),
        ({"kernels": replace(Gaussian.kernels, is_quantile_exact=False)}, "an exact quantile"),
        ({Continuous.compute_error.__name__: Continuous.compute_error}, r"compute_error\(z, aux\)"),
        ({bm.Family.draw_values.__name__: bm.Family.draw_values}, r"draw_values\(rng, eta, aux\)"),
    ],
)
def test_invalid_member_raises_specification_error(members, message):
    with pytest.raises(bm.SpecificationError, match=message):
        make_trial_model(make_gaussian_subclass(**members)())


@pytest.mark.parametrize(
    "auxiliary_priors",
    [{}, {"sigma": (0.0, 1.0)}, {"sigma": priors.Normal(0.0, 1.0)}],
    ids=["row parameter omitted", "not a prior", "scale without a lower bound"],
)
def test_invalid_auxiliary_priors_raise_specification_error(auxiliary_priors):
    members = {bm.Family.get_auxiliary_priors.__name__: lambda self, variable: auxiliary_priors}
    with pytest.raises(bm.SpecificationError, match="row_parameters="):
        make_trial_model(make_gaussian_subclass(**members)())


def test_unsupported_arguments_raise_specification_error(custom_model):
    with pytest.raises(bm.SpecificationError, match="logistic"):
        custom_model.replace(missingness=bm.Heckman())
    with pytest.raises(bm.SpecificationError, match="logistic"):
        custom_model.replace(bounds={"y": (-99, None)})
