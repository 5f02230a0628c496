"""Mode masses against an independent estimate: ``python -m studies.modes``."""

import numpy as np
import pandas as pd
from scipy import special, stats

import bayesmed as bm
from studies import RESULTS_DIRECTORY, fit_quietly

_SLOPE_NAME = "observed(y) ~ y"


def estimate_slope_sign_probabilities(fit: bm.Fit, draw_count: int = 40_000) -> np.ndarray:
    """Estimate the posterior probabilities of a positive and of a negative outcome slope.

    This is plain importance sampling from overdispersed Student t proposals. Unlike ``fit``, it
    uses no partition of the posterior, no bridge sampling and no Pareto smoothing.
    """
    density, rng = fit._result.density, np.random.default_rng(0)
    mode_points = [density.unconstrain_thetas(mode.theta) for mode in fit._result.posterior.modes]
    proposals = [stats.multivariate_t(x.mean(axis=0), 1.1 * np.cov(x.T), df=7) for x in mode_points]
    points = np.vstack([p.rvs(draw_count // len(proposals), random_state=rng) for p in proposals])
    evaluation = density(points)
    weights = special.softmax(
        evaluation.log_posterior - special.logsumexp([p.logpdf(points) for p in proposals], axis=0)
    )
    is_positive = evaluation.theta[:, fit._result.parameter_names.index(_SLOPE_NAME)] > 0
    return np.array([weights[is_positive].sum(), weights[~is_positive].sum()])


def main() -> None:
    rows = []
    for seed in range(100, 106):
        model = bm.simulate("two_modes", 2000, random_seed=seed).model(family={"y": "gaussian"})
        fit = fit_quietly(model, seed)
        slopes = fit._result.posterior.flat_theta[:, fit._result.parameter_names.index(_SLOPE_NAME)]
        rows.append(
            {
                "seed": seed,
                "fit": np.mean(slopes > 0),
                "independent": estimate_slope_sign_probabilities(fit)[0],
            }
        )
    table = pd.DataFrame(rows)
    table.to_csv(RESULTS_DIRECTORY / "modes.csv", index=False, float_format="%.4f")
    print(table)


if __name__ == "__main__":
    main()
