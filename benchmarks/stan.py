"""Scenario A.III in Stan, through CmdStan's own executable."""

import json
import os
import shutil
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd

import models
from benchmarks.runner import BUILD_DIRECTORY
from benchmarks.scenarios import CHAINS, DRAWS
from benchmarks.worker import record_duration
from models.submodels import make_design_matrix


def _build_executable() -> Path:
    source = Path(__file__).with_name("a3.stan")
    BUILD_DIRECTORY.mkdir(exist_ok=True)
    # copy2 preserves the mtime, so that make rebuilds only after a change.
    shutil.copy2(source, BUILD_DIRECTORY)
    flags = ["-j2", "STANCFLAGS=--O1", "STAN_NO_RANGE_CHECKS=true"]
    cmdstan = Path(os.environ["CMDSTAN"])
    # conda-forge's CmdStan links only with the compiler that is installed beside it.
    flags += [f"CXX={compiler}" for compiler in cmdstan.parent.glob("*-conda-*-g++")]
    subprocess.run(["make", "-C", cmdstan, *flags, BUILD_DIRECTORY / source.stem], check=True)
    return BUILD_DIRECTORY / source.stem


def _make_stan_data(data: pd.DataFrame) -> dict:
    pattern = (data["m"].isna() + 2 * data["y"].isna()).to_numpy()
    data = data.iloc[np.argsort(pattern, kind="stable")]
    design = make_design_matrix(data)
    return {
        "K": design.shape[1],
        "N": np.bincount(pattern, minlength=4).tolist(),
        "X": design.tolist(),
        **{name: data[name].fillna(0).astype(int).tolist() for name in ("m", "y")},
    }


def time_fit(path: str, metric: str = "dense_e", warmup: int = 300) -> dict:
    data, executable, result = pd.read_pickle(path), _build_executable(), {}
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "data.json").write_text(json.dumps(_make_stan_data(data)))

        def run_chain(chain: int) -> Path:
            arguments = (
                f"id={chain + 1} random seed=1 init=0.5 data file=data.json "
                f"output file={chain}.csv refresh=0 "
                f"sample num_warmup={warmup} num_samples={DRAWS} algorithm=hmc metric={metric}"
            )
            subprocess.run([executable, *arguments.split()], cwd=directory, check=True)
            return directory / f"{chain}.csv"

        with record_duration(result, "fit_s"), ThreadPoolExecutor(os.cpu_count()) as pool:
            outputs = list(pool.map(run_chain, range(CHAINS)))
        chains = [pd.read_csv(output, comment="#") for output in outputs]

    def stack_draws(pattern: str) -> np.ndarray:
        return np.stack([chain.filter(regex=pattern) for chain in chains])

    def compute_ess(draws: np.ndarray) -> float:
        return float(az.ess(draws))

    y = stack_draws("^y_coef")
    posterior = {"m_coef": stack_draws("^m_coef"), "y_coef": y[..., :-2]}
    posterior |= {"y_m": y[..., -2], "y_mt": y[..., -1]}
    rng = np.random.default_rng(1)
    nie = models.effects(posterior, data, "bernoulli", "bernoulli", rng=rng)["nie"]
    min_ess = min(compute_ess(draws) for draws in np.moveaxis(stack_draws("_coef"), -1, 0))
    return result | {"nie": nie.mean(), "nie_ess": compute_ess(nie), "min_ess": min_ess}
