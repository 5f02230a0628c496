"""The No-U-Turn sampler (NUTS) of nutpie, in coordinates that are whitened about a mode.

References
----------
Hoffman and Gelman (2014), The No-U-Turn sampler: adaptively setting path lengths in Hamiltonian
Monte Carlo.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np

from bayesmed._jit.bounds import raise_if_out_of_bounds
from bayesmed.errors import FitError
from bayesmed.inference.chains import Chains
from bayesmed.inference.deadline import is_expired
from bayesmed.inference.density import Density
from bayesmed.inference.nuts.callbacks import EXPAND_CALLBACK, LOG_DENSITY_CALLBACK
from bayesmed.inference.settings import MAX_DIVERGENT_PROPORTION, MIN_DRAWS
from bayesmed.inference.state import SamplingState
from bayesmed.inference.target import pack_target

if TYPE_CHECKING:
    from nutpie.compile_pymc import CompiledPyMCModel
    from pyarrow import RecordBatch

_STATISTICS = ("diverging", "n_steps", "depth", "step_size", "energy", "maxdepth_reached")
# A whitened posterior needs a depth of 3 to 6. Deeper trees only prolong a fit that will not mix.
_MAX_TREE_DEPTH, _MAX_COSTLY_TREE_DEPTH = 8, 6
_MAX_CHEAP_STATES_PER_ROW = 500
_POLL_SECONDS = 0.05


class NutsSampler:
    """NUTS for a density times the responsibility of ``modes[mode_index]``.

    Each call starts and warms up new chains.
    """

    name, initial_draw_proportion = "nuts", 1.0

    def __init__(self, state: SamplingState, mode_index: int) -> None:
        self.state, self.mode_index, self.metric = state, mode_index, state.modes[mode_index]
        self.settings, self.rng = state.settings, state.rng
        self.latent, self.target_accept = state.latent_values, state.settings.target_accept

    def sample_chains(
        self, draw_count: int, progress_callback: Callable[[float], None]
    ) -> Chains | None:
        """Return new draws; at the deadline those so far, or None if they are too few."""
        density, modes = self.state.density, self.state.modes
        joint, n = self.latent.build_joint_density(density), density.free_count
        mean, sd = self.latent.estimate_moments(density, joint, modes[self.mode_index], self.rng)
        if self.latent.keys:  # a variable that is still integrated may now have a latent child
            joint, _ = joint.refine_quadrature(
                np.append(self.metric.center, mean + sd), self.metric.covariance_factor
            )
        target = pack_target(joint, modes, self.mode_index, self.metric, mean, sd)
        draws, statistics = self._run_nutpie(joint, target, draw_count, progress_callback)
        lengths = [int(np.sum(~_read_column(batch, "tuning"))) for batch in statistics]
        if len(lengths) < self.settings.chains or (length := min(lengths)) < MIN_DRAWS:
            return None
        u = np.array([_read_column(batch, "point")[-length:] for batch in draws])
        return Chains(
            np.concatenate([self.metric.unwhiten_draws(u[..., :n]), mean + sd * u[..., n:]], -1),
            {
                name: np.array([_read_column(batch, name)[-length:] for batch in statistics])
                for name in _STATISTICS
            },
        )

    def requires_restart(self, run: Chains) -> bool:
        """Return whether ``run`` diverged too often; if so, the step size is reduced."""
        is_divergent = run.statistics["diverging"].mean() > MAX_DIVERGENT_PROPORTION
        if is_required := is_divergent and not self.settings.draws and self.target_accept <= 0.98:
            self.target_accept = 1 - (1 - self.target_accept) / 4
        return bool(is_required)

    def adapt_to_draws(self, run: Chains) -> None:
        """Precondition the next chains by the moments of ``run``."""
        points = run.flat_points[:, : len(self.metric.center)]
        self.metric = self.metric.match_moments(points, len(points) / 3)

    def _run_nutpie(
        self,
        density: Density,
        target: int,
        draw_count: int,
        progress_callback: Callable[[float], None],
    ) -> tuple[list["RecordBatch"], list["RecordBatch"]]:
        """Return each chain's draws and statistics, up to the deadline."""
        import nutpie

        size, chain_count = density.free_count + density.latent_count, self.settings.chains
        tune = self.settings.tune or (300 if density.latent_count or size > 200 else 150)
        is_cheap = density.program.cost <= _MAX_CHEAP_STATES_PER_ROW * density.program.row_count
        background_sampler = nutpie.sample(
            _build_compiled_model(target, size),
            chains=chain_count,
            cores=chain_count,  # so that every chain has draws if sampling is interrupted
            draws=draw_count,
            tune=tune,
            target_accept=self.target_accept,
            seed=int(self.rng.integers(2**63)),
            maxdepth=_MAX_TREE_DEPTH if is_cheap else _MAX_COSTLY_TREE_DEPTH,
            save_warmup=False,
            progress_bar=False,
            progress_callback=lambda chains: progress_callback(
                sum(chain.finished_draws for chain in chains) / (chain_count * (draw_count + tune))
            ),
            return_raw_trace=True,
            blocking=False,  # a blocking call returns a partial trace on Ctrl-C instead of raising
        )
        try:
            while not is_expired():
                with suppress(TimeoutError):
                    return background_sampler.wait(timeout=_POLL_SECONDS).get_arrow_trace()
            return background_sampler.abort().get_arrow_trace()
        except KeyboardInterrupt:
            background_sampler.cancel()
            raise
        except RuntimeError as error:
            raise FitError(f"The sampler failed: {error}. Check fixed= and priors=.") from error
        finally:
            raise_if_out_of_bounds()


def _build_compiled_model(target: int, size: int) -> "CompiledPyMCModel":
    """Wrap the callbacks as a compiled model, which nutpie runs without the GIL."""
    from nutpie.compile_pymc import CompiledPyMCModel

    return CompiledPyMCModel(
        dims={},
        compiled_logp_func=LOG_DENSITY_CALLBACK.compiled,
        compiled_expand_func=EXPAND_CALLBACK.compiled,
        initial_point_func=lambda seed: np.random.default_rng(seed).uniform(-1, 1, size),
        shared_data={},
        shared_var_keys={},
        user_data=np.array([target], np.int64),
        n_expanded=size,
        shape_info=(["point"], [slice(0, size)], [(size,)]),
        logp_func=target,  # keeps the tables alive while the sampler's threads run
        expand_func=None,
        _n_dim=size,
        _shapes={"point": (size,)},
        _coords={},
    )


def _read_column(batch: "RecordBatch", name: str) -> np.ndarray:
    """Return one chain's column, with one row per draw."""
    import pyarrow

    column = pyarrow.array(batch.column(name))
    if name == "point":
        return column.flatten().to_numpy(zero_copy_only=False).reshape(batch.num_rows, -1)
    return column.to_numpy(zero_copy_only=False)
