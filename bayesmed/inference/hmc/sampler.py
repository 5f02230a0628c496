"""Chains of split HMC, with the adaptation of their step size, metric and integration time."""

import math
from collections.abc import Callable

import numpy as np

from bayesmed._jit.arena import get_address
from bayesmed._utils.threads import run_in_chunks
from bayesmed.inference.chains import Chains
from bayesmed.inference.deadline import is_expired
from bayesmed.inference.hmc.kernel import STATISTICS, run_transitions
from bayesmed.inference.settings import MIN_DRAWS
from bayesmed.inference.state import SamplingState
from bayesmed.inference.target import pack_target

_DEFAULT_TUNE = 100
# Warm-up windows, as proportions of `tune`. The last of those that fit the metric is repeated
# while that changes an SD by more than `_MAX_METRIC_CHANGE`.
_OUTER_WINDOW, _METRIC_WINDOWS, _MAX_METRIC_CHANGE = 0.125, (0.25, *[0.5] * 5), 2.0
_MAX_WINDOW_REPEATS = 3
_TUNING_BATCH_SIZE, _MAX_BATCH_SIZE = 5, 50
_MAX_BATCH_COST = 30_000_000  # row-states in one chain between two checks of the deadline
_MIN_STEP_SIZE, _MAX_STEP_SIZE, _MAX_DURATION = 0.08, 2.3, 6.0
_MAX_AUTOCORRELATION_TIME = 3.0
_SHORT_STEP_PROBABILITY = 0.04
_TRIAL_LENGTH = 10


