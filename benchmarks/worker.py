"""Take one measurement in this process: `python -m benchmarks.worker JOB RESULT`."""

import importlib
import json
import resource
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

# Preloaded for bayesmed and the baseline, so that no lazy import is counted as fitting.
_LIBRARIES = ["numba", "pymc", "pytensor.link.numba.dispatch", "nutpie", "arviz"]


@contextmanager
def record_duration(result: dict, name: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    result[name] = time.perf_counter() - start


def get_peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # on Linux, ru_maxrss starts from the parent's peak
        return int(status.read_text().split("VmHWM:")[1].split()[0]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024**2


def main(job_json: str, result_path: str) -> None:
    job, result = json.loads(job_json), {}
    module_name, function_name = job["task"].split(".")
    with record_duration(result, "import_s"):
        for library in _LIBRARIES * (module_name != "startup"):
            importlib.import_module(library)
        module = importlib.import_module(f"benchmarks.{module_name}")
    result |= getattr(module, function_name)(**job["arguments"])
    result["peak_mb"] = get_peak_megabytes()
    Path(result_path).write_text(json.dumps(result, default=float))


if __name__ == "__main__":
    main(*sys.argv[1:])
