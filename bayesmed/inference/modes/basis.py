"""A matrix of directions that is block diagonal in the group effects.

Given the *global* parameters, the groups' effects are independent. So a posterior's precision is a
block arrowhead matrix, whose factors take time and memory linear in the number of groups.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import null_space


@dataclass(frozen=True, eq=False)
class Basis:
    """The matrix with the dense ``columns``, then a column for each group effect.

    Attributes
    ----------
    columns : ndarray, shape (free, direction)
    blocks : ndarray, shape (group, effect, effect)
        The diagonal blocks of the remaining columns, which are zero in the global coordinates.
    """

    columns: np.ndarray
    blocks: np.ndarray = field(default_factory=lambda: np.zeros((0, 0, 0)))

    @cached_property
    def global_count(self) -> int:
        """The number of coordinates that precede the group effects."""
        return len(self.columns) - self.blocks.shape[0] * self.blocks.shape[1]

    @property
    def direction_count(self) -> int:
        return self.columns.shape[1] + len(self.columns) - self.global_count

    @property
    def block_log_determinant(self) -> float:
        return float(np.linalg.slogdet(self.blocks)[1].sum())

    def combine_directions(self, weights: np.ndarray) -> np.ndarray:
        """Multiply by ``weights`` of shape (..., direction), for a result of shape (..., free)."""
        dense_count = self.columns.shape[1]
        result = weights[..., :dense_count] @ self.columns.T
        if self.blocks.size:
            result[..., self.global_count :] += multiply_blocks(
                self.blocks, weights[..., dense_count:]
            )
        return result

    def project_gradients(self, gradients: np.ndarray) -> np.ndarray:
        """Map ``gradients`` of shape (..., free) to derivatives of shape (..., direction)."""
        if not self.blocks.size:
            return gradients @ self.columns
        by_group = multiply_blocks(self.blocks.mT, gradients[..., self.global_count :])
        return np.concatenate([gradients @ self.columns, by_group], axis=-1)

    def transform_columns(self, matrix: np.ndarray) -> Self:
        """Multiply the dense columns by ``matrix`` on the right."""
        return replace(self, columns=self.columns @ matrix)

    def constrain_columns(self, constraints: np.ndarray) -> Self:
        """Keep the directions orthogonal to each row of ``constraints``, (constraint, global)."""
        if not len(constraints):
            return self
        return self.transform_columns(null_space(constraints @ self.columns[: self.global_count]))


def multiply_blocks(blocks: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Multiply each of ``vectors``, shape (..., group × effect), by a block-diagonal matrix."""
    if not vectors.size:
        return vectors
    by_group = vectors.reshape(-1, *blocks.shape[:2]).transpose(1, 0, 2)
    return (by_group @ blocks.mT).transpose(1, 0, 2).reshape(vectors.shape)
