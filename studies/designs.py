"""Synthetic studies with a fixed missingness mechanism and design, for ``studies.robustness``."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from studies.generators import (
    GENERATORS,
    Generator,
    Rng,
    compute_linear_mean,
    draw_bernoulli,
    draw_score,
    draw_skewed,
    make_normal_mediator,
)

_LINEAR_EFFECTS = (0.25, 0.3)
_POPULATION_SIZE = 2_000_000


@dataclass(frozen=True)
class Design:
    """A data generator, the response probabilities by column, and the arguments of ``Model``.

    Attributes
    ----------
    effects : pair of float, or Generator, or None
        The true NIE and NDE, or a generator to simulate them from. With None, the target is least
        squares on the complete data.
    expected_phrase : str
        The misspecification, such as an omitted term, that a diagnostic message should name.
    """

    draw_data: Callable[[Rng], pd.DataFrame]
    compute_response_probabilities: Callable[[pd.DataFrame], Mapping[str, Any]] = lambda data: {}
    arguments: Mapping[str, Any] = field(default_factory=dict)
    effects: tuple[float, float] | Generator | None = None
    expected_phrase: str = ""

    def delete_values(self, data: pd.DataFrame, rng: Rng) -> pd.DataFrame:
        return data.assign(
            **{
                name: data[name].where(rng.random(len(data)) < probability)
                for name, probability in self.compute_response_probabilities(data).items()
            }
        )


def simulate_effects(generator: Generator) -> tuple[float, float]:
    """Estimate the NIE and the NDE from potential outcomes with common random numbers."""
    x = generator.draw_covariate(np.random.default_rng(0), _POPULATION_SIZE)

    def compute_mean(arm: float, mediator_arm: float) -> float:
        m = generator.draw_mediator(np.random.default_rng(1), mediator_arm + 0 * x, x)
        return float(generator.draw_outcome(np.random.default_rng(2), arm + 0 * x, x, m).mean())

    cross_world_mean = compute_mean(1, 0)
    return compute_mean(1, 1) - cross_world_mean, cross_world_mean - compute_mean(0, 0)


def _make_quadratic_generator(mediator_curvature: float) -> Generator:
    """Make the outcome quadratic in x, and the mediator too if ``mediator_curvature`` is not 0."""
    return Generator(
        lambda r, t, x: r.normal(0.5 * t + 0.5 * x + mediator_curvature * x**2),
        lambda r, t, x, m: r.normal(compute_linear_mean(t, x, m) + 0.3 * x**2),
    )


def _draw_with_auxiliary(rng: Rng, correlation: float) -> pd.DataFrame:
    """Draw a linear trial and a column z that has this correlation with the outcome's error."""
    data = _draw_linear(rng)
    error = data["y"] - compute_linear_mean(*(data[name].to_numpy() for name in "txm"))
    return data.assign(z=rng.normal(correlation * error, np.sqrt(1 - correlation**2)))


def _draw_sites(
    rng: Rng, site: np.ndarray, t: np.ndarray, sd: float, *, is_confounded: bool = False
) -> pd.DataFrame:
    """Draw site effects on m and y. If ``is_confounded``, they are equal and m has no effect."""
    x, (m_effects, y_effects) = (
        rng.normal(size=len(t)),
        rng.normal(0, sd, (2, site.max() + 1))[:, site],
    )
    m = rng.normal((0.8 if is_confounded else 0.5) * t + 0.5 * x + m_effects)
    y = rng.normal(0.3 * t + 0.5 * x + (m_effects if is_confounded else 0.5 * m + y_effects))
    return pd.DataFrame({"site": site, "t": 1 * t, "x": x, "m": m, "y": y})


def _draw_survey(rng: Rng) -> pd.DataFrame:
    """Draw 40 clusters that differ in their exposure, their errors and their weight."""
    site = np.arange(2000) // 50
    exposure, log_weight = rng.normal(size=(2, 40))[:, site]
    data = _draw_sites(rng, site, draw_bernoulli(rng, site, expit(1.5 * exposure)), 0.33)
    return data.assign(w=np.exp(0.4 * log_weight))


