"""The on-disk cache never supplies stale code, and is never required."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesmed as bm

# A kernel that the package does not have. Its constant is two imports away.
NEW_FILES = {
    "added_kernel.py": """
from bayesmed._jit.added_helper import (
    scale_value,
)
from bayesmed._jit.compiling import Routine
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp

@Routine
def compute_mean(eta: Floats, mean: Floats):
    mean[0] = scale_value(exp(eta[0]))
""",
    "_jit/added_helper.py": """
from bayesmed._jit.compiling import helper
from .. import added_constants

@helper
def scale_value(x):
    return added_constants.FACTOR * x
""",
    "added_constants.py": "FACTOR = 2.0\n",
}
CALL_KERNEL = """
import ctypes
from bayesmed.added_kernel import compute_mean as routine
{before_first_use}
eta, mean = (ctypes.c_double * 1)(0.0), (ctypes.c_double * 1)()
routine(eta, mean)
print(round(mean[0]), routine.compiled.cache_hits)
"""


def run_python(code, directory, **variables):
    excluded = ("NUMBA_CACHE_DIR", "BAYESMED_BOUNDS_CHECK")
    environment = {name: value for name, value in os.environ.items() if name not in excluded}
    process = subprocess.run(
        [sys.executable, "-B", "-c", code],
        cwd=directory,
        env=environment | {"PYTHONPATH": str(directory)} | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout.split()


def call_kernel(package, before_first_use=""):
    """Return the added kernel's result in a new process, and whether it came from the cache."""
    code = CALL_KERNEL.format(before_first_use=before_first_use)
    value, hit_count = run_python(code, package.parent)
    return int(value), hit_count == "1"


def replace_text(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


@pytest.fixture
def package(tmp_path):
    ignore = shutil.ignore_patterns("__pycache__")
    directory = shutil.copytree(Path(bm.__file__).parent, tmp_path / "bayesmed", ignore=ignore)
    for name, source in NEW_FILES.items():
        (directory / name).write_text(source)
    return directory


def test_edit_of_any_dependency_triggers_recompilation(package):
    assert call_kernel(package) == (2, False)
    replace_text(package / "datasets/__init__.py", "import", "import ")
    assert call_kernel(package) == (2, True)
    replace_text(package / "_jit/vector_math.py", "high)) * power", "high)) * power * 5")
    assert call_kernel(package) == (10, False)
    replace_text(package / "added_constants.py", "2.0", "3.0")
    assert call_kernel(package) == (15, False)
    assert len(list(package.rglob("*.nbc"))) == 1


def test_upgrade_during_a_process_leaves_no_stale_cache_entry(package):
    upgrade = "open('bayesmed/added_constants.py', 'w').write('FACTOR = 3.0')"
    assert call_kernel(package, before_first_use=upgrade) == (2, False)
    assert call_kernel(package) == (3, False)


def test_edit_of_the_compiler_before_first_use_changes_the_cache_key(package):
    edit = "open('bayesmed/_jit/intrinsics.py', 'a').write('# edited')"
    assert call_kernel(package) == (2, False)
    assert call_kernel(package, before_first_use=edit) == (2, False)


def test_pickling_preserves_the_cache_key(package):
    call_kernel(package)
    round_trip = "import pickle; routine = pickle.loads(pickle.dumps(routine))"
    assert call_kernel(package, before_first_use=round_trip) == (2, True)


def test_corrupt_or_unwritable_cache_files_trigger_recompilation(package):
    call_kernel(package)
    (index,) = package.rglob("*.nbi")
    index.write_bytes(b"damaged")
    assert call_kernel(package) == (2, False)
    assert call_kernel(package) == (2, True)
    index.unlink()
    index.mkdir()
    assert call_kernel(package) == (2, False)


@pytest.mark.subprocess
def test_fit_requires_no_writable_directory(package):
    # Root ignores permissions, but cannot create a directory where a regular file is.
    for directory in [path.parent for path in package.rglob("__init__.py")]:
        (directory / "__pycache__").touch()
    blocked = str(package / "__pycache__" / "blocked")
    code = """
import bayesmed as bm
print(bm.simulate("A.I", 100, random_seed=1).model().fit(50, random_seed=1).method)
"""
    variables = dict.fromkeys(("HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), blocked)
    # This keeps dependencies from caching in site-packages.
    variables["NUMBA_CACHE_LOCATOR_CLASSES"] = "UserProvidedCacheLocator,UserWideCacheLocator"
    assert run_python(code, package.parent, **variables) == ["hmc"]
    assert not list(package.rglob("*.nbc"))
