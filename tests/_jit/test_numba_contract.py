"""The assumptions of ``numba_internals.py``. Run these before raising the version pin of Numba.

An override of a method that Numba has renamed would otherwise be ignored without an error.
"""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from numba import types
from numba.core import event

import bayesmed
from bayesmed._jit import bounds, numba_internals
from bayesmed._jit.arena import Arena
from bayesmed._jit.compiling import Routine, helper
from bayesmed._jit.memory import Floats
from bayesmed._jit.vector_math import exp


@helper
def exponentiate_vector(values, n):
    for i in range(n):
        values[i] = exp(values[i])


def exponentiate_in_place(values: Floats, n: int):
    exponentiate_vector(values, n)


def test_only_one_module_imports_private_numba_modules():
    pattern = re.compile(r"^ *(from|import) numba\.(?!extending\b)", re.MULTILINE)
    sources = Path(bayesmed.__file__).parent.rglob("*.py")
    assert [p.name for p in sources if pattern.search(p.read_text())] == ["numba_internals.py"]


@pytest.mark.parametrize(
    "subclass",
    [
        numba_internals._Pipeline,
        numba_internals._UnoptimizedLibrary,
        numba_internals._RoutineCache,
        numba_internals._CheckedLower,
        numba_internals._CheckedLowering,
    ],
)
def test_overrides_match_the_base_class(subclass):
    for name, member in vars(subclass).items():
        if not name.startswith("__") and not name.startswith("_abc"):
            inherited = getattr(subclass.__base__, name, None)
            assert inherited is not None or name == "_name", name
            if inspect.isfunction(member):
                counts = {len(inspect.signature(f).parameters) for f in (member, inherited)}
                assert len(counts) == 1, name


def test_cache_attributes_select_the_file_name():
    compiled = numba_internals.compile_cfunc(lambda: None, types.void(), {}, "contract")
    paths = list(Path(compiled._cache.cache_path).glob("*-contract.*"))
    for path in paths:
        path.unlink()
    assert {path.suffix for path in paths} == {".nbi", ".nbc"}


def test_compilation_uses_the_reduced_pipeline():
    with event.install_recorder("numba:run_pass") as recorder:
        Routine(lambda: None)()
    assert len({record.data["name"] for _, record in recorder.buffer}) == 8


def test_helper_is_not_optimized_before_linking():
    result = numba_internals.compile_helper(lambda x: x * 1.0, (types.float64,), {})
    assert "fmul" in result.library.get_llvm_str()


def test_inline_helper_is_inlined_into_a_vectorized_loop():
    routine, values = Routine(exponentiate_in_place), np.linspace(-1, 1, 50)
    expected = np.exp(values)
    routine(Arena().store_floats(values), len(values))
    np.testing.assert_allclose(values, expected, rtol=1e-13)
    code = routine.compiled.inspect_llvm()
    assert re.search("call .*exponentiate_vector", code)
    assert not re.search("call .*vector_math", code)
    assert bounds.ENABLED or re.search(r"fmul .*<(vscale x )?\d+ x double>", code)