def _draw_quadratic_confounder(rng: Rng) -> pd.DataFrame:
    """Draw a confounder x that is quadratic in another covariate."""
    z = rng.normal(size=1000)
    x = rng.normal(0.7 * z**2, 0.5)
    t = 1 * draw_bernoulli(rng, x, expit(x - 0.7))
    m = rng.normal(0.5 * t + 0.6 * x)
    return pd.DataFrame({"t": t, "x": x, "z": z, "m": m, "y": rng.normal(0.3 * (m + z) + 0.8 * x)})


def _draw_parallel_mediators(rng: Rng) -> pd.DataFrame:
    """Add a mediator that is independent of t, and whose error correlates 0.7 with that of m."""
    data = _draw_linear(rng)
    second_mediator = rng.normal(0.7 * (data["m"] - 0.5 * (data["t"] + data["x"])), 0.51**0.5)
    return data.assign(b=second_mediator, y=data["y"] + 0.8 * second_mediator)


def _compute_dropout_response(data: pd.DataFrame) -> dict[str, Any]:
    """Return monotone response probabilities: y is missing if m is, and otherwise depends on m."""
    is_m_observed = np.arange(len(data)) % 5 > 0
    return {"m": is_m_observed, "y": is_m_observed * expit(1.2 + data["m"])}


def _make_simulated_design(generator: Generator, *arguments: Any, **options: Any) -> Design:
    """Make a design whose true effects are simulated, because the outcome is nonlinear."""
    return Design(generator.draw_data, *arguments, effects=generator, **options)


_draw_linear = GENERATORS["normal"].draw_data
MAR, A1, A2, A3 = ({"missingness": name} for name in ("MAR", "A1", "A2", "A3"))

_MECHANISM_DESIGNS = {
    "covariate curvature": Design(
        _make_quadratic_generator(0.3).draw_data,
        lambda d: {"m": expit(1 + 0.8 * d.x - 0.4 * d.t), "y": expit(1.2 + 0.8 * d.x - 0.4 * d.t)},
        A2,
        expected_phrase="I(x**2)",
    ),
    "outcome curvature": Design(
        _make_quadratic_generator(0).draw_data,
        lambda d: {"m": 0.85, "y": expit(1.2 + d.x - 0.8 * d.t)},
        A3,
        expected_phrase="I(x**2)",
    ),
    "mediator curvature": Design(
        Generator(
            make_normal_mediator(0.8, 0.3),
            lambda r, t, x, m: r.normal(0.3 * t + 0.8 * m - 0.15 * m**2 + 0.5 * x),
        ).draw_data,
        lambda d: {"m": 0.7, "y": 0.75},
        A2,
        expected_phrase="I(m**2)",
    ),
    "response interaction": Design(
        _draw_linear, lambda d: dict.fromkeys("my", expit(1 + d.x * (1 - 2 * d.t))), A3
    ),
    "response curvature": Design(
        _draw_linear,
        lambda d: dict.fromkeys("my", expit(2 - 0.6 * d.x**2 - 0.8 * d.t)),
        A3,
        expected_phrase="I(x**2)",
    ),
    "outcome slope by arm": Design(
        _draw_linear, lambda d: {"m": expit(1.5 + 0.5 * d.m), "y": expit(1.2 + d.y * (1 - d.t))}, A3
    ),
    "mediator slope by arm": Design(_draw_linear, lambda d: {"m": expit(1 + d.m * (1 - d.t))}, A1),
    "variance by arm": Design(
        Generator(
            lambda r, t, x: r.normal(0.5 * t + 0.5 * x, 1 + 0.3 * t),
            lambda r, t, x, m: r.normal(compute_linear_mean(t, x, m), 1 + 0.3 * t),
        ).draw_data,
        lambda d: dict.fromkeys("my", expit(1.6 - d.t)),
        A3,
    ),
    "ceiling scores, dropout by arm": Design(
        GENERATORS["ceiling scores"].draw_data, lambda d: dict.fromkeys("my", expit(1.8 - d.t)), A3
    ),
    "gamma cost, mediator slope": Design(
        GENERATORS["gamma cost"].draw_data, lambda d: {"m": expit(0.8 + 0.7 * d.m), "y": 0.85}, A2
    ),
    "mediator missing by outcome": Design(_draw_linear, lambda d: {"m": expit(0.6 + d.y)}, MAR),
    "outcome missing by mediator": Design(_draw_linear, lambda d: {"y": expit(0.8 + d.m)}, MAR),
    "monotone dropout": Design(_draw_linear, _compute_dropout_response, MAR),
    **{
        name: Design(
            lambda r, correlation=correlation: _draw_with_auxiliary(r, correlation),
            lambda d, z_response_rate=z_response_rate: {
                "y": expit(2 - 1.5 * d.t + 1.2 * d.z),
                "z": z_response_rate,
            },
            assumption | {"auxiliary": "z"},
        )
        for name, correlation, z_response_rate, assumption in (
            ("auxiliary, MAR", 0.8, 1, MAR),
            ("auxiliary with gaps, MAR", 0.8, 0.7, MAR),
            ("auxiliary, A3", 0.8, 1, A3),
            ("weak auxiliary, A3", 0.35, 1, A3),
        )
    },
}

