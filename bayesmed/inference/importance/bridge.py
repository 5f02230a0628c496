"""The posterior mass of a mode, by bridge sampling."""

from collections.abc import Sequence

import numpy as np
from scipy.special import logsumexp

from bayesmed.inference.density import Density
from bayesmed.inference.importance.proposals import compute_log_proposal, sample_proposal
from bayesmed.inference.modes.mode import Mode, compute_log_responsibilities


def estimate_log_mass(
    density: Density,
    modes: Sequence[Mode],
    mode_index: int,
    draws: np.ndarray,
    rng: np.random.Generator,
) -> float:
    """Estimate the log integral of ``density`` times the responsibility of ``modes[mode_index]``.

    ``draws``, with shape (draw, free), are from that product. Half of them fit a proposal, and the
    others enter the fixed-point iteration for the optimal bridge.

    References
    ----------
    Meng and Wong (1996), Simulating ratios of normalizing constants via a simple identity: a
    theoretical exploration.
    """
    training, held_out = draws[::2], draws[1::2][:2000]
    proposal = modes[mode_index].match_moments(training, len(training) / 2)
    target_log_ratios, proposal_log_ratios = (
        density(points).log_posterior
        + compute_log_responsibilities(modes, points)[mode_index]
        - compute_log_proposal(proposal, points)
        for points in (held_out, sample_proposal(proposal, len(held_out), rng))
    )
    log_mass = float(np.median(target_log_ratios))
    for _ in range(30):
        numerator = logsumexp(proposal_log_ratios - np.logaddexp(proposal_log_ratios, log_mass))
        log_mass = float(numerator - logsumexp(-np.logaddexp(target_log_ratios, log_mass)))
    return log_mass
