"""Evaluate a PyMC model's tensors at posterior draws, with given values of its variables."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pymc as pm
import pytensor
import pytensor.tensor as pt
import xarray as xr
from pymc.logprob.abstract import MeasurableOp
from pytensor.compile.mode import Mode
from pytensor.graph import ancestors, vectorize_graph

from bayesmed._utils.messages import format_items
from bayesmed.backends.names import format_completed_name
from bayesmed.data.names import sanitize_name
from bayesmed.errors import SpecificationError
from bayesmed.families.base import Tensor

# The arrays are large and each function is called a few times, so compiling would not pay.
_MODE = Mode(linker="py", optimizer="merge")


class GraphEvaluator:
    """Evaluates tensors by name. Arrays have the leading axes (draw, replicate), which broadcast.

    Parameters
    ----------
    model : pymc.Model
    trace : DataTree or Dataset
        Draws of the model's free variables, over (chain, draw).
    """

    def __init__(self, model: pm.Model, trace: Any) -> None:
        if not isinstance(model, pm.Model):
            raise SpecificationError(
                f"pymc_model must be a pm.Model from to_pymc(), not a {type(model).__name__}."
            )
        if isinstance(trace, xr.DataTree):
            trace = (trace["posterior"] if "posterior" in trace.children else trace).to_dataset()
        if not (isinstance(trace, xr.Dataset) and {"chain", "draw"} <= set(trace.sizes)):
            raise SpecificationError(
                "trace must be the result of pm.sample, or a Dataset with the dimensions chain "
                "and draw."
            )
        self._model, self.shape = model, (trace.sizes["chain"], trace.sizes["draw"])
        self.tensors = {x.name: x for x in ancestors(model.named_vars.values()) if x.name}
        self.tensors |= dict(model.named_vars)
        self._draws = {}
        for variable in (x for x in model.free_RVs if x.name in trace):
            values = trace[variable.name].transpose("chain", "draw", ...).to_numpy()
            self._draws[variable] = values.reshape(-1, 1, *values.shape[2:])
        self._functions: dict[tuple[object, ...], tuple[list[Tensor], Any]] = {}

    def is_random(self, name: str) -> bool:
        """Return whether a variable is random, which it is not after ``pm.do``."""
        return self.tensors.get(sanitize_name(name)) in self._model.basic_RVs

    def find_tensors(self, name: str) -> list[Tensor]:
        """Return the tensors that hold a variable's values, the one without NaN first."""
        keys = format_completed_name(name), sanitize_name(name)
        return [self.tensors[key] for key in keys if key in self.tensors]

    def find_inputs(self, outputs: Sequence[Tensor], candidates: Sequence[str]) -> list[str]:
        """Return the ``candidates`` on which ``outputs`` depend directly."""
        name_by_tensor = {x: name for name in candidates for x in self.find_tensors(name)}
        found = set(ancestors(outputs, blockers=[*name_by_tensor, *self._draws]))
        return list(dict.fromkeys(name for x, name in name_by_tensor.items() if x in found))

    def list_absent_variables(
        self, outputs: Sequence[Tensor], known: Sequence[Tensor] = ()
    ) -> list[str]:
        """Return the random variables that ``outputs`` need, and that the trace lacks."""
        blockers = {*known, *self._draws}
        return [
            str(x.name or x)
            for x in ancestors(outputs, blockers=blockers)
            if x not in blockers and x.owner and isinstance(x.owner.op, MeasurableOp)
        ]

    def evaluate_tensors(
        self, outputs: Sequence[Tensor], values: Mapping[str, np.ndarray], draws: slice
    ) -> list[np.ndarray]:
        """Evaluate ``outputs`` at a slice of the flattened draws.

        ``values`` has an array of shape (draw, replicate, row) for each substituted variable.
        """
        arrays = {x: array for name, array in values.items() for x in self.find_tensors(name)}
        arrays = {x: array[draws] for x, array in self._draws.items()} | arrays
        key = (*outputs, *((x, a.shape[0] == 1, a.shape[1] == 1) for x, a in arrays.items()))
        if key not in self._functions:
            self._functions[key] = self._compile_function(outputs, arrays)
        inputs, function = self._functions[key]
        with np.errstate(over="ignore"):
            results = function(*(arrays[x].astype(x.dtype, copy=False) for x in inputs))
        return [
            result if result.ndim > output.ndim else result[None, None]
            for output, result in zip(outputs, results, strict=True)
        ]

    def _compile_function(
        self, outputs: Sequence[Tensor], arrays: Mapping[Tensor, np.ndarray]
    ) -> tuple[list[Tensor], Any]:
        if absent := self.list_absent_variables(outputs, list(arrays)):
            raise SpecificationError(
                f"The trace has no draws of {format_items(absent)}, on which the effects depend. "
                "Pass the result of pm.sample(model=pymc_model), with all its free variables."
            )
        inputs: list[Tensor] = [x for x in ancestors(outputs, blockers=arrays) if x in arrays]
        batched = {}
        for x in inputs:
            batch_shape = [1 if size == 1 else None for size in arrays[x].shape[:2]]
            batched[x] = pt.tensor(dtype=x.dtype, shape=(*batch_shape, *x.type.shape))
        results = vectorize_graph(list(outputs), batched) if batched else list(outputs)
        return inputs, pytensor.function(
            list(batched.values()), results, mode=_MODE, on_unused_input="ignore"
        )
