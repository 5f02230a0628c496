"""Fixtures for the tests and for the doctests."""

import matplotlib.pyplot as plt
import pytest

import bayesmed as bm

plt.switch_backend("Agg")


@pytest.fixture(scope="session")
def model():
    """Synthetic scenario A.II: binary mediator and outcome, missing under A2."""
    return bm.simulate("A.II", random_seed=1).model()


@pytest.fixture(scope="session")
def fit(model):
    return model.fit(random_seed=1, progressbar=False)


@pytest.fixture(scope="session", autouse=True)
def _populate_doctest_namespace(doctest_namespace, model, fit, tmp_path_factory):
    doctest_namespace.update(
        bm=bm, model=model, fit=fit, output_directory=tmp_path_factory.mktemp("examples")
    )


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")
