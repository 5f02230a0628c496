"""The boundary between NumPy and the kernel, at which every array is validated."""

from dataclasses import dataclass

import numpy as np

from bayesmed._jit.arena import get_address
from bayesmed._jit.memory import Pointer
from bayesmed.likelihood.kernel.interpreter import run_program
from bayesmed.likelihood.kernel.records import ProgramRecord, Task


@dataclass(frozen=True)
class PackedProgram:
    """The address of a program's records, and a copy of the first."""

    address: Pointer[ProgramRecord]
    header: ProgramRecord

    def run_task(
        self,
        task: Task,
        thetas: np.ndarray,
        row_outputs: np.ndarray,
        *,
        row_weights: np.ndarray | None = None,
        gradients: np.ndarray | None = None,
        uniforms: np.ndarray | None = None,
    ) -> None:
        """Call ``run_program``. ``row_outputs`` may have its last two axes flattened."""
        draw_count, row_count, output_count = (
            len(thetas),
            self.header.row_count,
            self.header.output_count,
        )
        theta_shape = draw_count, self.header.theta_size
        is_flat = row_outputs.ndim == 2
        output_shape = (output_count * row_count,) if is_flat else (output_count, row_count)
        totals = np.zeros(draw_count) if task == Task.GRADIENT else None
        run_program(
            self.address,
            task,
            draw_count,
            get_address("thetas", thetas, theta_shape),
            get_address("row_weights", row_weights, (row_count,)),
            get_address("totals", totals, (draw_count,), writable=True),
            get_address("row_outputs", row_outputs, (draw_count, *output_shape), writable=True),
            get_address("gradients", gradients, theta_shape, writable=True),
            get_address("uniforms", uniforms, (draw_count, output_count + 1, row_count)),
        )
