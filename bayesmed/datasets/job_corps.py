"""Synthetic data shaped like the National Job Corps Study.

The coefficients are those that Zuo, Ghosh, Ding and Yang (arXiv 2212.05577) fitted to the real
study. The covariates are independent, at frequencies that we chose as plausible; they are not
the study's.
"""

from importlib.resources import files
from itertools import product

import numpy as np
import pandas as pd

from bayesmed._utils.validation import require_count
from bayesmed.data.frame import MAX_ROWS
from bayesmed.families.base import compute_expit

_ASSIGNMENT_PROBABILITY = 0.6
# The first level of each is the reference.
_LEVEL_PROBABILITIES: dict[str, dict[object, float]] = {
    "female": {0: 0.56, 1: 0.44},
    "age": {"16-17": 0.41, "18-19": 0.32, "20-24": 0.27},
    "race": {"white": 0.27, "black": 0.49, "hispanic": 0.17, "other": 0.07},
    "had_child": {0: 0.8, 1: 0.2},
    "arrested": {"no": 0.71, "yes": 0.23, "missing": 0.06},
    "education": {"none": 0.76, "GED": 0.05, "diploma": 0.18, "missing": 0.01},
    "prior_earnings": {
        "0": 0.33,
        "0-1000": 0.11,
        "1000-5000": 0.27,
        "5000-10000": 0.14,
        "10000+": 0.07,
        "missing": 0.08,
    },
}


class _PublishedModel:
    """The paper's coefficients, by submodel and term."""

    def __init__(self) -> None:
        with files(__package__).joinpath("job_corps_coefficients.csv").open() as file:
            self.coefficients = pd.read_csv(file).set_index(["model", "term"])["estimate"]
        self.gamma_shape = self.coefficients.pop(("earnings | earnings > 0", "gamma shape"))

    def compute_predictor(self, submodel: str, data: pd.DataFrame) -> np.ndarray:
        eta = np.zeros(len(data))
        for term, estimate in self.coefficients[submodel].items():
            name, _, level = term.removesuffix("]").partition("[")
            column = (
                data[name] == level
                if level
                else data.assign(Intercept=1)[name.split(":")].prod(axis=1)
            )
            eta += estimate * column.to_numpy(dtype=float)
        return eta


def synthetic_job_corps(
    n: int = 8707, *, random_seed: int | np.random.Generator | None = 0, complete: bool = False
) -> pd.DataFrame:
    """Draw a synthetic Job Corps study: two-part gamma earnings, missing under A2.

    Parameters
    ----------
    n : int, default 8707
    random_seed : int or Generator, default 0
    complete : bool, default False
        Return the same rows without missing values.

    Returns
    -------
    DataFrame
        ``assigned``, the mediator ``credential``, weekly ``earnings``, and seven covariates. As in
        the paper, "missing" is a level of three of those.

    Examples
    --------
    >>> bm.datasets.synthetic_job_corps().shape
    (8707, 10)
    """
    require_count("n", n, maximum=MAX_ROWS)
    rng, published = np.random.default_rng(random_seed), _PublishedModel()
    data = pd.DataFrame({"assigned": (rng.random(n) < _ASSIGNMENT_PROBABILITY).astype(int)})
    for name, probabilities in _LEVEL_PROBABILITIES.items():
        codes = rng.choice(len(probabilities), n, p=list(probabilities.values()))
        data[name] = (
            codes if 0 in probabilities else pd.Categorical.from_codes(codes, list(probabilities))
        )

    def draw_bernoulli(submodel: str) -> np.ndarray:
        return rng.random(n) < compute_expit(published.compute_predictor(submodel, data))

    data["credential"] = draw_bernoulli("credential").astype(float)
    mean = np.exp(published.compute_predictor("earnings | earnings > 0", data))
    shape = published.gamma_shape
    data["earnings"] = draw_bernoulli("earnings > 0") * rng.gamma(shape, mean / shape)
    for name in ("credential", "earnings"):
        data[f"observed({name})"] = draw_bernoulli(f"observed({name})").astype(float)
    for name in ("credential", "earnings"):
        data[name] = data[name].where((data.pop(f"observed({name})") == 1) | complete)
    data.attrs["synthetic"] = True
    return data


def synthetic_job_corps_effects() -> pd.Series:
    """Return the true effects in the population that ``synthetic_job_corps`` draws from.

    Examples
    --------
    >>> list(bm.datasets.synthetic_job_corps_effects().index)
    ['nie', 'nde', 'ate']
    """
    published = _PublishedModel()
    grid = pd.DataFrame(product(*_LEVEL_PROBABILITIES.values()), columns=list(_LEVEL_PROBABILITIES))
    probabilities = np.prod([grid[name].map(p) for name, p in _LEVEL_PROBABILITIES.items()], axis=0)

    def compute_mean_earnings(assigned: int, credential: int) -> np.ndarray:
        rows = grid.assign(assigned=assigned, credential=credential)
        positive_mean = np.exp(published.compute_predictor("earnings | earnings > 0", rows))
        return compute_expit(published.compute_predictor("earnings > 0", rows)) * positive_mean

    def compute_counterfactual_mean(treatment: int, mediator_treatment: int) -> float:
        rows = grid.assign(assigned=mediator_treatment)
        p = compute_expit(published.compute_predictor("credential", rows))
        y0, y1 = (compute_mean_earnings(treatment, credential) for credential in (0, 1))
        return float(probabilities @ (p * y1 + (1 - p) * y0))

    treated, cross_world, control = map(compute_counterfactual_mean, (1, 1, 0), (1, 0, 0))
    return pd.Series(
        {"nie": treated - cross_world, "nde": cross_world - control, "ate": treated - control},
        name="truth",
    )
