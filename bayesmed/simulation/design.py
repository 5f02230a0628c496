"""One scenario of a study, with every input that determines its replicates."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from time import process_time
from typing import Any
from zlib import crc32

import numpy as np
import pandas as pd

import bayesmed
from bayesmed._utils.sequences import to_name_tuple
from bayesmed.api.model import Model
from bayesmed.data.frame import to_pandas
from bayesmed.simulation.estimators import run_estimator
from bayesmed.simulation.replicate_cache import hash_function_results, hash_inputs
from bayesmed.simulation.result import Simulation
from bayesmed.simulation.simulate import simulate

# The key of each field in the digest. Changing one invalidates all stored replicates.
_DIGEST_KEYS = ("name", "source", "parameters", "n", "methods", "changes", "options", "seed")


@dataclass(frozen=True)
class StudyDesign:
    """The arguments of ``simulation_study`` for one scenario. It is pickled for workers."""

    name: str
    source: str | Model
    parameters: Mapping[str, float] | None
    row_count: int | None
    methods: Sequence[str]
    model_changes: Mapping[str, Any]
    fit_options: Mapping[str, Any]
    seed: int

    def simulate_data(self, replicate_index: int) -> tuple[Simulation, int]:
        """Return one replicate's data, and the seed of its estimators."""
        # The stream is independent of the workers and of the study's other scenarios.
        rng = np.random.default_rng([self.seed, crc32(self.name.encode()), replicate_index])
        simulation = simulate(
            self.source, self.row_count, parameters=self.parameters, random_seed=rng
        )
        return simulation, int(rng.integers(2**31))

    def run_replicate(self, replicate_index: int) -> pd.DataFrame:
        """Return one row per method and effect."""
        simulation, seed = self.simulate_data(replicate_index)
        tables = []
        for method in self.methods:
            start_time = process_time()
            table = run_estimator(method, simulation, seed, self.model_changes, self.fit_options)
            tables.append(table.assign(cpu_seconds=process_time() - start_time))
        table = pd.concat(tables, ignore_index=True)
        return table.assign(scenario=self.name, replicate=replicate_index)

    def compute_digest(self) -> str:
        """Return the name of the design's cache directory, which changes with any input."""
        inputs = dict(zip(_DIGEST_KEYS, vars(self).values(), strict=True))
        return hash_inputs(inputs | {"version": bayesmed.__version__})

    def make_file_name(self, replicate_index: int) -> str:
        """Return the name of one replicate's file in the cache directory."""
        source_contrast = None if isinstance(self.source, str) else self.source.arguments.contrast
        contrast = self.model_changes.get("contrast", source_contrast)
        if not (functions := list(filter(callable, to_name_tuple(contrast)))):
            return f"{replicate_index}.parquet"
        # A function can read any state, so only its results on this replicate's data identify it.
        simulation, _ = self.simulate_data(replicate_index)
        data = to_pandas(self.model_changes.get("data", simulation.data))
        return (
            f"{replicate_index}-{hash_function_results(functions, [data, simulation.full])}.parquet"
        )