_STUDY_DESIGNS = {
    "cluster randomised": Design(
        lambda r: _draw_sites(r, site := np.arange(2000) // 200, site % 2, 0.35),
        arguments={"groups": "site"},
        effects=_LINEAR_EFFECTS,
    ),
    "site confounding": Design(
        lambda r: _draw_sites(
            r, np.arange(600) // 10, r.integers(2, size=600), 0.6, is_confounded=True
        ),
        arguments={"groups": "site"},
        effects=(0.0, 0.3),
    ),
    "clustered survey": Design(
        _draw_survey, arguments={"weights": "w", "clusters": "site"}, effects=_LINEAR_EFFECTS
    ),
    "clustered survey with gaps": Design(
        _draw_survey,
        lambda d: {"m": expit(0.6 + d.y)},
        MAR | {"weights": "w", "clusters": "site"},
        _LINEAR_EFFECTS,
    ),
    "dose extrapolation": Design(
        Generator(
            lambda r, t, x: r.normal(3 * t / (3 + t) + 0.5 * x),
            lambda r, t, x, m: r.normal(0.5 * m + 0.5 * x),
            draw_treatment=lambda r, x: r.uniform(0, 2, len(x)),
        ).draw_data,
        arguments={"contrast": (0, 10), "outcome": "y ~ t + m + x"},
        effects=(0.5 * 30 / 13, 0.0),
        expected_phrase="outside its observed range",
    ),
    "rare outcome": _make_simulated_design(
        Generator(
            make_normal_mediator(0.5, 0.5),
            lambda r, t, x, m: draw_bernoulli(r, t, expit(-4.8 + 0.3 * t + 0.5 * m + 0.3 * x)),
            row_count=2000,
        ),
        lambda d: {"m": 0.85, "y": 0.85},
        MAR,
    ),
    "small study": Design(
        lambda r: _draw_linear(r, 100), lambda d: {"m": expit(1 + d.m), "y": 0.85}, A2
    ),
    "covariate gaps": Design(
        _draw_quadratic_confounder,
        lambda d: {"x": 0.65},
        MAR | {"mediator": "m ~ t + x + z", "outcome": "y ~ t * m + x + z"},
        (0.15, 0.0),
    ),
    "parallel mediators": Design(
        _draw_parallel_mediators,
        lambda d: {"m": 0.6},
        MAR | {"mediator": ["m ~ t + x", "b ~ t + x"], "outcome": "y ~ t + m + b + x"},
        _LINEAR_EFFECTS,
    ),
    "skewed mediator, binary outcome": _make_simulated_design(
        Generator(
            lambda r, t, x: r.lognormal(0.5 * t),
            lambda r, t, x, m: draw_bernoulli(r, t, expit(-1.5 + 0.2 * t + 0.6 * m + 0.3 * x)),
        )
    ),
    "mild heteroskedasticity": Design(
        Generator(
            make_normal_mediator(0.8, 0.3),
            lambda r, t, x, m: 0.2 * (t + m) + 0.5 * x + draw_skewed(r, t, 6) * np.exp(0.1 * m),
        ).draw_data,
        lambda d: {"y": d.index > 0},
        MAR,
    ),
    "score with a normal mediator": Design(
        Generator(
            lambda r, t, x: r.normal(-0.6 * t + 0.08 * x),
            lambda r, t, x, m: draw_score(r, 27, -2 - 0.2 * t + 0.6 * m + 0.08 * x, 0.6),
            draw_covariate=GENERATORS["sum scores"].draw_covariate,
        ).draw_data
    ),
}

DESIGNS = _MECHANISM_DESIGNS | _STUDY_DESIGNS
