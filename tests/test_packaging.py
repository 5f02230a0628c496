"""The declared dependencies match the imports, and a missing extra is reported."""

import ast
import re
import sys
import tomllib
from pathlib import Path

import pytest

import bayesmed as bm

ROOT = Path(__file__).parents[1]
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]


def get_module_names(requirements):
    return {re.match(r"[\w-]+", requirement)[0].replace("-", "_") for requirement in requirements}


def find_third_party_imports():
    modules = set()
    for path in (ROOT / "bayesmed").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and not node.level:
                modules.add(node.module)
    return {name.partition(".")[0] for name in modules} - {"bayesmed", *sys.stdlib_module_names}


def test_dependencies_match_imports():
    extras = PROJECT["optional-dependencies"]
    extra = [
        *extras["imputation"],
        *(r.replace("scikit-learn", "sklearn") for r in extras["one-step"]),
    ]
    # xarray imports h5netcdf, by engine name.
    expected = find_third_party_imports() | {"h5netcdf"}
    assert get_module_names([*PROJECT["dependencies"], *extra]) == expected


def test_missing_extra_is_reported_before_any_replicate(monkeypatch):
    monkeypatch.setitem(sys.modules, "statsmodels", None)
    with pytest.raises(ModuleNotFoundError, match=r"bayesmed\[imputation\].*install statsmodels"):
        bm.simulation_study("A.I", 1, methods=["multiple_imputation"], directory=None)
