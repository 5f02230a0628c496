"""Start measurements in fresh processes, and record what they return."""

import json
import os
import platform
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pandas as pd

_PACKAGE_DIRECTORY = Path(__file__).resolve().parent
BUILD_DIRECTORY, _RESULTS_DIRECTORY = _PACKAGE_DIRECTORY / ".build", _PACKAGE_DIRECTORY / "results"
_PACKAGES = ["pymc", "pytensor", "nutpie", "numba", "arviz", "numpy", "scipy", "pandas"]


class MeasurementError(RuntimeError):
    """A worker failed; the message ends with its output."""


@dataclass(frozen=True)
class Caches:
    """Compiler caches that are empty for the first measurement and warm for later ones."""

    directory: Path

    def run_task(self, task: str, **arguments: object) -> dict:
        """Call `benchmarks.<task>(**arguments)` in a new process."""
        print(
            f"  {task} {arguments.get('scenario', arguments.get('name', ''))}",
            file=sys.stderr,
            flush=True,
        )
        environment = os.environ | {
            "PYTENSOR_FLAGS": f"base_compiledir={self.directory / 'pytensor'}",
            "NUMBA_CACHE_DIR": str(self.directory / "numba"),
            "XDG_CACHE_HOME": str(self.directory / "user"),
            # An installed package has its bytecode; without it, imports are several times slower.
            "PYTHONDONTWRITEBYTECODE": "",
            "PYTHONPYCACHEPREFIX": str(BUILD_DIRECTORY / "bytecode"),
        }
        job = json.dumps({"task": task, "arguments": arguments})
        output = self.directory / "result.json"
        process = subprocess.run(
            [sys.executable, "-m", "benchmarks.worker", job, output],
            cwd=_PACKAGE_DIRECTORY.parent,
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )
        if process.returncode:
            raise MeasurementError(f"{job} failed:\n{process.stdout[-4000:]}")
        return json.loads(output.read_text())


@dataclass(frozen=True)
class Workspace:
    """A run's scratch directory."""

    directory: Path

    def create_caches(self) -> Caches:
        return Caches(Path(tempfile.mkdtemp(dir=self.directory)))

    def store_frame(self, data: pd.DataFrame) -> str:
        path = Path(tempfile.mkdtemp(dir=self.directory)) / "data.pickle"
        data.to_pickle(path)
        return str(path)


def describe_machine() -> pd.DataFrame:
    cpuinfo, processor = Path("/proc/cpuinfo"), platform.processor()
    if cpuinfo.exists() and "model name" in (text := cpuinfo.read_text()):
        processor = text.split("model name")[1].splitlines()[0].strip("\t :")
    properties = {
        "processor": processor,
        "cores": os.cpu_count(),
        "memory_gb": round(os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") / 1024**3),
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{name: version(name) for name in _PACKAGES},
    }
    return pd.DataFrame(properties.items(), columns=["item", "value"])


def report_table(name: str, table: pd.DataFrame, merge: bool = False) -> None:
    """Print a table as Markdown and save it. With `merge`, other scenarios' saved rows stay."""
    cells = table.map(_format_cell)
    lines = [list(cells.columns), ["---"] * cells.shape[1], *cells.to_numpy()]
    print(f"\n## {name}\n", *(f"| {' | '.join(line)} |" for line in lines), sep="\n", flush=True)
    _RESULTS_DIRECTORY.mkdir(exist_ok=True)
    path = _RESULTS_DIRECTORY / f"{name}.csv"
    if merge and path.exists():
        saved = pd.read_csv(path)
        table = pd.concat([saved[~saved["scenario"].isin(table["scenario"])], table])
        table = table.sort_values("scenario", kind="stable")
    table.to_csv(path, index=False, float_format="%.5g")


def _format_cell(value: object) -> str:
    if pd.isna(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return str(value)