class HmcSampler:
    """Split HMC for a density times the responsibility of ``modes[mode_index]``.

    The chains are warmed up once, and each later call continues them.
    """

    name, initial_draw_proportion = "hmc", 0.6

    def __init__(self, state: SamplingState, mode_index: int) -> None:
        self.state, self.mode_index, self.metric = state, mode_index, state.modes[mode_index]
        self.settings, self.rng = state.settings, state.rng
        # A quarter period takes a standard normal to an independent draw.
        self.step_size, self.duration = 0.6, np.pi / 2
        self.points = np.empty((0, len(self.metric.center)))  # the state of each chain
        self.recent_draws: np.ndarray = np.empty(0)  # (chain, draw, 2, free): u and its gradient

    def sample_chains(
        self, draw_count: int, progress_callback: Callable[[float], None]
    ) -> Chains | None:
        """Return the next draws; at the deadline those so far, or None if they are too few."""
        tune = 0 if len(self.points) else self.settings.tune or _DEFAULT_TUNE
        completed_count = 0

        def report_progress(count: int) -> None:
            nonlocal completed_count
            completed_count += count
            progress_callback(min(completed_count / (tune + draw_count), 1))

        if tune:
            self._warm_up(tune, report_progress)
        cost = self._estimate_transition_cost()
        size = int(np.clip(_MAX_BATCH_COST // cost, 2, _MAX_BATCH_SIZE))
        draws, statistics = self._run_batches(draw_count, size, report_progress, gain=0.5)
        if draws.shape[1] < min(MIN_DRAWS, draw_count):
            return None
        self.recent_draws = draws
        by_name = dict(zip(STATISTICS, np.moveaxis(statistics, -1, 0), strict=True))
        by_name["n_steps"] = by_name["n_steps"].astype(int)
        by_name["diverging"] = by_name["diverging"] > 0
        return Chains(self.metric.unwhiten_draws(draws[:, :, 0]), by_name)

    def measure_step_count(self) -> float:
        """Return the gradients for one transition of every chain, from a trial at the mode."""
        self.points = np.tile(self.metric.center, (self.settings.chains, 1))
        statistics = self._run_batches(_TRIAL_LENGTH, _TRIAL_LENGTH, lambda count: None, 0.0)[1]
        return float(statistics[..., STATISTICS.index("n_steps")].sum()) / _TRIAL_LENGTH

    def requires_restart(self, run: Chains) -> bool:
        """Return False, because each trajectory already reduces its step size as required."""
        return False

    def adapt_to_draws(self, run: Chains) -> None:
        """Refit the metric to the latest draws, and integrate for longer if they mix slowly."""
        self.metric = self.metric.match_scores(self.recent_draws)
        points = run.points[:, -self.recent_draws.shape[1] :]
        jumps = np.mean(np.diff(points, axis=1) ** 2, axis=(0, 1))
        # The integrated autocorrelation time of an AR(1) process with these jumps.
        time = np.max(4 * points.var(axis=(0, 1)) / (jumps + 1e-300)) - 1
        growth = np.sqrt(np.clip(time / _MAX_AUTOCORRELATION_TIME, 1, 4))
        self.duration = min(self.duration * growth, _MAX_DURATION)

    def _estimate_transition_cost(self) -> int:
        return int((self.state.density.cost + 500) * np.ceil(self.duration / self.step_size))

    def _warm_up(self, tune: int, report_progress: Callable[[int], None]) -> None:
        mode, dimension = self.metric, len(self.metric.center)
        points = mode.unwhiten_draws(self.rng.uniform(-1, 1, (self.settings.chains, dimension)))
        log_densities = self.state.density(np.vstack([mode.center, points])).log_posterior
        is_plausible = log_densities[1:] > log_densities[0] - dimension
        self.points = np.where(is_plausible[:, None], points, mode.center)
        self._run_window(_OUTER_WINDOW * tune, report_progress)
        for index, proportion in enumerate(_METRIC_WINDOWS):
            draws, previous = self._run_window(proportion * tune, report_progress), self.metric
            if is_expired():
                return
            self.metric = previous.match_scores(draws)
            factor = self.metric.covariance_factor[: previous.basis.global_count]
            if index and np.linalg.norm(previous.whitening_matrix @ factor, 2) < _MAX_METRIC_CHANGE:
                break
        self._run_window(_OUTER_WINDOW * tune, report_progress)

    def _run_window(self, length: float, report_progress: Callable[[int], None]) -> np.ndarray:
        """Return warm-up draws, repeated if they reach a spurious mode of the quadrature."""
        start = self.points, self.step_size
        for _ in range(_MAX_WINDOW_REPEATS):
            self.points, self.step_size = start
            draws, _ = self._run_batches(
                math.ceil(length), _TUNING_BATCH_SIZE, report_progress, 1.5
            )
            run = Chains(self.metric.unwhiten_draws(draws[:, :, 0]), {})
            if is_expired() or self.state.verify_quadrature([run]) or not self.state.is_error_large:
                break
        return draws

    def _run_batches(
        self,
        draw_count: int,
        batch_size: int,
        report_progress: Callable[[int], None],
        gain: float,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the outputs of ``run_transitions`` by chain, up to the deadline."""
        target = pack_target(self.state.density, self.state.modes, self.mode_index, self.metric)
        u, length = self.metric.whiten_draws(self.points), 0
        batches = [self._run_batch(target, u, 0)] if is_expired() else []
        while length < draw_count and not is_expired():
            batches.append(self._run_batch(target, u, min(batch_size, draw_count - length)))
            draws, statistics = batches[-1]
            u, length = draws[:, -1, 0].copy(), length + draws.shape[1]
            report_progress(draws.shape[1])
            # Robbins-Monro. The median ignores one chain in a region of high curvature.
            error = np.median(statistics[..., 0].mean(axis=1)) - self.settings.target_accept
            step_size = self.step_size * np.exp(gain * error / np.sqrt(len(batches)))
            self.step_size = float(np.clip(step_size, _MIN_STEP_SIZE, _MAX_STEP_SIZE))
        self.points = self.metric.unwhiten_draws(u)
        draws, statistics = zip(*batches, strict=True)
        return np.hstack(draws), np.hstack(statistics)

    def _run_batch(self, target: int, u: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        chain_count, n = u.shape
        momenta = self.rng.standard_normal((chain_count, count, n))
        # Random integration times prevent periodic trajectories.
        durations = self.duration * self.rng.uniform(0.6, 1.4, (chain_count, count))
        # The reverse check can trap a chain in a small region of high curvature; these release it.
        is_short = self.rng.random((chain_count, count)) < _SHORT_STEP_PROBABILITY
        step_sizes = np.where(is_short, max(self.step_size / 4, _MIN_STEP_SIZE / 2), self.step_size)
        uniforms = self.rng.random((chain_count, count))
        draws = np.empty((chain_count, count, 2, n))
        statistics = np.zeros((chain_count, count, len(STATISTICS)))

        def run_chains(chains: slice) -> None:
            for k in range(chains.start, chains.stop):
                run_transitions(
                    target,
                    count,
                    get_address("step_sizes", step_sizes[k], (count,)),
                    get_address("start", u[k], (n,)),
                    get_address("momenta", momenta[k], (count, n)),
                    get_address("durations", durations[k], (count,)),
                    get_address("uniforms", uniforms[k], (count,)),
                    get_address("draws", draws[k], (count, 2, n), writable=True),
                    get_address(
                        "statistics", statistics[k], (count, len(STATISTICS)), writable=True
                    ),
                )

        run_in_chunks(run_chains, chain_count, count * self._estimate_transition_cost())
        return draws, statistics
